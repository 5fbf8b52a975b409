"""stackreport's lists of functions, callers and callees."""

import fcntl
import json
import os
import pty
import re
import struct
import subprocess
import termios
import unicodedata
from collections import Counter
from decimal import Decimal
from itertools import groupby, pairwise

import pytest
from kit import BIN, run
from profiles import folded, random_profile, self_weights, total_weights

SMALL = "main;parse;malloc 60\nmain;draw;malloc 10\nmain;draw 25\nmain 5\n"
LONG = f"main;app::{'long::' * 40}end 9\nmain;{'関数' * 50} 5\nmain;e\u0301x 1\n"


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    monkeypatch.delenv("COLUMNS", raising=False)
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setenv("TERM", "xterm")


def report(text, *flags):
    done = run("stackreport", "--json", "--top=0", *flags, stdin=text)
    return json.loads(done.stdout, parse_float=Decimal)


def column(rows, key):
    return +Counter({row["name"]: row[key] for row in rows})


def on_terminal(text, columns, *flags):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    command = [BIN / "stackreport", *flags]
    subprocess.run(command, input=text.encode(), stdout=theirs, check=True, env=os.environ)
    os.close(theirs)
    shown = b""
    try:
        while more := os.read(ours, 4096):
            shown += more
    except OSError:  # the end of a terminal's output
        pass
    os.close(ours)
    return shown.decode()


def width_of(line):
    letters = [c for c in re.sub(r"\x1b\[[\d;]*m", "", line) if not unicodedata.combining(c)]
    return sum(2 if unicodedata.east_asian_width(c) == "W" else 1 for c in letters)


def test_the_tables():
    assert run("stackreport", stdin=SMALL).out == (
        "100 samples\n"
        "\n"
        "All functions\n"
        "    self             total            function\n"
        "   70.0%        70   70.0%        70  malloc\n"
        "   25.0%        25   35.0%        35  draw\n"
        "    5.0%         5  100.0%       100  main\n"
        "    0.0%         0   60.0%        60  parse\n"
        "\n"
        "Your functions (self includes the libraries that they call)\n"
        "    self             total            function\n"
        "   60.0%        60   60.0%        60  parse\n"
        "   35.0%        35   35.0%        35  draw\n"
        "    5.0%         5  100.0%       100  main\n"
    )
    shown = run("stackreport", "--callees=draw", stdin=SMALL).out
    assert shown.endswith(
        "   35.0%        35  100.0%  draw\n"
        "   25.0%        25   71.4%    (self)\n"
        "   10.0%        10   28.6%    malloc\n"
    )


@pytest.mark.parametrize("seed", range(6))
def test_self_and_total_agree_with_a_plain_model(seed):
    weights = random_profile(seed, fractions=seed % 2)
    result = report(folded(weights), "--sort=total")
    assert (result["version"], result["total"]) == (1, sum(weights.values()))
    assert column(result["functions"], "self") == self_weights(weights)
    assert column(result["functions"], "total") == total_weights(weights)
    totals = [row["total"] for row in result["functions"]]
    assert totals == sorted(totals, reverse=True)


@pytest.mark.parametrize("seed", range(6))
def test_callers_and_callees_agree_with_a_plain_model(seed):
    weights = random_profile(seed)
    calls, chains = Counter(), Counter()
    for stack, weight in weights.items():
        frames = [frame for frame, _ in groupby(stack.split(";"))]
        calls.update(dict.fromkeys(pairwise(frames), weight))
        chains.update(dict.fromkeys(zip(frames, frames[1:], frames[2:]), weight))
    result = report(folded(weights), "--callers=b", "--callees=b", "--depth=2")
    assert result["callers_of"]["total"] == total_weights(weights)["b"]
    assert result["callees_of"]["self"] == self_weights(weights)["b"]
    for key, step in [("callers", -1), ("callees", 1)]:
        rows = result[f"{key}_of"][key]
        near = {call[::step][1]: w for call, w in calls.items() if call[::step][0] == "b"}
        assert column(rows, "total") == near
        far = {("b", r["name"], s["name"])[::step]: s["total"] for r in rows for s in r[key]}
        assert far == {chain: w for chain, w in chains.items() if chain[::step][0] == "b"}


@pytest.mark.parametrize(
    "frame, function",
    [
        ("app::f::<u8>::{closure#0}::{closure#1}", "app::f"),
        ("app::f::{{closure}}", "app::f"),
        ("app::store::{async_fn#0}", "app::store"),
        ("<app::Tape<u8>>::pull", "app::Tape::pull"),
        ("<app::Tape<u8> as app::Feed>::pull", "<app::Tape as app::Feed>::pull"),
        ("app::f::{closure#0}::inner", "app::f::{closure#0}::inner"),
        ("ns::f::{lambda(int)#1}::operator()", "ns::f"),
        ("main::$_0::operator()", "main"),
        ("Less::operator()", "Less::operator()"),
        ("work.constprop.0.isra.0.cold", "work"),
        ("main.serve.func2", "main.serve"),
        ("main.func1", "main.func1"),
        ("work_[i]", "work"),
        ("read_[k]", "read_[k]"),
        ("{closure#0}", "{closure#0}"),
    ],
)
def test_what_counts_as_one_function(frame, function):
    assert column(report(f"{frame} 1\n")["functions"], "self") == {function: 1}


def test_real_units():
    text = "app 7 1.0: 1500000000 cpu-clock:\n\t1 f (/opt/app)\n\n"
    assert re.search(r"100.0% +1.50 s +100.0% +1.50 s  f\n", run("stackreport", stdin=text).out)
    result = report(text)
    assert (result["unit"], result["event"], result["samples"]) == ("nanoseconds", "cpu-clock", 1)
    assert [row["name"] for row in result["functions"]] == ["f"]


def test_a_comparison_is_ordered_by_change():
    text = "m;same 500 505\nm;grew 100 200\nm;gone 200 0\n"
    shown = run("stackreport", stdin=text).out
    rows = re.findall(r"^ +(\d+) +(\d+) +(\S+).*  (\w+)$", shown, re.M)
    assert rows == [("200", "0", "gone", "gone"), ("100", "200", "+100%", "grew")]
    assert "and 2 within the noise" in shown
    first = json.loads(run("stackreport", "--json", stdin=text).out)["functions"][0]
    assert (first["name"], first["self_before"], first["self"]) == ("gone", 200, 0)


def test_a_pipe_gets_whole_names_unless_a_width_is_given(monkeypatch):
    assert "…" not in run("stackreport", stdin=LONG).out
    monkeypatch.setenv("COLUMNS", "50")
    assert max(map(width_of, run("stackreport", stdin=LONG).out.splitlines())) == 50
    assert max(map(width_of, run("stackreport", "--width=60", stdin=LONG).out.splitlines())) == 60


def test_colour(monkeypatch):
    assert "\x1b[" in on_terminal(SMALL, 80)
    assert "\x1b[" in run("stackreport", "--color=always", stdin=SMALL).out
    monkeypatch.setenv("NO_COLOR", "1")
    assert "\x1b" not in on_terminal(SMALL, 80)


def test_hostile_names_stay_text():
    text = b'm;\x1b[2Jx\x07"\\%s%n\xc2\x9b\xff\xe2\x80\xae 1\nm;x\x1b]0 2\n'
    for flags in [[], ["--callees=m"], ["--callers=%n"]]:
        shown = run("stackreport", *flags, stdin=text).stdout.decode()
        assert "\\x1b[2Jx\\x07" in shown and shown.replace("\n", "").isprintable()
    refusal = run("stackreport", "--callers=x", stdin=text, status=1).err
    assert "\\x1b]0" in refusal and "\x1b" not in refusal
    assert '\x1b[2Jx\x07"\\%s%n\x9b\ufffd\u202e' in column(report(text)["functions"], "self")


def test_limits():
    assert "and 2 more" in run("stackreport", "--top=2", stdin=SMALL).out
    assert len(report(SMALL, "--top=2")["functions"]) == 2
    assert "--depth" in run("stackreport", "--depth=0", status=2).err
    done = run("stackreport", "--callers=absent", stdin=SMALL, status=1)
    assert "'absent'" in done.err and not done.stdout


def test_a_very_deep_stack():
    text = "a;b;" * 50_000 + "c 3\n"
    assert column(report(text)["functions"], "total") == {"a": 3, "b": 3, "c": 3}
    callees = report(text, "--callees=b", "--depth=4")["callees_of"]["callees"]
    assert column(callees, "total") == {"a": 3, "c": 3}
