#!/usr/bin/env python3
"""How often `stackreport --fail-over 10%` is right, on a quiet machine and beside a neighbour.

Each trial records tests/programs/phases.c three times with --repeat 6: as it is, as it is again,
and with the function that has half the profile made 30% slower. The first is compared with each of
the others. The neighbour keeps every processor and the caches busy, in bursts of random length.
"""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import ROOT, heading, ours, row, run_once, scratch

RUNS = 6
FALSE_ALARMS_PERCENT = 5
CAUGHT_PERCENT = 90

NEIGHBOUR = """
import random, time
block = bytearray(32 << 20)
while True:
    end = time.monotonic() + random.uniform(0.05, 1.5)
    while time.monotonic() < end:
        block[:] = block[::-1]
    time.sleep(random.uniform(0, 0.5))
"""


@contextmanager
def neighbours(count: int) -> Iterator[None]:
    started = [subprocess.Popen([sys.executable, "-c", NEIGHBOUR]) for _ in range(count)]
    try:
        yield
    finally:
        for process in started:
            process.kill()
            process.wait()


def record(program: Path, name: str, rounds: int, percent: int) -> Path:
    path = program.with_name(f"{name}.svg")
    flags = ["-q", f"--repeat={RUNS}", "-o", str(path)]
    run_once([ours("flamegraph"), *flags, "--", program, str(rounds), str(percent)])
    return path


def failures(before: Path, after: Path) -> list[str | None]:
    """The functions that fail the gate; None stands for the total."""
    command = [str(ours("stackreport")), "--diff", "--json", "--fail-over=10%"]
    done = subprocess.run([*command, str(before), str(after)], capture_output=True, text=True)
    if done.returncode not in (0, 3):
        raise SystemExit(done.stderr)
    return [failure["name"] for failure in json.loads(done.stdout)["gate"]["failures"]]


def bench_setting(program: Path, pairs: int, rounds: int) -> None:
    false_alarms = caught = 0
    for _ in range(pairs):
        same = record(program, "same", rounds, 100)
        base = record(program, "base", rounds, 100)
        slower = record(program, "slower", rounds, 130)
        false_alarms += bool(failures(base, same))
        caught += "half" in failures(base, slower)
    row(
        "identical builds that fail",
        100 * false_alarms / pairs,
        f"{false_alarms} of {pairs}",
        unit="%",
        at_most=FALSE_ALARMS_PERCENT,
    )
    row(
        "slower builds that fail, with the function named",
        100 * caught / pairs,
        f"{caught} of {pairs}",
        unit="%",
        at_least=CAUGHT_PERCENT,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=40, help="in each setting (default 40)")
    parser.add_argument("--rounds", type=int, default=2, help="of about 50 ms, in each run")
    options = parser.parse_args()
    with scratch() as folder:
        program = folder / "phases"
        source = ROOT / "tests" / "programs" / "phases.c"
        subprocess.run(["cc", "-O2", "-g", source, "-o", program], check=True)
        heading("The gate on a quiet machine")
        bench_setting(program, options.pairs, options.rounds)
        heading("The gate beside a busy neighbour")
        with neighbours(len(os.sched_getaffinity(0))):
            bench_setting(program, options.pairs, options.rounds)


if __name__ == "__main__":
    main()
