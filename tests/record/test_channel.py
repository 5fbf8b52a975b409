"""What the runtimes in a command share: the channel, and following the command."""

import subprocess

import pytest
from kit import compile_program, need, run, stacks, weight_under
from record_kit import workload

MIB = 1 << 20
each_runtime = pytest.mark.parametrize("flags", ["--heap=total", "--sampler=timer"])


def record(flags, folder, *command, **more):
    done = run("stackrecord", flags, "-o", folder / "out", "--", *command, **more)
    done.stacks = stacks(run("stackcollapse", folder / "out").out)
    return done


def assert_work_is_seen(flags, done):
    assert weight_under(done.stacks, "work") >= (8 * MIB if "heap" in flags else 8e7), done.err
    assert "left out" not in done.err and "ptrace" not in done.err


def need_namespaces():
    need("unshare")
    if subprocess.run(["unshare", "-Urpf", "--mount-proc", "true"]).returncode:
        pytest.skip("namespaces are denied here")


@each_runtime
@pytest.mark.threaded
def test_a_stopped_child_holds_nobody_up(flags, tmp_path):
    done = record(flags, tmp_path, workload("touchy"), "stops_child")
    assert done.out == "child 9\n"
    assert_work_is_seen(flags, done)


@each_runtime
@pytest.mark.parametrize("habit", ["spawns_bare", "closes_all", "fails_to_exec"])
def test_the_command_is_followed(flags, habit, tmp_path):
    assert_work_is_seen(flags, record(flags, tmp_path, workload("touchy"), habit))


@each_runtime
@pytest.mark.parametrize("kinds", ["-Ur", "-Urpf", "-Urpfin --mount-proc"])
def test_namespaces(flags, kinds, tmp_path):
    need_namespaces()
    command = ["unshare", *kinds.split(), "sh", "-c", '"$0" cancels; exit', workload("touchy")]
    assert_work_is_seen(flags, record(flags, tmp_path, *command))


@each_runtime
def test_a_child_without_proc(flags, tmp_path):
    need_namespaces()
    done = record(flags, tmp_path, workload("touchy"), "changes_root", tmp_path)
    assert done.out == "entered 1\nchild 0\n"
    assert_work_is_seen(flags, done)


@each_runtime
def test_a_program_that_overwrites_the_channel_loses_only_what_follows(flags, tmp_path):
    done = record(flags, tmp_path, workload("touchy"), "scribbles")
    assert "overwrote the profiler's memory" in done.err and weight_under(done.stacks, "work")


def test_the_heap_of_a_dynamic_musl_program(tmp_path):
    program = compile_program("touchy.c", tmp_path / "a", compiler="musl-gcc")
    assert_work_is_seen("--heap", record("--heap", tmp_path, program, "works"))


@pytest.mark.parametrize("compiler, flags", [("musl-gcc", []), ("gcc", ["-fsanitize=address"])])
def test_stackcausal_lets_it_start(compiler, flags, tmp_path):
    program = compile_program("touchy.c", tmp_path / "a", "-g", *flags, compiler=compiler)
    done = run("stackcausal", "--", program, "fails_to_exec", cwd=tmp_path, status=None)
    assert done.out == "failed 2\nfailed 2\n", done.err
