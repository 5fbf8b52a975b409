"""Each row of the table of remedies: provoke its note, follow it, and see the note gone."""

import os
import platform
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from kit import PROGRAMS, ROOT, compile_program, need, public_folder, run
from perf_data_kit import perf
from probes import need_kernel_stacks, need_perf_events
from record_kit import (
    attach,
    finish,
    how,
    let_run,
    record,
    target,
    wait_until,
    workload,
)
from remedy_kit import advises, cured, notes, remedies

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="it needs x86-64")
DEEP = "deeper than the copy"
NO_TABLES = ["-fno-asynchronous-unwind-tables", "-fno-unwind-tables"]


def said(*command, way="events", flags=(), **more):
    return record(way, *flags, "--", *command, **more).err


def said_of_the_kernels_copy(*command):
    """Where the recorder has no other way to a stack than the kernel's copy."""
    return said(*command, flags=["--sampler=perf"])


def built(folder, *flags, source="hard_stacks.c", name="app"):
    return compile_program(source, folder / name, *flags)


def hot(folder, *flags, name="app"):
    """A command that computes for a moment in its own code."""
    return built(folder, *flags, source="target.c", name=name), "twins", 60


def perf_recorded(folder, *command, flags):
    need_perf_events()
    words = ["-N", "-F997", "-e", "cpu-clock:u", *flags, "-o", folder / "data", "--", *command]
    perf("record", *map(str, words))
    return folder / "data"


def read(path, *flags):
    return run("stackcollapse", *flags, path).err


def test_every_row_has_a_test():
    tests = "".join(path.read_text() for path in (ROOT / "tests").glob("*/test_*.py"))
    assert len(remedies()) > 20
    assert set(remedies()) - set(re.findall(r'cured\(\s*"(\w+)"', tests)) == set()


def test_few_samples():
    brief, longer = (said(workload("target"), "twins", ms, flags=["-F200"]) for ms in (150, 400))
    cured("RECORD_LONGER", "few samples", brief, longer)
    sleepy = ["sh", "-c", f"{workload('target')} twins 10; sleep 0.5"]
    cured("RECORD_WAITS", "few samples", said(*sleepy), said(*sleepy, flags=["--wall"]))


@pytest.mark.slow
def test_lost_samples():
    def with_a_stalled_recorder(rate):
        with target("phases", way="user") as process:
            recorder = attach("user", process.pid, "-F", rate)
            let_run(process.pid, 100)
            recorder.send_signal(signal.SIGSTOP)
            let_run(process.pid, 400)
            recorder.send_signal(signal.SIGCONT)
            process.kill()
            return finish(recorder)[1]

    cured("LOWER_RATE", "were lost", with_a_stalled_recorder(4000), with_a_stalled_recorder(20))


def test_short_lives():
    # At the low rate the threads may take every tick with them, so some steady work comes first.
    command = ["sh", "-c", '"$0" steady 20 && exec "$0" threads 600', workload("shares")]
    slow, fast = (said(*command, flags=["-F", rate]) for rate in (300, 15000))
    cured("RAISE_RATE", "Short-lived", slow, fast)


def test_short_lives_that_take_every_sample_are_not_called_idle():
    nothing = said(workload("shares"), "threads", 300, flags=["-F", 1], status=1)
    assert "no samples: no thread ran long enough; raise the rate" in nothing


def test_a_daemon():
    work = f"{workload('target')} twins 30"
    left = said("sh", "-c", f"sleep 2 >&- 2>&- & {work}")
    cured("FOREGROUND", "left child", left, said("sh", "-c", f"sleep 0.1; {work}"))


@as_root
def test_kernel_time():
    command = [workload("target"), "twins", 30]
    cured("ROOT", "Kernel time", said(*command, way="user"), said(*command, flags=["--root"]))


@as_root
def test_a_command_that_closes_itself():
    closed = said(workload("target"), "closed", 300, way="user", status=None)
    with target("family", 1, way="user") as process:
        attached = record("events", "--root", "--pid", process.pid, "--duration=200ms").err
    cured("ROOT_AND_ATTACH", "forbids? being inspected", closed, attached)


@on_x86
def test_writes_that_ptrace_cuts_short():
    command = [workload("traced"), "send", 100, "writev"]
    traced = said(*command, way="ptrace", flags=["-F5000"])
    cured("PERF_EVENTS", "return early", traced, said(*command))


@on_x86
def test_deep_stacks_in_c(tmp_path):
    plain = said_of_the_kernels_copy(built(tmp_path), "wide", 40)
    rebuilt = built(tmp_path, "-fno-omit-frame-pointer")
    cured("FRAME_POINTERS_C", DEEP, plain, said_of_the_kernels_copy(rebuilt, "wide", 40))
    too_deep = said_of_the_kernels_copy(rebuilt, "wide", 400)
    (note,) = [note for note in notes(too_deep) if DEEP in note]
    assert "pointer" not in note and len(note) <= 100


@pytest.mark.slow
def test_what_perf_recorded(tmp_path):
    program = built(tmp_path)
    dwarf = read(perf_recorded(tmp_path, program, "wide", 5, flags=["--call-graph=dwarf"]))
    cured("OWN_RECORDER", DEEP, dwarf, said(program, "wide", 5))
    flat = read(perf_recorded(tmp_path, program, "wide", 1, flags=[]))
    dwarf = read(perf_recorded(tmp_path, program, "wide", 1, flags=["--call-graph=dwarf,32768"]))
    cured("CALL_GRAPH_DWARF", "no call stacks", flat, dwarf)


def test_several_events(tmp_path):
    flags = ["-e", "page-faults:u", "-g"]
    data = perf_recorded(tmp_path, workload("target"), "twins", 30, flags=flags)
    cured("EVENT_FILTER", "Left out", read(data), read(data, "--event-filter=page-faults"))


def test_an_alternate_stack_is_not_taken_for_untouched_pages(tmp_path):
    (tmp_path / "handler.c").write_text(
        "#include <signal.h>\n#include <time.h>\nstatic char room[60000];\n"
        "static void handle(int number) { while (clock() < 100000)"
        " for (volatile int i = 0; i < 99999; i++); }\n"
        "int main(void) { sigaltstack(&(stack_t){room, 0, sizeof room}, 0);"
        " sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handle, .sa_flags = SA_ONSTACK}, 0);"
        " return raise(SIGUSR1); }\n"
    )
    text = said_of_the_kernels_copy(built(tmp_path, "-g", source=tmp_path / "handler.c"))
    assert "another stack" in text and " -f" not in text


def test_untouched_pages(tmp_path):
    def said_with(flag):
        program = built(tmp_path, flag, source="sparse.c")
        return read(perf_recorded(tmp_path, program, 100, flags=["--call-graph=dwarf,65000"]))

    before = said_with("-fno-stack-clash-protection")
    cured("TOUCH_PAGES", "never touched", before, said_with("-fstack-clash-protection"))


@on_x86
def test_no_unwind_tables(tmp_path):
    bare = said(*hot(tmp_path, *NO_TABLES))
    rebuilt = said(*hot(tmp_path, *NO_TABLES, "-fasynchronous-unwind-tables"))
    cured("UNWIND_TABLES", "in app.* unwind tables", bare, rebuilt)


@on_x86
def test_a_waiting_program_that_has_tables_is_not_said_to_lack_them():
    program = built(public_folder(), "-g", source="grown.c", name="grown")
    text = said(program, way="user", flags=["--off-cpu"])
    assert "a caller in grown was inferred" in text and "tables" not in text
    if os.geteuid() == 0:
        cured("ROOT", "inferred", text, said(program, flags=["--off-cpu", "--root"]))


def test_names_in_c(tmp_path):
    stripped, plain, whole = (said(*hot(tmp_path, *f)) for f in (["-g", "-s"], [], ["-g"]))
    cured("DO_NOT_STRIP", "unnamed code of app", stripped, whole)
    cured("DEBUG_INFO_C", "app has no debug info", plain, whole)
    assert "-g" not in " ".join(notes(stripped)).replace(str(tmp_path), "")


def test_a_library_without_debug_info_in_a_program_that_has_it(tmp_path):
    steps = "".join(f"sink = sink * {2 * step + 3} + 1;" for step in range(300))
    (tmp_path / "part.c").write_text(f"volatile long sink; void part(void) {{ {steps} }}\n")
    main = tmp_path / "main.c"
    main.write_text(
        "#include <time.h>\nvoid part(void);\n"
        "int main(void) { while (clock() < 200000) for (int i = 0; i < 999; i++) part(); }\n"
    )

    def said_with(*flags):
        part = built(tmp_path, "-c", *flags, source=tmp_path / "part.c", name="part.o")
        return said(built(tmp_path, "-g", part, source=main))

    cured("DEBUG_INFO_EVERYWHERE", "app has no debug info", said_with(), said_with("-g"))


def test_programs_with_one_fault_share_a_note(tmp_path):
    hot(tmp_path, "-s")
    for name in ["second", "third"]:
        hot(tmp_path, "-s", f"-Wl,--build-id=0x{name.encode().hex()}", name=name)
    script = "; ".join(f"{tmp_path / name} twins 60" for name in ["app", "second", "third"])
    (note,) = advises(said("sh", "-c", script), "DO_NOT_STRIP")
    assert all(name in note for name in ["app", "second", "third"])


def test_split_debug_info(tmp_path):
    command = hot(tmp_path, "-g", "-gsplit-dwarf")
    (tmp_path / "away").mkdir()
    for part in tmp_path.glob("*.dwo"):
        part.rename(tmp_path / "away" / part.name)
    found = said(*command, flags=["--debug-dir", tmp_path / "away"])
    cured("DEBUG_FOLDER", "in other files", said(*command), found)


@pytest.mark.slow
def test_a_binary_that_is_elsewhere_or_damaged(tmp_path):
    program, *words = hot(tmp_path, "-g")
    data = perf_recorded(tmp_path, program, *words, flags=["--call-graph=dwarf"])
    (tmp_path / "away").mkdir()
    copy = Path(shutil.move(program, tmp_path / "away"))
    cured("BINARY_FOLDER", "app was not found", read(data), read(data, "--debug-dir", copy.parent))
    program.write_bytes(copy.read_bytes()[:-3000])
    damaged = read(data)
    shutil.copy(copy, program)
    cured("WHOLE_BINARY", "cut short or damaged", damaged, read(data))


def test_kernel_names(tmp_path):
    need_kernel_stacks()
    names = Path("/proc/kallsyms").read_text()
    (tmp_path / "roots").write_text(names)
    (tmp_path / "users").write_text(re.sub(r"(?m)^\w+", "0" * 16, names[:100000]))
    command = [workload("target"), "faults", 20000]
    hidden, shown = (said(*command, flags=["--kallsyms", tmp_path / n]) for n in ["users", "roots"])
    cured("KERNEL_NAMES", "kernel's addresses", hidden, shown)


@as_root
def test_a_distributions_program(tmp_path):
    need("unshare", "objcopy")
    program, *words = hot(tmp_path, "-g", "-Wl,--build-id=0xabcdef0123")
    package = tmp_path / "debug" / ".build-id" / "ab"
    package.mkdir(parents=True)
    subprocess.run(
        ["objcopy", "--only-keep-debug", program, package / "cdef0123.debug"], check=True
    )
    (tmp_path / "games").mkdir()
    subprocess.run(["objcopy", "-S", program, tmp_path / "games" / "app"], check=True)

    def said_with(mounts, urls=""):
        script = "".join(f"mount --bind {tmp_path / a} {b} && " for a, b in mounts) + 'exec "$@"'
        prefix = ["unshare", "-m", "sh", "-c", script, "sh", *how("events")["prefix"]]
        env = {**os.environ, "DEBUGINFOD_URLS": urls, "XDG_CACHE_HOME": str(tmp_path)}
        return said("/usr/games/app", *words, prefix=prefix, env=env)

    games = [("games", "/usr/games")]
    installed = said_with([*games, ("debug", "/usr/lib/debug")])
    cured("DEBUG_PACKAGE_OR_SERVER", "code of app", said_with(games), installed)
    cured("DEBUG_PACKAGE", "code of app", said_with(games, f"file://{tmp_path}/none"), installed)


RUST = """
use std::hint::black_box;
#[inline(never)]
fn wide(depth: u32) -> u64 {
    let room = black_box([depth as u8; 4096]);
    let mut sum = if depth > 0 { wide(depth - 1) } else { 0 };
    if depth == 0 {
        (0..200_000_000).for_each(|step| sum = black_box(sum ^ step));
    }
    sum + black_box(&room)[9] as u64
}
fn main() {
    black_box(wide(std::env::args().count() as u32 * 20 - 20));
}
"""


@on_x86
@pytest.mark.slow
def test_rust(tmp_path):
    need("cargo")
    (tmp_path / "src").mkdir()
    (tmp_path / "src" / "main.rs").write_text(RUST)

    def cargo(settings, rustflags=""):
        package = '[package]\nname = "app"\nversion = "0.1.0"\nedition = "2021"\n'
        (tmp_path / "Cargo.toml").write_text(f"{package}[profile.release]\n{settings}\n")
        env = {**os.environ, "RUSTFLAGS": rustflags, "CARGO_TARGET_DIR": "target"}
        command = ["cargo", "build", "-q", "--release", "--offline"]
        subprocess.run(command, cwd=tmp_path, env=env, check=True)
        return tmp_path / "target" / "release" / "app"

    stripped, plain = said(cargo("strip = true")), said(cargo('strip = "debuginfo"'))
    program = cargo("strip = false\ndebug = true")
    whole, deep = said(program), said_of_the_kernels_copy(program, "deep", "deeper")
    cured("DO_NOT_STRIP_RUST", "code of app", stripped, whole)
    cured("DEBUG_INFO_RUST", "app has no debug info", plain, whole)
    program = cargo("debug = true", "-C force-frame-pointers=yes")
    after = said_of_the_kernels_copy(program, "deep", "deeper")
    cured("FRAME_POINTERS_RUST", f"in app.*{DEEP}", deep, after)


@pytest.mark.slow
def test_go(tmp_path):
    need("go")

    def said_with(flags):
        command = ["go", "build", f"-ldflags={flags}", "-o", tmp_path / "app", "routines.go"]
        subprocess.run(command, cwd=PROGRAMS, check=True)
        return said(tmp_path / "app")

    stripped = said_with("-s -w")
    cured("DEBUG_INFO_GO", "/app ", stripped, said_with(""))
    assert not re.search(r" -g\b| -f\w", " ".join(notes(stripped)))


@pytest.fixture
def maps():
    """A list of processes, whose maps are removed afterwards."""
    before = set(Path("/tmp").glob("perf-*.map"))
    pids = []
    yield pids
    for pid in pids:
        if (path := Path(f"/tmp/perf-{pid}.map")) not in before:
            path.unlink(missing_ok=True)


def said_of_runtime(maps, *command, **more):
    done = record("events", "--", *command, **more)
    maps += set(re.findall(r"(?m)^\S.* (\d+)/\d+ \d+\.\d+:", done.out))
    return done.err


@pytest.mark.slow
def test_node(maps, tmp_path):
    need("node")
    script = PROGRAMS / "generated.js"
    flags = ["--perf-basic-prof", "--interpreted-frames-native-stack"]
    plain = said_of_runtime(maps, "node", script, cwd=tmp_path)
    flagged = said_of_runtime(maps, "node", *flags, script, cwd=tmp_path)
    cured("MAP_NODE", "Generated code", plain, flagged)
    assert "java" not in plain


@pytest.mark.slow
def test_java(maps, tmp_path):
    need("java", "javac")
    subprocess.run(["javac", "-d", tmp_path, PROGRAMS / "Generated.java"], check=True)
    flags = ["+PreserveFramePointer", "+UnlockDiagnosticVMOptions", "+DumpPerfMapAtExit"]
    plain, flagged = (
        said_of_runtime(
            maps, "java", *(f"-XX:{flag}" for flag in some), "-cp", tmp_path, "Generated"
        )
        for some in ([], flags)
    )
    cured("MAP_JAVA", "Generated code", plain, flagged)
    cured("FRAME_POINTERS_JAVA", "callers", plain, flagged)
    assert "node" not in plain


@pytest.mark.slow
def test_a_java_that_is_running_and_has_the_flags(maps, tmp_path):
    need("java", "jcmd")
    (tmp_path / "Endless.java").write_text(
        "class Endless { static volatile long sink; public static void main(String[] words) {"
        ' System.out.println("ready"); for (;;) sink = sink * 31 + 7; } }'
    )
    flags = ["+PreserveFramePointer", "+UnlockDiagnosticVMOptions", "+DumpPerfMapAtExit"]
    with target(*(f"-XX:{f}" for f in flags), tmp_path / "Endless.java", program="java") as java:
        maps.append(java.pid)
        before = record("events", "--pid", java.pid, "--duration=400ms").err
        recorder = attach("events", java.pid)
        subprocess.run(re.search("`(jcmd .*)`", before)[1].split(), check=True, capture_output=True)
        wait_until(Path(f"/tmp/perf-{java.pid}.map").exists)
        recorder.send_signal(signal.SIGINT)
        cured("MAP_RUNNING_JAVA", "Generated code", before, finish(recorder)[1])
    assert "-XX" not in " ".join(notes(before))


GENERATOR = r"""
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>
int main(int count, char **words)
{
    static const char loop[] = "\x55\x48\x89\xe5\x48\xff\xcf\x75\xfb\x5d\xc3";
    void *code = mmap(NULL, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char path[64];
    sprintf(path, "/tmp/perf-%d.map", getpid());
    FILE *map = count > 1 ? fopen(path, "w") : NULL;
    if (map && fprintf(map, "%lx %zx count_down\n", (long)code, sizeof loop))
        fclose(map);
    for (memcpy(code, loop, sizeof loop); clock() < 150000;)
        ((void (*)(long))code)(1000000);
}
"""


@on_x86
def test_a_compiler_of_the_users_own(maps, tmp_path):
    (tmp_path / "generator.c").write_text(GENERATOR)
    program = built(tmp_path, "-g", source=tmp_path / "generator.c")
    plain = said_of_runtime(maps, program)
    cured("MAP_OTHER", "Generated code", plain, said_of_runtime(maps, program, "with a map"))
    assert "java" not in plain and "node" not in plain
