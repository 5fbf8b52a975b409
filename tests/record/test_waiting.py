"""--wall and --off-cpu."""

import os
import re
import signal

import pytest
from kit import need, run, share, stacks
from probes import need_idle_processors, need_kernel_stacks
from record_kit import (
    attach,
    each_way,
    finish,
    how,
    ms_in,
    record,
    status_field,
    target,
    wait_until,
    workload,
)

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
    assert sum(done.stacks.values()) <= 2 * length_ns * 1.02


def test_the_graph_is_in_time_and_marks_what_is_blocked(tmp_path):
    done = run("flamegraph", "--wall", "--", workload("idle"), 2, cwd=tmp_path)
    assert re.search(r"of thread time \(\d+% blocked\)", done.err)
    svg = tmp_path / "flamegraph.svg"
    assert re.search(r"back_off \(2\d\d ms", svg.read_text())
    assert share(stacks(run("stackcollapse", svg).out), "[blocked]") > 50


def test_idle_threads_do_not_lead_the_summary(tmp_path):
    def sleepers(pid):
        return sum(status_field(tid, "State") == "S" for tid in os.listdir(f"/proc/{pid}/task"))

    with target("crowd", 9) as process:
        wait_until(lambda: sleepers(process.pid) == 9)
        flags = ["--wall", "--pid", process.pid, "--duration", "400ms"]
        done = run("flamegraph", *flags, cwd=tmp_path, **how("events"))
    assert "9 idle threads are left out" in done.err and "waits_for_ever" not in done.err
    drawn = stacks(run("stackcollapse", tmp_path / "flamegraph.svg").out)
    assert share(drawn, "waits_for_ever") > 80
    total = float(re.search(r"([\d.]+)% +\S+ m?s +first_phase", done.err)[1])
    assert total == pytest.approx(share(drawn, "first_phase"), abs=0.06)


@pytest.mark.slow
@pytest.mark.alone
@pytest.mark.parametrize("way", ["user", "ptrace"])
def test_short_waits_are_not_handed_to_long_ones(way):
    need_idle_processors(2)
    done = record(way, "--off-cpu", "--", workload("shares"), "waits", 3000, 5)
    true_share, true_ms = map(float, done.err.split("\n")[1].split())
    short, long = ms_in(done.stacks, "first_wait"), ms_in(done.stacks, "second_wait")
    assert 100 * short / (short + long) == pytest.approx(true_share, abs=5)
    assert short + long == pytest.approx(true_ms, rel=0.1)


def test_waits_that_nobody_saw_are_drawn_as_such_even_beside_idle_threads():
    with target("waits", 500, 50, way="user", program=workload("shares")) as process:
        recorder = attach("user", process.pid, "--off-cpu")
        recorder.send_signal(signal.SIGSTOP)
        wait_until(lambda: status_field(recorder.pid, "State") == "T")
        process.communicate()
        recorder.send_signal(signal.SIGCONT)
        weights, said = finish(recorder)
    assert re.search(r"Up to \d+% of a thread's waiting .* --root", said)
    assert ms_in(weights, "[stack not seen]") > 250 and ms_in(weights, "second_wait") == 0


@each_way
def test_waiting_for_a_processor_does_not_pass_for_work(way, tmp_path):
    need("taskset")
    command = ["taskset", "-c", min(os.sched_getaffinity(0)), workload("target"), "twins", 300]
    done = record(way, "--wall", "--", *command)
    twins = {stack: w for stack, w in done.stacks.items() if ";in_thread" in stack}
    ready_ms = ms_in(twins, "[waiting for CPU]")
    assert ready_ms > 400
    assert ms_in(twins, "in_thread") - ready_ms == pytest.approx(600, rel=0.25)


def test_a_saved_recording_keeps_the_kinds_of_waiting(tmp_path):
    need("taskset")
    command = ["taskset", "-c", min(os.sched_getaffinity(0)), workload("target"), "twins", 100]
    run("stackrecord", "--wall", "-o", tmp_path / "saved", "--", *command, **how("events"))
    weights = stacks(run("stackcollapse", tmp_path / "saved").out)
    assert ms_in(weights, "[waiting for CPU]") > 100 and ms_in(weights, "[blocked]") > 100


def test_a_thread_that_was_already_blocked_has_its_kernel_frames():
    need_kernel_stacks()
    with target("grow", 1) as process:
        wait_until(lambda: status_field(process.pid, "State") == "S")
        done = record("events", "--off-cpu", "--pid", process.pid, "--duration", "200ms")
    assert [
        s for s in done.stacks if re.search(r"waits_for_input;.*read;.*pipe_read.*;\[blocked]$", s)
    ]


@pytest.mark.parametrize("padding", range(0, 192, 24))
def test_a_stale_address_in_the_vdso_is_not_taken_for_a_caller(padding):
    done = record("user", "--off-cpu", "--", workload("grown"), env={"PAD": "x" * padding})
    assert not any("[vdso];main" in stack for stack in done.stacks)
    assert share(done.stacks, "main") > 0
