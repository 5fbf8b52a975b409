"""Reads what real debuggers, virtual machines and profilers write."""

import gzip
import json
import os
import subprocess
import sys
from contextlib import contextmanager

import pytest
from kit import PROGRAMS, compile_program, conda_tool, need, run, share, stacks


@contextmanager
def started(*command):
    """The pid of a program that has printed its first line."""
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline()
            yield str(process.pid)
        finally:
            process.kill()


def output_of(*command, **more):
    how = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "timeout": 300}
    return subprocess.run(command, stdin=subprocess.DEVNULL, **how, **more).stdout.decode()


@pytest.mark.parametrize(
    "command",
    [
        ["gdb", "-nx", "-batch", "-ex", "thread apply all bt"],
        ["gdb", "-nx", "-batch", "-ex", "set width 40", "-ex", "thread apply all bt full"],
        ["eu-stack"],
        ["eu-stack", "--raw", "-a", "-m", "-s", "-b"],
    ],
    ids=["gdb", "gdb wrapped", "eu-stack", "eu-stack verbose"],
)
def test_debuggers(command, tmp_path):
    need(command[0])
    with started(compile_program("parked.cpp", tmp_path / "parked", "-g", "-O0")) as pid:
        text = "".join(output_of(*command, "-p", pid) for _ in range(2))
    if "#1" not in text:
        pytest.skip(f"{command[0]} cannot attach: {text}")
    weights = stacks(run("stackcollapse", stdin=text).out)
    assert sum(weights.values()) == 4
    shelf = "(anonymous namespace)::Shelf<std::vector<int, std::allocator<int> > >::operator()"
    parked = [stack for stack in weights if f";on_signal;{shelf}" in stack]
    assert sum(weights[stack] for stack in parked) == 2 and ";work;" in parked[0]
    assert parked[0].startswith("kiln_worker;") == (command[0] == "gdb")
    assert share(weights, "main") == 50


def test_jstack():
    need("java", "jstack")
    with started("java", PROGRAMS / "Kiln.java") as pid:
        text = output_of("jstack", pid) + output_of("jstack", "-l", pid)
    assert "deadlock" in text
    done = run("stackcollapse", stdin=text)
    ((stack, count),) = stacks(done.out).items()
    assert stack.startswith("fire_tender;java.lang.Thread.run;") and stack.endswith(";Kiln.fire")
    assert count == 2 and "skipped" not in done.err
    everything = stacks(run("stackcollapse", "--include-idle", stdin=text).out)
    assert sum(n for stack, n in everything.items() if stack.startswith("potter;")) == 4


def test_node(tmp_path):
    need("node")
    flags = ["--cpu-prof", "--heap-prof", "--no-opt", "--no-sparkplug"]
    subprocess.run(["node", *flags, PROGRAMS / "kiln.js"], cwd=tmp_path, check=True)
    (cpu,) = tmp_path.glob("*.cpuprofile")
    weights = stacks(run("stackcollapse", cpu).out)
    assert sum(weights.values()) == len(json.loads(cpu.read_text())["samples"])
    assert share(weights, "fire") > share(weights, "glaze") > 0
    assert any(stack.endswith("(anonymous) kiln.js:1;fire;spin") for stack in weights)
    (heap,) = tmp_path.glob("*.heapprofile")
    assert share(stacks(run("stackcollapse", heap).out), "stock") > 50


@pytest.mark.slow
def test_py_spy(tmp_path):
    script = "import time\ndef fire():\n  while time.process_time() < 0.5: pass\nfire()"
    record = [conda_tool("py-spy", "py-spy"), "record", "-f", "speedscope", "-o", "out.json"]
    said = output_of(*record, "--", sys.executable, "-c", script, cwd=tmp_path)
    assert (tmp_path / "out.json").exists(), said
    (profile,) = json.loads((tmp_path / "out.json").read_text())["profiles"]
    weights = stacks(run("stackcollapse", tmp_path / "out.json").out)
    assert sum(weights.values()) == round(1e9 * sum(profile["weights"]))
    assert weights["<module>;fire"] > 0


@pytest.fixture(scope="module")
def go_profiles(tmp_path_factory):
    need("go")
    folder = tmp_path_factory.mktemp("go")
    environment = {"GOCACHE": str(folder / "cache"), **os.environ}
    subprocess.run(["go", "run", PROGRAMS / "kiln.go"], cwd=folder, env=environment, check=True)
    return folder


@pytest.mark.parametrize(
    "name, kind, unit, leaf",
    [
        ("cpu", "cpu", "ns", "main.(*Kiln).Fire"),
        ("cpu", "samples", "", "main.(*Kiln).Fire"),
        ("heap", "inuse_space", "B", "main.(*Kiln).Stock"),
        ("heap", "alloc_space", "B", "main.(*Kiln).Stock"),
    ],
)
def test_go_totals_agree_with_pprof(go_profiles, name, kind, unit, leaf):
    path = go_profiles / f"{name}.pprof"
    weights = stacks(run("stackcollapse", "--sample-index", kind, path).out)
    flags = [f"-sample_index={kind}", f"-unit={unit or 'minimum'}", "-symbolize=none"]
    top = output_of("go", "tool", "pprof", "-top", *flags, path)
    assert f"of {sum(weights.values())}{unit} total" in top
    assert f"runtime.main;main.main;{leaf}" in max(weights, key=weights.get)


def test_pprof_default_type_and_damage(go_profiles):
    path = go_profiles / "heap.pprof"
    plain = gzip.decompress(path.read_bytes())
    default = run("stackcollapse", stdin=plain).out
    assert default == run("stackcollapse-pprof", "--sample-index", "3", path).out
    refused = run("stackcollapse", "--sample-index", "cpu", path, status=1)
    assert "alloc_objects, alloc_space, inuse_objects, inuse_space" in refused.err
    assert "cut short" in run("stackcollapse", stdin=plain[: len(plain) // 2], status=1).err
