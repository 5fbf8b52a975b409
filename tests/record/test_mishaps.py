"""Everyday slips while recording cost no data, and the message names the cause."""

import os
import signal
import subprocess

import pytest
from kit import compile_program, need, run, share, stacks

SOURCE = """
#include <stdio.h>
#include <unistd.h>
volatile long sink;
__attribute__((noinline)) void spin(int depth) {
    if (depth) spin(depth - 1);
    else for (long i = 0; i < 50000000; i++) sink++;
    sink++;
}
int main(int argc, char **argv) {
    pid_t child = argc > 1 ? fork() : -1;
    if (!child) { close(1); close(2); return sleep(60); }
    spin(200);
    printf("%d", child);
}
"""


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mishaps")
    (folder / "app.c").write_text(SOURCE)
    return compile_program(folder / "app.c", folder / "app", "-O0", "-fno-omit-frame-pointer")


@pytest.mark.parametrize(
    "flags", [["--keep", "absent"], ["--base", "absent"], ["--post-process", "false"]]
)
def test_a_recording_outlives_a_mistaken_filter(app, flags, tmp_path):
    done = run("flamegraph", *flags, "--", app, status=1, cwd=tmp_path)
    assert "kept in flamegraph.rescued.svg" in done.err
    assert os.listdir(tmp_path) == ["flamegraph.rescued.svg"]
    assert share(stacks(run("stackcollapse", *tmp_path.iterdir()).out), "spin") > 50


def test_children_that_are_left_running_are_noted(app, tmp_path):
    done = run("flamegraph", "--", app, "fork", cwd=tmp_path)
    os.kill(int(done.out), signal.SIGKILL)
    assert "left child processes running" in done.err
    done = run("flamegraph", "--", "sh", "-c", f"{app}; {app}", cwd=tmp_path)
    assert "left child" not in done.err


@pytest.mark.parametrize("command", ["./app --fast", "RUST_LOG=debug"])
def test_shell_syntax_is_explained(command, tmp_path):
    done = run("flamegraph", "--", command, status=127, cwd=tmp_path)
    assert "No shell reads the command" in done.err


def perf_record(app, tmp_path, *flags):
    need("perf")
    path = tmp_path / "perf.data"
    command = ["perf", "record", "-N", "-g", "-o", path, *flags, app]
    if subprocess.run(command, capture_output=True).returncode:
        pytest.skip("perf may not record here")
    return run("stackcollapse", path)


def test_a_sampled_group_says_that_only_its_leader_counts(app, tmp_path):
    done = perf_record(app, tmp_path, "-e", "{cpu-clock,page-faults}:S")
    assert "the leader of its group" in done.err


def test_perfs_frame_limit_is_not_blamed_on_frame_pointers(app, tmp_path):
    done = perf_record(app, tmp_path, "-e", "cpu-clock", "--call-graph", "fp,127")
    assert share(stacks(done.out), "[truncated]") > 50
    assert "stackrecord" in done.err and "lead past the copy" not in done.err
