"""--wall and --off-cpu."""

import re

import pytest
from kit import run, share, stacks
from record_kit import each_way, ms_in, record, target, workload

STEPS = ["back_off", "look_up_in_cache", "compute_reply"]


def run_idle(way, flag):
    """The main thread's stacks, and the shares that the program measured for itself."""
    done = record(way, flag, "--", workload("idle"), 6)
    told = re.search(r"asleep ([\d.]+)%, lock ([\d.]+)%, computing ([\d.]+)%", done.err)
    weights = {stack: w for stack, w in done.stacks.items() if stack.startswith("idle;")}
    return weights, [float(percent) for percent in told.groups()]


@each_way
@pytest.mark.threaded
def test_wall_shows_sleep_lock_and_computing(way):
    weights, truth = run_idle(way, "--wall")
    assert [share(weights, step) for step in STEPS] == pytest.approx(truth, abs=5)
    assert share(weights, "main") >= 98
    asleep = {stack: w for stack, w in weights.items() if "back_off" in stack}
    computing = {stack: w for stack, w in weights.items() if "compute_reply" in stack}
    assert share(asleep, "[blocked]") > 85 and share(computing, "[blocked]") < 5


@each_way
def test_off_cpu_shows_only_the_waits(way):
    weights, _ = run_idle(way, "--off-cpu")
    assert share(weights, "[blocked]") == 100 and share(weights, "compute_reply") < 2
    assert ms_in(weights, "back_off") == pytest.approx(600, rel=0.15)
    assert ms_in(weights, "look_up_in_cache") == pytest.approx(360, rel=0.25)


@each_way
@pytest.mark.parametrize("flag", ["--wall", "--off-cpu"])
def test_a_wait_that_outlasts_the_recording_counts(way, flag):
    with target("grow", 1, way=way) as process:
        done = record(way, flag, "--pid", process.pid, "--duration", "400ms")
        process.stdin.close()
        assert process.wait() == 0
    assert ms_in(done.stacks, "waits_for_input") == pytest.approx(400, abs=30)
    assert share(done.stacks, "main") == 100


@pytest.mark.alone
def test_the_cost_of_a_switch_is_not_counted_twice():
    done = record("events", "--wall", "--", workload("handoff"))
    length, unit = re.search(r"samples in ([\d.]+) (m?s)", done.err).groups()
    length_ns = float(length) * (1e9 if unit == "s" else 1e6)
    assert sum(done.stacks.values()) <= 2 * length_ns * 1.07


def test_the_graph_is_in_time_and_marks_what_is_blocked(tmp_path):
    done = run("flamegraph", "--wall", "--", workload("idle"), 2, cwd=tmp_path)
    assert re.search(r"of thread time \(\d+% blocked\)", done.err)
    svg = tmp_path / "flamegraph.svg"
    assert re.search(r"back_off \(2\d\d ms", svg.read_text())
    assert share(stacks(run("stackcollapse", svg).out), "[blocked]") > 50
