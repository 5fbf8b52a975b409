"""What every program has: help, a version, a manual page, completions and exit statuses."""

import re
import subprocess

import pytest
from kit import BIN, need, run

PROGRAMS = sorted(path.name for path in BIN.iterdir())


def long_flags(text):
    return set(re.findall(r"(?m)^  (?:-\w, |    )--([\w-]+)", text))


@pytest.mark.parametrize("program", PROGRAMS)
def test_describes_itself(program):
    assert re.fullmatch(rf"{program} \(flamekit\) \d+\.\d+\.\d+\n", run(program, "--version").out)
    help_text = run(program, "--help").out
    assert "Examples:" in help_text
    flags = long_flags(help_text)
    assert {"help", "version", "completions"} <= flags
    man_page = run(program, "--man").out.replace("\\-", "-")
    for text in [man_page, *(run(program, "--completions", s).out for s in ["bash", "zsh"])]:
        assert flags <= set(re.findall(r"--([\w-]+)", text))
    assert flags <= set(re.findall(r"-l '?([\w-]+)", run(program, "--completions", "fish").out))


@pytest.mark.parametrize("program", PROGRAMS)
def test_manual_page_is_valid(program):
    need("groff")
    page = run(program, "--man").stdout
    done = subprocess.run(["groff", "-k", "-man", "-ww", "-z"], input=page, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_completions_are_valid(shell, tmp_path):
    need(shell)
    script = tmp_path / "script"
    script.write_text("".join(run(program, "--completions", shell).out for program in PROGRAMS))
    subprocess.run([shell, "-n", script], check=True)


@pytest.mark.parametrize(
    "words, offered",
    [
        ("--even", "--event-filter"),
        ("--columns pl", "plain"),
        ("--columns = pl", "plain"),
        ("--fold-recursion = d", "direct"),
        ("--fold-recursion d", ""),
        ("--fold-recursion --even", "--event-filter"),
    ],
)
def test_bash_completes(words, offered):
    script = run("stackfilter", "--completions", "bash").out
    function = re.search(r"-F (\S+)", script)[1]
    place = f"COMP_WORDS=(x {words}); COMP_CWORD={len(words.split())}"
    ask = f"{place}; {function}; echo ${{COMPREPLY[@]}}"
    assert subprocess.check_output(["bash", "-c", script + ask], text=True) == offered + "\n"


def test_fish_completes_a_flag():
    need("fish")
    script = run("stackcollapse-perf", "--completions", "fish").out
    ask = ["fish", "--no-config", "-c", script + f"complete -C '{BIN}/stackcollapse-perf --even'"]
    assert subprocess.check_output(ask, text=True).startswith("--event-filter\t")


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_mistyped_flag_gets_a_suggestion(program):
    assert "did you mean --verbose?" in run(program, "--verbse", status=2).err


@pytest.mark.parametrize(
    "flags, cause",
    [
        (["-n"], "needs a value"),
        (["-n", "many"], "'many' is not a whole number"),
        (["--kernel=yes"], "takes no value"),
        (["--input-format", "morse"], "perf, "),
        (["--\x1b[2J"], "\\x1b[2J"),
    ],
)
def test_a_mistake_names_its_cause(flags, cause):
    assert cause in run("stackcollapse", *flags, status=2).err


def test_quiet_leaves_only_errors():
    assert run("stackcollapse", "-q", stdin="a;b 1\nstray\n").err == ""
    assert "missing" in run("stackcollapse", "-q", "missing", status=1).err


@pytest.mark.parametrize("program", ["flamegraph", "cargo-flamegraph"])
def test_short_help_fits_a_screen(program):
    short = run(program, "-h").out
    assert len(short.splitlines()) <= 40 and f"{program} --help" in short
    assert {"output", "wall", "async", "heap", "repeat", "own-code"} <= long_flags(short)


def test_short_help_is_the_whole_help_elsewhere():
    assert run("stackdiff", "-h").out == run("stackdiff", "--help").out
