"""Nothing is lost: files that are written as they go, snapshots, intervals and the window."""

import os
import re
import resource
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager

import pytest
from kit import BIN, SANITIZED, compile_program, need, run, share, stacks, weight_under
from record_kit import (
    attach,
    each_source,
    finish,
    how,
    let_run,
    record,
    status_field,
    target,
    wait_until,
    workload,
)

STEP_MS = 150


@contextmanager
def obeying(mode="obey", number=STEP_MS):
    """A process whose `do("ab")` returns when it has taken those steps."""

    def do(steps):
        for step in steps:
            process.stdin.write(f"{step}\n".encode())
            process.stdin.flush()
            assert process.stdout.readline() == b"done\n"

    with target(mode, number, program=workload("all_night")) as process:
        process.do = do
        yield process


def read(*paths):
    return stacks(run("stackcollapse", *paths).out)


def steps_in(*paths):
    """How many of each step the files hold."""
    weights = read(*paths)
    return [round(weight_under(weights, f"step_{name}") / 1e6 / STEP_MS) for name in "abc"]


def stop(recorder, how=signal.SIGINT, status=0):
    recorder.send_signal(how)
    return finish(recorder, status)[1]


def numbered(folder, suffix=".data"):
    return sorted(path for path in folder.iterdir() if re.search(rf"\.\d+{suffix}$", path.name))


def has_step(path, name):
    done = run("stackcollapse", "-q", path, status=None)
    return f"step_{name}" in done.out


@pytest.mark.parametrize("flags", [[], ["-z", "3"]])
def test_a_killed_recorder_leaves_what_it_had_and_the_next_one_spares_that(flags, tmp_path):
    out, partial = tmp_path / "k.data", tmp_path / "k.data.partial"
    with obeying() as process:
        recorder = attach("events", process.pid, "-o", out, *flags)
        process.do("ab")
        wait_until(lambda: has_step(partial, "b"))
        recorder.kill()
        recorder.communicate()
        done = run("stackcollapse", partial)
        assert "had not finished" in done.err and steps_in(partial)[0] == 1
        assert share(stacks(done.out), "main") > 99 and not out.exists()

        recorder = attach("events", process.pid, "-o", out)
        process.do("c")
        stop(recorder)
    assert steps_in(out) == [0, 0, 1] and steps_in(partial)[0] == 1
    assert sorted(os.listdir(tmp_path)) == [out.name, partial.name]


@pytest.mark.parametrize("disk_fills", [False, True])
def test_a_killed_heap_recorder_leaves_the_last_state(tmp_path, disk_fills):
    partial = tmp_path / "h.data.partial"
    script = "x = [bytearray(1 << 20) for _ in range(20)]; input()"
    command = [BIN / "stackrecord", "--heap", "-o", tmp_path / "h.data", "--"]
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*command, "python3", "-c", script], **pipes) as recorder:
        total = lambda: sum(stacks(run("stackcollapse", partial, status=None).out).values())  # noqa
        wait_until(lambda: total() >= 20 << 20)
        if disk_fills:
            limit_file_size(recorder.pid, 100)
            wait_for_line(recorder, b"writing resumes")
            time.sleep(1.5)  # for another state, which cannot be written either
        recorder.kill()
        recorder.communicate(b"\n")
    assert 20 << 20 <= total() < 40 << 20


@pytest.mark.parametrize("ending", [signal.SIGQUIT, signal.SIGXCPU, signal.SIGHUP])
def test_a_signal_ends_the_recording_with_its_result(ending, tmp_path):
    with obeying() as process:
        recorder = attach("events", process.pid, "-o", tmp_path / "a.data")
        process.do("a")
        stop(recorder, ending)
    assert steps_in(tmp_path / "a.data") == [1, 0, 0]


def test_a_closed_stderr_does_not_cost_the_picture(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    command = [BIN / "flamegraph", "--", workload("all_night"), "work", "100"]
    assert subprocess.run(command, stderr=writer, cwd=tmp_path).returncode == 0
    os.close(writer)
    assert share(read(tmp_path / "flamegraph.svg"), "settled") > 50


@pytest.mark.parametrize("program, name", [("stackrecord", "a.data"), ("flamegraph", "a.svg")])
def test_a_folder_that_vanishes_does_not_cost_the_result(program, name, tmp_path):
    folder = tmp_path / "here"
    folder.mkdir()
    env = {**os.environ, "TMPDIR": str(tmp_path)}
    with obeying() as process:
        recorder = attach("events", process.pid, "-o", name, program=program, cwd=folder, env=env)
        process.do("a")
        wait_until(lambda: shutil.rmtree(folder, ignore_errors=True) or not folder.exists())
        process.do("b")
        said = stop(recorder, status=1)
    assert steps_in(re.search(r"kept in ([^\s,]+)", said)[1]) == [1, 1, 0]


@pytest.mark.threaded
@each_source
@pytest.mark.parametrize("program, suffix", [("stackrecord", ".data"), ("flamegraph", ".svg")])
def test_sigusr1_writes_what_there_is_and_the_recording_goes_on(way, program, suffix, tmp_path):
    out, first = tmp_path / f"a{suffix}", tmp_path / f"a.001{suffix}"
    with obeying() as process:
        recorder = attach(way, process.pid, "-o", out, program=program)
        process.do("a")
        recorder.send_signal(signal.SIGUSR1)
        wait_until(first.exists)
        process.do("b")
        stop(recorder)
    assert steps_in(first) == [1, 0, 0] and steps_in(out) == [1, 1, 0]


@pytest.mark.threaded
@pytest.mark.parametrize("flags", [[], ["--wall"], ["-z", "1"]])
def test_intervals_stand_alone_and_together_lose_nothing(flags, tmp_path):
    with obeying() as process:
        args = ["--interval", "100ms", "-o", tmp_path / "a.svg", "--save", tmp_path / "a.data"]
        recorder = attach("events", process.pid, *args, *flags, program="flamegraph")
        process.do("abbc")
        stop(recorder)
    files, pictures = numbered(tmp_path), numbered(tmp_path, ".svg")
    assert len(files) >= 5 and len(os.listdir(tmp_path)) == 2 * len(files)
    assert read(*files) == read(*pictures) and share(read(files[2]), "main") > 95
    if "--wall" not in flags:
        assert steps_in(*files) == [1, 2, 1]


def test_a_wait_is_shared_among_the_intervals_that_it_spans(tmp_path):
    with obeying() as process:
        args = ["--off-cpu", "--interval", "200ms", "--duration", "1s", "--pid", process.pid]
        record("events", *args, "-o", tmp_path / "a.data")
    lengths = [sum(read(path).values()) for path in numbered(tmp_path)]
    assert lengths == [200_000_000] * 5


def test_intervals_as_text_come_while_the_recording_runs():
    with obeying() as process:
        recorder = attach("events", process.pid, "--interval", "100ms")
        process.do("a")
        assert any(b"step_a" in line for line in iter(recorder.stdout.readline, b""))
        recorder.terminate()
        recorder.communicate()


@pytest.mark.parametrize("limit", ["2", "1K", "1ms"])
def test_retain_removes_the_oldest_and_a_restart_goes_on_counting(limit, tmp_path):
    for name in ["a.007.data", "a.7.data", "a.008.svg", "ab.001.data"]:
        (tmp_path / name).write_text("old")
    with obeying() as process:
        args = ["--interval", "100ms", "--retain", limit, "-o", tmp_path / "a.data"]
        recorder = attach("events", process.pid, *args)
        process.do("abc")
        written = re.findall(r"wrote \S*/(a\.\d+\.data)", stop(recorder))
    kept = written[-2:] if limit == "2" else written[-1:]
    assert written[0] == "a.008.data" and len(written) >= 4
    left = set(os.listdir(tmp_path)) - {"a.7.data", "a.008.svg", "ab.001.data"}
    assert len(left) == len(os.listdir(tmp_path)) - 3
    # Two files may be written within the millisecond.
    assert left == set(kept) or (limit == "1ms" and left == set(written[-2:]))


def limit_file_size(pid, size):
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


def wait_for_line(recorder, text):
    assert any(text in line for line in iter(recorder.stderr.readline, b""))


def test_a_disk_that_is_full_for_a_while_costs_nothing(tmp_path):
    with obeying() as process:
        recorder = attach("events", process.pid, "-o", tmp_path / "a.data")
        limit_file_size(recorder.pid, 8192)
        process.do("ab")
        wait_for_line(recorder, b"writing resumes")
        limit_file_size(recorder.pid, resource.RLIM_INFINITY)
        process.do("c")
        stop(recorder)
    assert steps_in(tmp_path / "a.data") == [1, 1, 1]


def test_a_full_disk_pauses_the_intervals_and_counts_what_it_cost(tmp_path):
    with obeying() as process:
        recorder = attach("events", process.pid, "--interval", "100ms", "-o", tmp_path / "a.data")
        limit_file_size(recorder.pid, 100)
        process.do("a")
        wait_for_line(recorder, b"writing resumes")
        limit_file_size(recorder.pid, resource.RLIM_INFINITY)
        process.do("c")
        said = stop(recorder, status=1)
    assert re.search(r"\d+ samples were in intervals that could not be written", said)
    assert steps_in(*numbered(tmp_path))[2] == 1
    assert len(os.listdir(tmp_path)) == len(numbered(tmp_path))


@pytest.mark.slow
def test_last_keeps_only_the_window(tmp_path):
    out = tmp_path / "a.data"
    with obeying() as process:
        recorder = attach("events", process.pid, "--last", "3s", "-o", out)
        process.do("a")
        recorder.send_signal(signal.SIGUSR1)
        wait_until(lambda: numbered(tmp_path))
        time.sleep(3.5)
        process.do("b")
        stop(recorder)
    assert steps_in(*numbered(tmp_path)) == [1, 0, 0] and steps_in(out) == [0, 1, 0]


@pytest.mark.slow
@pytest.mark.alone
def test_a_trigger_catches_a_spike_and_what_came_before(tmp_path):
    with obeying() as process:
        args = ["--last", "5s", "--trigger-cpu", "15", "-o", tmp_path / "a.data"]
        recorder = attach("events", process.pid, *args)
        process.do("tt")
        assert numbered(tmp_path) == []
        process.do("aaa")
        wait_until(lambda: numbered(tmp_path))
        process.do("t")
        stop(recorder)
    (caught,) = numbered(tmp_path)
    assert steps_in(caught)[0] >= 2 and weight_under(read(caught), "ticking") > 10e6


@pytest.mark.parametrize(
    "flags, complaint",
    [
        (["--retain", "soon"], "a count, an age or a size"),
        (["--trigger-cpu", "50"], "needs --last"),
        (["--last", "5s", "--interval", "1s"], "--last and --interval"),
        (["--last", "5s", "--heap"], "--last"),
        (["--last", "5s", "--trigger-cpu", "50", "--off-cpu"], "--trigger-cpu"),
        (["--interval", "1s", "--cmd", "record"], "--cmd"),
    ],
)
def test_flags_that_do_not_go_together(flags, complaint):
    assert complaint in run("stackrecord", *flags, "--", "true", status=2).err


@pytest.mark.slow
@pytest.mark.skipif(SANITIZED, reason="sanitizers hold on to freed memory")
def test_short_processes_leave_memory_and_descriptors_flat(tmp_path):
    partial = tmp_path / "a.data.partial"

    def measure():
        """Once the recorder has written two more periods, it has let go of those before."""
        for _ in range(2):
            size = partial.stat().st_size
            wait_until(lambda: partial.stat().st_size > size)
        descriptors = min(len(os.listdir(f"/proc/{recorder.pid}/fd")) for _ in range(20))
        return int(status_field(recorder.pid, "RssAnon")), descriptors

    with obeying("churn", 2000) as process:
        recorder = attach("events", process.pid, "-F", "99", "-o", tmp_path / "a.data")
        process.do("xx")
        kib, descriptors = measure()
        process.do("xxxxx")
        later_kib, later_descriptors = measure()
        stop(recorder)
    assert later_descriptors <= descriptors and later_kib - kib < 6000
    assert weight_under(read(tmp_path / "a.data"), "ticking") > 100e6


@pytest.mark.slow
def test_a_thread_that_execs_between_two_of_our_counters_is_followed(tmp_path):
    slow = compile_program("slow_attach.c", tmp_path / "slow.so", "-shared", "-fPIC")
    env = {**os.environ, "LD_PRELOAD": str(slow)}
    env["ASAN_OPTIONS"] = env.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
    how("events")
    for execs in range(10, 34, 2):
        with subprocess.Popen([workload("all_night"), "execs", str(execs)]) as process:
            try:
                recorder = attach("events", process.pid, "-o", tmp_path / "a.data", env=env)
                cmdline = f"/proc/{process.pid}/cmdline"
                wait_until(lambda: open(cmdline).read().endswith("\0" "0\0"))
                let_run(process.pid, 200)
                stop(recorder)
            finally:
                process.kill()
        weights = read(tmp_path / "a.data")
        assert weight_under(weights, "settled") > 150e6 and share(weights, "[truncated]") < 5


def test_a_range_reads_only_the_files_that_it_touches(tmp_path):
    with obeying() as process:
        args = ["--off-cpu", "--interval", "100ms", "--duration", "1500ms", "--pid", process.pid]
        record("events", *args, "-o", tmp_path / "a.data")
    files = numbered(tmp_path)
    done = run("stackcollapse", "-v", "--from", "550ms", "--to", "750ms", *files)
    assert sum(stacks(done.out).values()) == 200_000_000
    were_read = re.findall(r"reading \S*a\.(\d+)\.data", done.err)
    assert {"001", "006", "007", "008", "015"} <= set(were_read) and len(were_read) <= 11
    assert "covers 0s to 1.5s" in run("stackcollapse", "--from", "2s", *files, status=1).err


@pytest.mark.threaded
def test_unwinding_on_several_threads_gives_what_one_does(tmp_path):
    need("perf", "taskset")
    how("events")
    data = tmp_path / "perf.data"
    flags = "record -q -N -e cpu-clock -F 8000 --call-graph dwarf,4096 -o".split()
    subprocess.run(["perf", *flags, data, workload("all_night"), "work", "400"], check=True)
    one = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    folded = run("stackcollapse", "--samples", data).out
    assert folded == run("stackcollapse", "--samples", data, prefix=one).out
    assert weight_under(stacks(folded), "main") > 1000


def test_retain_spares_the_newest_snapshot_and_files_with_a_date(tmp_path):
    others = {"a.041.data", "a.042.data", "a.20260101.data"}
    for name in others:
        (tmp_path / name).touch()
    flags = ["--heap", "--interval", "100ms", "--retain", 1, "--duration", "700ms", "-o", "a.data"]
    run("stackrecord", *flags, "--", workload("leak"), 0, cwd=tmp_path)
    left = {path.name for path in tmp_path.glob("a.*.data")}
    assert others < left and len(left - others) == 1
    run("stackrecord", *flags[1:], "--", workload("split"), cwd=tmp_path)
    assert (tmp_path / "a.20260101.data").exists()
