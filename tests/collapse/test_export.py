"""stackexport, read back by pprof and callgrind_annotate."""

import json
import re
import subprocess
from collections import Counter
from decimal import Decimal

import pytest
from kit import ROOT, compile_program, need, run, stacks
from profiles import folded, random_profile, self_weights, total_weights

ODD_NAMES = 'm;(1) x;Vec<T>::push 3\nm;"q"\\;fn=calls=(2) 4\nm;std::map<int, int>::at(int) 5\n'
PERF = "".join(
    f"app {thread} {time}.0: 1000000 cpu-clock:\n\t1 {leaf} (/opt/app)\n\t2 main (/opt/app)\n\n"
    for time, (thread, leaf) in enumerate([(7, "z"), (8, "b"), (7, "a"), (7, "z")], 1)
)


@pytest.fixture
def pprof(tmp_path):
    """The text of `pprof -top`, and its self and total columns."""
    need("go")

    def top(text, *flags):
        path = tmp_path / "profile.pb.gz"
        run("stackexport", "-o", path, stdin=text)
        command = ["go", "tool", "pprof", "-top", "-nodefraction=0", *flags, path]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
        rows = re.findall(r"^ *(\d+)\w* +\S+% +\S+% +(\d+)\w* +\S+% +(.*)$", done.stdout, re.M)
        columns = [+Counter({row[2]: int(row[i]) for row in rows}) for i in (0, 1)]
        return done.stdout, *columns

    return top


@pytest.fixture
def callgrind(tmp_path):
    need("callgrind_annotate")

    def annotate(text, *flags):
        path = tmp_path / "callgrind.out"
        run("stackexport", "-o", path, stdin=text)
        command = ["callgrind_annotate", "--threshold=100", "--show-percs=no", *flags, path]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
        assert not done.stderr
        rows = re.findall(
            r"^ *([\d,]+) +(?:\?\?\?:|PROGRAM )(.*?)(?: \[\S+\])?$", done.stdout, re.M
        )
        return +Counter({name: int(cost.replace(",", "")) for cost, name in rows})

    return annotate


def speedscope(text, *flags):
    """The document, and each of its profiles as a list of stacks with their weights."""
    done = run("stackexport", "--format", "speedscope", *flags, stdin=text)
    document = json.loads(done.stdout, parse_float=Decimal)
    names = [frame["name"] for frame in document["shared"]["frames"]]
    profiles = []
    for profile in document["profiles"]:
        assert profile["endValue"] - profile["startValue"] == sum(profile["weights"])
        texts = [";".join(names[index] for index in stack) for stack in profile["samples"]]
        profiles.append(list(zip(texts, profile["weights"], strict=True)))
    return document, profiles


@pytest.mark.parametrize("seed", range(3))
def test_pprof_has_the_right_totals(pprof, seed):
    weights = random_profile(seed)
    text, flat, cumulative = pprof(folded(weights))
    assert f"of {sum(weights.values())} total" in text
    assert (flat, cumulative) == (self_weights(weights), total_weights(weights))


def test_pprof_keeps_names_units_and_sides(pprof):
    assert set(pprof(ODD_NAMES)[2]) == set(re.split(r";| \d\n", ODD_NAMES)) - {""}
    text, flat, _ = pprof(PERF)
    assert "Type: cpu" in text and "File: app" in text and "of 4ms total" in text
    assert flat == {"z": 2, "a": 1, "b": 1}
    comparison = "m;a 1 2\nm;b 3 0\n"
    assert pprof(comparison)[1] == {"a": 2}
    assert pprof(comparison, "-sample_index=samples_before")[1] == {"a": 1, "b": 3}


def test_fractions_are_scaled_and_not_lost(pprof):
    text = "m;a 0.25\nm;b 1.5\n"
    assert "multiplied by 100." in run("stackexport", "-f", "pprof", stdin=text).err
    assert pprof(text)[1] == {"a": 25, "b": 150}


@pytest.mark.parametrize("seed", range(3))
def test_callgrind_has_the_right_totals(callgrind, seed):
    weights = random_profile(seed)
    total = sum(weights.values())
    assert callgrind(folded(weights)) == {**self_weights(weights), "TOTALS": total}
    inclusive = callgrind(folded(weights), "--inclusive=yes")
    assert inclusive == {**total_weights(weights), "TOTALS": total, "[all]": total}


def test_a_recording_is_exported_with_its_sources(tmp_path, pprof, callgrind):
    program = compile_program("two_lines.c", tmp_path / "app", "-g")
    run("stackrecord", "-o", tmp_path / "perf.data", "--", program)
    data = (tmp_path / "perf.data").read_bytes()
    total = sum(stacks(run("stackcollapse", stdin=data).out).values())
    assert callgrind(data)["TOTALS"] == total
    assert sum(pprof(data, "-unit=ns")[1].values()) == total
    assert any(name.endswith("two_lines.c") for name in pprof(data, "-files", "-unit=ns")[1])


def test_callgrind_keeps_names_and_sides(callgrind):
    assert callgrind(ODD_NAMES, "--inclusive=yes")["(1) x"] == 3
    assert callgrind(ODD_NAMES)["fn=calls=(2)"] == 4
    assert callgrind(PERF)["z"] == 2_000_000
    before = callgrind("m;a 1 2\nm;b 3 0\n", "--show=samples_before", "--sort=samples_before")
    assert before == {"a": 1, "b": 3, "TOTALS": 4}


@pytest.mark.parametrize("seed", range(4))
def test_speedscope_holds_the_stacks_exactly(seed):
    weights = random_profile(seed, fractions=seed % 2)
    _, [samples] = speedscope(folded(weights))
    assert dict(samples) == weights


def test_speedscope_in_time_order():
    document, threads = speedscope(PERF, "--time-order")
    assert [[stack[-1] for stack, _ in thread] for thread in threads] == [["z", "a", "z"], ["b"]]
    assert document["profiles"][0]["name"] == "app (thread 7)"
    assert document["profiles"][0]["unit"] == "nanoseconds"


def test_speedscope_shows_both_sides():
    assert speedscope("a 1 2\nb 3 0\n")[1] == [[("a", 1), ("b", 3)], [("a", 2)]]


def test_speedscope_fits_its_schema():
    path = ROOT / "node_modules" / "speedscope" / "dist" / "release" / "file-format-schema.json"
    if not path.exists():
        pytest.skip("speedscope's schema is not installed; `npm ci` brings it")
    jsonschema = pytest.importorskip("jsonschema")
    for case in [[ODD_NAMES], ["a 0.5 2\nb 3 0\n"], [PERF], [PERF, "--time-order"]]:
        jsonschema.validate(speedscope(*case)[0], json.loads(path.read_text()))


@pytest.mark.parametrize("form", ["pprof", "speedscope", "callgrind"])
def test_the_order_of_the_input_does_not_matter(form):
    lines = folded(random_profile(1)).splitlines(keepends=True)
    lines.append(";".join(f"f{i}" for i in range(100_000)) + " 1\n")
    first, second = (run("stackexport", "-f", form, stdin="".join(lines[::i])) for i in (1, -1))
    assert first.stdout == second.stdout


def test_mistakes():
    assert "--format" in run("stackexport", stdin="a 1\n", status=2).err
    assert "order of time" in run("stackexport", "-f", "pprof", "--time-order", status=2).err
    assert "2^63" in run("stackexport", "-f", "pprof", stdin=f"a {2**63}\n", status=1).err
    done = run("stackexport", "-f", "pprof", "-o", "/dev/full", stdin="a 1\n", status=1)
    assert "No space" in done.err
