#!/usr/bin/env python3
"""The cost of recording, beside perf record, perf script and Inferno.

COMMAND should do a fixed amount of work for a few seconds and keep all processors busy.
"""

import argparse
import math
import re
import statistics
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harness import ROOT, Command, duration, heading, ours, peer, pipeline, row, run_once, scratch

# Runs the program twice if asked, and around the last run notes the time, the CPU time of the
# program and that of every thread of the recorder.
WRAPPER = r"""
marks=$1 warm_up=$2; shift 2
if ((warm_up)); then "$@"; fi
cat /proc/$PPID/task/*/schedstat >"$marks.before"
TIMEFORMAT='%R %U %S'
{ time "$@" 2>/dev/null; } 2>"$marks.time"
cat /proc/$PPID/task/*/schedstat >"$marks.after"
echo "$EPOCHREALTIME" >"$marks.end"
"""
# Each takes many seconds, and its figures are far from ours.
PERF_ROUNDS = 3
FEWEST_FOR_MARGIN = 8


@dataclass(frozen=True)
class Run:
    """In seconds."""

    wall: float
    cpu: float
    recorder_cpu: float
    exit_to_output: float
    said: str


@dataclass(frozen=True)
class Way:
    recorder: Command
    afterwards: Command | None = None


def measure(way: Way, program: Command, folder: Path, warm_up: bool = False) -> Run:
    marks = folder / "marks"
    wrapped: Command = ["env", "LC_NUMERIC=C", "bash", "-c", WRAPPER, "bash", marks]
    command = [*way.recorder, *wrapped, str(int(warm_up)), *program]
    done = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    if way.afterwards:
        run_once(way.afterwards, folder / "peer.svg")
    finished = time.time()

    def threads_cpu(suffix: str) -> float:
        lines = marks.with_suffix(suffix).read_text().splitlines()
        return sum(int(line.split()[0]) for line in lines) / 1e9

    wall, user, system = map(float, marks.with_suffix(".time").read_text().split())
    exited = float(marks.with_suffix(".end").read_text())
    recorder_cpu = threads_cpu(".after") - threads_cpu(".before")
    return Run(wall, user + system, recorder_cpu, finished - exited, done.stderr)


def perf_way(folder: Path, *script_flags: str) -> Way | None:
    perf = peer("perf")
    if not perf:
        return None
    data = folder / "perf.data"
    recorder: Command = [perf, "record", "-F997", "--call-graph=dwarf,64000", "-o", data, "--"]
    if subprocess.run([*recorder, "true"], capture_output=True).returncode:
        print("  skipped: perf record does not work for this user")
        return None
    collapse, draw = peer("inferno-collapse-perf"), peer("inferno-flamegraph")
    if not collapse or not draw:
        return Way(recorder)
    return Way(recorder, pipeline([perf, "script", *script_flags, "-i", data], [collapse], [draw]))


def lost_samples(runs: Sequence[Run]) -> int:
    found = (re.search(r"([\d,]+) samples \(.*\) were lost", run.said) for run in runs)
    return sum(int(match[1].replace(",", "")) for match in found if match)


def median_interval(values: Sequence[float]) -> tuple[float, float]:
    """By ranks, so that it holds whatever the shape of the noise."""
    ordered = sorted(values)
    outside = max(0, math.floor((len(values) - 1.96 * math.sqrt(len(values))) / 2) - 1)
    return ordered[outside], ordered[-1 - outside]


def compare(program: Command, folder: Path, rounds: int) -> None:
    heading(f"Recording {Path(program[0]).name} at 997 Hz, medians of {rounds}")
    flamekit = Way([ours("flamegraph"), "-o", folder / "ours.svg", "--"])
    ways = {"alone": Way([]), "flamekit": flamekit}
    if perf := perf_way(folder):
        ways["perf"] = perf
    runs: dict[str, list[Run]] = {name: [] for name in ways}
    for number in range(rounds):
        for name in reversed(ways) if number % 2 else ways:
            if name != "perf" or number < PERF_ROUNDS:
                runs[name].append(measure(ways[name], program, folder))
    wall = {name: statistics.median(run.wall for run in runs[name]) for name in ways}
    tail = {name: statistics.median(run.exit_to_output for run in runs[name]) for name in ways}

    for name in list(ways)[1:]:
        detail = f"{duration(wall[name])} against {duration(wall['alone'])} alone"
        slowdowns = [100 * (a.wall / b.wall - 1) for a, b in zip(runs[name], runs["alone"])]
        if len(slowdowns) >= FEWEST_FOR_MARGIN:
            low, high = median_interval(slowdowns)
            detail += f"; from {low:.1f}% to {high:.1f}% with 95% confidence"
        target = 2 if name == "flamekit" else None
        row(f"slowdown under {name}", statistics.median(slowdowns), detail, "%", at_most=target)
    if perf:
        ratios = [a.wall / b.wall for a, b in zip(runs["flamekit"], runs["perf"])]
        row("under flamekit, over under perf", statistics.median(ratios), at_most=1)
    row("lost samples", lost_samples(runs["flamekit"]), unit="", at_most=0)
    warm = measure(flamekit, program, folder, warm_up=True)
    detail = f"{duration(warm.recorder_cpu)} of {duration(warm.cpu)}"
    row("our own CPU time, once warm", 100 * warm.recorder_cpu / warm.cpu, detail, "%", at_most=3)
    if perf and perf.afterwards:
        detail = f"{duration(tail['flamekit'])} against {duration(tail['perf'])}"
        row("exit to SVG", tail["perf"] / tail["flamekit"], detail, at_least=10)
    else:
        row("exit to SVG", 1000 * tail["flamekit"], unit="ms")


def many_threads(target: Path, folder: Path) -> None:
    heading("Attaching for 2 s to one busy thread among idle ones")
    for count in [100, 1000]:
        with subprocess.Popen([target, "crowd", str(count)], stdout=subprocess.PIPE) as process:
            try:
                assert process.stdout and process.stdout.readline()
                command: Command = [ours("flamegraph"), "-o", folder / "ours.svg"]
                timing = run_once([*command, "--duration=2s", f"--pid={process.pid}"])
            finally:
                process.kill()
        detail = f"{duration(timing.cpu)} of our CPU time"
        row(f"{count:,} threads: time beyond the 2 s", 1000 * (timing.wall - 2), detail, "ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=21)
    parser.add_argument("command", nargs="*", help="default: a loop on two threads")
    args = parser.parse_args()
    with scratch() as folder:
        target = folder / "target"
        run_once(["cc", "-O2", "-g", "-pthread", ROOT / "tests/programs/target.c", "-o", target])
        compare(args.command or [target, "work", "2000"], folder, args.rounds)
        many_threads(target, folder)


if __name__ == "__main__":
    main()
