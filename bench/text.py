#!/usr/bin/env python3
"""Folds and draws perf or DTrace text beside Inferno, the Perl scripts and `wc -l`."""

import argparse
import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path

from harness import (
    ROOT,
    Command,
    duration,
    heading,
    ours,
    peak_mb,
    peer,
    pipeline,
    race,
    row,
    run_once,
    scratch,
    speedup,
)

# Above this, merging and writing the result are a large part of the work, and the target is lower.
LARGE_OUTPUT_BYTES = 30_000_000
# The peers spell and split a few names differently: see docs/migration.md.
LEAST_AGREEMENT = 0.99


def format_of(capture: Path) -> str:
    command = [ours("stackcollapse"), "-v", "-o", Path("/dev/null"), capture]
    said = subprocess.run(list(map(str, command)), capture_output=True, text=True).stderr
    for name, words in [("perf", "as perf script"), ("dtrace", "as DTrace")]:
        if words in said:
            return name
    raise SystemExit(f"{capture} is neither perf nor DTrace text\n{said}")


def weights(folded: Path) -> Counter[bytes]:
    """By stack, without what Inferno loses: the ends of names, and those that start with `(`."""
    result: Counter[bytes] = Counter()
    with folded.open("rb") as lines:
        for line in lines:
            stack, count = line.rsplit(b" ", 1)
            stack = re.sub(rb";\([^;]*", b"", stack)
            result[re.sub(rb"[ (<][^;]*", b"", stack)] += int(count)
    return result


def check_agreement(name: str, mine: Counter[bytes], theirs: Counter[bytes]) -> None:
    shared = (mine & theirs).total() / max(mine.total(), theirs.total())
    totals = f"totals {mine.total():,} and {theirs.total():,}"
    row(f"weight in the same stacks as {name}", 100 * shared, totals, "%", 100 * LEAST_AGREEMENT)


def peak_heap_mb(heaptrack: str, command: Command) -> float:
    with scratch() as folder:
        run_once([heaptrack, "-o", folder / "trace", *command])
        run_once([f"{heaptrack}_print", *folder.glob("trace.*")], folder / "report")
        report = (folder / "report").read_text(errors="replace")
    amount, unit = re.findall(r"^peak heap memory consumption: ([0-9.]+)(.)", report, re.M)[0]
    return float(amount) * {"B": 1e-6, "K": 1e-3, "M": 1, "G": 1e3}[unit]


def compare_memory(what: str, mine: Command, theirs: Command) -> None:
    mine_mb, their_mb = peak_mb(mine), peak_mb(theirs)
    detail = f"{mine_mb:.1f} MB against {their_mb:.1f} MB"
    row(f"peak memory of {what}, over Inferno's", mine_mb / their_mb, detail)
    if heaptrack := peer("heaptrack"):
        mine_mb, their_mb = peak_heap_mb(heaptrack, mine), peak_heap_mb(heaptrack, theirs)
        detail = f"{mine_mb:.1f} MB against {their_mb:.1f} MB"
        row(f"peak heap of {what}, over Inferno's", mine_mb / their_mb, detail, at_most=0.5)


def check_flat_memory(what: str, program: Path, capture: Path) -> None:
    """A pipeline's peak is that of its largest process."""
    once, tenfold = (peak_mb(pipeline(["cat", *[capture] * n], [program])) for n in (1, 10))
    row(f"peak memory of {what}, input ten times", tenfold / once, f"{tenfold:.1f} MB")


def bench_collapse(capture: Path, folded: Path, rounds: int) -> None:
    kind = format_of(capture)
    program = ours(f"stackcollapse-{kind}")
    run_once([program, "--no-demangle", capture], folded)
    mine = weights(folded)
    large = folded.stat().st_size > LARGE_OUTPUT_BYTES

    commands: dict[str, Command] = {
        "ours": [program, capture],
        "ours 1": [program, "-n", "1", capture],
        "ours pipe": pipeline(["cat", capture], [program]),
        "wc": ["wc", "-l", capture],
        "wc pipe": pipeline(["cat", capture], ["wc", "-l"]),
    }
    if inferno := peer(f"inferno-collapse-{kind}"):
        commands |= {"inferno": [inferno, capture], "inferno 1": [inferno, "-n", "1", capture]}
    times = race(commands, rounds)
    if inferno:
        target = 10 if large else 15 if kind == "perf" else 12
        speedup("collapse, over Inferno", times["ours"], times["inferno"], target)
        speedup("on one thread each", times["ours 1"], times["inferno 1"], None if large else 10)
        to_file = race({name: commands[name] for name in ("ours", "inferno")}, rounds, folded)
        speedup("writing to a file", to_file["ours"], to_file["inferno"])
        check_agreement("Inferno", mine, weights(folded))
        compare_memory("collapse", commands["ours"], commands["inferno"])
    if perl := peer("stackcollapse-perf.pl" if kind == "perf" else "stackcollapse.pl"):
        speedup("collapse, over Perl", times["ours"], run_once([perl, capture], folded))
        row("total weight, over Perl's", mine.total() / weights(folded).total())
    speedup("collapse, over wc -l", times["ours"], times["wc"])
    floor = max(times["ours"].wall, times["wc pipe"].wall)
    detail = f"{duration(times['ours pipe'].wall)} against {duration(floor)}"
    row(
        "time from a pipe, over a file's or cat | wc",
        times["ours pipe"].wall / floor,
        detail,
        at_most=1.5,
    )
    check_flat_memory("collapse", program, capture)
    run_once([program, capture], folded)


def bench_render(folded: Path, rounds: int) -> None:
    program = ours("flamegraph")
    commands: dict[str, Command] = {"ours": [program, folded]}
    if inferno := peer("inferno-flamegraph"):
        commands["inferno"] = [inferno, folded]
    times = race(commands, rounds)
    if inferno:
        speedup("render, over Inferno", times["ours"], times["inferno"], 8)
        compare_memory("render", commands["ours"], commands["inferno"])
    if perl := peer("flamegraph.pl"):
        speedup("render, over Perl", times["ours"], run_once([perl, folded]))
    check_flat_memory("render", program, folded)


def record_example(folder: Path) -> Path:
    """The text of a short recording, repeated until it is large enough to time."""
    program, once, capture = folder / "split", folder / "once.txt", folder / "split.txt"
    run_once(["cc", "-O2", "-g", "-pthread", ROOT / "examples" / "split.c", "-o", program])
    run_once([ours("stackrecord"), "-o", "-", "--", program], once)
    with capture.open("wb") as into:
        while into.tell() < 100_000_000:
            with once.open("rb") as text:
                shutil.copyfileobj(text, into)
    return capture


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("captures", nargs="*", type=Path, help="default: record examples/split.c")
    parser.add_argument("--rounds", type=int, default=11)
    arguments = parser.parse_args()
    with scratch() as folder:
        for capture in arguments.captures or [record_example(folder)]:
            heading(f"{capture.name} ({capture.stat().st_size / 1e6:.0f} MB)")
            folded = folder / "folded"
            bench_collapse(capture, folded, arguments.rounds)
            # Drawing a small profile measures only the start of a process.
            if folded.stat().st_size > 1_000_000:
                bench_render(folded, arguments.rounds)


if __name__ == "__main__":
    main()
