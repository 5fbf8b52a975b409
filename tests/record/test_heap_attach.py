"""--heap --pid: what it shows, and that the process is none the worse for it."""

import itertools
import os
import platform
import signal
import subprocess
import time
from collections import Counter
from pathlib import Path

import pytest
from heap_kit import answer, ask, attached, mib_by_leaf, read, running, wait_for
from kit import BIN, EXAMPLES, compile_program, need, public_folder, run, share
from probes import need_to_trace_siblings
from record_kit import status_field, wait_until


@pytest.fixture(scope="module")
def heap():
    return compile_program("heap.c", public_folder() / "heap", "-g")


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    need_to_trace_siblings()
    monkeypatch.chdir(tmp_path)


def code_of(pid):
    """All the code that it has from files."""
    lines = [line.split() for line in Path(f"/proc/{pid}/maps").read_text().splitlines()]
    ranges = [line[0].split("-") for line in lines if "x" in line[1] and line[4] != "0"]
    with open(f"/proc/{pid}/mem", "rb") as memory:
        fd = memory.fileno()
        return [os.pread(fd, int(end, 16) - int(at, 16), int(at, 16)) for at, end in ranges]


def mappings_of(pid):
    """How many it has with each set of permissions."""
    return Counter(line.split()[1] for line in Path(f"/proc/{pid}/maps").read_text().splitlines())


def state_of(pid):
    return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0]


def blocked_signals(pid):
    return Path(f"/proc/{pid}/status").read_text().split("SigBlk:")[1].split()[0]


def children_of(pid):
    return [*map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())]


def let_pause(pid, count):
    goal = int(status_field(pid, "voluntary_ctxt_switches")) + count
    wait_until(lambda: int(status_field(pid, "voluntary_ctxt_switches")) >= goal, "it never pauses")


def refusal(pid, **how):
    return run("flamegraph", "--heap", "--duration", "5s", "--pid", pid, status=1, **how).err


@pytest.mark.threaded
@pytest.mark.parametrize(
    "view, expected",
    [
        ("live", {"late": 40, "in_child": 10}),
        ("peak", {"early": 30, "late": 20}),
        ("total", {"early": 60, "late": 40, "in_child": 10}),
    ],
)
def test_views_show_only_what_is_new_and_the_process_is_left_as_it_was(heap, view, expected):
    with running(heap, "serve") as server:
        ask(server, "+")
        before = code_of(server.pid), os.listdir(f"/proc/{server.pid}/fd")
        with attached(server.pid, f"--heap={view}") as recorder:
            assert code_of(server.pid) != before[0]
            ask(server, "+cp")
        assert (code_of(server.pid), os.listdir(f"/proc/{server.pid}/fd")) == before
        ask(server, "+c")
    assert mib_by_leaf(recorder.weights) == expected


@pytest.mark.slow
def test_the_example_daemon(tmp_path):
    with subprocess.Popen([compile_program(EXAMPLES / "daemon.rs", tmp_path / "daemon")]) as daemon:
        try:
            let_pause(daemon.pid, 10)
            with attached(daemon.pid) as recorder:
                let_pause(daemon.pid, 300)
        finally:
            daemon.kill()
    assert share(recorder.weights, "daemon::track_request") > 50


def test_snapshots(heap):
    with running(heap, "serve") as server:
        ask(server, ".")
        with attached(server.pid) as recorder:
            for number in (1, 2):
                ask(server, "+")
                recorder.send_signal(signal.SIGUSR1)
                snapshot = wait_for(f"flamegraph.{number:03}.svg")
                assert mib_by_leaf(read(snapshot)) == {"late": 20 * number}


def test_hooks_of_a_killed_recorder_are_taken_over_and_off(heap):
    with running(heap, "serve") as server:
        ask(server, ".")
        before = code_of(server.pid)
        with attached(server.pid, status=-signal.SIGKILL) as recorder:
            ask(server, "+")
            assert "another recorder" in refusal(server.pid)
            recorder.kill()
        ask(server, "!c+")
        left = mappings_of(server.pid)
        with attached(server.pid) as recorder:
            assert mappings_of(server.pid) == left
            ask(server, "+")
        # The new block is private data, and so is a table for it if it lies in another gigabyte.
        assert not mappings_of(server.pid) - left - Counter({"rw-p": 2})
        assert code_of(server.pid) == before
    assert mib_by_leaf(recorder.weights) == {"late": 20}


def test_children_old_and_new_are_followed_and_left(heap):
    with running(heap, "serve") as server:
        ask(server, "f")
        before = code_of(server.pid)
        with attached(server.pid) as recorder:
            ask(server, "+f+")
        [child] = children_of(server.pid)
        assert code_of(child) == code_of(*children_of(child)) == code_of(server.pid) == before
    assert mib_by_leaf(recorder.weights) == {"late": 40}


def test_a_new_program_replaces_the_old_ones_blocks(heap):
    with running(heap, "serve") as server:
        ask(server, ".")
        with attached(server.pid) as recorder:
            ask(server, "++")
            server.stdin.write(b"e")
            ask(server, ".")
            maps = Path(f"/proc/{server.pid}/maps")
            wait_until(lambda: "channel-heap" in maps.read_text(), "it was not entered again")
            ask(server, "+")
    assert mib_by_leaf(recorder.weights) == {"late": 20}
    assert "a moment after it had started" in recorder.err


def test_a_stopped_process_stays_stopped(heap):
    with running(heap, "serve") as server:
        ask(server, ".")
        server.send_signal(signal.SIGSTOP)
        wait_until(lambda: state_of(server.pid) == "T", "it did not stop")
        with attached(server.pid) as recorder:
            wait_until(lambda: state_of(server.pid) == "T", "it was woken")
            server.send_signal(signal.SIGCONT)
            ask(server, "+")
    assert mib_by_leaf(recorder.weights) == {"late": 20}


def test_a_container_with_a_replaced_program_and_library(heap, unprivileged):
    need("unshare", "ldd", "chroot")
    sandbox = [*unprivileged.prefix, "unshare", "-Urpf"]
    if subprocess.run([*sandbox, "true"]).returncode:
        pytest.skip("user namespaces are not allowed here")
    root = unprivileged.folder / "root"
    listed = subprocess.check_output(["ldd", heap], text=True).split()
    files = [heap, *(Path(word) for word in listed if word[0] == "/")]
    for file in files:
        copy = root / file.relative_to("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(file.read_bytes())
        copy.chmod(0o755)
    with running(*sandbox, f"--root={root}", heap, "serve") as server:
        ask(server, ".")
        for file in files:
            (root / file.relative_to("/")).unlink()
            (root / file.relative_to("/")).write_text("a newer version")
        with attached(*children_of(server.pid), **unprivileged.how) as recorder:
            ask(server, "+f+")
    assert mib_by_leaf(recorder.weights) == {"late": 40}


def test_a_seccomp_filter_is_read_or_else_respected(heap, unprivileged):
    with running(*unprivileged.prefix, heap, "filter", "memfd_create") as server:
        ask(server, ".")
        assert "seccomp filter" in refusal(server.pid, **unprivileged.how)
        assert "seccomp filter" in refusal(server.pid)
        ask(server, "+")


def test_a_write_is_not_cut_short(heap):
    with running(heap, "serve") as server:
        server.stdin.write(b"w")
        assert server.stdout.read(1) == b"\0"
        wait_until(lambda: state_of(server.pid) == "S", "it does not wait")
        assert "in the middle of a write" in refusal(server.pid)
        assert len(open(server.stdout.fileno(), "rb", closefd=False).readline()) == (1 << 20) + 4


@pytest.mark.slow
def test_a_long_wait_neither_fails_nor_starts_afresh(heap):
    if platform.machine() != "x86_64":
        pytest.skip("this is not an x86-64 machine")
    if not os.path.exists("/proc/self/sched"):
        pytest.skip("the kernel does not say when a thread last ran")
    with running(heap, "serve") as server:
        ask(server, ".")
        server.stdin.write(b"t")
        time.sleep(2)
        run("flamegraph", "--heap", "--duration", "50ms", "--pid", server.pid, status=None)
        assert 2900 < int(server.stdout.readline().split()[0]) < 4900


def test_a_process_that_allocates_nothing_or_exits(heap):
    with running(heap, "serve") as server:
        ask(server, ".")
        idle = run("flamegraph", "--heap", "--duration", "50ms", "--pid", server.pid, status=1)
        assert "older blocks are not shown" in idle.err
        with attached(server.pid) as recorder:
            ask(server, "++")
            server.stdin.close()
            server.wait()
            recorder.wait(60)
    assert mib_by_leaf(recorder.weights) == {"late": 20}


@pytest.fixture(scope="module")
def dying():
    """The environment of a recorder that dies at a given step of coming or going."""
    shim = compile_program("die_at_step.c", public_folder() / "die.so", "-shared", "-fPIC")
    settings = {"LD_PRELOAD": str(shim), "ASAN_OPTIONS": "verify_asan_link_order=0"}
    return lambda step: {**os.environ, **settings, "DIE_AT_STEP": str(step)}


def brief_recording(pid):
    return [BIN / "stackrecord", "--heap=total", "--duration", "1ms", "--pid", str(pid)]


def dies(pid, env):
    done = subprocess.run(brief_recording(pid), env=env, capture_output=True, text=True)
    assert done.returncode in (-signal.SIGKILL, 0) or "no samples" in done.stderr, done.stderr
    return done.returncode == -signal.SIGKILL


@pytest.mark.slow
def test_dying_at_any_step_leaves_a_waiting_process_unharmed(heap, dying):
    for step in itertools.count(1):
        with running(heap, "serve") as server:
            ask(server, ".")
            blocked = blocked_signals(server.pid)
            has_died = dies(server.pid, dying(step))
            ask(server, "+c")
            assert blocked_signals(server.pid) == blocked
        if not has_died:
            break
    assert step > 50


@pytest.mark.slow
def test_coming_going_and_dying_leave_busy_threads_unharmed(tmp_path, dying):
    plugin = compile_program("heap_plugin.c", tmp_path / "plugin.so", "-shared", "-fPIC")
    with running(compile_program("heap_busy.c", tmp_path / "busy"), plugin) as server:
        assert answer(server, "")[0] == 0
        for step in range(3, 70, 7):
            assert dies(server.pid, dying(step)) and answer(server, "")
        with attached(server.pid, "--heap=total") as recorder:
            assert answer(server, "")[0] == 1
        assert answer(server, "")[0] == 0
    assert any("allocate" in stack for stack in recorder.weights)


def test_ctrl_z_does_not_leave_the_process_stopped(heap, dying):
    with running(heap, "serve") as server:
        ask(server, ".")
        env = {**dying(10), "DIE_SIGNAL": str(int(signal.SIGTSTP))}
        how = {"env": env, "stderr": subprocess.DEVNULL, "preexec_fn": os.setpgrp}
        with subprocess.Popen(brief_recording(server.pid), **how) as recorder:
            try:
                wait_until(lambda: state_of(recorder.pid) == "T", "it was not suspended")
                wait_until(lambda: state_of(server.pid) == "S", "it stands still")
                ask(server, "+")
            finally:
                recorder.kill()
