"""Reading and writing folded stacks."""

import pytest
from kit import run

MAX = 2**64 - 1


def fold(text, *flags, **more):
    return run("stackcollapse", *flags, stdin=text, **more)


@pytest.mark.parametrize(
    "text, clean",
    [
        ("a;b\t3\n  a;b   4  \n", "a;b 7\n"),
        ("# made today, run 2\n\n#mixer;b 3\n", "#mixer;b 3\n"),
        ("a 0.1\na 0.2\nb 1.5e3\nc 0\n", "a 0.3\nb 1500\n"),
        (f"a {MAX}", f"a {MAX}\n"),
        ("a;worker 2 10\na;b 3\n", "a;b 3\na;worker 2 10\n"),
        ("a;b 1 2\na;c 3 0\n", "a;b 1 2\na;c 3 0\n"),
        ("a;b; 1\na;;b 2\n 4\n", "[unknown] 4\na;[unknown];b 2\na;b 1\n"),
        ("m;f;g 1\nm;f2 1\nm;f 1\nm;f2;h 1\n", "m;f 1\nm;f2 1\nm;f2;h 1\nm;f;g 1\n"),
        ("_ZN4mill3run17h0123456789abcdefE;f(int) 1\n", "mill::run;f(int) 1\n"),
    ],
)
def test_reads_like_a_clean_file(text, clean):
    done = fold(text)
    assert (done.out, done.err) == (clean, "")


def test_two_numbers_on_every_line_are_ambiguous_if_stacks_repeat():
    text = "a;worker 1 10\na;worker 2 20\n"
    done = fold(text)
    assert done.out == text and "ambiguous" in done.err and "--columns differential" in done.err
    assert fold(text, "--columns", "differential").out == "a;worker 3 30\n"
    assert fold(text, "--columns", "plain").err == ""


def test_a_differential_file_with_a_stray_line_is_not_silently_plain():
    text = "".join(f"a;f{n} {n} 5\n" for n in range(30)) + "lost 7\n"
    assert "ambiguous" in fold(text).err
    assert "stdin:31: " in fold(text, "--columns", "differential", status=1).err


@pytest.mark.parametrize("text", [f"a 1\nb {MAX + 1}\n", f"a {MAX}\nb 1\n"])
def test_overflow_is_an_error(text):
    done = fold(text, status=1)
    assert "overflow" in done.err and done.out == ""


def test_a_bad_line_is_reported_with_its_place():
    done = fold("a;b 1\na;b -2\na;\x1b[31mb\n")
    assert done.out == "a;b 1\n"
    assert "stdin:2: skipped 2 lines" in done.err


def test_files_are_merged_unless_only_one_is_differential(tmp_path):
    for name, text in [("one", "a;b 1\n"), ("two", "a;b 2\nc 1\n"), ("diff", "a 1 2\nb 1 2\n")]:
        (tmp_path / name).write_text(text)
    assert fold("", "one", "two", cwd=tmp_path).out == "a;b 3\nc 1\n"
    assert "differential" in fold("", "one", "diff", cwd=tmp_path, status=1).err
