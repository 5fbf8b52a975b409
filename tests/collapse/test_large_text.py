"""Inputs large enough to take the paths that only large ones do."""

import random
from collections import Counter
from xml.etree import ElementTree

import pytest
from kit import run, stacks

HEADER = "mill  7100   40.000100:       1000 cpu-clock: \n"

# What follows the address, with {0} for digits that vary, and the frame that it should give.
FRAMES = [
    ("grind+0x{0} (/opt/mill)", "grind"),
    ("grind2+0x{0} (/opt/mill)", "grind2"),
    ("grind+0x{0} (inlined)", "grind"),
    ("grind (/opt/mill)", "grind"),
    ("Sack::operator+(int)+0x{0} (/usr/lib/libstdc++.so.6)", "Sack::operator+"),
    ("sift+0x{0}", "sift"),
    ("[unknown] (/opt/mill)", "[mill]"),
    ("[unknown] (/opt/wheel.so+0x{0})", "[wheel.so]"),
    ("[unknown] (/opt/mill+0x{1} (copy))", "[mill+0x{1} (copy)]"),
    ("[unknown] (/opt/mill+0x0 (copy))", "[mill+0x0 (copy)]"),
]


def many_addresses(count):
    """Text in which no line repeats, and its stacks without and with --addrs."""
    rng = random.Random(7)
    text, plain, addressed = [], Counter(), Counter()
    for _ in range(count):
        text.append(HEADER)
        names, full_names = [], []
        for line, name in rng.choices(FRAMES, k=rng.randint(1, 4)):
            address = f"{rng.getrandbits(rng.choice([16, 47, 64])):x}"
            digits = f"{rng.getrandbits(rng.randint(1, 20)):x}", rng.randint(1, 3)
            lead = f"\t{address:>16}" if rng.random() < 0.95 else f"\t{address}"
            ending = "\n" if rng.random() < 0.95 else "\r\n"
            if "(" not in line and names:
                line += " (/opt/mill)"
            text.append(f"{lead} {line.format(*digits)}{ending}")
            name = name.format(*digits)
            names.append(name)
            full_names.append(f"{name[:-1]} <{address}>]" if name[0] == "[" else name)
        text.append("\n")
        plain[";".join(["mill", *reversed(names)])] += 1000
        addressed[";".join(["mill", *reversed(full_names)])] += 1000
    return "".join(text), plain, addressed


@pytest.mark.threaded
def test_lines_that_differ_only_in_their_addresses_fold_alike(tmp_path):
    text, plain, addressed = many_addresses(60_000)
    path = tmp_path / "many.txt"
    path.write_bytes(text.encode())
    for threads in (1, 2):
        done = run("stackcollapse-perf", "-n", threads, path)
        assert stacks(done.out) == plain and not done.err
    assert stacks(run("stackcollapse-perf", "--addrs", path).out) == addressed


@pytest.mark.threaded
@pytest.mark.parametrize("count", [50, 50_000])
def test_the_picture_follows_the_data_however_large_it_is(count):
    folded = "".join(f"main;f{number} 1\n" for number in range(count))
    svg = run("flamegraph", "--minwidth", 0, stdin=folded).stdout
    tags = [child.tag.split("}")[1] for child in ElementTree.fromstring(svg)]
    assert tags == ["title", "metadata", "script", "svg"]
    assert svg.count(b"(1 sample, ") == count
    assert stacks(run("stackcollapse-svg", stdin=svg).out) == stacks(folded)


@pytest.mark.threaded
def test_a_large_tree_is_written_whole_and_in_order():
    rng = random.Random(11)
    names = ["f", "f2", "f:g", "f<T>", "g", "grind", *(f"h{number}" for number in range(40))]
    wanted = Counter(";".join(rng.choices(names, k=rng.randint(1, 9))) for _ in range(30_000))
    folded = "".join(f"{stack} {count}\n" for stack, count in wanted.items())
    lines = run("stackcollapse", stdin=folded).out.splitlines()
    assert lines == [f"{stack} {wanted[stack]}" for stack in sorted(wanted)]
