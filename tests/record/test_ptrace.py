"""The ptrace sampler: true shares, no harm, and a word on what it missed."""

import os
import platform
import re
import shutil
import signal
import subprocess

import pytest
from kit import NOBODY, compile_program, need, public_programs, share, weight_under
from probes import need_idle_processors, need_to_trace_siblings
from record_kit import (
    attach,
    finish,
    how,
    let_run,
    ms_in,
    record,
    status_field,
    target,
    wait_until,
    workload,
)

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


def as_ordinary_user():
    need("setpriv")
    return {"prefix": [*how("ptrace")["prefix"], *NOBODY], "bin_dir": public_programs()}


def record_shares(mode, ms, *flags, idle=0, **more):
    """Attach to tests/programs/shares.c. Returns the stacks, the notes and what it measured."""
    need_to_trace_siblings()
    with target(mode, ms, idle, program=workload("shares")) as process:
        recorder = attach("ptrace", process.pid, *flags, **more)
        process.stdin.close()
        weights, said = finish(recorder)
        true_share, true_ms = map(float, process.stdout.read().split())
    return weights, said, true_share, true_ms


def share_of(weights, first, second):
    return 100 * weight_under(weights, first) / weight_under(weights, first, second)


@pytest.mark.slow
@pytest.mark.alone
@pytest.mark.parametrize("mode", ["bursts", "threads"])
def test_short_work_gets_its_share(mode):
    need_idle_processors(2)
    weights, _, truth, ms = record_shares(mode, 2000, "-F", 997)
    first = {"bursts": "first_in_bursts", "threads": "first_in_thread"}[mode]
    assert share_of(weights, first, "second_briefly") == pytest.approx(truth, abs=8)
    assert ms_in(weights, first) + ms_in(weights, "second_briefly") == pytest.approx(ms, rel=0.2)


@pytest.mark.slow
@pytest.mark.alone
def test_system_calls_that_go_on_to_sleep_get_their_cpu_time():
    need_idle_processors(2)
    weights, _, truth, _ = record_shares("calls", 3000, "-F", 997)
    assert truth / 2 < share_of(weights, "first_in_calls", "second_briefly") < truth * 2


@pytest.mark.slow
@pytest.mark.alone
def test_idle_threads_do_not_starve_the_busy_one():
    need_idle_processors(2)
    weights, said, truth, ms = record_shares("steady", 2000, "-F", 997, idle=3000)
    assert int(re.search(r"([\d,]+) samples", said)[1].replace(",", "")) > ms / 4
    assert share_of(weights, "first_at_length", "second_at_length") == pytest.approx(truth, abs=10)


def test_time_in_children_too_short_to_catch_is_owned_up_to():
    _, said, _, _ = record_shares("children", 40)
    assert re.search(r"ptrace missed \d+% of the .* of CPU time that the kernel counted", said)


def test_one_process_whose_threads_come_and_go_is_not_said_to_be_left_out():
    done = record(None, "--wall", "--", workload("shares"), "threads", 500, **as_ordinary_user())
    assert share(done.stacks, "second_briefly") > 0
    assert "left out" not in done.err and "privileges" not in done.err


def test_a_command_that_closes_itself_is_named():
    done = record(None, "--", workload("target"), "closed", 200, status=None, **as_ordinary_user())
    assert re.search(r"Process \d+ has gained privileges or forbids being inspected", done.err)


@as_root
@pytest.mark.parametrize("mode", [0o4755, 0o2755])
def test_a_program_that_starts_while_it_is_held_has_its_privileges(mode, unprivileged):
    program = shutil.copy(workload("traced"), unprivileged.folder / "privileged")
    os.chown(program, 4243, 4243)
    os.chmod(program, mode)
    command = [workload("traced"), "exec", "60", program]
    assert subprocess.check_output([*NOBODY, *command]) == b"0 went wrong\n"
    done = record(None, "-F", 10000, "--", *command, **as_ordinary_user())
    assert done.err.startswith("0 went wrong\n") and "without its privileges" not in done.err


@pytest.mark.skipif(platform.machine() != "x86_64", reason="calls stay interrupted")
@pytest.mark.parametrize("call", ["writev", "sendmsg"])
def test_gathered_writes_that_return_early_are_counted(call):
    done = record("ptrace", "-F", 5000, "--", workload("traced"), "send", 200, call)
    short = int(done.err.split()[0])
    counted = int(re.search(r"made (\d+) large writes return early", done.err)[1])
    assert short / 2 <= counted <= short * 2


@pytest.mark.alone
def test_a_debugger_that_names_the_process_is_given_way_to(tmp_path):
    need_to_trace_siblings()
    need_idle_processors(2)
    debugger = shutil.copy(workload("traced"), tmp_path / "strace")
    with target("phases") as process:
        recorder = attach("ptrace", process.pid, "-F", 5000)
        let_run(process.pid, 50)
        said = subprocess.check_output([debugger, "attach", "300", str(process.pid)])
        recorder.send_signal(signal.SIGINT)
        assert "such as a debugger" in finish(recorder)[1]
    assert said == b"0 went wrong\n"


@pytest.mark.threaded
def test_suspending_the_recorder_leaves_the_target_running():
    need_to_trace_siblings()
    with target("phases") as process:
        recorder = attach("ptrace", process.pid, "-F", 10000, process_group=0)
        for _ in range(20):
            let_run(process.pid, 10)
            recorder.send_signal(signal.SIGTSTP)
            wait_until(lambda: status_field(recorder.pid, "State") == "T")
            assert status_field(process.pid, "TracerPid") == "0"
            recorder.send_signal(signal.SIGCONT)
        recorder.send_signal(signal.SIGINT)
        assert share(finish(recorder)[0], "second_phase") >= 99


@pytest.fixture(scope="module")
def poor_proc(tmp_path_factory):
    library = tmp_path_factory.mktemp("poor") / "poor_proc.so"
    compile_program("poor_proc.c", library, "-shared", "-fPIC")
    sanitizer = os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
    return {**os.environ, "LD_PRELOAD": str(library), "ASAN_OPTIONS": sanitizer}


def test_cpu_time_where_proc_has_no_clocks(poor_proc):
    need_to_trace_siblings()
    with target("grow", 300) as process:
        recorder = attach("ptrace", process.pid, env=poor_proc)
        process.stdin.close()
        weights, _ = finish(recorder)
    assert ms_in(weights, "in_thread") > 200 and ms_in(weights, "in_child") > 200
    assert share(weights, "in_thread", "in_child") > 90


@pytest.mark.skipif(platform.machine() != "x86_64", reason="calls stay interrupted")
def test_waits_where_proc_does_not_show_them(poor_proc):
    weights, said, _, ms = record_shares("timeouts", 1000, "--off-cpu", env=poor_proc)
    assert "does not show waits" in said
    assert ms_in(weights, "first_poll") > ms / 8 and ms_in(weights, "second_sleep") > ms / 8
