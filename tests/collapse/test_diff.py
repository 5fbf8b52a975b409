"""stackdiff."""

import gzip
from decimal import Decimal

import pytest
from kit import run
from profiles import folded, random_profile


@pytest.fixture
def compare(tmp_path):
    def run_on(before, after, *flags, **more):
        (tmp_path / "before").write_text(before)
        return run("stackdiff", *flags, tmp_path / "before", "-", stdin=after, **more)

    return run_on


def columns(text):
    rows = [line.rsplit(" ", 2) for line in text.splitlines()]
    return [{row[0]: Decimal(row[i]) for row in rows if row[i] != "0"} for i in (1, 2)]


@pytest.mark.parametrize("seed", range(6))
def test_both_sides_come_back_exactly(compare, seed):
    before, after = random_profile(seed, fractions=True), random_profile(seed + 100)
    assert columns(compare(folded(before), folded(after)).out) == [before, after]


@pytest.mark.parametrize("seed", range(6))
def test_normalizing_keeps_every_share(compare, seed):
    before, after = random_profile(seed), random_profile(seed + 100)
    scaled, same = columns(compare(folded(before), folded(after), "-n").out)
    factor = sum(after.values()) / sum(before.values())
    assert same == after
    assert {stack: float(weight) for stack, weight in scaled.items()} == pytest.approx(
        {stack: weight * factor for stack, weight in before.items()}, rel=1e-5
    )


def test_vanished_and_new_stacks(compare):
    assert compare("m;a 1\nm;b 2\n", "m;b 3\nm;c 4\n").out == "m;a 1 0\nm;b 2 3\nm;c 0 4\n"


def test_strip_hex(compare):
    done = compare("m;0x1F;f+0xa0 1\nm;0x2;f+0x1 2\nm;0xy 1\n", "m;0x33;f+0xb 5\n", "-s")
    assert done.out == "m;0x...;f+0x... 3 5\nm;0xy 1 0\n"


def test_different_formats(compare):
    perf = b"app 7 1.0: 5 cycles:\n\t1 f (/app)\n\t2 main (/app)\n\n"
    done = compare("app;main;f 2\n", gzip.compress(perf))
    assert (done.out, done.err) == ("app;main;f 2 5\n", "")


def test_different_events_are_pointed_out(compare):
    sample = "app 7 1.0: 5 {}:\n\t1 f (/app)\n\n"
    done = compare(sample.format("cycles"), sample.format("cpu-clock"))
    assert "count different things" in done.err


def test_renamed_programs(compare):
    before, after = "old;_start;main;f 1\n", "new;_start;main;f 2\n"
    assert "--merge-threads" in compare(before, after).err
    done = compare(before, after, "--merge-threads")
    assert (done.out, done.err) == ("_start;main;f 1 2\n", "")


def test_mistakes(compare):
    assert "two profiles" in run("stackdiff", "one", status=2).err
    assert "stdin" in run("stackdiff", "-", "-", status=1).err
    assert "comparison already" in compare("a 1 2\nb 3 4\n", "a 1\n", status=1).err
    assert "missing" in run("stackdiff", "missing", "-", stdin="a 1\n", status=1).err


def test_plain_counts_are_doubted_only_if_their_total_is_far_off(compare):
    timed = "app 7 1.5: 5000000 cpu-clock:\n\t1a f (/app)\n\n"
    assert "count different things" in compare("app;f 5\n", timed).err
    assert compare("app;f 4000000\n", timed).err == ""


def test_the_graph_of_unrelated_profiles_gets_the_same_warning(tmp_path):
    (tmp_path / "before").write_text("old;f 1\n")
    command = ["flamegraph", "--diff", tmp_path / "before", "-"]
    assert "no stack in common" in run(*command, stdin="new;g 1\n").err
    assert run(*command, stdin="old;f 2\n").err == ""
