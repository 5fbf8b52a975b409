#!/usr/bin/env python3
"""Folds perf's DWARF recordings beside `perf script` and Inferno, and compares stacks and sizes."""

import argparse
import shlex
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from harness import (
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

# What cargo-flamegraph runs, with buffers that lose nothing and no copies in the home folder.
RECORD = "record -F 997 --call-graph dwarf,64000 -g -m 16M -N"
UNIT = """#include <map>
#include <regex>
int match_NUMBER(const std::string &text) {
    std::map<std::string, int> seen{{text, NUMBER}};
    return std::regex_search(text, std::regex("a+b")) + seen.size();
}
"""

Frame = tuple[str, int]
Stack = list[Frame]


def cpp_project(folder: Path) -> list[str]:
    for number in "12":
        (folder / f"unit{number}.cpp").write_text(UNIT.replace("NUMBER", number))
    (folder / "Makefile").write_text("CXXFLAGS = -O2\nall: unit1.o unit2.o\n")
    return ["make", "-j2", "-C", str(folder)]


def samples(perf: str, data: Path) -> Iterator[tuple[str, Stack]]:
    """Each sample's thread and time, and its (module, address) pairs from the innermost."""
    fields = ["--ns", "--no-inline", "--max-stack=9000", "-F", "tid,time,ip,dso"]
    printed = subprocess.run([perf, "script", "-i", data, *fields], capture_output=True, text=True)
    for block in filter(str.strip, printed.stdout.split("\n\n")):
        header, *lines = block.strip("\n").split("\n")
        frames = [line.split(None, 1) for line in lines]
        yield header.strip(), [(module, int(address, 16)) for address, module in frames]


def same_frame(mine: Frame, theirs: Frame) -> bool:
    """perf prints a return address less one when it has unwound the stack itself."""
    return mine[1] - theirs[1] in (0, 1) and (mine[0] == theirs[0] or mine[1] >= 2**63)


def compare(mine: Stack, theirs: Stack) -> str:
    while theirs and theirs[-1][0] == "([unknown])":
        theirs = theirs[:-1]
    if len(mine) >= len(theirs) and all(map(same_frame, mine, theirs)):
        return "same" if len(mine) == len(theirs) else "perf stops early"
    rest = iter(mine)
    if all(any(same_frame(frame, wanted) for frame in rest) for wanted in theirs):
        return "perf skips a frame"
    return "different"


def check_agreement(perf: str, theirs: Path, mine: Path) -> None:
    ours_by_sample = dict(samples(perf, mine))
    kinds = Counter(
        compare(ours_by_sample.get(sample, []), stack) for sample, stack in samples(perf, theirs)
    )
    agreeing = 100 * (kinds.total() - kinds["different"]) / kinds.total()
    detail = ", ".join(f"{kind}: {count:,}" for kind, count in kinds.most_common())
    row("stacks that hold all the frames of perf's", agreeing, detail, "%", at_least=99)


def wall_up_to(command: Command, seconds: int) -> tuple[float, bool]:
    """perf can take hours over inlined frames. Gives the time, and whether it got to the end."""
    start = time.perf_counter()
    quiet = subprocess.DEVNULL
    status = subprocess.run(["timeout", str(seconds), *command], stdout=quiet, stderr=quiet)
    if status.returncode not in (0, 124):
        raise SystemExit(f"{shlex.join(map(str, command))} failed")
    return time.perf_counter() - start, status.returncode == 0


def bench_speed(perf: str, data: Path, arguments: argparse.Namespace) -> None:
    fold: Command = [ours("stackcollapse"), data]
    commands: dict[str, Command] = {"ours": fold, "plain": [*fold, "--no-inline"]}
    inferno = peer("inferno-collapse-perf")
    if inferno:
        commands["perf plain"] = pipeline([perf, "script", "--no-inline", "-i", data], [inferno])
    times = race(commands, arguments.rounds)
    if inferno:
        inlined = pipeline([perf, "script", "-i", data], [inferno])
        wall, finished = wall_up_to(inlined, arguments.patience)
        detail = f"{duration(times['ours'].wall)} against {'' if finished else 'over '}"
        ratio = wall / times["ours"].wall
        row("fold, over perf script and Inferno", ratio, detail + duration(wall), at_least=10)
        speedup("both without inlined frames", times["plain"], times["perf plain"])
    row("peak memory", peak_mb(fold), unit="MB")


def bench_command(perf: str, command: list[str], arguments: argparse.Namespace) -> None:
    with scratch() as folder:
        theirs, mine = folder / "perf.data", folder / "ours.data"
        record = f"{RECORD} -o {shlex.quote(str(theirs))}"
        run_once([ours("stackrecord"), "--cmd", record, "-o", mine, "--", *command])
        their_mb, mine_mb = theirs.stat().st_size / 1e6, mine.stat().st_size / 1e6
        detail = f"{their_mb:.0f} MB against {mine_mb:.2f} MB"
        row("size of perf's file, over ours", their_mb / mine_mb, detail, at_least=50)
        check_agreement(perf, theirs, mine)
        bench_speed(perf, theirs, arguments)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "commands",
        nargs="*",
        default=["c++"],
        help="each is one quoted command to record; c++, the default, is a small make -j2",
    )
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--patience", type=int, default=60, help="seconds to wait for perf script")
    arguments = parser.parse_args()
    for text in arguments.commands:
        heading(f"perf.data of {text}")
        if perf := peer("perf"):
            with scratch() as folder:
                command = cpp_project(folder) if text == "c++" else shlex.split(text)
                bench_command(perf, command, arguments)


if __name__ == "__main__":
    main()
