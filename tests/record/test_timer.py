"""The sampler that runs on CPU-time timers: it is fair, and the program cannot tell."""

import os
import re
import signal
import subprocess
from functools import cache

import pytest
from kit import PROGRAMS, compile_program, need, public_folder, run, share, stacks
from probes import need_idle_processors
from record_kit import (
    as_user,
    finish,
    fold,
    how,
    let_run,
    ms_in,
    record,
    start_recorder,
    status_field,
    wait_until,
    workload,
)
from remedy_kit import cured

SAMPLES_ROOM_KIB = 32 << 10
HABITS = [
    "handles_all",
    "blocks_all",
    "resets_all",
    "profiles_itself",
    "tiny_signal_stack",
    "tiny_coroutine",
    "cancels",
    "long_calls",
    "fails_to_exec",
    "spawns_bare",
    "closes_all",
    "filters",
]


@cache
def touchy(compiler="cc", *flags):
    output = public_folder() / "".join(["touchy-", compiler, *flags]).replace("=", "-")
    return compile_program("touchy.c", output, "-Wl,-z,now", *flags, compiler=compiler)


def as_alone(way, *command, **more):
    """Record a command, and check that it prints and ends as it does without us."""
    alone = subprocess.run([*as_user(way), *map(str, command)], capture_output=True, **more)
    data = public_folder() / "out" / "perf.data"
    data.parent.mkdir(exist_ok=True)
    data.parent.chmod(0o777)
    data.unlink(missing_ok=True)
    done = run_saving(way, data, *command, status=None, **more)
    assert done.stdout == alone.stdout and alone.stderr in done.stderr, done.err
    assert done.returncode == alone.returncode or "no samples" in done.err, done.err
    assert "ld.so" not in done.err
    return done


def run_saving(way, data, *command, **more):
    done = run("stackrecord", "-o", data, "--", *command, **how(way), **more)
    done.stacks = stacks(run("stackcollapse", data).out) if data.exists() else {}
    return done


def assert_work_is_seen(done):
    """On a busy machine, the ticks that fall to a thread are a rough measure of its time."""
    assert 80 < ms_in(done.stacks, "work") < 400, done.err
    assert share(done.stacks, "[truncated]") < 5, done.stacks


@pytest.mark.parametrize("habit", HABITS)
def test_a_program_cannot_tell(habit):
    assert_work_is_seen(as_alone("timer", touchy(), habit))


@pytest.mark.parametrize("habit", ["handles_all", "blocks_all", "cancels", "spawns_bare"])
def test_a_dynamic_musl_program_cannot_tell(habit):
    done = as_alone("timer", touchy("musl-gcc"), habit)
    assert ms_in(done.stacks, "touchy-musl-gcc") > 80 and "ptrace" not in done.err


@pytest.mark.parametrize(
    "compiler, kind", [("gcc", "address"), ("clang", "address"), ("gcc", "thread")]
)
def test_sanitizers(compiler, kind):
    program = touchy(compiler, f"-fsanitize={kind}")
    settings = {**os.environ, "ASAN_OPTIONS": "detect_leaks=0"}
    script = 'ASAN_OPTIONS=detect_leaks=0 exec "$0" works'
    assert_work_is_seen(as_alone("timer", program, "works", env=settings))
    if compiler == "gcc":
        assert_work_is_seen(as_alone("timer", "sh", "-c", script, program))


def test_none_of_our_frames_is_shown():
    done = as_alone("timer", touchy(), "cancels")
    assert not any("run_thread" in stack or "flamekit" in stack for stack in done.stacks)


@pytest.mark.slow
@pytest.mark.alone
@pytest.mark.parametrize("kind", ["crowd", "relay", "bursts"])
def test_short_work_gets_its_share(kind):
    """750 samples or more have a standard error under 2 points."""
    need_idle_processors(2)
    done = record("timer", "--", workload("two_parts"), kind, 3000)
    first, second = ms_in(done.stacks, "first_part"), ms_in(done.stacks, "second_part")
    truth = float(re.search(r"first_part ([\d.]+)", done.err)[1])
    assert 100 * first / (first + second) == pytest.approx(truth, abs=8)


def test_the_summary_gives_the_rate_and_a_higher_one_is_explained():
    done = record("timer", "-F", 5000, "--", workload("split"), 0.5)
    rate = int(re.search(r"The rate is (\d+) Hz", done.err)[1])
    assert sum(fold(done.stdout, "--samples").values()) == pytest.approx(rate / 2, rel=0.3)
    achieved = int(re.search(r" at ([\d,]+) Hz", done.err)[1].replace(",", ""))
    assert achieved == pytest.approx(rate, rel=0.2)
    traced = record("timer", "-F", 5000, "--sampler", "ptrace", "--", workload("split"), 0.1)
    cured("SAMPLER_PTRACE", "The rate is", done.err, traced.err)


@pytest.mark.parametrize("path", ["{folder}", "/nowhere::/bin", "/bin:"])
def test_a_static_command_is_sampled_by_ptrace(path):
    """An empty entry of PATH is the current folder."""
    program = touchy("cc", "-static")
    prefix = [*how("timer")["prefix"], "env", f"PATH={path.format(folder=program.parent)}"]
    done = record("timer", "--", program.name, "works", prefix=prefix, cwd=program.parent)
    assert "ptrace" in done.err and ms_in(done.stacks, "work") > 80


def test_a_static_child_is_sampled_by_ptrace_beside_the_others():
    static = compile_program(PROGRAMS / "two_parts.c", public_folder() / "fixed", "-static")
    script = '"$0" loop 1500 10; "$1" works'
    done = record("timer", "--", "sh", "-c", script, static, touchy())
    assert 500 < ms_in(done.stacks, "fixed") < 1700 and 80 < ms_in(done.stacks, "work") < 400
    assert "left out" not in done.err


def test_a_child_that_cannot_be_sampled_at_all_is_named():
    where = how("timer")
    prefix = [*where["prefix"], workload("sandbox"), "ptrace"]
    script = '"$0" works; "$1" works'
    env = {**os.environ, "ASAN_OPTIONS": "detect_leaks=0"}  # the leak check needs ptrace
    command = ["sh", "-c", script, touchy("cc", "-static"), touchy()]
    done = record("timer", "--", *command, prefix=prefix, env=env)
    after = record("events", "--", "sh", "-c", script, touchy("cc", "-static"), touchy())
    cured("ROOT", r"Some programs are left out \(touchy-cc-static\)", done.err, after.err)


def test_a_library_that_is_closed_again_keeps_its_names():
    folder = public_folder()
    program = compile_program("hard_stacks.c", folder / "loads", "-ldl")
    plugins = [
        compile_program("plugin.c", folder / f"{name}.so", "-shared", "-fPIC", f"-DNAME={name}")
        for name in ("first", "second")
    ]
    done = record("timer", "--", program, "plugins", *plugins, 3000000)
    assert share(done.stacks, "first") > 10 and share(done.stacks, "second") > 10
    # What the loader takes varies with the machine, and is no time of the libraries.
    outside_loader = {stack: ns for stack, ns in done.stacks.items() if ";_dl_catch_" not in stack}
    assert share(outside_loader, "first", "second") > 85 and share(done.stacks, "[truncated]") < 5


def has_filled_its_room(pid):
    """Blocks that a stopped recorder was giving back still count, so not every page gets used."""
    used_kib = int(status_field(pid, "RssShmem"))
    let_run(pid, 300)
    return int(status_field(pid, "RssShmem")) == used_kib > SAMPLES_ROOM_KIB // 2


@pytest.mark.parametrize("number", [signal.SIGSTOP, signal.SIGKILL])
def test_the_command_goes_on_whatever_becomes_of_the_recorder(number):
    command = ["sh", "-c", 'echo $$ >&2; exec "$0" deep 60000', workload("two_parts")]
    recorder = start_recorder("timer", "--", *command, bufsize=0)
    child = int(recorder.stderr.readline())
    try:
        let_run(child, 50)
        recorder.send_signal(number)
        if number == signal.SIGSTOP:
            wait_until(lambda: has_filled_its_room(child))
        let_run(child, 300)
        if number == signal.SIGKILL:
            wait_until(lambda: "signal:" not in open(f"/proc/{child}/timers").read())
    finally:
        os.kill(child, signal.SIGKILL)
        recorder.send_signal(signal.SIGCONT)
    if number == signal.SIGSTOP:
        assert "were lost" in finish(recorder, 137)[1]
    else:
        recorder.communicate()


def everyday_commands(name, folder):
    if name == "git":
        script = (
            "git init -q . && seq 200000 >n && git add n && git write-tree && "
            "git -c alias.count='!git cat-file -p :n | wc -l' count; git no-such; rm -rf .git n"
        )
        return ["sh", "-c", script]
    if name == "make":
        rules = "all: a b\n\t@cat a b; rm a b; exit 3\na b:\n\t@seq 300000 | sort -r | cksum >$@\n"
        (folder / "Makefile").write_text(rules)
        return ["make", "-j2"]
    if name == "python3":
        script = (
            "import hashlib, multiprocessing, signal, subprocess, sys, threading\n"
            "thread = threading.Thread(target=lambda: print(sum(range(5000000))))\n"
            "thread.start(); thread.join()\n"
            "print(multiprocessing.Pool(2).map(sum, [range(3000000)] * 2))\n"
            "print(subprocess.check_output(['env'], env={'A': 'b'}), signal.valid_signals())\n"
            "sys.exit(5)"
        )
        return ["/usr/bin/python3", "-c", script]
    if name == "node":
        script = (
            "const {Worker} = require('worker_threads');"
            "const sum = 'let s = 0; for (let i = 0; i < 1e8; i++) s += i % 7; console.log(s)';"
            "new Worker(sum, {eval: true}).on('exit', () => {"
            "console.log(require('child_process').execSync('echo child') + '');"
            "try { (function f() { f() })() } catch (e) { console.log(e.name) }"
            "process.exitCode = 4 })"
        )
        return ["node", "-e", script]
    if name == "java":
        subprocess.run(["javac", "-d", folder, PROGRAMS / "Everyday.java"], check=True)
        return ["java", "-XX:-UsePerfData", "-cp", folder, "Everyday"]
    settings = {"GOCACHE": str(folder / "cache"), "GOPROXY": "off"}
    command = ["go", "build", "-ldflags=-linkmode=external", "-o", folder / "a"]
    subprocess.run([*command, PROGRAMS / "everyday.go"], env={**os.environ, **settings}, check=True)
    return [folder / "a"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["git", "make", "python3", "node", "java", "go"])
def test_everyday_programs_do_the_same_under_each_sampler(name):
    need(name)
    folder = public_folder() / name
    folder.mkdir()
    folder.chmod(0o777)
    command = everyday_commands(name, folder)
    settings = {**os.environ, "HOME": str(folder)}
    (folder / ".gitconfig").write_text("[safe]\ndirectory = *\n")
    for way in ["events", "timer", "ptrace"]:
        done = as_alone(way, *command, cwd=folder, env=settings)
        assert done.stdout and done.stacks


def test_work_before_an_unannounced_exec_counts_once():
    done = record("timer", "--", workload("raw_exec"))
    assert 200 < sum(done.stacks.values()) / 1e6 < 600


@pytest.mark.parametrize("script", ['exec "$0"', '"$0"; exit'])
def test_work_of_a_static_program_that_becomes_a_dynamic_one_counts_once(script):
    static = compile_program("raw_exec.c", public_folder() / "static_exec", "-static")
    done = record("timer", "--", "sh", "-c", script, static)
    assert 200 < sum(done.stacks.values()) / 1e6 < 550
