"""Recording a command: proportions, events, statuses, signals and what the user is told."""

import os
import pty
import re
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from kit import BIN, compile_program, need, run, share, stacks
from record_kit import (
    each_command_source,
    each_source,
    each_way,
    finish,
    fold,
    how,
    let_run,
    ms_in,
    record,
    sandbox,
    start_recorder,
    wait_until,
    workload,
)

PARANOID = int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())


@each_way
def test_60_30_10(way):
    done = record(way, "--", workload("split"), 1.5)
    for name, percent in {"sixty": 60, "thirty": 30, "ten": 10}.items():
        assert share(done.stacks, name) == pytest.approx(percent, abs=5 if way == "ptrace" else 3)
    assert share(done.stacks, "main") >= 99
    assert ms_in(done.stacks, "split") == pytest.approx(1500, rel=0.15)
    assert ("Sampled with ptrace" in done.err) == (way == "ptrace")
    assert re.search(r"[\d,]+ samples in .* of CPU time; 0\.0% lost", done.err)
    assert "rounds" in done.err and "rounds" not in done.out


@pytest.mark.skipif(PARANOID != 2, reason="needs kernel.perf_event_paranoid=2")
def test_an_ordinary_user_is_told_that_kernel_time_is_left_out():
    assert "Kernel time is left out" in record("user", "--", workload("split"), 0.1).err
    script = '"$0" 0.1; dd if=/dev/zero of=/dev/null bs=1M count=8000'
    said = record("user", "--", "sh", "-c", script, workload("split")).err
    assert int(re.search(r"left out \(up to (\d+)% of the CPU time", said)[1]) > 30


def test_a_process_that_closes_itself_is_pointed_out():
    done = record("user", "--", workload("target"), "closed", 200)
    assert "forbids being inspected" in done.err


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_root_sees_the_kernel_below_the_call():
    done = record("events", "--", "dd", "if=/dev/zero", "of=/dev/null", "bs=1M", "count=3000")
    assert share(done.stacks, "vfs_read") > 50
    # Only dd's own call reads /dev/zero. The loader reads too, through other functions.
    of_zero = [stack for stack in done.stacks if ";read_zero" in stack]
    assert of_zero and all(re.search(";_*(libc_)?read;.*;read_zero", stack) for stack in of_zero)


@each_source
def test_short_pipelines_reach_their_root(way):
    script = "for i in $(seq 80); do echo $i a | tr a b | sed s/b/c/ | sort >/dev/null; done"
    done = record(way, "--", "sh", "-c", script)
    assert share(done.stacks, "[truncated]") <= 5
    assert {"sed", "sort"} <= {stack.split(";")[0] for stack in done.stacks}


@each_command_source
def test_exec_from_a_second_thread(way):
    done = record(way, "--", workload("target"), "execs", 40)
    assert ms_in(done.stacks, "second_phase") > 50
    assert share(done.stacks, "[truncated]") <= 5


@each_source
def test_threads_merge_by_name_unless_split(way, tmp_path):
    def roots(*flags):
        data = tmp_path / "perf.data"
        record(way, "-o", data, "--", workload("target"), "twins", 100)
        weights = stacks(run("stackcollapse", *flags, data).out)
        return {stack.split(";")[0] for stack in weights if "in_thread" in stack}

    assert roots() == {"a:b_c"}
    split = record(way, "--threads", "--", workload("target"), "twins", 100).stacks
    names = {stack.split(";")[0] for stack in split if "in_thread" in stack}
    assert len(names) == 2 and all(re.fullmatch(r"a:b_c-\d+/\d+", name) for name in names)


def test_skip_after_drops_the_callers(tmp_path):
    flags = ["--skip-after", "sixty", "--skip-after", "thirty", "--", workload("split"), 0.3]
    run("flamegraph", "-o", tmp_path / "out.svg", *flags)
    weights = stacks(run("stackcollapse", tmp_path / "out.svg").out)
    assert weights["sixty"] and weights["thirty"]
    assert {stack.split(";")[0] for stack in weights if stack.endswith(";ten")} == {"split"}
    text = record("events", "--skip-after", "main", "--", workload("split"), 0.3)
    assert text.stacks["main;sixty"]


@each_command_source
def test_frequency(way):
    done = record(way, "-F", 50, "--", workload("split"), 0.6)
    seconds = float(re.search(r"samples in ([\d.]+) (m?)s", done.err)[1])
    most = 50 * max(0.7, seconds if seconds < 100 else seconds / 1000) + 2
    assert 10 <= sum(fold(done.stdout, "--samples").values()) <= most
    assert ms_in(done.stacks, "split") == pytest.approx(600, rel=0.25)


def test_page_faults_are_counted():
    done = record("user", "-e", "faults", "--", workload("target"), "faults", 50000)
    assert ms_in(done.stacks, "touch_pages") * 1e6 == pytest.approx(50000, rel=0.2)
    assert " page-faults: " in done.out and "page-faults;" in done.err


@pytest.mark.parametrize(
    "way, event, message",
    [
        ("events", "cycels", "unknown event 'cycels'"),
        ("events", "cpu-clock:z", "unknown event"),
        ("events", "nosuch/cycles/", "no PMU 'nosuch'"),
        ("events", "no:such", "cannot use the tracepoint no:such"),
        ("ptrace", "page-faults", "cannot count page-faults"),
    ],
)
def test_events_that_cannot_be_had(way, event, message):
    done = record(way, "-e", event, "--", "sh", "-c", "echo it ran", status=1)
    assert message in done.err and "it ran" not in done.err


@pytest.mark.parametrize(
    "args, message",
    [
        ([], "nothing to record"),
        (["./app"], "stackrecord -- ./app"),
        (["--pid", "1", "--", "true"], "not both"),
        (["--pid", "nginx"], "not a process id"),
        (["-F", "0", "--", "true"], "samples per second"),
        (["--wall", "--off-cpu", "--", "true"], "only one"),
        (["--wall", "-e", "cycles", "--", "true"], "cannot count"),
    ],
)
def test_mistakes_of_usage(args, message):
    assert message in run("stackrecord", *args, status=2).err


@each_command_source
def test_the_status_is_the_commands(way):
    failing = ["--", "sh", "-c", '"$0" 0.1; exit 7', workload("split")]
    assert record(way, *failing, status=7).stacks
    assert record(way, "--ignore-status", *failing).stacks
    crashed = record(way, "--", workload("target"), "crash", 100, status=128 + signal.SIGSEGV)
    assert ms_in(crashed.stacks, "first_phase") > 50 and "Segmentation fault" in crashed.err


def test_the_status_survives_an_ignored_sigchld_and_no_pidfd():
    def ignore():
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)

    command = ["--", workload("target"), "crash", 50]
    prefix = sandbox("perf_event_open", "timer_create", "pidfd_open", "process_vm_readv")
    done = record("ptrace", *command, status=139, preexec_fn=ignore, prefix=prefix)
    assert share(done.stacks, "first_phase") > 50


def test_a_command_that_cannot_run_leaves_the_old_file(tmp_path):
    (tmp_path / "perf.data").write_text("old")
    shutil.copy(workload("split"), tmp_path / "app")
    (tmp_path / "text").write_text("")
    for name, status, message in [
        ("nosuch", 127, "command not found"),
        ("app", 127, "did you mean ./app?"),
        ("./text", 126, "Permission denied"),
    ]:
        done = run("stackrecord", "-o", "perf.data", "--", name, status=status, cwd=tmp_path)
        assert message in done.err
    assert sorted(os.listdir(tmp_path)) == ["app", "perf.data", "text"]
    assert (tmp_path / "perf.data").read_text() == "old"


def test_an_empty_recording_says_why():
    assert "--wall" in record("user", "-F", 5, "--", "sleep", 0.2, status=1).err
    assert "--delay" in record("events", "--delay", "1h", "--", "true", status=1).err


@each_source
def test_the_command_inherits_nothing_of_ours(way):
    def lower_limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (200, 400))

    script = 'ls /proc/$$/fd; ulimit -n; cat; sleep 0.1; exec grep "^Sig[BI]" /proc/self/status'
    plain = subprocess.run(
        ["sh", "-c", script], input=b"input\n", capture_output=True, preexec_fn=lower_limit
    )
    done = record(
        way, "-q", "--wall", "--", "sh", "-c", script, stdin="input\n", preexec_fn=lower_limit
    )
    assert done.stderr == plain.stdout


def only_child(pid):
    def children():
        return subprocess.run(["pgrep", "-P", str(pid)], capture_output=True).stdout.split()

    need("pgrep")
    wait_until(children)
    return int(children()[0])


@each_source
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_the_command_and_keeps_the_recording(way, number):
    def heed():
        signal.signal(number, signal.SIG_DFL)

    recorder = start_recorder(way, "--", workload("target"), "phases", preexec_fn=heed)
    child = only_child(recorder.pid)
    let_run(child, 150)
    recorder.send_signal(number)
    weights, _ = finish(recorder, 128 + number)
    assert ms_in(weights, "second_phase") > 50
    assert not Path(f"/proc/{child}").exists()


def test_a_command_that_ignores_the_end_is_left_running(tmp_path):
    with open(tmp_path / "said", "wb") as said:
        args = ["--duration", "300ms", "--", workload("target"), "stubborn"]
        recorder = start_recorder("events", *args, stderr=said)
        child = only_child(recorder.pid)
        try:
            assert fold(recorder.communicate(timeout=60)[0]) and recorder.returncode == 0
            let_run(child, 20)
        finally:
            os.kill(child, signal.SIGKILL)
    assert f"still running as process {child}" in (tmp_path / "said").read_text()


@each_command_source
def test_duration_ends_the_command_without_failure(way):
    done = record(way, "--duration", "500ms", "--", workload("target"), "phases")
    assert 0 < ms_in(done.stacks, "second_phase") <= 520 and "samples in 500 ms" in done.err


def test_on_a_terminal_there_is_a_status_line_and_ctrl_c_ends_it(tmp_path):
    program = workload("split")
    pid, terminal = pty.fork()
    if pid == 0:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        command = ["flamegraph", "-o", tmp_path / "out.svg", "--", program, "100"]
        os.execve(BIN / "flamegraph", command, {**os.environ, "TERM": "xterm"})
    shown = b""
    while not re.search(rb"recording: [\d.]+ s, [\d,]{3,} samples", shown):
        shown += os.read(terminal, 4096)
    os.write(terminal, b"\x03")
    with pytest.raises(OSError):
        while True:
            shown += os.read(terminal, 4096) or os.read(-1, 1)
    os.close(terminal)
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 130
    assert re.search(rb"\r\x1b\[K(\^C)?flamegraph: ", shown) and b"of CPU time" in shown
    assert share(stacks(run("stackcollapse", tmp_path / "out.svg").out), "sixty") > 20


@pytest.mark.parametrize("limit", range(4, 24, 2))
@each_source
def test_few_descriptors_give_a_whole_result_or_a_message(way, limit):
    where = how(way)
    need("prlimit")
    prefix = [*where["prefix"], "prlimit", f"--nofile={limit}"]
    done = record(way, "--", workload("split"), 0.05, prefix=prefix, status=None)
    if done.returncode:
        assert "Too many open files" in done.err or "ulimit -n" in done.err
    else:
        assert share(done.stacks, "main") > 80


def test_lost_samples_are_counted():
    recorder = start_recorder("user", "--", workload("target"), "phases")
    child = only_child(recorder.pid)
    let_run(child, 50)
    recorder.send_signal(signal.SIGSTOP)
    let_run(child, 900)
    os.kill(child, signal.SIGKILL)
    recorder.send_signal(signal.SIGCONT)
    weights, said = finish(recorder, 137)
    lost = int(re.search(r"([\d,]+) samples \([\d.]+%\) were lost", said)[1].replace(",", ""))
    assert lost > 200 and lost + ms_in(weights, "target") == pytest.approx(1000, rel=0.3)


def test_the_summary_and_the_graph_name_the_module_at_fault(tmp_path):
    flags = ["-s", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables"]
    bare = compile_program("target.c", tmp_path / "bare", *flags)
    done = run("flamegraph", "--", bare, "twins", 150, cwd=tmp_path)
    for text in [done.err, (tmp_path / "flamegraph.svg").read_text()]:
        assert re.search(r"[\d.]+% of the profile is in unnamed code of bare\. .* stripped", text)
        assert re.search(r"(cut short|a caller) in bare\b.*unwind tables", text)


@pytest.mark.parametrize("program", ["inferno-collapse-perf", "stackcollapse-perf.pl"])
def test_the_peers_fold_our_text(program):
    need(program)
    done = record("events", "--", workload("split"), 0.3)
    theirs = subprocess.run([program], input=done.stdout, capture_output=True, check=True)
    weights = stacks(theirs.stdout.decode())
    assert sum(weights.values()) == sum(done.stacks.values())
    assert share(weights, "sixty") == share(done.stacks, "sixty")
