"""stackfilter and stackcollapse-recursive."""

import gzip
import os
import subprocess
from collections import Counter
from itertools import groupby

import pytest
from kit import BIN, EXAMPLES, need, run, stacks
from profiles import folded, mapped, random_profile


def filtered(text, *args):
    return stacks(run("stackfilter", *args, stdin=text).out)


def without_repeats(frames):
    return [frame for frame, _ in groupby(frames)]


def without_cycles(frames):
    path = []
    for frame in frames:
        path = path[: path.index(frame) + 1] if frame in path else [*path, frame]
    return path


def from_b(frames):
    return frames[frames.index("b") :] if "b" in frames else None


MODELS = {
    "": lambda frames: frames,
    "--fold-recursion=direct": without_repeats,
    "--fold-recursion": without_cycles,
    "--hide ^a": lambda frames: [f for f in frames if not f.startswith("a")],
    "--hide 1 --hide é": lambda frames: [f for f in frames if f not in ("f1", "app::é")],
    "--keep ^c$ --keep f1": lambda frames: frames if {"c", "f1"} & set(frames) else None,
    "--drop ^c$": lambda frames: None if "c" in frames else frames,
    "--drop c;f": lambda frames: None if "c;f" in ";".join(frames) else frames,
    "--keep c --drop f2": lambda f: f if "c" in f and "f2" not in f else None,
    "--reroot b": from_b,
    "--reroot b --hide ^c --fold-recursion": lambda frames: from_b(frames)
    and without_cycles([f for f in from_b(frames) if f != "c"]),
}


@pytest.mark.parametrize("flags", MODELS)
def test_filters_agree_with_plain_models(flags):
    for seed in range(6):
        weights = random_profile(seed, fractions=seed % 2)
        assert filtered(folded(weights), *flags.split()) == mapped(weights, MODELS[flags])


@pytest.mark.parametrize("seed", range(6))
def test_weight_is_conserved(seed):
    weights = random_profile(seed, fractions=True)
    text = folded(weights)
    reshaped = filtered(
        text, "--merge-threads", "--only-own-code", "--hide=[bc]", "--fold-recursion"
    )
    assert sum(reshaped.values()) == sum(weights.values())
    assert filtered(text, "--keep=b") + filtered(text, "--drop=b") == weights


def test_merging_is_associative(tmp_path):
    a, b, c, ab, bc = (tmp_path / name for name in ["a", "b", "c", "ab", "bc"])
    for seed, path in enumerate([a, b, c]):
        path.write_text(folded(random_profile(seed, fractions=True)))
    run("stackfilter", a, b, "-o", ab)
    run("stackfilter", c, b, "-o", bc)
    at_once = run("stackfilter", a, b, c).stdout
    assert run("stackfilter", ab, c).stdout == run("stackfilter", a, bc).stdout == at_once


def test_the_fleet_example(tmp_path):
    need("parallel")
    total, paths = Counter(), []
    for seed in range(7):
        weights = random_profile(seed)
        total += weights
        paths.append(tmp_path / f"host {seed} $x.gz")
        paths[-1].write_bytes(gzip.compress(folded(weights).encode()))
    env = {**os.environ, "PATH": f"{BIN}:{os.environ['PATH']}", "FILES_PER_PART": "3"}
    command = [EXAMPLES / "fold-fleet.sh", *paths]
    assert stacks(subprocess.check_output(command, env=env, text=True)) == total
    paths[4].unlink()
    done = subprocess.run(command, env=env, capture_output=True)
    assert done.returncode and not done.stdout


def test_collapse_recursive():
    text = "m;f;f;f;g 1\nm;f;g 2\nm;f;g;f;h 4\n"
    assert run("stackcollapse-recursive", "-n", 2, stdin=text).out == "m;f;g 3\nm;f;g;f;h 4\n"
    assert run("stackcollapse-recursive", "--indirect", stdin=text).out == "m;f;g 3\nm;f;h 4\n"


def test_a_thread_named_like_its_function_is_no_recursion():
    text = "sort 7 1.0: 5 cycles:\n\t1 cmp (/opt/sort)\n\t2 sort (/opt/sort)\n\n"
    assert filtered(text, "--fold-recursion") == {"sort;sort;cmp": 5}
    assert filtered(text, "--fold-recursion=direct") == {"sort;sort;cmp": 5}
    assert filtered(text, "--merge-threads") == {"sort;cmp": 5}


def test_merge_threads():
    text = "w-1;clone3;start_thread;run 1\nw-2;clone3;start_thread;run 2\nw-3;run 4\n"
    merged = run("stackfilter", "--merge-threads", stdin=text)
    assert (merged.out, merged.err) == ("clone3;start_thread;run 3\nrun 4\n", "")

    guessed = run("stackfilter", "--merge-threads", stdin="one;f 1\ntwo;f 2\nmain;f 4\n")
    assert guessed.out == "f 3\nmain;f 4\n"
    assert "does not mark its threads" in guessed.err


def test_strip_generics():
    text = "a::f::<u8>;Vec<T>::push 1\na::f::<i8>;Vec<U>::push 2\n<A<u8> as B>::g;operator< 4\n"
    assert filtered(text, "--strip-generics") == {
        "a::f;Vec::push": 3,
        "<A as B>::g;operator<": 4,
    }


def test_reroot_takes_short_names_and_closures():
    text = "m;app::parse::<u8>;x 1\nm;y;app::parse::{{closure}} 2\nm;app::parse_all 4\n"
    assert filtered(text, "--reroot", "parse") == {
        "app::parse::<u8>;x": 1,
        "app::parse::{{closure}}": 2,
    }
    unclear = run("stackfilter", "--reroot", "pars", stdin=text, status=1).err
    assert "app::parse\n" in unclear and "app::parse_all" in unclear
    assert "'nope'" in run("stackfilter", "--reroot", "nope", stdin=text, status=1).err


def test_a_comparison_keeps_both_columns():
    text = "m;a;b 1 2\nm;b 3 0\nm;c 0 9\n"
    assert run("stackfilter", "--hide=a", "--drop=c", stdin=text).out == "m;b 4 2\n"


def test_a_failure_names_its_cause_and_keeps_the_old_file(tmp_path):
    old = tmp_path / "out"
    old.write_text("old")
    assert "not a regular expression" in run("stackfilter", "--keep", "(", status=2).err
    done = run("stackfilter", "--keep", "z", "-o", old, stdin="a 1\n", status=1)
    assert "no stack is left" in done.err
    costly = "a" * 60 + "!b 1\n"
    done = run("stackfilter", "--drop", r"^(a|aa)+\1$", "-o", old, stdin=costly, status=1)
    assert "simplify" in done.err
    assert old.read_text() == "old" and os.listdir(tmp_path) == ["out"]


def test_a_very_deep_stack():
    frames = [f"f{i}" for i in range(50_000)]
    text = ";".join(frames + frames) + " 3\n"
    assert filtered(text, "--fold-recursion", "--own-code") == {";".join(frames): 3}
    assert filtered(text, "--reroot=f49999", "--hide=f..") == {
        ";".join(frames[:10]): 3,
    }


@pytest.mark.parametrize(
    "first, second, note",
    [
        ("folded", "cpu-clock", "may differ were added up: counts of no stated unit and nanosec"),
        ("heap", "folded", "may differ were added up: bytes and counts of no stated unit"),
        ("cycles", "cpu-clock", "different units were added up: cycles and nanoseconds"),
        ("cycles", "faults", "different events were added up: cycles and faults"),
        ("folded", "folded", None),
        ("cycles", "cycles", None),
    ],
)
def test_merging_unlike_units_gets_a_note(first, second, note, tmp_path):
    (tmp_path / "folded").write_text("app;f 9\n")
    for event in {first, second} - {"folded"}:
        (tmp_path / event).write_text(f"app 7 1.5: 9 {event}:\n\t1a f (/app)\n\n")
    done = run("stackfilter", first, second, cwd=tmp_path)
    assert done.out == "app;f 18\n"
    assert note in done.err if note else done.err == ""
