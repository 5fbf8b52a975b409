"""The choices that the perf-event sampler makes: the event, the period and the buffers."""

import os
import re
import resource

import pytest
from kit import compile_program, share, weight_under
from record_kit import finish, fold, let_run, record, start_recorder, target, workload


@pytest.mark.parametrize("rate", [997, 1000])
def test_a_loop_with_the_sampling_period_is_measured_fairly(rate):
    done = record("events", "-F", rate, "--", workload("two_parts"), "loop", 1000, rate)
    truth = float(re.search(r"first_part ([\d.]+)", done.err)[1])
    assert share(done.stacks, "first_part") == pytest.approx(truth, abs=6)


def with_cycles(kind, folder):
    library = compile_program("fake_cycles.c", folder / "cycles.so", "-shared", "-fPIC", "-ldl")
    sanitizer = os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
    return {**os.environ, "LD_PRELOAD": str(library), "CYCLES": kind, "ASAN_OPTIONS": sanitizer}


def test_the_default_is_the_clock_where_there_are_cycles_too(tmp_path):
    done = record("events", "--", workload("split"), 0.1, env=with_cycles("alive", tmp_path))
    assert " cpu-clock: " in done.out and "cycles" not in done.out


def test_cycles_have_one_period_from_the_first_sample(tmp_path):
    args = ["-e", "cycles", "--", workload("split"), 0.3]
    done = record("events", *args, env=with_cycles("alive", tmp_path))
    (period,) = set(re.findall(r" (\d+) cycles: ", done.out))
    assert int(period) == pytest.approx(1e6, rel=0.1)


def test_a_counter_that_never_fires_gives_way_to_the_clock(tmp_path):
    args = ["-e", "cycles", "--", workload("split"), 0.3]
    done = record("events", *args, env=with_cycles("dead", tmp_path))
    assert "never fires" in done.err and " cpu-clock: " in done.out
    assert weight_under(done.stacks, "main") == pytest.approx(3e8, rel=0.25)


@pytest.mark.parametrize("flags", [[], ["-e", "cpu-clock"]])
def test_a_second_recording_makes_do_with_little_locked_memory(flags):
    def limit():
        resource.setrlimit(resource.RLIMIT_MEMLOCK, (size, size))

    size = os.cpu_count() * 40 << 10
    with target("phases", way="user") as process:
        first = start_recorder("user", "--pid", process.pid, bufsize=0)
        assert b"until it exits" in first.stderr.readline()
        done = record("user", *flags, "--", workload("split"), 0.3, preexec_fn=limit)
        let_run(process.pid, 20)
    finish(first)
    assert share(fold(done.stdout), "main") > 90
