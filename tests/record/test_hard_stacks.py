"""Records real programs whose stacks are hard to unwind."""

import os
import platform
import re
import shutil
from pathlib import Path

import pytest
from kit import PROGRAMS, compile_program, need, public_folder, run, stacks
from record_kit import how
from symbol_kit import DRIVERS, build_inlined, matching, record, tool

FAST = ["-F", "3000"]
PERF_ALONE = [*FAST, "--sampler", "perf"]
NO_TABLES = ["-fno-asynchronous-unwind-tables", "-fno-unwind-tables"]
FRAME_POINTERS = ["-fno-omit-frame-pointer", "-fno-optimize-sibling-calls"]
UNPROBED = "-fno-stack-clash-protection"
PLAIN = ";main;plain;aligned;spin(;|$)"


def build(folder, *flags, compiler=None):
    return compile_program("hard_stacks.c", folder / "a", *flags, "-ldl", compiler=compiler)


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build(tmp_path_factory.mktemp("hard"))


def whole_stacks(*command, least=99, options=FAST, **more):
    weights = record(*command, options=options, **more).stacks
    cut = {stack: weight for stack, weight in weights.items() if "[truncated]" in stack}
    assert matching(weights, r"\[truncated\]") <= 100 - least, cut
    return weights


@pytest.mark.parametrize(
    "compiler, flags",
    [
        ("gcc", ""),
        ("gcc", "-O0"),
        ("gcc", "-static"),
        ("gcc", "-static-pie"),
        ("gcc", "-no-pie -fuse-ld=bfd"),
        ("gcc", "-fuse-ld=gold"),
        ("gcc", "-fuse-ld=mold"),
        ("gcc", "-Wl,--no-eh-frame-hdr"),
        ("clang", "-fuse-ld=lld"),
        ("clang", "-static -fuse-ld=lld"),
    ],
)
def test_links(compiler, flags, tmp_path):
    need(*(f"ld.{linker}" for linker in re.findall(r"-fuse-ld=(\w+)", flags)))
    binary = build(tmp_path, *flags.split(), compiler=compiler)
    assert matching(whole_stacks(binary, "plain"), "^_start;.*" + PLAIN) > 90


@pytest.mark.threaded
@pytest.mark.parametrize("where", ["binary", "compressed", "debug file"])
def test_debug_frame(where, tmp_path):
    binary = build(tmp_path, "-g", *NO_TABLES, *["-gz"] * (where != "binary"))
    if where == "debug file":
        tool("objcopy", "--only-keep-debug", binary, tmp_path / "a.dbg")
        tool("objcopy", "--strip-all", f"--add-gnu-debuglink={tmp_path}/a.dbg", binary)
    done = record(binary, "plain", options=FAST)
    assert matching(done.stacks, "^_start;.*" + PLAIN) > 90
    assert "inferred" not in done.err


def test_frame_pointers_stand_in_for_tables(tmp_path):
    done = record(build(tmp_path, *NO_TABLES, *FRAME_POINTERS), "plain", options=FAST)
    assert matching(done.stacks, "^_start;.*" + PLAIN) > 90
    assert matching(done.stacks, r"\[truncated\]") <= 1


@pytest.mark.skipif(platform.machine() != "x86_64", reason="calls push no return address here")
def test_callers_are_inferred_from_symbols_and_it_is_said(tmp_path):
    done = record(build(tmp_path, *NO_TABLES), "recurse", 5, options=FAST)
    assert matching(done.stacks, "^_start;.*;main;(recurse;){5}spin") > 90
    assert "was inferred without unwind tables" in done.err


@pytest.mark.skipif(platform.machine() != "x86_64", reason="frame pointers are always kept here")
def test_stripped_code_without_tables_is_followed_to_its_returns(tmp_path):
    done = record(build(tmp_path, *NO_TABLES, "-s"), "recurse", 5, options=FAST)
    assert matching(done.stacks, r"^(?!\[truncated).*__libc_start_main[^;]*;[^;]*;\[a]") > 90
    assert "was inferred without unwind tables" in done.err


@pytest.mark.skipif(platform.machine() != "x86_64", reason="frame pointers are always kept here")
def test_nothing_to_go_by_is_said(tmp_path):
    source = tmp_path / "endless.c"
    source.write_text("int main(void) { volatile char room[64]; for (;;) room[0] = 1; }\n")
    binary = compile_program(source, tmp_path / "a", *NO_TABLES, "-s", "-mno-red-zone")
    done = record("sh", "-c", 'ulimit -t 1; "$0"; exit 0', binary)
    assert matching(done.stacks, r"^\[truncated\];") > 90
    assert "neither unwind tables nor frame pointers" in done.err


def test_tail_calls_and_large_frames_in_static_musl(tmp_path):
    binary = compile_program("sorter.c", tmp_path / "a", "-static", compiler="musl-gcc")
    weights = whole_stacks(binary, 300)
    assert matching(weights, ";main;(__)?qsort_r;trinkle;") > 10
    assert matching(weights, ";main;snprintf;vsnprintf;vfprintf;printf_core;fmt_fp") > 2


@pytest.mark.parametrize("library", ["libc.so.6", "libm.so.6"])
def test_lengths_of_x86_instructions_agree_with_objdump(library):
    path = tool("x86_64-linux-gnu-gcc", f"-print-file-name={library}").strip()
    listing = tool("x86_64-linux-gnu-objdump", "-d", "-j.text", "--insn-width=15", path)
    # objdump joins `fwait` with what follows.
    codes = set(re.findall(r"(?m)^ +\w+:\t(?!9b )((?:\w\w )+)\s*\t(?!\(bad)", listing))
    text = "".join(code.replace(" ", "") + "\n" for code in codes)
    lengths = run("driver_record_lengths", stdin=text, bin_dir=DRIVERS).out.split()
    wrong = [code for code, length in zip(codes, lengths) if len(code) != 3 * int(length)]
    assert len(lengths) == len(codes) > 10000 and wrong == []


def test_thread(program):
    assert matching(whole_stacks(program, "thread"), ".;in_thread;plain;aligned;spin") > 90


@pytest.mark.parametrize("flags", [[], ["-static"]])
def test_nested_signal_frames(flags, tmp_path):
    weights = whole_stacks(build(tmp_path, *flags), "signals")
    nested = "^_start;.*;main;signals;.*raise;.*;outer_handler;.*raise;.*;inner_handler;spin"
    assert matching(weights, nested) > 90


def test_the_return_from_a_signal(program):
    assert matching(whole_stacks(program, "many_signals"), "^_start;.*;main;many_signals") > 90


def test_the_start_of_a_thread(program):
    done = record(program, "many_threads", options=["-F", 15000])
    assert matching(done.stacks, r"\[truncated\]") <= 1 and "inferred" not in done.err


def test_threads_too_short_to_be_sampled_are_pointed_out(program):
    """There may be no sample at all."""
    args = ["-e", "cpu-clock", "-o", "/dev/null", "--", program]
    for kind in ("many_threads", "thread"):
        said = run("stackrecord", *args, kind, status=None, **how("events")).err
        assert ("Short-lived threads" in said) == (kind == "many_threads"), said


def test_handler_on_another_stack_is_cut(program):
    weights = record(program, "other_stack", options=PERF_ALONE).stacks
    assert matching(weights, r"^\[truncated\];.*;inner_handler;spin") > 90


@pytest.mark.parametrize(
    "kind, stack",
    [("plain", PLAIN), ("thread", ".;in_thread;plain;"), ("signals", ";signals;.*;inner_handler;")],
)
def test_musl(kind, stack, tmp_path):
    binary = build(tmp_path, "-static", compiler="musl-gcc")
    assert matching(whole_stacks(binary, kind, least=98), stack) > 90


def test_coroutine(tmp_path):
    weights = whole_stacks(build(tmp_path, "-static"), "coroutine")
    assert matching(weights, "^__start_?context;plain;aligned;spin") > 90


def test_vdso(program):
    done = record(program, "vdso", options=FAST)
    assert matching(done.stacks, "^_start;.*;main;vdso(;|$)") > 90
    assert matching(done.stacks, r"\[truncated\]") <= 1
    assert matching(done.stacks, r";vdso;[^;]*clock_gettime;([^;]*clock_gettime|\[vdso\])") > 50


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the driver follows x86-64's calls")
@pytest.mark.parametrize("linker", ["bfd", "gold", "lld", "mold", "bfd -Wl,-z,ibtplt"])
def test_every_instruction(linker, tmp_path):
    """From the loader's first, through PLTs, the vDSO and dlopen, to exit."""
    need(f"ld.{linker.split()[0]}")
    flags = [*f"-fuse-ld={linker}".split(), "-Wl,-z,lazy", "-fno-builtin"]
    plugin = compile_program("plugin.c", tmp_path / "p.so", "-shared", "-fPIC", *flags)
    binary = compile_program("tour.c", tmp_path / "a", *flags, "-ldl")
    done = run("driver_record_step", binary, plugin, bin_dir=DRIVERS, status=None, env={})
    if done.returncode == 77:
        pytest.skip("ptrace is not allowed")
    steps = stacks(done.out)
    wrong = {name.split(";")[1] for name in steps if not name.startswith("right;")}
    # The C library's start-up files have no tables, and nothing says how far they have got.
    assert wrong <= {"_init", "_fini", "__do_global_dtors_aux"}
    assert all(steps[f"right;{name}"] for name in ["strlen@plt", "dlopen@plt", "busy", "compare"])


def test_time_in_the_plt_and_the_resolver(tmp_path):
    binary = build(tmp_path, "-fno-builtin", "-Wl,-z,lazy")
    weights = whole_stacks(binary, "stubs", env={**os.environ, "LD_BIND_NOT": "1"})
    assert matching(weights, "^_start;.*;main;stubs(;|$)") > 90
    assert matching(weights, ";stubs;.") > 50


def test_dlopen_and_dlclose(program, tmp_path):
    first, second = (
        compile_program("plugin.c", tmp_path / f"{name}.so", "-shared", "-fPIC", f"-DNAME={name}")
        for name in ("first", "second")
    )
    weights = whole_stacks(program, "plugins", first, second, 3000000)
    for name in ("first", "second"):
        assert 25 < matching(weights, f"^_start;.*;main;plugins;work;{name}(;|$)") < 70
    # Now nearly all the time goes to the loader, and to code that runs at loading and unloading.
    weights = whole_stacks(program, "plugins", first, second, 1)
    assert matching(weights, "^_start;.*;main;plugins;dl(open|close)") > 70


def test_forked_children(program):
    assert matching(whole_stacks(program, "children"), "^_start;.*;main;children") > 90


@pytest.mark.parametrize("way", ["events", "user"])
def test_short_pipelines(way):
    """wc works below a large buffer, of which it touches only the start."""
    script = "for i in $(seq 200); do echo $i | sort | tr 1 2 | wc -l >/dev/null; done"
    whole_stacks("sh", "-c", script, least=95, **how(way))


@pytest.mark.parametrize("way", ["events", "user"])
def test_untouched_pages_in_the_first_threads_stack(way):
    """Each process is gone long before its samples are unwound."""
    binary = compile_program("sparse.c", public_folder() / f"sparse-{way}", UNPROBED)
    weights = record("sh", "-c", f"for i in $(seq 30); do {binary} 10; done", **how(way)).stacks
    assert matching(weights, "^_start;.*;main;sparse") > 2 * matching(weights, "truncated")


@pytest.mark.threaded
def test_untouched_pages_in_another_threads_stack(tmp_path):
    weights = record(compile_program("sparse.c", tmp_path / "a", UNPROBED), 1000, "thread").stacks
    assert matching(weights, r"^(?!\[truncated).+;sparse") > 50


def test_thousands_of_frames(program):
    weights = whole_stacks(program, "recurse", 3000)
    assert matching(weights, "^_start;.*;main;(recurse;){3000}spin") > 90


def test_stack_deeper_than_the_copy(program):
    done = record(program, "wide", 40, options=PERF_ALONE)
    assert matching(done.stacks, r"^\[truncated\];(wide;)+spin") > 90
    assert "deeper than the copy" in done.err


def test_frame_pointers_lead_past_the_copy(tmp_path):
    weights = whole_stacks(build(tmp_path, *FRAME_POINTERS), "wide", 40, options=PERF_ALONE)
    assert matching(weights, ";main;(wide;){40}spin") > 90


def record_generated(*command, **more):
    done = record(*command, **more)
    for pid in set(re.findall(r"/tmp/perf-(\d+)\.map", done.out)):
        Path(f"/tmp/perf-{pid}.map").unlink(missing_ok=True)
    assert matching(done.stacks, r"\[truncated\]") <= 1, done.err
    return done.stacks


def test_node(tmp_path):
    need("node")
    flags = ["--perf-basic-prof", "--interpreted-frames-native-stack", "--no-turbo-inlining"]
    weights = record_generated("node", *flags, PROGRAMS / "generated.js", cwd=tmp_path)
    mixed = r"^_start;.*;node::Start;.*report .*;v8::internal::Json.*;.*encode .*;[^;]*mix "
    assert matching(weights, mixed) > 50


def test_java(tmp_path):
    need("java")
    tool("javac", "-d", tmp_path, PROGRAMS / "Generated.java")
    flags = ["PreserveFramePointer", "UnlockDiagnosticVMOptions", "DumpPerfMapAtExit"]
    weights = record_generated("java", *(f"-XX:+{f}" for f in flags), "-cp", tmp_path, "Generated")
    assert matching(weights, r";(call_stub|StubRoutines[^;]*);.*Generated\.mix") > 50


def test_go(tmp_path):
    settings = {"GOCACHE": str(tmp_path / "cache"), "GOPROXY": "off", "CGO_ENABLED": "0"}
    command = ["go", "build", "-o", tmp_path / "a", PROGRAMS / "routines.go"]
    tool(*command, env={**os.environ, **settings}, cwd=tmp_path)
    assert matching(whole_stacks(tmp_path / "a", least=97), r"^runtime\.goexit.*;main\.mix") > 80


@pytest.mark.parametrize(
    "flags",
    [
        "",
        "-DRESOLVER",
        "-mbranch-protection=standard",
        "-g -fno-asynchronous-unwind-tables -fno-unwind-tables",
        "-fno-omit-frame-pointer -fno-asynchronous-unwind-tables -fno-unwind-tables",
    ],
)
@pytest.mark.parametrize("link", ["-static", "-pie"])
def test_saved_aarch64_sample(flags, link, tmp_path):
    compiler = "aarch64-linux-gnu-gcc"
    binary = compile_program("saves.c", tmp_path / "a", link, *flags.split(), compiler=compiler)
    libraries = Path(tool(compiler, "-print-file-name=libc.so.6").strip()).resolve().parent
    tool("qemu-aarch64", "-L", libraries.parent, binary, tmp_path / "sample")
    shutil.copy(libraries / "libc.so.6", tmp_path)
    end, *frames = run(
        "driver_record_saved", tmp_path / "sample", tmp_path, bin_dir=DRIVERS
    ).out.split()
    stack = ";".join(reversed(frames))
    own = ";main;(descend;){20}" + ("resolver;" if flags == "-DRESOLVER" else "")
    own += "with_alloca;.*raise;.*;return_from_handler;on_signal;wait_for_alarm$"
    assert end == "root" and re.search("^_start;.*" + own, stack), stack


@pytest.mark.parametrize("compiler", ["cc", "aarch64-linux-gnu-gcc"])
def test_rules_agree_with_libdw(compiler, tmp_path):
    static = build_inlined(tmp_path / "a", "-static", compiler=compiler)
    library = tool(compiler, "-print-file-name=libc.so.6").strip()
    rows = run("driver_record_rules", static, library, bin_dir=DRIVERS).out.splitlines()
    assert len(rows) == 2 and all(int(row.split()[0]) > 50000 for row in rows)
