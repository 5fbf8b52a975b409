"""stackdemangle, as a filter and against other demanglers."""

import os
import random
import subprocess

import pytest
from kit import BIN, compile_program, need, run


def defined_symbols(*args):
    need("nm")
    return subprocess.check_output(["nm", "-j", "--defined-only", *args], text=True).split()


def test_other_bytes_pass_unchanged():
    noise = b"\xff\xfe\x1f\x8b\r\0" + random.Random(1).randbytes(300_000) + b"x" * 3_000_000
    done = run("stackdemangle", stdin=noise + b" _RNvC1a1f")
    assert done.stdout == noise + b" a::f"


def test_symbols_across_reads(tmp_path):
    (tmp_path / "in").write_text("_$LT$a$GT$::f::h3475f9e89ad6089d _ZN4Oven4heatEi " * 50_000)
    assert run("stackdemangle", tmp_path / "in").out == "<a>::f Oven::heat(int) " * 50_000


def test_answers_each_line_at_once():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([BIN / "stackdemangle"], **pipes) as process:
        os.write(process.stdin.fileno(), b"_RNvC1a1f\n_RNvC1")
        assert process.stdout.readline() == b"a::f\n"
        os.write(process.stdin.fileno(), b"b1g\n")
        assert process.stdout.readline() == b"b::g\n"


def test_missing_file_leaves_no_output(tmp_path):
    done = run("stackdemangle", tmp_path / "absent", "-o", tmp_path / "out", status=1)
    assert "absent: No such file" in done.err
    assert not list(tmp_path.iterdir())


def test_cpp_library_agrees_with_cxxfilt():
    need("c++", "c++filt")
    library = subprocess.check_output(["c++", "-print-file-name=libstdc++.so"], text=True).strip()
    text = "\n".join(defined_symbols("-D", library)) + "\n"
    want = subprocess.check_output(["c++filt", "--no-verbose"], input=text, text=True)
    assert text.count("_Z") > 1000
    assert run("stackdemangle", stdin=text).out.split("\n") == want.split("\n")


def test_rust_v0_agrees_with_the_standard_library(tmp_path):
    """The program prints the names of its own stack, demangled by Rust's backtrace code."""
    flags = ["-Csymbol-mangling-version=v0"]
    program = compile_program("mangled.rs", tmp_path / "mangled", *flags)
    printed = subprocess.check_output([program], text=True).splitlines()
    want = [line.split(": ", 1)[1] for line in printed if ": " in line and "mangled::" in line]
    if len(want) < 4:
        pytest.skip("this toolchain prints no backtrace")
    got = run("stackdemangle", stdin="\n".join(defined_symbols(program))).out.split("\n")
    assert set(want) <= set(got)
