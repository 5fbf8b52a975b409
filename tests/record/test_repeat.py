"""--repeat, and ranges of time, on real recordings."""

import json
import os
import re
import subprocess
import time

import pytest
from kit import BIN, EXAMPLES, compile_program, need, run, share, stacks
from probes import need_perf_events


@pytest.fixture(scope="module")
def phases(tmp_path_factory):
    return compile_program("phases.c", tmp_path_factory.mktemp("phases") / "phases", "-g")


def report(*arguments, **more):
    return json.loads(run("stackreport", "--json", *arguments, **more).out)


def time_of_day(seconds):
    return (
        time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds)) + f".{int(seconds % 1 * 1e6):06}Z"
    )


def spike_share(path, said):
    start, end = map(float, said.split())
    # An SVG keeps time to the millisecond.
    flags = ["--from", time_of_day(start + 0.001), "--to", time_of_day(end - 0.001)]
    return share(stacks(run("stackcollapse", *flags, path).out), "spike")


def test_the_range_of_a_spike_holds_only_the_spike(phases, tmp_path):
    svg, data, redrawn = tmp_path / "live.svg", tmp_path / "perf.data", tmp_path / "redrawn.svg"
    done = run("flamegraph", "-o", svg, "--save", data, "--", phases, "spike")
    run("flamegraph", "-o", redrawn, data)
    assert share(stacks(run("stackcollapse", svg).out), "steady") > 5
    for path in svg, data, redrawn:
        assert spike_share(path, done.out) >= 99
    assert re.search(r"hottest line of the first, phases.c:\d+:\n +WORK\(spike,", done.err)
    lines = [report("--annotate=run_for", "--to=1s", path)["annotation"] for path in (svg, data)]
    assert lines[0] == lines[1] and len(lines[0]["lines"]) >= 1
    need("objdump")
    listed = report("--annotate=run_for", "--asm", "--to=1s", data)["annotation"]
    assert listed["total"] == lines[0]["total"]


def test_a_file_of_perf_has_the_time_of_day_if_it_names_its_clock(phases, tmp_path):
    need("perf")
    need_perf_events()
    data = tmp_path / "perf.data"
    command = ["perf", "record", "-N", "-e", "cpu-clock:u", "-k", "monotonic", "-o", data]
    said = subprocess.run([*command, phases, "spike"], capture_output=True, check=True).stdout
    assert spike_share(data, said) >= 99
    with open(tmp_path / "text", "w") as text:
        subprocess.run(["perf", "script", "--header", "-i", data], stdout=text, check=True)
    assert spike_share(tmp_path / "text", said) >= 99


def test_runs_stay_apart_in_the_svg_and_in_perf_data(phases, tmp_path):
    svg, data, count = tmp_path / "runs.svg", tmp_path / "runs.data", tmp_path / "count"
    script = f"echo >> {count}; exec {phases} $(wc -l < {count}) 100"
    run("flamegraph", "--repeat=3", "-o", svg, "--save", data, "--", "sh", "-c", script)
    assert count.read_text() == "\n" * 3 and report(svg)["runs"] == 3
    compared = report("--diff", svg, data)
    assert compared["total"] == compared["total_before"]
    facts = compared["comparison"]
    assert (facts["runs_before"], facts["runs"], facts["margins_from"]) == (3, 3, "runs")
    assert facts == report("--diff", data, data)["comparison"]
    # The runs do 1, 2 and 3 rounds.
    assert facts["total_change"]["margin_percent"] > 20
    run("stackexport", "-o", tmp_path / "runs.pb.gz", data)
    assert report("--diff", svg, tmp_path / "runs.pb.gz")["comparison"]["runs"] == 3


def test_a_run_that_fails_ends_the_series_and_is_left_out(phases, tmp_path):
    data, count = tmp_path / "runs.data", tmp_path / "count"
    script = f"echo >> {count}; {phases} 1 100; test $(wc -l < {count}) != 3 || exit 7"
    done = run("stackrecord", "--repeat=5", "-o", data, "--", "sh", "-c", script, status=7)
    assert "Run 3 of 5 failed" in done.err and report(data)["runs"] == 2
    count.unlink()
    run("stackrecord", "--repeat=4", "--ignore-status", "-o", data, "--", "sh", "-c", script)
    assert report(data)["runs"] == 4


def test_an_interrupt_keeps_the_runs_that_were_whole(phases, tmp_path):
    data, mark = tmp_path / "runs.data", tmp_path / "mark"
    script = f"if test -e {mark}; then echo second; exec sleep 60; fi; : > {mark}; {phases} 1 100"
    command = [BIN / "stackrecord", "--repeat=5", "-o", data, "--", "sh", "-c", script]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as recorder:
        assert recorder.stdout.readline() == b"second\n"
        recorder.terminate()
        assert b"Run 2 of 5 was interrupted" in recorder.communicate(timeout=60)[1]
    assert report(data)["runs"] == 1


@pytest.mark.parametrize("repeat", [1, 3])
def test_the_gate_judges_the_heap(phases, tmp_path, repeat):
    paths = [tmp_path / name for name in ("before.svg", "same.svg", "more.svg")]
    for path, blocks in zip(paths, (20000, 20000, 40000)):
        flags = ["--heap", "--sample-bytes=4096", f"--repeat={repeat}", "-o", path]
        run("flamegraph", *flags, "--", phases, "hold", blocks)
    run("stackreport", "--diff", "--fail-over=30%", paths[0], paths[1])
    failed = report("--diff", "--fail-over=30%", paths[0], paths[2], status=3)
    assert failed["gate"]["failures"][0]["name"] == "grows"
    assert failed["total_before"] == pytest.approx(22e6, rel=0.1)


def test_mistakes():
    assert "needs a command" in run("stackrecord", "--repeat=2", "--pid=1", status=2).err
    assert "number of runs" in run("stackrecord", "--repeat=0", "--", "true", status=2).err
    assert "--last" in run("stackrecord", "--repeat=2", "--last=1s", "--", "true", status=2).err


@pytest.mark.slow
def test_the_example_for_ci_names_a_regression(phases, tmp_path):
    for name, percent in [("old", 100), ("new", 600)]:
        (tmp_path / name).write_text(f"#!/bin/sh\nexec {phases} 1 {percent}\n")
        (tmp_path / name).chmod(0o755)
    environment = {**os.environ, "PATH": f"{BIN}:{os.environ['PATH']}", "LIMIT": "50%"}
    command = [EXAMPLES / "ci-gate.sh", "./old", "./new"]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 3 and "\n| half | " in done.stdout, done.stderr
    assert report(tmp_path / "change.svg")["comparison"]["runs"] == 6
