#!/usr/bin/env python3
"""Checks that time and memory grow no faster than the job, on profiles of extreme shapes."""

from collections.abc import Callable, Iterator

from harness import Command, duration, heading, ours, peak_mb, race, row, scratch

Stacks = Iterator[list[str]]
COMMANDS = [
    "stackcollapse",
    "flamegraph",
    "stackreport",
    "stackfilter --own-code --fold-recursion",
    "stackexport --format pprof",
    "stackexport --format callgrind",
]


def distinct_stacks(count: int) -> Stacks:
    for n in range(count):
        yield [f"level{depth}::f{digit}" for depth, digit in enumerate(f"{n * 7919 % count:07}")]


def children(count: int) -> Stacks:
    for n in range(count):
        yield ["main", f"app::f{n * 7919 % count}"]


def depth(count: int) -> Stacks:
    for leaf in range(10):
        yield [f"app::f{n % 1000}" for n in range(count)] + [f"leaf{leaf}"]


def as_perf_text(stacks: Stacks) -> Iterator[str]:
    for n, stack in enumerate(stacks):
        yield f"app  7 {n / 1000 + 1:12.6f}:    1000000 cpu-clock: \n"
        yield from (f"\t            11a0 {name}+0x1 (/opt/app)\n" for name in reversed(stack))
        yield "\n"


def bench_shape(title: str, shape: Callable[[int], Stacks], count: int) -> None:
    heading(f"{count:,} {title}, against a tenth of that")
    with scratch() as folder:
        for size in (count // 10, count):
            with (folder / str(size)).open("w") as text:
                text.writelines(as_perf_text(shape(size)))
        for words in COMMANDS:
            program, *flags = words.split()
            commands: dict[str, Command] = {
                name: [ours(program), *flags, folder / str(size)]
                for name, size in [("small", count // 10), ("large", count)]
            }
            times = race(commands, rounds=3)
            small_mb, large_mb = (peak_mb(command) for command in commands.values())
            ratio = times["large"].wall / times["small"].wall
            row(f"{words}: time", ratio, duration(times["large"].wall))
            row(f"{words}: peak memory", large_mb / small_mb, f"{large_mb:.0f} MB")


def main() -> None:
    bench_shape("distinct stacks", distinct_stacks, 1_000_000)
    bench_shape("children of one frame", children, 1_000_000)
    bench_shape("frames deep", depth, 100_000)


if __name__ == "__main__":
    main()
