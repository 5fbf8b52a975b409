"""Recording running processes, which must come to no harm; the ptrace source; and --root."""

import os
import platform
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from kit import NOBODY, need, run, share, stacks
from probes import need_to_trace_siblings
from record_kit import (
    attach,
    each_source,
    each_way,
    finish,
    how,
    let_run,
    ms_in,
    record,
    sandbox,
    status_field,
    target,
    wait_until,
    workload,
)

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


def record_for(way, process, ms, *args, pid=None):
    """Attach until the process has used this much CPU time, and then press Ctrl-C."""
    recorder = attach(way, pid or process.pid, *args)
    let_run(process.pid, ms)
    recorder.send_signal(signal.SIGINT)
    return finish(recorder)


@each_way
def test_a_binary_that_was_replaced_has_its_names(way, unprivileged):
    program = shutil.copy(workload("target"), unprivileged.folder / "daemon")
    with target("phases", way=way, program=program) as process:
        os.unlink(program)
        shutil.copy(workload("split"), program)
        weights, _ = record_for(way, process, 200)
        let_run(process.pid, 20)
    assert share(weights, "second_phase") >= 99 and share(weights, "main") >= 99


def test_a_saved_recording_names_a_deleted_binary_even_after_it_has_exited(tmp_path):
    program = shutil.copy(workload("target"), tmp_path / "daemon")
    with target("phases", program=program) as process:
        os.unlink(program)
        record_for("events", process, 100, "-o", tmp_path / "saved")
        assert share(stacks(run("stackcollapse", tmp_path / "saved").out), "second_phase") >= 99
    assert share(stacks(run("stackcollapse", tmp_path / "saved").out), "second_phase") >= 99


@as_root
@each_source
def test_a_binary_in_another_mount_namespace(way, tmp_path):
    need("unshare")
    if subprocess.run(["unshare", "-m", "true"], capture_output=True).returncode:
        pytest.skip("mount namespaces are denied here")
    script = 'mount -t tmpfs none "$0" && cp "$1" "$0/app" && exec "$0/app" phases'
    with target("-m", "sh", "-c", script, tmp_path, workload("target"), program="unshare") as app:
        weights, _ = record_for(way, app, 150)
    assert not (tmp_path / "app").exists() and share(weights, "second_phase") >= 99


@each_source
@pytest.mark.threaded
def test_new_threads_and_children_are_followed_until_the_exit(way):
    with target("grow", 300) as process:
        recorder = attach(way, process.pid)
        process.stdin.close()
        weights, _ = finish(recorder)
        assert process.wait() == 0
    assert ms_in(weights, "in_thread") == pytest.approx(300, rel=0.2)
    assert ms_in(weights, "in_child") == pytest.approx(300, rel=0.2)


@each_way
def test_descendants_that_are_already_running(way):
    with target("family", way=way) as process:
        done = record(way, "--wall", "--pid", process.pid, "--duration", "600ms")
    for place in ["first_phase", "in_child", "in_grandchild"]:
        assert 300 < ms_in(done.stacks, place) <= 660
    assert ms_in(done.stacks, "waits_for_input") == pytest.approx(2 * 600, rel=0.2)
    assert "with 2 child processes" in done.out.split("\n")[0]


@each_source
def test_no_children_leaves_out_old_and_new_ones(way):
    with target("family") as old, target("grow", 200) as new:
        recorder = attach(way, f"{old.pid},{new.pid}", "--no-children")
        new.stdin.close()
        new.wait()
        old.kill()
        weights, _ = finish(recorder)
    assert share(weights, "first_phase") > 0 and share(weights, "in_thread") > 0
    assert share(weights, "in_child", "in_grandchild") == 0


@pytest.mark.parametrize("denied", [[], ["perf_event_open"]])
def test_a_closed_child_is_left_out_and_its_own_child_is_not(denied):
    prefix = [*how("user")["prefix"], *(sandbox(*denied) if denied else [])]
    with target("family", 1, way="user") as process:
        done = record("user", "--pid", process.pid, "--duration", "600ms", prefix=prefix)
    assert share(done.stacks, "in_grandchild") > 0 and share(done.stacks, "in_child") == 0
    assert re.search("processes.* are left out.* forbid being inspected.* Add --root", done.err)


@each_source
def test_the_recorder_leaves_itself_out_of_its_shell(way):
    script = '"$@" --wall --duration 300ms --pid $$; exit $?'
    done = record(way, prefix=["sh", "-c", script, "sh", *how(way)["prefix"]])
    assert {stack.split(";")[0] for stack in done.stacks} == {"sh"}


def test_a_child_that_is_named_too_counts_once():
    with target("family") as process:
        child = Path(f"/proc/{process.pid}/task/{process.pid}/children")
        if not child.exists():
            pytest.skip("this kernel does not list children")
        pids = f"{process.pid},{child.read_text()}"
        done = record("events", "--wall", "--pid", pids, "--duration", "400ms")
    assert 200 < ms_in(done.stacks, "in_grandchild") <= 440


@each_source
def test_several_processes_each_count_once(way):
    with target("phases") as one, target("headless") as two:
        thread = max(map(int, os.listdir(f"/proc/{two.pid}/task")))
        pids = f"{one.pid},{thread},{one.pid}"
        done = record(way, "--pid", pids, "--duration", "600ms")
    assert 0 < ms_in(done.stacks, "second_phase") <= 620
    assert 0 < ms_in(done.stacks, "in_thread") <= 620
    assert done.out.split("\n")[0].count("(pid ") == 2


@each_source
def test_delay_leaves_out_the_start(way):
    with target("grow", 100) as process:
        done = record(way, "--wall", "-p", process.pid, "--delay", "300ms", "--duration", "200ms")
    assert ms_in(done.stacks, "waits_for_input") == pytest.approx(200, abs=30)


@each_source
def test_a_thousand_threads(way):
    with target("crowd", 1000) as process:
        weights, _ = record_for(way, process, 200)
        waits = record(way, "--off-cpu", "--pid", process.pid, "--duration", "1s").stacks
    assert share(weights, "first_phase") >= 99
    assert ms_in(waits, "waits_for_ever") == pytest.approx(1000 * 1000, rel=0.1)


def test_too_few_descriptors_for_the_threads():
    need("prlimit")
    args = ["--duration", "500ms", "--pid"]
    with target("crowd", 200) as process:
        limited = ["prlimit", "--nofile=100"]
        refused = record("events", *args, process.pid, prefix=limited, status=1)
        prefix = [*how("ptrace")["prefix"], *limited]
        traced = record("ptrace", *args, process.pid, prefix=prefix)
        enough = re.search(r"ulimit -n (\d+)", refused.err)[1]
        cured = record("events", *args, process.pid, prefix=["prlimit", f"--nofile={enough}"])
    assert share(traced.stacks, "first_phase") >= 99 and share(cured.stacks, "first_phase") >= 99


@each_source
def test_threads_that_come_and_go_while_we_attach(way):
    with target("churn") as process:
        for _ in range(3):
            weights, _ = record_for(way, process, 100)
            assert share(weights, "in_thread") > 50 and share(weights, "[truncated]") < 5


@each_source
def test_a_target_that_execs_or_exits_while_we_attach(way):
    for execs in [0, 3, 10, 30, 60]:
        with subprocess.Popen([workload("target"), "execs", str(execs)]) as process:
            done = record(way, "--pid", process.pid, status=None)
            assert process.wait(timeout=60) == 0
        if done.returncode:
            assert re.search("already exited|no samples", done.err)
        else:
            assert share(done.stacks, "[truncated]") < 20


def test_processes_that_cannot_be_attached_to():
    assert "there is no process" in record("events", "--pid", 2**31 - 1, status=1).err
    with subprocess.Popen(["true"]) as zombie:
        wait_until(lambda: status_field(zombie.pid, "State") == "Z")
        assert "already exited" in record("events", "--pid", zombie.pid, status=1).err


@as_root
def test_another_users_process_needs_root():
    with target("phases") as process:
        for prefix in [NOBODY, [*NOBODY, *sandbox("perf_event_open")]]:
            done = record("user", "--pid", process.pid, prefix=prefix, status=1)
            assert "belongs to another user. Add --root." in done.err


def test_when_nothing_is_allowed_the_remedies_are_named():
    prefix = sandbox("perf_event_open", "ptrace", "timer_create")
    env = {**os.environ, "ASAN_OPTIONS": "detect_leaks=0"}  # the leak check needs ptrace
    done = record("ptrace", "--", "sh", "-c", "echo it ran", prefix=prefix, status=1, env=env)
    assert "--cap-add PERFMON" in done.err and "--cap-add SYS_PTRACE" in done.err
    assert "it ran" not in done.err


repairs_calls = pytest.mark.skipif(platform.machine() != "x86_64", reason="calls stay interrupted")


@repairs_calls
@pytest.mark.parametrize(
    "way, flags", [("ptrace", []), ("ptrace", ["--wall"]), ("user", ["--wall"])]
)
def test_system_calls_and_signals_behave_as_ever(way, flags):
    done = record(way, "-F", 5000, *flags, "--", workload("fragile"), 1.5)
    assert "not so" not in done.err and share(done.stacks, "echo") > 0


@repairs_calls
def test_writes_that_return_early_lose_nothing_and_are_pointed_out():
    script = "dd if=/dev/zero bs=4M count=100 status=none | wc -c"
    done = record("ptrace", "--", "sh", "-c", script)
    assert done.err.startswith(f"{400 << 20}\n") and "large writes return early" in done.err


@repairs_calls
def test_being_killed_while_a_read_is_redone():
    need_to_trace_siblings()
    command = ["dd", "if=/dev/zero", "of=/dev/null", "bs=64M"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, env={"LC_ALL": "C"}) as dd:
        try:
            for _ in range(5):
                recorder = attach("ptrace", dd.pid)
                let_run(dd.pid, 50)
                recorder.kill()
                recorder.communicate()
            let_run(dd.pid, 30)
            dd.send_signal(signal.SIGUSR1)
            # Our own signal may cut one read short, and so may a kill just before a repair.
            assert re.match(rb"\d+\+[0-2] records in", dd.stderr.readline())
        finally:
            dd.kill()


@each_source
def test_being_killed_leaves_the_target_running_and_the_old_file(way, tmp_path):
    old = tmp_path / "perf.data"
    old.write_text("old")
    with target("phases") as process:
        for round in range(8):
            recorder = attach(way, process.pid, "-F", 10000, "-o", old)
            time.sleep(0.02 + round / 300)
            recorder.kill()
            recorder.communicate()
            let_run(process.pid, 10)
            assert status_field(process.pid, "TracerPid") == "0"
    others = set(os.listdir(tmp_path)) - {"perf.data"}
    assert old.read_text() == "old" and all(".partial" in name for name in others)


@pytest.mark.threaded
def test_job_control_works_under_ptrace():
    with target("phases") as process:
        recorder = attach("ptrace", process.pid, "-F", 5000)
        for _ in range(5):
            let_run(process.pid, 20)
            process.send_signal(signal.SIGSTOP)
            wait_until(lambda: status_field(process.pid, "State") == "T")
            time.sleep(0.05)
            assert status_field(process.pid, "State") in "Tt"
            process.send_signal(signal.SIGCONT)
        process.terminate()
        assert process.wait(timeout=60) == -signal.SIGTERM
        assert share(finish(recorder)[0], "second_phase") >= 99


SUDO = """#!{python}
import socket, sys
with socket.socket(socket.AF_UNIX) as server:
    server.connect({path!r})
    socket.send_fds(server, ["\\0".join(sys.argv[1:]).encode()], [0, 1])
    server.recv(1)
"""


@pytest.fixture
def sudo(unprivileged):
    """A stand-in for sudo: it has this test start the recorder's helper, once, as root."""
    need("setpriv")
    folder, calls = unprivileged.folder, []
    helper = [str(unprivileged.how["bin_dir"] / "stackrecord"), "--record-for-caller"]

    def serve():
        with server.accept()[0] as caller:
            words, fds, _, _ = socket.recv_fds(caller, 4096, 2)
            calls.append(words.decode().split("\0"))
            unprivileged.helpers = [subprocess.Popen(helper, stdin=fds[0], stdout=fds[1])]
            unprivileged.helpers[0].wait()
            for fd in fds:
                os.close(fd)

    python = "/usr/bin/python3" if Path("/usr/bin/python3").exists() else sys.executable
    (folder / "sudo").write_text(SUDO.format(python=python, path=str(folder / "socket")))
    (folder / "sudo").chmod(0o755)
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(folder / "socket"))
        os.chmod(folder / "socket", 0o777)
        server.listen()
        threading.Thread(target=serve, daemon=True).start()
        unprivileged.how["env"] = {**os.environ, "PATH": f"{folder}:{os.environ['PATH']}"}
        yield unprivileged
    assert [call[-2:] for call in calls] == [helper]


@as_root
@pytest.mark.threaded
def test_root_attaches_to_a_closed_process_and_the_output_is_the_users(sudo, tmp_path):
    hidden = shutil.copy(workload("target"), tmp_path / "hidden")
    tmp_path.chmod(0o700)
    with target("phases", program=hidden) as process:
        args = ["--root=-n -E", "--pid", process.pid, "--duration", "500ms", "--save", "kept"]
        done = run("flamegraph", *args, **sudo.how)
    for name in ["flamegraph.svg", "kept"]:
        assert (sudo.folder / name).stat().st_uid == 65534
        assert share(stacks(run("stackcollapse", sudo.folder / name).out), "second_phase") >= 99
    assert (sudo.folder / "kept").stat().st_mode & 0o077 == 0
    assert "0.0% unnamed" in done.err and "Kernel time" not in done.err


@as_root
def test_root_runs_the_command_as_the_user(sudo):
    script = "id -u; sleep 0.3; exit 3"
    done = record(None, "--root", "--off-cpu", "--", "sh", "-c", script, status=3, **sudo.how)
    assert done.err.startswith("65534\n")
    assert ms_in(done.stacks, "do_nanosleep") >= 290


@as_root
def test_root_records_descendants_but_not_its_caller(sudo):
    script = 'sleep 600 & "$@" --root --wall --duration 300ms --pid $$; kill $!'
    prefix = [*sudo.how["prefix"], "sh", "-c", script, "sh"]
    done = record(None, **{**sudo.how, "prefix": prefix})
    assert {stack.split(";")[0] for stack in done.stacks} == {"sh", "sleep"}


@as_root
def test_root_follows_the_heap_of_another_users_process(sudo):
    with subprocess.Popen([workload("leak"), "0"], stdout=subprocess.DEVNULL) as process:
        try:
            args = ["--heap", "--pid", process.pid, "--duration", "1500ms"]
            assert "--root" in record(None, *args, status=1, **sudo.how).err
            done = record(None, "--root", *args, **sudo.how)
            assert process.poll() is None
        finally:
            process.kill()
    assert share(done.stacks, "main") > 99 and " live" in done.err


@as_root
def test_a_killed_privileged_part_is_reported_and_costs_only_what_follows(sudo):
    command = [*sudo.how["prefix"], sudo.how["bin_dir"] / "stackrecord", "--root", "-o", "a.data"]
    with target("phases") as process:
        how = {"cwd": sudo.folder, "env": sudo.how["env"], "stderr": subprocess.PIPE}
        recorder = subprocess.Popen([*command, "--pid", str(process.pid)], **how)
        partial = sudo.folder / "a.data.partial"
        wait_until(lambda: "second_phase" in run("stackcollapse", partial, status=None).out)
        sudo.helpers[0].kill()
        said = recorder.communicate(timeout=120)[1].decode()
    assert recorder.returncode == 1 and "privileged part of --root was killed" in said
    assert share(stacks(run("stackcollapse", sudo.folder / "a.data").out), "second_phase") > 99


@as_root
def test_root_passes_on_the_helpers_error(sudo):
    done = record(None, "--root", "-e", "cycels", "--", "true", status=1, **sudo.how)
    assert "unknown event 'cycels'" in done.err


def test_when_sudo_refuses_nothing_is_run(unprivileged):
    (unprivileged.folder / "sudo").write_text('#!/bin/sh\necho "refused $1 $2" >&2; exit 1\n')
    (unprivileged.folder / "sudo").chmod(0o755)
    env = {**os.environ, "PATH": f"{unprivileged.folder}:{os.environ['PATH']}"}
    args = ["--root=-n -E", "--", "sh", "-c", "echo it ran"]
    done = run("stackrecord", *args, status=1, env=env, **unprivileged.how)
    assert "refused -n -E" in done.err and "sudo did not start" in done.err
    assert "it ran" not in done.err
