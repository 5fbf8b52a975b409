#!/usr/bin/env python3
"""What --async costs a tokio program with 10,000 tasks and 1 GB of heap.

One task works all the time. It counts its rounds, and finds the longest gap between two.
"""

import argparse
import statistics
import subprocess
import sys
from pathlib import Path

import harness

sys.path.append(str(harness.ROOT / "tests" / "kit"))
import tokio_kit  # noqa: E402

TASKS = 10_000
SECONDS = 3


def measure(program: Path, recording: Path | None) -> dict[str, float]:
    command = [str(program), "crowd", str(SECONDS), str(TASKS)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as target:
        assert target.stdout and target.stdout.readline() == "ready\n"
        if recording:
            flags = [
                "--async",
                "--pid",
                str(target.pid),
                "--duration",
                f"{SECONDS}s",
                "-o",
                str(recording),
            ]
            harness.run_once([harness.ours("stackrecord"), *flags])
        return {name: float(value) for name, value in map(str.split, target.stdout)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    rounds = parser.parse_args().rounds
    program = tokio_kit.tokio_program(harness.ROOT / "tests" / "programs" / "awaits")
    harness.heading(f"--async on {TASKS:,} tasks and 1 GB of heap, {rounds} rounds")
    with harness.scratch() as folder:
        pairs = [(measure(program, None), measure(program, folder / "out")) for _ in range(rounds)]
        fold = [harness.ours("stackcollapse"), folder / "out"]
        lines = subprocess.check_output(fold, text=True, stderr=subprocess.DEVNULL).splitlines()
    slowdown = statistics.median(alone["rounds"] / seen["rounds"] for alone, seen in pairs)
    harness.row("the program is slowed by", 100 * (slowdown - 1), unit="%", at_most=5)
    alone, seen = (1000 * max(pair[side]["longest_gap"] for pair in pairs) for side in (0, 1))
    harness.row("its longest gap", seen, f"{alone:.1f} ms alone", unit="ms", at_most=10)
    waited = sum(int(line.split()[-1]) for line in lines if "awaits::plain" in line) / 1e9
    harness.row("task time that was found", 100 * waited / ((TASKS - 1) * SECONDS), unit="%")


if __name__ == "__main__":
    main()
