"""stackcollapse-perf, on the shapes that `perf script` can print."""

import subprocess

import pytest
from kit import compile_program, need, run, stacks

HEADER = "mill  7100   40.000100:       1000 cpu-clock: \n"


def frame(symbol, module="/opt/mill"):
    return f"\t            11a0 {symbol} ({module})\n"


def sample(*symbols, header=HEADER):
    return header + "".join(map(frame, symbols)) + "\n"


def fold(text, *flags):
    return run("stackcollapse-perf", *flags, stdin=text)


@pytest.mark.parametrize(
    "header, line",
    [
        (HEADER, "mill;f 1000"),
        ("mill 7100/7101 [003] 40.000100123: 9 cycles:uppp: ", "mill;f 9"),
        ("mill 7100 40.000100: cycles:", "mill;f 1"),
        ("mill  7100 cycles: ", "mill;f 1"),
        ("mill  7100        250 cycles:u: ", "mill;f 250"),
        ("mill        250 cycles:u: ", "mill;f 250"),
        ("mill  7100/7100  ", "mill;f 1"),
        ("mill ", "mill;f 1"),
        ("mill cycles: ", "mill;f 1"),
        ("mill  7100 [001] U     2026-01-02 03:04:05.000006 40.5:  7 cycles: ", "mill;f 7"),
        ("io 2 pool 3  7100   40.000100:  5 cycles: ", "io_2_pool_3;f 5"),
        ("Render 2  7100 cycles: ", "Render_2;f 1"),
        ("sshd: u@pts/0  7100   40.000100:  5 cycles: ", "sshd:_u@pts/0;f 5"),
        ("dead 7100 40.000100: 5 cycles: ", "dead;f 5"),
        ("#a;b  7100   40.000100:  5 cycles: ", "#a:b;f 5"),
        (":-1    -1 [001]   40.000100:  5 cycles: ", ":-1;f 5"),
        (" 7100   40.000100:  5 cycles: ", "[unknown];f 5"),
        ("mill 7100 [001] 40.1: sched:sched_switch: a:1 [120] S ==> b:2 (x)", "mill;f 1"),
    ],
)
def test_headers(header, line):
    done = fold(sample("f", header=header.rstrip("\n") + "\n"))
    assert (done.out, done.err) == (line + "\n", "")


@pytest.mark.parametrize(
    "text, name",
    [
        ("grind+0x1c (/opt/mill)", "grind"),
        ("grind", "grind"),
        ("Bin::pour(int, char const*) const+0x4 (/opt/mill)", "Bin::pour"),
        ("Bin::pour(int)", "Bin::pour"),
        ("Bin::operator()(int)+0x4 (/opt/mill)", "Bin::operator()"),
        ("Bin::operator->+0x4 (/opt/mill)", "Bin::operator->"),
        ("(anonymous namespace)::sift(int)+0x4 (/opt/mill)", "(anonymous namespace)::sift"),
        ("main.(*Bin).Pour+0x4 (/opt/mill)", "main.(*Bin).Pour"),
        ("mill::run::<fn() -> [u8; 4]> (inlined)", "mill::run::<fn() -> [u8: 4]>"),
        ("_ZN4mill3run17h0123456789abcdefE+0x4 (/opt/mill)", "mill::run"),
        ("_ZN3Bin4pourEi+0x4 (/opt/mill)", "Bin::pour"),
        ("outer->inner (/tmp/perf-7100.map)", "outer;inner_[i]"),
        ("[unknown] (/opt/My Apps (x86)/libsift.so (deleted))", "[libsift.so]"),
        ("[unknown] (/opt/smile :)/libsift.so)", "[libsift.so]"),
        ("[unknown] (/opt/libsift.so+0x11a0)", "[libsift.so]"),
        (" (/opt/libsift.so)", "[libsift.so]"),
        ("[unknown] ([unknown])", "[unknown]"),
        ("", "[unknown]"),
    ],
)
def test_frames(text, name):
    assert fold(f"{HEADER}\t            11a0 {text}\n").out == f"mill;{name} 1000\n"


MIXED = (
    "java 7100/7105 40.1: 30 cycles: \n"
    + frame("sys_write+0x4", "[kernel.kallsyms]")
    + frame("Lmill/Bin;::pour", "/tmp/perf-7100.map")
    + frame("[unknown]", "/opt/libjvm.so")
    + frame("_ZN3Bin3runEv")
)


@pytest.mark.parametrize(
    "flags, line",
    [
        ([], "java;Bin::run;[libjvm.so];mill/Bin:::pour;sys_write 30"),
        (["--pid"], "java-7100;Bin::run;[libjvm.so];mill/Bin:::pour;sys_write 30"),
        (["--tid"], "java-7100/7105;Bin::run;[libjvm.so];mill/Bin:::pour;sys_write 30"),
        (["--kernel"], "java;Bin::run;[libjvm.so];mill/Bin:::pour;sys_write_[k] 30"),
        (["--jit"], "java;Bin::run;[libjvm.so];mill/Bin:::pour_[j];sys_write 30"),
        (["--all"], "java;Bin::run;[libjvm.so];mill/Bin:::pour_[j];sys_write_[k] 30"),
        (["--addrs"], "java;Bin::run;[libjvm.so <11a0>];mill/Bin:::pour;sys_write 30"),
        (["--samples"], "java;Bin::run;[libjvm.so];mill/Bin:::pour;sys_write 1"),
        (["--no-demangle"], "java;_ZN3Bin3runEv;[libjvm.so];mill/Bin:::pour;sys_write 30"),
        (["--skip-after", "[libjvm.so]"], "[libjvm.so];mill/Bin:::pour;sys_write 30"),
    ],
)
def test_flags(flags, line):
    assert fold(MIXED, *flags).out == line + "\n"


def test_source_lines():
    text = (
        HEADER
        + "\t            11a0 sift+0x1c\n  sift.h:31 (inlined)\n"
        + (frame("grind") + "  stone mill.c:88\n" + frame("_start") + "  ??:0\n\n")
    )
    assert fold(text * 2).out == "mill;_start;grind;sift 2000\n"
    lines = fold(text * 2, "--srcline").out
    assert lines == "mill;_start;grind:stone mill.c:88;sift:sift.h:31 2000\n"


def test_only_the_first_event_type_counts():
    events = ["cpu_atom/cycles/P", "instructions:u", "cpu_core/cycles:u/", "cycles:k"]
    text = "".join(sample(f"f{n}", header=f"m 1 4.0: 1 {e}: \n") for n, e in enumerate(events))
    done = fold(text)
    assert done.out == "m;f0 1\nm;f2 1\nm;f3 1\n"
    assert "instructions:u (1 sample)" in done.err
    assert fold(text, "--event-filter", "cycles:k").out == "m;f3 1\n"
    assert fold(text, "--event-filter", "instructions").out == "m;f1 1\n"
    missing = run("stackcollapse-perf", "--event-filter", "faults", stdin=text, status=1)
    assert "no samples" in missing.err and "cycles:k" in missing.err and "idle" not in missing.err


def test_every_sample_counts_and_losses_are_told():
    lost = "mill  7100   40.000200: PERF_RECORD_LOST lost 12\nPERF_RECORD_FINISHED_ROUND\n"
    done = fold("# cmdline : perf record sleep 1 \n" + sample() + lost + sample("f")[:-2])
    assert done.out == "mill 1000\nmill;f 1000\n"
    assert "12 records were lost" in done.err and "skipped" not in done.err


def test_a_warning_within_a_sample_does_not_split_it():
    done = fold(HEADER + frame("f") + "Failed to open 2 files: no symbols\n" + frame("main"))
    assert done.out == "mill;main;f 1000\n"
    assert "stdin:3: skipped 1 line" in done.err and "Failed to open" in done.err


@pytest.mark.parametrize("others", [1, 30])
def test_a_cut_anywhere_in_a_sample_is_told(others):
    whole = sample("f", "g", "main")
    clean = [len(whole) - 2, len(whole) - 1]
    for length in range(1, len(whole)):
        done = fold(whole * others + whole[:length])
        if length in clean:
            assert (done.out, done.err) == (f"mill;main;g;f {others + 1}000\n", "")
        else:
            assert "cut short" in done.err or "skipped 1 line" in done.err, whole[:length]


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    "end, stack, note",
    [
        (frame("f") + frame("main")[:20], "mill;[truncated];f", "cut short within 1 sample"),
        (frame("f")[:-4], "mill;[truncated]", "cut short within 1 sample"),
        (frame("f"), "mill;f", "stdin seems to be cut short"),
    ],
)
def test_a_cut_is_marked_where_it_is_certain(end, stack, note, threads):
    done = fold(sample("f", "main") * 9000 + HEADER + end, "-n", threads)
    assert stacks(done.out) == {"mill;main;f": 9000 * 1000, stack: 1000}
    assert note in done.err and done.err.count("\n") == 1


def test_a_cut_among_samples_without_call_chains():
    line = "            mill  7100   40.000100:  500 cycles:u:      55d0c00011a0 grind (/opt/mill)"
    assert "cut short" not in fold(f"{line}\n{line}").err
    assert "cut short" in fold(f"{line}\n{line[:-14]}").err


@pytest.mark.parametrize(
    "headers, threads",
    [
        (["worker 12    40.000100:       1000 cycles: "], ["worker_12"]),
        (["worker 12 [001] cycles: "], ["worker_12"]),
        (["worker 12 "], ["worker_12"]),
        (["job 54321 ", "mill "], ["job_54321", "mill"]),
        (["job 54321 71000 ", "pool [1]  7100 "], ["job_54321", "pool_[1]"]),
        (["       worker 12    40.000100:      55d0c00011a0 f (/opt/mill)"], ["worker_12"]),
        (["worker    12    40.000100:       1000 cycles: "], ["worker"]),
        (["worker 54321    40.000100:       1000 cycles: "], ["worker"]),
        (["worker 12 40.000100: 1000 cycles: "], ["worker"]),
        (["worker 12 ", "mill    13 "], ["worker", "mill"]),
    ],
)
def test_a_number_after_a_name_is_an_id_or_part_of_it(headers, threads):
    text = "".join(sample("f", header=header + "\n") for header in headers)
    assert stacks(fold(text, "--samples").out) == {f"{name};f": 1 for name in threads}


def test_samples_without_call_chains():
    line = "            mill  7100   40.000100:        500 cycles:u:      55d0c00011a0 "
    done = fold(f"{line}grind+0x1c (/opt/mill)\n" * 2)
    assert done.out == "mill;grind 1000\n"
    assert "no call chains" in done.err


@pytest.mark.parametrize(
    "text, cause",
    [
        (b"", "empty"),
        (b"# captured on: today\n", "no samples"),
        (b"Dear diary,\nnothing happened.\n", "stdin:1: no samples"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "binary file"),
        (b"  mill`f+0x1\n  mill`main+0x2\n  3\n", "wrong format"),
        (b"main;grind 3\n", "main;grind 3"),
    ],
)
def test_an_empty_result_says_why(text, cause):
    done = run("stackcollapse-perf", stdin=text, status=1)
    assert cause in done.err and done.out == ""


@pytest.fixture(scope="module", params=["chains", "flat"])
def capture(request, tmp_path_factory):
    """A function that prints a real perf.data, with call chains or without."""
    need("perf")
    folder = tmp_path_factory.mktemp("perf")
    program = compile_program("busy.c", folder / "busy", "-g", "-fno-omit-frame-pointer")
    chains = ["-g", "--user-callchains"] if request.param == "chains" else []
    data = folder / "perf.data"
    record = ["perf", "record", "-N", "-e", "cpu-clock:u", "-c", "1000000", "-d", "--sample-cpu"]
    more = ["--user-regs=ip,sp", "-o", data, program]
    if subprocess.run([*record, *chains, *more], capture_output=True).returncode:
        pytest.skip("perf cannot record here")

    def script(*flags):
        command = ["perf", "script", "--no-inline", "-i", data, *flags]
        return subprocess.run(command, check=True, capture_output=True).stdout

    return script


@pytest.mark.parametrize(
    "flags",
    [
        "--header",
        "--header -I --ns",
        "--show-task-events --show-mmap-events",
        "--reltime",
        "-F +pid,+misc,+symoff",
        "-F +srcline",
        "-F +addr",
        "-F +uregs",
        "-F +insn,+insnlen",
        "-F -time",
        "-F -event",
        "-F -period,-cpu",
        "-F comm,ip,sym,dso",
        "-F comm,tid,ip,sym,dso",
        "-F comm,period,ip,sym,dso",
        "-F comm,event,ip,sym,dso",
        "-F comm,time,ip,sym,dso",
        "-F comm,pid,tid,cpu,period,ip,sym,dso",
    ],
)
def test_any_field_list_gives_the_same_stacks(capture, flags):
    usual = stacks(fold(capture(), "--samples").out)
    assert sum(usual.values()) == capture("-F", "time", "-G").count(b"\n")
    assert any(stack.endswith(";churn") for stack in usual)
    done = run("stackcollapse", "--samples", stdin=capture(*flags.split()))
    assert stacks(done.out) == usual
    assert "skipped" not in done.err


def test_a_field_list_without_threads_keeps_every_sample(capture):
    usual = stacks(fold(capture(), "--samples").out)
    bare = stacks(fold(capture("-F", "ip,sym,dso")).out)
    assert bare == {stack.replace("busy", "[unknown]", 1): n for stack, n in usual.items()}
