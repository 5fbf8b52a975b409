"""Seeded properties: folded stacks come back from the SVGs and pprof files made of them."""

import random
import shutil
import subprocess

import pytest
from kit import run, stacks
from pictures import random_perf_text

PLAIN = ["main", "f", "f2", "all", "worker 2", "Vec<T>::push", "a & b", 'say "x"', "釉薬", "g (1 s)"]
AWKWARD = ["]]>", "<!--", "\x01", "tab\there", "two  spaces", "x_[k]", "💥" * 300, "\ufffe", "&amp"]


def random_folded(seed, names, weight):
    chance = random.Random(seed)
    lines = []
    for _ in range(chance.choice([1, 5, 300])):
        frames = [chance.choice(names) for _ in range(chance.choice([0, 1, 2, 3, 40]))]
        lines.append(";".join([*frames, "leaf"]) + f" {weight(chance)}\n")
    return "".join(lines)


def any_weight(chance):
    return chance.choice([1, chance.randrange(1, 2**55), f"{chance.random() + 1:.9f}"])


@pytest.mark.parametrize("seed", range(12))
def test_folded_to_svg_to_folded_is_the_identity(seed):
    text = random_folded(seed, PLAIN + AWKWARD, any_weight)
    flags = [[], ["--inverted"], ["--minwidth", "5%"], ["--flamechart"]][seed % 4]
    svg = run("flamegraph", *flags, stdin=text).stdout
    back = run("stackcollapse", stdin=svg)
    assert stacks(back.out) == stacks(text) and not back.err


@pytest.mark.parametrize("seed", range(3))
def test_a_flame_chart_is_redrawn_as_it_was(seed):
    chart = run("flamegraph", "--flamechart", stdin=random_perf_text(seed)).stdout
    assert run("flamegraph", "--flamechart", stdin=chart).stdout == chart


def test_a_graph_cannot_be_redrawn_as_a_chart():
    graph = run("flamegraph", stdin=random_perf_text(0)).stdout
    assert "needs the order" in run("flamegraph", "--flamechart", stdin=graph, status=1).err


def test_a_differential_graph_keeps_both_profiles():
    text = random_folded(
        1, ["a", "b"], lambda chance: f"{chance.randrange(9)} {any_weight(chance)}"
    )
    svg = run("flamegraph", stdin=text).stdout
    assert run("stackcollapse-svg", stdin=svg).out == run("stackcollapse", stdin=text).out


@pytest.mark.parametrize("seed", range(4))
def test_folded_to_pprof_to_folded_is_the_identity(seed):
    text = random_folded(seed, PLAIN + AWKWARD, lambda chance: chance.randrange(1, 2**50))
    exported = run("stackexport", "--format", "pprof", stdin=text).stdout
    assert stacks(run("stackcollapse", stdin=exported).out) == stacks(text)


@pytest.mark.parametrize("peer", ["inferno-flamegraph", "flamegraph.pl"])
@pytest.mark.parametrize("seed", range(8))
def test_graphs_of_other_tools(peer, seed):
    if not shutil.which(peer):
        pytest.skip(f"{peer} is not installed")
    text = random_folded(seed, PLAIN, lambda chance: chance.randrange(500, 2000))
    flags = ["--minwidth", "0", *["--inverted"] * (seed % 2)]
    svg = subprocess.run([peer, *flags], input=text.encode(), capture_output=True, check=True)
    assert stacks(run("stackcollapse", stdin=svg.stdout).out) == stacks(text)


def test_boxes_with_exact_places_and_a_control_byte():
    boxes = [("all", 0, 10**9, 9), ("a", 0, 1, 8), ("b", 1, 10**9 - 1, 8), ("c\x01", 1, 1, 7)]
    groups = "".join(
        f'<g><title>{name} ({width:,} bytes, {"100" if name == "all" else "0.00"}%)</title>'
        f'<rect x="0.0000%" width="0.0000%" y="{y}" fg:x="{x}" fg:w="{width}"/></g>'
        for name, x, width, y in boxes
    )
    folded = run("stackcollapse", stdin=f"<svg>{groups}</svg>").out
    assert stacks(folded) == {"a": 1, "b": 10**9 - 2, "b;c\ufffd": 1}
