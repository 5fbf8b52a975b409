#!/usr/bin/env python3
"""How much --heap slows a program, beside heaptrack.

    bench/heap.py [PROGRAM [ARGUMENT...]]

Without a program it takes examples/leak.c, which does little but allocate: a worst case, with no
target. The program's own time runs from its start to its exit; the whole command also names the
stacks and draws the graph.
"""

import statistics
import subprocess
import sys
from pathlib import Path

from harness import ROOT, Command, duration, heading, ours, peer, row, run_once, scratch

# Single runs vary by more than the target, so the median needs many.
ROUNDS = 25
HEAPTRACK_ROUNDS = 3
TARGET_PERCENT = 10


def percent_more(ratios: list[float]) -> float:
    return 100 * (statistics.median(ratios) - 1)


def own_seconds(prefix: Command, program: Command, log: Path) -> tuple[float, float]:
    """The wall time of the program under the prefix, and of the whole command."""
    timer = 'log=$1; shift; start=$EPOCHREALTIME; "$@" && echo $start $EPOCHREALTIME > "$log"'
    whole = run_once([*prefix, "env", "LC_ALL=C", "bash", "-c", timer, "-", log, *program])
    start, end = map(float, log.read_text().split())
    return end - start, whole.wall


def bench_view(view: str, program: Command, folder: Path, target: float | None) -> None:
    prefix: Command = [ours("flamegraph"), f"--heap={view}", "-o", folder / "heap.svg", "--"]
    own, whole, plain = [], [], []
    for _ in range(ROUNDS):
        plain_own, plain_whole = own_seconds([], program, folder / "log")
        our_own, our_whole = own_seconds(prefix, program, folder / "log")
        plain.append(plain_own)
        own.append(our_own / plain_own)
        whole.append(our_whole / plain_whole)
    alone = f"{duration(statistics.median(plain))} alone"
    row(f"--heap={view}: the program", percent_more(own), alone, unit="%", at_most=target)
    row(f"--heap={view}: the whole command", percent_more(whole), unit="%")


def bench_heaptrack(program: Command, folder: Path) -> None:
    heaptrack = peer("heaptrack")
    if heaptrack:
        tracked: Command = [heaptrack, "-o", folder / "heaptrack", *program]
        ratios = [run_once(tracked).wall / run_once(program).wall for _ in range(HEAPTRACK_ROUNDS)]
        row("heaptrack: the whole command, with no graph", percent_more(ratios), unit="%")


def main() -> None:
    with scratch() as folder:
        program: Command = sys.argv[1:]
        target = TARGET_PERCENT if program else None
        if not program:
            program = [folder / "leak"]
            subprocess.run(["cc", "-O2", ROOT / "examples/leak.c", "-o", program[0]], check=True)
        heading(f"Slowdown of {Path(program[0]).name}")
        for view in ["live", "peak", "total"]:
            bench_view(view, program, folder, target if view == "live" else None)
        bench_heaptrack(program, folder)


if __name__ == "__main__":
    main()
