#!/usr/bin/env python3
"""Recording a command on CPU-time timers: the cost and the shares, with shallow and deep stacks.

COMMAND should do a fixed amount of work for a few seconds and keep all processors busy.
"""

import argparse
import statistics
import subprocess
from pathlib import Path

from harness import Command, duration, heading, row
from ways import Workshop, weight_with, workshop

KINDS = {
    "crowd": "threads of 0.4 ms, 100 at once",
    "relay": "threads of 0.4 ms, in turn",
    "bursts": "bursts of 0.2 ms between sleeps",
}


def seconds_of(prefix: Command, program: Command) -> float:
    """The program's own time, without the recorder's start and end."""
    timed: Command = ["bash", "-c", 'TIMEFORMAT=%R; time "$@" &>/dev/null', "bash", *program]
    done = subprocess.run([*prefix, *timed], capture_output=True, text=True, check=True)
    return float(done.stderr.split()[0].replace(",", "."))


def slowdown(shop: Workshop, way: str, program: Command, rounds: int, at_most: float) -> None:
    prefixes = [shop.ways()[way], shop.recorder(way)]
    pairs = [[seconds_of(prefix, program) for prefix in prefixes] for _ in range(rounds)]
    alone = statistics.median(pair[0] for pair in pairs)
    percent = statistics.median(100 * (recorded / plain - 1) for plain, recorded in pairs)
    row(f"{way}: slowed by", percent, f"{duration(alone)} alone", "%", at_most=at_most)


def share(shop: Workshop, way: str, kind: str, what: str, seconds: int) -> None:
    command = [*shop.recorder(way), shop.folder / "two_parts", kind, str(1000 * seconds)]
    truth = float(subprocess.check_output(command).split()[1])
    stacks = shop.stacks(way)
    first, second = weight_with(stacks, "first_part"), weight_with(stacks, "second_part")
    found = 100 * first / (first + second)
    row(f"{what}: off by", abs(found - truth), f"{found:.1f}% for {truth:.1f}%", "", at_most=3)


def main() -> None:
    parts = ["cost", "shares", "deep"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=8, help="of CPU time for each share")
    parser.add_argument("command", nargs="*", help="default: a loop on two threads")
    args = parser.parse_args()
    with workshop() as shop:
        two_parts = shop.build("two_parts")
        if "cost" in args.only:
            program = args.command or [shop.build("target"), "work", "1000"]
            heading(f"{Path(program[0]).name} with perf events denied, median of {args.rounds}")
            slowdown(shop, "denied", program, args.rounds, 3)
        if "shares" in args.only:
            heading("Known shares with perf events denied")
            for kind, what in KINDS.items():
                share(shop, "denied", kind, what, args.seconds)
        if "deep" in args.only:
            heading("Half of the time under 2 MB of stack")
            for way in shop.ways():
                share(shop, way, "deep", way, args.seconds // 2)
                slowdown(shop, way, [two_parts, "fixed", "60"], args.rounds, 15)


if __name__ == "__main__":
    main()
