#!/usr/bin/env python3
"""How well stackcausal and coz predict a gain, against really shortening the work.

Needs a quiet machine with two processors. The default run takes about eight minutes.
"""

import argparse
import json
import statistics
import subprocess
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from harness import ROOT, Command, heading, ours, peer, row, run_once, scratch

SHAPES = ["join", "lock", "pipeline", "pingpong"]
FUNCTIONS = ["first", "second"]
PERCENTS = range(10, 101, 10)
TRUTH_SECONDS = 0.07
TRUTH_PASSES = 5
# Code whose median real gain is below this does not matter.
IRRELEVANT_POINTS = 4
COZ_FEWEST_VISITS = 5

# For each function, the gain in percentage points at each speed-up.
Curves = dict[str, dict[int, float]]


@dataclass(frozen=True)
class Workload:
    source: Path
    program: Path
    # coz reads neither DWARF 5 nor what lld links, so it gets a build of its own.
    program_for_coz: Path


def build(language: str, folder: Path) -> Workload:
    source = ROOT / "tests" / "programs" / f"causal_shapes.{language}"
    usual: Command
    if language == "c":
        usual = ["cc", "-O2", "-g", "-pthread", "-I", ROOT / "causal" / "include"]
        for_coz = ["-gdwarf-4", "-gno-variable-location-views", "-fno-omit-frame-pointer"]
    else:
        rustc = ["rustc", "-O", "-g", "--edition=2021"]
        crate = folder / "libstackcausal.rlib"
        library = ROOT / "causal" / "rust" / "src" / "lib.rs"
        run_once([*rustc, "--crate-type=rlib", "--crate-name=stackcausal", library, "-o", crate])
        usual = [*rustc, "--extern", f"stackcausal={crate}"]
        for_coz = ["-Cforce-frame-pointers", "-Clink-arg=-fuse-ld=bfd"]
    workload = Workload(source, folder / f"shapes-{language}", folder / f"shapes-{language}-coz")
    run_once([*usual, source, "-o", workload.program])
    run_once([*usual, *for_coz, source, "-o", workload.program_for_coz])
    return workload


def period(program: Path, shape: str, steps: int, first: int = 0, second: int = 0) -> float:
    command = [program, shape, TRUTH_SECONDS, first, second, steps]
    lines = subprocess.run(list(map(str, command)), capture_output=True, check=True).stdout
    return statistics.median(map(float, lines.split()))


def real_gains(program: Path, shape: str, steps: int) -> Curves:
    """Many short runs, each between two baselines, since even a quiet machine's speed drifts."""
    gains: dict[tuple[str, int], list[float]] = defaultdict(list)
    after = period(program, shape, steps)
    for percent in TRUTH_PASSES * list(PERCENTS):
        before = after
        shortened = {name: period(program, shape, steps, **{name: percent}) for name in FUNCTIONS}
        after = period(program, shape, steps)
        for name, value in shortened.items():
            gains[name, percent].append(100 * (1 - 2 * value / (before + after)))
    return {
        name: {percent: statistics.median(gains[name, percent]) for percent in PERCENTS}
        for name in FUNCTIONS
    }


def our_gains(program: Path, arguments: list[str]) -> Curves:
    """In the order of the ranking."""
    with scratch() as folder:
        files = ["-o", f"{folder}/profile.coz", "--svg", f"{folder}/causal.svg"]
        run_once([ours("stackcausal"), "--json", *files, "--", program, *arguments], folder / "out")
        result = json.loads((folder / "out").read_text())
    for note in result["notes"]:
        print(f"  note: {note}")
    return {
        candidate["name"].split("::")[-1]: {
            round(100 * point["speedup"]): 100 * point["gain"] for point in candidate["curve"]
        }
        for point in result["points"]
        for candidate in point["candidates"]
    }


def coz_gains(coz: str, workload: Workload, arguments: list[str]) -> Curves:
    """Sums experiments as coz's viewer does. A function is its line of work, or a call of it."""
    function_at = {
        f"{workload.source}:{number}": function
        for number, line in enumerate(workload.source.read_text().splitlines(), 1)
        for function, factor in zip(FUNCTIONS, ["0x9e3779b9", "0xbf58476d"])
        if factor in line or f"{function}({function}_steps)" in line
    }
    with scratch() as folder:
        profile = folder / "profile.coz"
        command = [coz, "run", "-o", str(profile), "-s", str(workload.source), "---"]
        subprocess.run([*command, workload.program_for_coz, *arguments], capture_output=True)
        records = profile.read_text().splitlines() if profile.exists() else []

    durations: dict[tuple[str, int], float] = defaultdict(float)
    visits: dict[tuple[str, int], float] = defaultdict(float)
    key = ("", 0)
    for record in records:
        kind, *rest = record.split("\t")
        fields = dict(field.split("=", 1) for field in rest)
        if kind == "experiment":
            name = function_at.get(fields["selected"], "") if int(fields["duration"]) < 1e18 else ""
            key = (name, round(100 * float(fields["speedup"])))
            durations[key] += int(fields["duration"])
        elif kind == "throughput-point":
            visits[key] += int(fields["delta"])
    periods = {
        key: durations[key] / count for key, count in visits.items() if count >= COZ_FEWEST_VISITS
    }
    gains: Curves = defaultdict(dict)
    for (name, percent), value in periods.items():
        if name and percent and (name, 0) in periods:
            gains[name][percent] = 100 * (1 - value / periods[name, 0])
    return gains


def errors(predicted: Curves, real: Curves) -> list[float]:
    """coz also tries the fives, for which the real gain is taken from both sides."""
    found = []
    for function, curve in real.items():
        known = {0: 0.0, **curve}
        for percent, gain in predicted.get(function, {}).items():
            below, above = percent - percent % 10, percent + -percent % 10
            found.append(abs(gain - (known[below] + known[above]) / 2))
    return found


def show_curves(predicted: Curves, real: Curves) -> None:
    for function in FUNCTIONS:
        for what, curves in [("real", real), ("predicted", predicted)]:
            gains = (curves.get(function, {}).get(percent, float("nan")) for percent in PERCENTS)
            print(f"    {function:<7}{what:<10}" + "".join(f"{gain:6.1f}" for gain in gains))


def judge(predicted: Curves, real: Curves) -> None:
    missing = [function for function in FUNCTIONS if function not in predicted]
    if missing:
        print(f"  MISSED: no result for {' and '.join(missing)}")
        return
    found = errors(predicted, real)
    row("mean error", statistics.mean(found), f"of {len(found)} predictions", "pt", at_most=5)
    row("worst error", max(found), "", "pt", at_most=10)
    ranking = [name for name in predicted if name in FUNCTIONS]
    for function, curve in real.items():
        if statistics.median(curve.values()) < IRRELEVANT_POINTS:
            rank = "ranked last" if ranking[-1] == function else "MISSED: not ranked last"
            furthest = max(abs(gain) for gain in predicted[function].values())
            row(f"{function}() does not matter: furthest from 0", furthest, rank, "pt", at_most=7)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="+", choices=[*SHAPES, "fork"], default=SHAPES)
    parser.add_argument("--languages", nargs="+", choices=["c", "rs"], default=["c", "rs"])
    parser.add_argument("--seconds", type=float, default=20, help="for each profile")
    parser.add_argument("--steps", type=int, default=20000, help="of work in a unit")
    parser.add_argument("--no-coz", action="store_true")
    parser.add_argument("--curves", action="store_true", help="print the gains at each speed-up")
    options = parser.parse_args()

    coz = None if options.no_coz else peer("coz")
    with scratch() as folder:
        for language in options.languages:
            if language == "rs" and not peer("rustc"):
                continue
            workload = build(language, folder)
            for shape in options.shapes:
                heading(f"{shape}, {workload.source.name}, {options.seconds:g} s")
                arguments = [shape, str(options.seconds), "0", "0", str(options.steps)]
                real = real_gains(workload.program, shape, options.steps)
                predicted = our_gains(workload.program, arguments)
                judge(predicted, real)
                if options.curves:
                    show_curves(predicted, real)
                found = errors(coz_gains(coz, workload, arguments), real) if coz else []
                if found:
                    row("coz: mean error", statistics.mean(found), f"of {len(found)}", "pt")
                    row("coz: worst error", max(found), "", "pt")
                elif coz:
                    print("  coz: no result")


if __name__ == "__main__":
    main()
