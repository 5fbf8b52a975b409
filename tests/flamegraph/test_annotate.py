"""stackreport --annotate and --asm, on real recordings."""

import json
import os
import re
import shutil
import subprocess

import pytest
from kit import PROGRAMS, compile_program, need, run

LINES = (PROGRAMS / "two_lines.c").read_text().splitlines()


def line_with(text):
    return next(number for number, line in enumerate(LINES, 1) if text in line)


def record(folder, *flags, name="two_lines.c"):
    source = shutil.copy(PROGRAMS / "two_lines.c", folder / name)
    program = compile_program(source, folder / "app", *flags)
    run("stackrecord", "-o", folder / "perf.data", "--", program)
    return folder / "perf.data"


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return record(tmp_path_factory.mktemp("annotate"), "-g")


def annotation(data, function, *flags):
    done = run("stackreport", "--json", "--annotate", function, *flags, data)
    return json.loads(done.stdout)["annotation"]


def test_lines_carry_what_they_call(data):
    result = annotation(data, "work")
    functions = json.loads(run("stackreport", "--json", "--top=0", data).stdout)["functions"]
    totals = {row["name"]: row["total"] for row in functions}
    lines = {row["line"]: row for row in result["lines"]}
    assert sum(row["total"] for row in lines.values()) == result["total"] == totals["work"]
    for mark, callee in [("heavy", "callee"), ("light", "inlined")]:
        line = lines[line_with(mark)]
        assert mark in line["source"]
        assert line["total"] - line["self"] == totals[callee]


def test_an_inlined_function(data):
    lines = {row["line"] for row in annotation(data, "inlined")["lines"]}
    assert lines and lines <= {line_with("within inlined"), line_with("within inlined") - 1}


def test_the_listing(data):
    shown = run("stackreport", "--annotate=work", "--context=1", data).out
    assert re.search(rf"\d% +\d+\.\d% +{line_with('heavy')}      callee\(count \* 3\)", shown)
    assert re.search(r"^ +\d+      sink = 0;$", shown, re.M)
    assert "within inlined" not in shown
    narrow = run("stackreport", "--annotate=work", "--width=30", data).out
    assert max(map(len, narrow.splitlines())) == 30


def test_instructions_agree_with_objdump(data):
    need("objdump")
    result = annotation(data, "work", "--asm", "--context=1000")
    ours = {i["address"]: i for line in result["lines"] for i in line["instructions"]}
    command = ["objdump", "--disassemble=work", "--no-show-raw-insn", data.parent / "app"]
    theirs = re.findall(r"^ +(\w+):\t(\S+)", subprocess.check_output(command, text=True), re.M)
    assert {at: i["text"].split()[0] for at, i in ours.items()} == {f"0x{a}": m for a, m in theirs}
    assert sum(i["total"] for i in ours.values()) == result["total"]
    assert max(ours.values(), key=lambda i: i["total"])["text"].endswith("<callee>")
    shown = run("stackreport", "--annotate=work", "--asm", data).out
    assert shown.index("heavy") < shown.index("<callee>") < shown.index("light")


def test_cpp_targets_are_demangled(tmp_path):
    need("objdump")
    data = record(tmp_path, "-g", "-Dstatic=", name="two_lines.cpp")
    assert "<callee>" in run("stackreport", "--annotate=work", "--asm", data).out


def test_a_call_through_a_pointer_is_named(tmp_path):
    need("objdump")
    data = record(tmp_path, "-g", "-DTHROUGH_POINTER")
    assert " → callee\n" in run("stackreport", "--annotate=work", "--asm", data).out


def test_without_debug_info(tmp_path):
    need("objdump")
    data = record(tmp_path)
    assert "--asm shows" in run("stackreport", "--annotate=work", data, status=1).err
    assert "<callee>" in run("stackreport", "--annotate=work", "--asm", data).out


def test_sources_that_moved_or_changed(tmp_path):
    data, source = record(tmp_path, "-g"), tmp_path / "two_lines.c"
    source.write_text(source.read_text().replace("heavy", "\x1b[2J"))
    os.utime(source, (0, (tmp_path / "app").stat().st_mtime + 100))
    done = run("stackreport", "--annotate=work", data)
    assert "is newer than" in done.err and "\\x1b[2J" in done.out and "\x1b" not in done.out

    source.unlink()
    os.mkfifo(source)
    done = run("stackreport", "--annotate=work", data)
    assert "--source-dir" in done.err and re.search(rf"% +{line_with('heavy')}$", done.out, re.M)
    done = run("stackreport", "--annotate=work", "--source-dir", PROGRAMS, data)
    assert "heavy" in done.out and "--source-dir" not in done.err


def test_mistakes(data, monkeypatch):
    assert "perf.data" in run("stackreport", "--annotate=a", stdin="a 1\n", status=1).err
    assert "--annotate" in run("stackreport", "--asm", data, status=2).err
    assert (
        "one perf.data" in run("stackreport", "--annotate=work", "--asm", data, data, status=2).err
    )
    assert (
        "filter" in run("stackreport", "--annotate=work", "--asm", "--drop=x", data, status=2).err
    )
    assert "'nope'" in run("stackreport", "--annotate=nope", data, status=1).err
    monkeypatch.setenv("OBJDUMP", "no-such-objdump")
    assert "binutils" in run("stackreport", "--annotate=work", "--asm", data, status=1).err
