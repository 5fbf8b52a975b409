"""Margins, the gate and the reports of a comparison, on simulated runs."""

import json
import math
import random
import re

import pytest
from kit import run, stacks

SHARES = {"half": 0.5, "fifth": 0.2, "sixth": 0.17, "rest": 0.13}


def poisson(chance, mean):
    if mean > 50:
        return round(chance.gauss(mean, math.sqrt(mean)))
    count, waited = 0, chance.expovariate(1)
    while waited < mean:
        count, waited = count + 1, waited + chance.expovariate(1)
    return count


class Simulator:
    def __init__(self, folder, seed=0):
        self.folder, self.chance, self.written = folder, random.Random(seed), 0

    def side(self, means, runs=6, machine=0.0, own=0.0, scale=1.0):
        """Files of folded stacks. The deviations are those of a whole run, and of each function."""
        paths = []
        for _ in range(runs):
            pace = scale * self.chance.gauss(1, machine)
            counts = {
                name: poisson(self.chance, mean * pace * self.chance.gauss(1, own))
                for name, mean in means.items()
            }
            paths.append(self.file("".join(f"main;{n} {count}\n" for n, count in counts.items())))
        return paths

    def file(self, text):
        self.written += 1
        path = self.folder / str(self.written)
        path.write_text(text)
        return path


@pytest.fixture
def simulator(tmp_path):
    return Simulator(tmp_path)


def program(samples=4000, **factors):
    return {name: samples * share * factors.get(name, 1) for name, share in SHARES.items()}


def compare(before, after, *flags, **more):
    return run("stackreport", "--diff", *flags, *before, "vs", *after, **more)


def report(before, after, *flags, status=0):
    return json.loads(compare(before, after, "--json", "--top=0", *flags, status=status).out)


def standing(result):
    return [row["name"] for row in result["functions"] if row["self_change"]["stands_out"]]


@pytest.mark.parametrize(
    "runs, machine, own",
    [((1, 1), 0, 0), ((6, 6), 0, 0), ((6, 6), 0, 0.05), ((6, 6), 0.1, 0.02), ((4, 9), 0.05, 0.05)],
)
def test_the_margins_cover_the_truth_95_times_in_100(simulator, runs, machine, own):
    covered = []
    for _ in range(12):
        means = {f"f{n}": simulator.chance.uniform(200, 2000) for n in range(200)}
        truth = {name: 1 for name in means} | {f"f{n}": 0.5 + n / 40 for n in range(40)}
        means |= {"large": 60000, "larger": 90000}
        before = simulator.side(means, runs[0], machine, own)
        changed = {name: mean * truth.get(name, 1) for name, mean in means.items()}
        for row in report(before, simulator.side(changed, runs[1], machine, own))["functions"]:
            change = row["self_change"]
            if row["name"] in truth:
                error = change["percent"] - 100 * (truth[row["name"]] - 1)
                covered.append(abs(error) <= change["margin_percent"])
    assert 0.93 <= sum(covered) / len(covered) <= 0.97


@pytest.mark.parametrize("runs, machine", [(1, 0), (6, 0.1)])
def test_among_many_functions_that_are_the_same_hardly_any_stands_out(simulator, runs, machine):
    means = {f"f{n}": 3000 / (n + 1) for n in range(300)}
    sides = (simulator.side(means, runs, machine) for _ in range(60))
    assert sum(bool(standing(report(before, next(sides)))) for before in sides) <= 3


def test_the_gate_on_a_noisy_machine(simulator):
    false_alarms = caught = 0
    for _ in range(20):
        before, same, slower = (
            simulator.side(
                means, machine=0.08, own=0.02, scale=simulator.chance.uniform(0.93, 1.07)
            )
            for means in (program(), program(), program(half=1.3))
        )
        false_alarms += compare(before, same, "--fail-over=10%", status=None).returncode != 0
        caught += "half has grown" in compare(before, slower, "--fail-over=10%", status=None).err
    assert false_alarms <= 1 and caught >= 18


def test_a_machine_that_is_slower_throughout(simulator):
    before, after = simulator.side(program()), simulator.side(program(), scale=1.15)
    result = report(before, after, "--fail-over=10%")
    assert not standing(result) and result["gate"]["passed"]
    assert result["comparison"]["machine_factor"] == pytest.approx(1.15, abs=0.03)
    assert result["comparison"]["total_change"]["percent"] == pytest.approx(15, abs=3)
    assert re.search(r"machine that seems 1\d% slower", compare(before, after).out)
    assert "the total" in compare(before, after, "--same-speed", "--fail-over=10%", status=3).out
    slower = simulator.side(program(half=1.3), scale=1.15)
    assert standing(report(before, slower, "--fail-over=10%", status=3)) == ["half"]


def test_what_is_not_put_down_to_the_machine(simulator):
    before = simulator.side(program())
    failed = report(before, simulator.side(program(), scale=1.5), "--fail-over=10%", status=3)
    assert None in [failure["name"] for failure in failed["gate"]["failures"]]
    before, after = ({"most": most, "little": 400} for most in (9000, 10400))
    assert standing(report(simulator.side(before), simulator.side(after))) == ["most"]


def test_the_gate_passes_small_functions_gains_and_new_names(simulator):
    before = simulator.side(program() | {"tiny": 40, "old_name": 800})
    after = simulator.side(program(half=0.3) | {"tiny": 100, "new_name": 800})
    result = report(before, after, "--fail-over=10%")
    assert set(standing(result)) == {"half", "tiny", "old_name", "new_name"}


def test_when_nothing_stands_out_it_says_what_would_have(simulator):
    before, after = simulator.side(program()), simulator.side(program())
    shown = compare(before, after).out
    least = int(re.search(r"stands out from the noise; a change of (\d+)% in half", shown)[1])
    assert "from 6 and 6 runs" in shown and "fifth" not in shown and 2 <= least <= 15
    assert "half" in standing(report(before, simulator.side(program(half=1 + least / 50))))
    assert "fifth" in compare(before, after, "--sort=self").out
    assert "leave out the variation between runs" in compare(before[:1], after[:1]).out


def test_sides_with_different_numbers_of_runs_are_compared_by_their_means(simulator):
    before = [simulator.file(f"main;f {count}\n") for count in (1000, 1200)]
    after = [simulator.file(f"main;f {count}\n") for count in (1000, 1100, 1200, 1100)]
    assert run("stackdiff", *before, "vs", *after).out == "main;f 1100 1100\n"
    assert report(before[:1], after)["comparison"]["margins_from"] == "runs"


def test_the_svg_of_a_comparison_keeps_its_margins(simulator):
    before = simulator.side(program(), machine=0.1)
    after = simulator.side(program(half=1.3), machine=0.1)
    svg = run("flamegraph", "--diff", *before, "vs", *after).stdout
    again = json.loads(run("stackreport", "--json", "--top=0", stdin=svg).out)
    assert again["functions"] == report(before, after)["functions"]


def perf_text(event, seconds, thread="app", name="f"):
    sample = f"{thread} 7 1.5: 1000000 {event}:\n\t1 {name} (/{thread})\n\t2 main (/{thread})\n\n"
    return sample * round(1000 * seconds)


def test_normalizing_shows_the_measured_totals(simulator):
    sides = [[simulator.file(perf_text("cpu-clock", seconds))] for seconds in (1, 2.22)]
    done = compare(*sides, "--normalize", "--fail-over=10%")
    assert "1.00 s → 2.22 s (+122%" in done.out and "Shares are compared" in done.out
    assert "--normalize" not in done.err and "--normalize" in compare(*sides).err


@pytest.mark.parametrize("events", [("cpu-clock", "wall"), ("heap", "heap-total")])
def test_different_measures_are_marked(simulator, events):
    sides = [[simulator.file(perf_text(event, 1))] for event in events]
    done = compare(*sides)
    assert "(different measures)" in done.out and "count different things" in done.err
    assert "different things" in compare(*sides, "--fail-over=10%", status=1).err


def test_binaries_of_different_names_are_one_program(simulator):
    old, new = (simulator.file(perf_text("cpu-clock", 1, n, "[unknown]")) for n in ("old", "new"))
    assert not standing(report([old], [new]))
    drawn = run("flamegraph", "--diff", old, new).stdout
    assert run("stackcollapse", stdin=drawn).out == f"new;main;[new] {10**9} {10**9}\n"


def test_a_function_is_followed_to_its_new_caller(simulator):
    before = simulator.file("main;a;parse;read 500\nmain;a;parse 100\nmain;b 400\nmain;c;log 90\n")
    after = simulator.file("main;b;parse;read 510\nmain;b;parse 90\nmain;b 400\nmain;d;log 2\n")
    done = run("flamegraph", "--diff", before, after)
    assert "such as parse" in done.err
    assert run("stackcollapse", stdin=done.stdout).out.splitlines() == [
        "main;b 400 400",
        "main;b;parse 100 90",
        "main;b;parse;read 500 510",
        "main;c;log 90 0",
        "main;d;log 0 2",
    ]


def test_a_helper_of_both_the_old_and_the_new_code_is_not_followed(simulator):
    before = simulator.file("m;sort;swap 100\nm;sort;sort;swap 800\nm;rest 300\n")
    after = simulator.file("m;select;swap 100\nm;rest 300\n")
    drawn = run("flamegraph", "--diff", before, after).stdout
    assert run("stackcollapse", stdin=drawn).out == run("stackdiff", before, after).out


def test_markdown_keeps_names_as_text(simulator):
    name = "a|b<i>`c`*[x](http://y)@z\x1b"
    sides = [[simulator.file(f"m;{name} {count}\nm;same 1000\n")] for count in (1000, 2000)]
    text = compare(*sides, "--markdown", "--fail-over=10%", status=3).out
    assert text.startswith("### 2,000 samples → 3,000 samples (+50% ±") and "Failed" in text
    (row,) = [line for line in text.splitlines() if line.startswith("| a")]
    assert len(re.findall(r"(?<!\\)\|", row)) == 5 and "| 1,000 | 2,000 | +100% ±" in row
    assert not re.search(r"(?<!\\)[<`*[]|://|@z|\x1b", text)


def test_periods_are_not_called_samples(simulator):
    text = "".join(perf_text("cpu-clock", 0.001 * n, name=f"f{n}") for n in range(1, 11))
    folded = run("stackcollapse-perf", stdin=text).out
    assert sum(stacks(folded).values()) == 55_000_000
    for program in "flamegraph", "stackreport":
        shown = run(program, stdin=folded).out
        assert "55,000,000 counts" in shown and "000 samples" not in shown
        assert "55 samples" in run(program, stdin=folded.replace("000000\n", "\n")).out
    periods, few = simulator.file(folded), simulator.file("f 5000000\n")
    from_periods, from_text = (report([it], [it]) for it in (periods, simulator.file(text)))
    assert from_periods["comparison"]["total_change"] == from_text["comparison"]["total_change"]
    assert "No margins" in compare([few], [few]).out


def test_mistakes(simulator):
    one = simulator.file("a 1\n")
    assert " vs " in run("stackreport", "--diff", one, one, one, status=2).err
    assert "percentage" in compare([one], [one], "--fail-over=10", status=2).err
    assert "--json" in compare([one], [one], "--markdown", "--json", status=2).err
    assert "goes with --diff" in run("stackreport", "--normalize", one, status=2).err
    assert "needs a comparison" in run("stackreport", "--fail-over=1%", one, status=1).err
