"""The two modes of `flamegraph`, and the flags around them."""

import os
import time

import pytest
from kit import compile_program, run, share, stacks

FOLDED = "main;parse 3\nmain;print 1\n"


def drawn(svg):
    return stacks(run("stackcollapse", stdin=svg).out)


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    return compile_program("busy.c", tmp_path_factory.mktemp("busy") / "busy", "-g")


def test_a_command_keeps_its_streams_and_its_status(busy, tmp_path):
    script = f"cat; echo problem >&2; {busy}; exit 3"
    done = run("flamegraph", "--", "sh", "-c", script, stdin="hello", cwd=tmp_path, status=3)
    assert done.out == "hello" and done.err.startswith("problem\n")
    assert "churn" in done.err and "wrote flamegraph.svg" in done.err
    assert share(drawn((tmp_path / "flamegraph.svg").read_bytes()), "churn") > 80
    run("flamegraph", "--ignore-status", "--", "sh", "-c", script, cwd=tmp_path)


def test_recording_needs_neither_perf_nor_root(busy, unprivileged):
    program = unprivileged.folder / "busy"
    program.write_bytes(busy.read_bytes())
    program.chmod(0o755)
    how = {**unprivileged.how, "prefix": [*unprivileged.prefix, "env", "PATH=/nowhere"]}
    run("flamegraph", "--", program, **how)
    assert share(drawn((unprivileged.folder / "flamegraph.svg").read_bytes()), "main") > 95


def test_a_picture_on_stdout_is_not_mixed_with_the_commands_output(busy):
    done = run("flamegraph", "-o", "-", "--", "sh", "-c", f"echo hello; {busy}")
    assert done.out.startswith("<?xml") and done.err.startswith("hello\n")


def test_the_recorders_text_goes_down_the_pipeline(busy):
    text = run("stackrecord", "-o", "-", "--", busy).stdout
    folded = run("stackcollapse-perf", stdin=b"# note : Mind the gap.\n" + text)
    assert "Mind the gap." in folded.err and "skipped" not in folded.err
    assert drawn(run("flamegraph", stdin=folded.stdout).stdout) == stacks(folded.out)
    assert drawn(run("flamegraph", stdin=text).stdout) == stacks(folded.out)


def test_a_command_that_is_missing_leaves_the_old_picture(tmp_path):
    (tmp_path / "flamegraph.svg").write_text("old")
    assert "./nothing" in run("flamegraph", "--", "./nothing", cwd=tmp_path, status=127).err
    assert (tmp_path / "flamegraph.svg").read_text() == "old"


def test_an_unwritable_output_is_refused_before_the_command_runs(tmp_path):
    run("flamegraph", "-o", "no/such.svg", "--", "touch", "ran", cwd=tmp_path, status=1)
    assert not list(tmp_path.iterdir())


def test_a_program_as_an_operand_is_not_run(busy, tmp_path):
    script = tmp_path / "script"
    script.write_text("#!/bin/sh\ntouch ran\nsleep 1\n")
    script.chmod(0o755)
    assert "flamegraph -- ./script" in run("flamegraph", "script", cwd=tmp_path, status=1).err
    assert f"flamegraph -- {busy}" in run("flamegraph", busy, status=1).err
    assert "flamegraph -- touch" in run("flamegraph", "touch", "ran", cwd=tmp_path, status=2).err
    assert list(tmp_path.iterdir()) == [script]


@pytest.mark.parametrize(
    "words, cause",
    [
        ("a.folded -- true", "cannot both record and read"),
        ("--", "nothing to record"),
        ("--duration 1s a.folded", "--duration is for recording"),
        ("--diff a.folded", "two files"),
        ("--diff -- true", "when recording"),
        ("--open a.folded", "-o flamegraph.svg"),
        ("--flamechart --post-process cat", "order of the samples"),
    ],
)
def test_contradictions_are_mistakes_of_usage(words, cause):
    assert cause in run("flamegraph", *words.split(), status=2).err


def test_c_means_colors_when_reading():
    short, long = (run("flamegraph", flag, "mem", stdin=FOLDED).out for flag in ["-c", "--colors"])
    assert short == long != run("flamegraph", stdin=FOLDED).out


def test_diff_and_filters(tmp_path):
    (tmp_path / "before").write_text(FOLDED)
    (tmp_path / "after").write_text("main;parse 5\nmain;lex 2\n")
    svg = run("flamegraph", "--diff", "before", "after", "--drop", "lex", cwd=tmp_path).stdout
    assert run("stackcollapse", stdin=svg).out == "main;parse 3 5\nmain;print 1 0\n"


def test_post_process():
    svg = run("flamegraph", "--post-process", "sed 's/print/parse/'", stdin=FOLDED).stdout
    assert drawn(svg) == {"main;parse": 4}
    failed = run("flamegraph", "--post-process", "cat; exit 4", stdin=FOLDED, status=1)
    assert "status 4" in failed.err and failed.out == ""


def test_open_passes_the_name_as_one_word(tmp_path):
    browser, told = tmp_path / "browser", tmp_path / "told"
    browser.write_text('#!/bin/sh\nprintf %s "$1" >telling && mv telling told\n')
    browser.chmod(0o755)
    name = "-$(touch ran) x.svg"
    env = {**os.environ, "BROWSER": str(browser)}
    run("flamegraph", "--open", f"--output={name}", stdin=FOLDED, cwd=tmp_path, env=env)
    for _ in range(1000):
        if not told.exists():
            time.sleep(0.01)
    assert told.read_text() == str(tmp_path.resolve() / name)
    assert not (tmp_path / "ran").exists()
