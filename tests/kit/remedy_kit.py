"""The table of remedies, and the check that following one cures its note."""

import re
from functools import cache

from kit import ROOT


@cache
def remedies():
    """Each row's advice, by its name."""
    table = (ROOT / "record/model/remedies.def").read_text()
    rows = re.findall(r'^REMEDY\((\w+),((?:\s*"[^"\n]*")+)\)', table, re.M)
    return {name: "".join(re.findall(r'"([^"]*)"', text)) for name, text in rows}


def notes(said):
    """The notes in what a program printed, each on one line."""
    lines = re.sub(r"\n +", " ", said).splitlines()
    return [
        found[1] for line in lines if (found := re.match(r"[\w-]+: (?:note|warning): (.*)", line))
    ]


def advises(said, name):
    """The notes that end in this row's advice."""
    advice = re.escape(remedies()[name]).replace("PID", r"\d+")
    return [note for note in notes(said) if re.search(f"{advice}$", note)]


def cured(name, fault, before, after):
    """One note told of the fault (a pattern) with this advice, and none does after following it."""
    found = advises(before, name)
    assert len(found) == 1 and re.search(fault, found[0]), before
    assert not [note for note in notes(after) if re.search(fault, note)], after
