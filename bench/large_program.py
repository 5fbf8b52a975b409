#!/usr/bin/env python3
"""Records a program with much debug info, whose samples are spread over all of its units.

One C++ unit is compiled, and linked many times under other names, which takes seconds where
compiling as much would take hours.
"""

import argparse
import math
import statistics
import subprocess
from pathlib import Path

from harness import duration, heading, ours, peak_mb, row, run_once, scratch
from recording import Run, Way, measure, perf_way

# Every template is made for the unit's own types, so that the linker shares none between units.
UNIT = """#include <algorithm>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>
namespace unit00000 {
template <int N> struct Key {
    unsigned value;
    bool operator<(const Key &other) const { return (value ^ N) < (other.value ^ N); }
};
template <int N> __attribute__((noinline)) unsigned stage(unsigned seed, int size) {
    std::vector<Key<N>> keys;
    std::map<Key<N>, std::string> sorted;
    std::unordered_map<unsigned, Key<N>> hashed;
    for (int i = 0; i < size; i++)
        keys.push_back({seed = seed * 1664525 + 1013904223});
    std::sort(keys.begin(), keys.end());
    for (int i = 0; i < size; i += 8)
        sorted[hashed[i] = keys[i]] += 'x';
    seed += sorted.size() + hashed.size();
    if constexpr (N > 0)
        seed ^= stage<N - 1>(seed, size);
    return seed;
}
}
extern "C" unsigned run_unit00000(unsigned seed) { return unit00000::stage<7>(seed, 1500); }
"""
MAIN = """#include <stdio.h>
#define UNIT(name) unsigned name(unsigned); seed = name(seed);
int main(void) {
    unsigned seed = 1;
    for (int pass = 0; pass < %d; pass++) { %s }
    return printf("%%u\\n", seed) < 0;
}
"""
# The program runs for a few seconds, whatever its size.
UNIT_RUNS = 4000


def debug_sections(path: Path) -> dict[str, int]:
    listing = subprocess.check_output(["size", "-A", path], text=True)
    rows = (line.split() for line in listing.splitlines() if line.startswith(".debug_"))
    return {name: int(size) for name, size, _ in rows}


def build(folder: Path, megabytes: int) -> tuple[Path, int]:
    """The program, and its number of units."""
    source, model, program = folder / "unit00000.cpp", folder / "model.o", folder / "large"
    source.write_text(UNIT)
    run_once(["c++", "-std=c++17", "-O2", "-g", "-c", source, "-o", model])
    # The linker merges the strings that units have in common, which are under a tenth of all.
    unit_bytes = 0.9 * sum(debug_sections(model).values())
    names = [f"unit{number:05}" for number in range(math.ceil(megabytes * 1e6 / unit_bytes))]
    objects = [folder / f"{name}.o" for name in names]
    for name, path in zip(names, objects):
        path.write_bytes(model.read_bytes().replace(b"unit00000", name.encode()))
    calls = " ".join(f"UNIT(run_{name})" for name in names)
    (folder / "main.c").write_text(MAIN % (math.ceil(UNIT_RUNS / len(names)), calls))
    run_once(["cc", "-O2", "-g", folder / "main.c", *objects, "-lstdc++", "-o", program])
    for path in objects:
        path.unlink()
    return program, len(names)


def compare(program: Path, unit_count: int, folder: Path, rounds: int) -> None:
    debug_mb = sum(debug_sections(program).values()) / 1e6
    heading(f"A program of {unit_count} units and {debug_mb:.0f} MB of debug info")
    svg = folder / "ours.svg"
    ways = {"ours": Way([ours("flamegraph"), "-o", svg, "--"])}
    if (perf := perf_way(folder, "--no-inline")) and perf.afterwards:
        ways["perf"] = perf
    runs: dict[str, list[Run]] = {name: [] for name in ways}
    for _ in range(rounds):
        for name, way in ways.items():
            runs[name].append(measure(way, [program], folder))
    tail = {name: statistics.median(run.exit_to_output for run in runs[name]) for name in ways}
    if "perf" in tail:
        detail = f"{duration(tail['ours'])} against {duration(tail['perf'])}"
        row("exit to SVG, ours with inlined frames", tail["perf"] / tail["ours"], detail, "x", 10)
    else:
        row("exit to SVG", 1000 * tail["ours"], unit="ms")
    memory = peak_mb([*ways["ours"].recorder, program])
    row("peak memory, over the debug info", memory / debug_mb, f"{memory:.0f} MB", at_most=1)

    folded = subprocess.check_output([ours("stackcollapse"), svg], text=True)
    sampled = sum(f"unit{number:05}::" in folded for number in range(unit_count))
    row("units that have samples", 100 * sampled / unit_count, unit="%", at_least=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=500, help="of debug info, at least")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    with scratch() as folder:
        compare(*build(folder, arguments.megabytes), folder, arguments.rounds)


if __name__ == "__main__":
    main()
