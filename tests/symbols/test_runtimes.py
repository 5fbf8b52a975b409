"""Programs in other runtimes: generated code, Python, Java and Go."""

import json
import os
import platform
import re
import shutil
import sys
from pathlib import Path

import pytest
from kit import PROGRAMS, compile_program, conda_tool, need, run, stacks
from probes import need_perf_events
from remedy_kit import cured
from symbol_kit import matching, tool

on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="it generates x86-64 code")


def save(folder, *command, **more):
    """Record into folder/data, and remove the files in which the runtime has named its code."""
    done = run("stackrecord", "-o", folder / "data", "--", *command, cwd=folder, **more)
    done.pids = set(
        re.findall(r"(?m)^\S+-(\d+)\b", run("stackcollapse", "--pid", folder / "data").out)
    )
    for pid in done.pids:
        for path in [f"/tmp/perf-{pid}.map", f"/tmp/jit-{pid}.dump", folder / f"jit-{pid}.dump"]:
            if Path(path).exists():
                shutil.move(path, folder / f"moved-{Path(path).name}")
    return done


def fold(path, *options):
    return stacks(run("stackcollapse", "--samples", *options, path).out)


def own_functions(path):
    report = json.loads(run("stackreport", "--json", "--top=0", path).out)
    return {row["name"] for row in report["own_functions"]}


@on_x86
@pytest.mark.parametrize("kind", ["map", "dump"])
def test_functions_that_take_turns_at_one_address(kind, tmp_path):
    generator = compile_program("generator.c", tmp_path / "generator")
    save(tmp_path, generator, kind, 4, 300)
    weights = fold(tmp_path / "data")
    assert matching(weights, r";main;run_step;step_\d") > 90
    for step in range(4):
        assert 15 < matching(weights, f";step_{step}") < 35
    if kind == "dump":
        assert matching(fold(tmp_path / "data", "--lines"), r";step_2:steps\.src:102") > 15


@on_x86
def test_a_map_without_times_says_that_it_guesses(tmp_path):
    need("perf")
    need_perf_events()
    generator = compile_program("generator.c", tmp_path / "generator")
    data = tmp_path / "data"
    tool(
        "perf", "record", "-q", "-N", "-g", "-e", "cpu-clock", "-o", data, generator, "map", 2, 100
    )
    done = run("stackcollapse", "--pid", data)
    Path("/tmp/perf-%s.map" % re.search(r"generator-(\d+)", done.out)[1]).unlink()
    assert "several functions at the same addresses" in done.err


@pytest.mark.slow
def test_node_with_a_jitdump(tmp_path):
    need("node")
    flags = ["--perf-prof", "--interpreted-frames-native-stack", "--no-turbo-inlining"]
    save(tmp_path, "node", *flags, PROGRAMS / "generated.js")
    assert matching(fold(tmp_path / "data"), r";node::Start;.*report .*encode .*;[^;]*mix ") > 50
    in_loop = r";[^;]*mix [^;]*:generated\.js:4$"
    assert matching(fold(tmp_path / "data", "--lines"), in_loop) > 40


@pytest.mark.parametrize("flag", ["perf", "perf_jit"])
def test_python_trampolines(flag, tmp_path):
    save(tmp_path, conda_tool("python", "python3"), "-X", flag, PROGRAMS / "script.py", 0.8)
    weights = fold(tmp_path / "data")
    assert matching(weights, r"\[truncated\]") < 3
    assert matching(weights, r"Py_BytesMain;.*;py::serve:.*;py::handle:.*;py::score:") > 10
    assert matching(weights, r"py::handle:.*;py::dumps:") > 10
    own = own_functions(tmp_path / "data")
    assert own and all(name.endswith("/script.py") for name in own), own


@pytest.mark.slow
def test_python_without_its_flag(tmp_path):
    python, script = conda_tool("python", "python3"), [PROGRAMS / "script.py", 0.5]
    plain = save(tmp_path, python, *script).err
    flagged = save(tmp_path, python, "-X", "perf", *script).err
    cured("MAP_PYTHON", "none of its functions", plain, flagged)
    by_variable = save(tmp_path, python, *script, env={**os.environ, "PYTHONPERFSUPPORT": "1"})
    cured("MAP_PYTHON", "none of its functions", plain, by_variable.err)
    if sys.version_info < (3, 12):
        old = save(tmp_path, sys.executable, "-X", "perf", *script).err
        cured("NEWER_PYTHON", "none of its functions", old, flagged)


def test_a_forked_python_names_its_own_functions(tmp_path):
    python = conda_tool("python", "python3")
    save(tmp_path, python, "-X", "perf", PROGRAMS / "script.py", 0.4, "fork")
    weights = fold(tmp_path / "data")
    for branch in ["in_parent", "in_child"]:
        assert 25 < matching(weights, f"py::<module>:.*;py::{branch}:.*;py::handle:") < 65


JVM_NAMES = [
    "Lshop/Till;::total(I)J->Lshop/Tax;::rate()D",
    "Lshop/Till;::open",
    "long shop.Till.count(int, java.lang.String)",
]


@on_x86
@pytest.mark.slow
@pytest.mark.parametrize("thread", ["java", "worker"])
def test_jvm_names_are_the_same_directly_and_through_text(thread, tmp_path):
    """The generator stands in for a JVM whose map has these names."""
    need("perf")
    need_perf_events()
    generator, data = compile_program("generator.c", tmp_path / thread), tmp_path / "data"
    tool("perf", "record", "-q", "-N", "-e", "cpu-clock", "-o", data, generator, "map", 1, 50)
    pid = tool("perf", "script", "-F", "pid", "-i", data).split()[0]
    path = Path(f"/tmp/perf-{pid}.map")
    start = path.read_text().split()[0]
    skips = [["--skip-after", "shop/Tax:::rate", *more] for more in [[], ["--tid"]]]
    try:
        for name in JVM_NAMES:
            path.write_text(f"{start} 10 {name}\n")
            text = tool("perf", "script", "-F", "+pid", "-i", data)
            for options in [[], ["--all", "--pid"], *skips]:
                direct = run("stackcollapse", *options, data).out.splitlines()
                through = run("stackcollapse", *options, stdin=text).out.splitlines()
                ours = [line for line in direct if "shop" in line]
                assert ours and ours == [line for line in through if "shop" in line]
    finally:
        path.unlink()


@pytest.mark.slow
def test_stripped_go(tmp_path):
    settings = {"GOCACHE": str(tmp_path / "cache"), "GOPROXY": "off", "CGO_ENABLED": "0"}
    command = ["go", "build", "-ldflags=-s -w", "-o", tmp_path / "a"]
    tool(*command, PROGRAMS / "routines.go", env={**os.environ, **settings}, cwd=tmp_path)
    done = save(tmp_path, tmp_path / "a")
    weights = fold(tmp_path / "data")
    assert matching(weights, r"\[truncated\]") < 3
    assert matching(weights, r";runtime\.goexit;main\.main\.func1") > 80
    assert " -g" not in done.err


@pytest.mark.parametrize(
    "compiler, flags",
    [
        ("cc", ["-g", "-static"]),
        ("musl-gcc", ["-g", "-static"]),
        ("cc", ["-l:libjemalloc_pic.a", "-lm"]),
    ],
)
def test_what_is_linked_in_is_not_the_users(compiler, flags, tmp_path):
    save(tmp_path, compile_program("linked_in.c", tmp_path / "a", *flags, compiler=compiler))
    # A stack that is cut has no callers to tell by.
    whole = "--drop", r"^\[truncated\]$"
    report = json.loads(run("stackreport", "--json", "--top=0", *whole, tmp_path / "data").out)
    own = {row["name"]: row["self"] for row in report["own_functions"]}
    assert own["churn"] + own["describe"] + own["main"] > 0.98 * sum(own.values()), own
