"""No file is drawn as something that it is not."""

import gzip
import json
import os
import pty
import random
import re
import subprocess

import pytest
from kit import BIN, DATA, ROOT, compile_program, need, run, stacks

SAMPLES = {path.stem: path.read_bytes() for path in (DATA / "formats").iterdir()}
CORPUS = ROOT / "tests" / "fuzz" / "corpus"
SAMPLES["pprof"] = (CORPUS / "collapse_formats" / "pprof.pb").read_bytes()
SAMPLES["sysprof"] = (CORPUS / "collapse_addresses" / "sysprof").read_bytes()
SAMPLES["perf-data"] = (CORPUS / "record_perf_data" / "pipe").read_bytes()
JUNK = {
    "prose": b"Here is the profile that you asked for; it is from run 2\n\n",
    "a log": b"".join(b"worker %d finished job %d\n" % (n % 3, n) for n in range(40)),
    "a JSON log": b'{"level": "info", "port": 80}\n',
    "a table": b"1 2 3\n4 5 6\n",
    "binary": b"\x01\x02\0\0" + random.Random(1).randbytes(100) + b"\n",
}


def test_every_format_has_a_sample():
    listed = re.findall(r"FORMAT\((\w+)\)", (ROOT / "collapse/formats/formats.def").read_text())
    assert {name.replace("_", "-") for name in listed} == set(SAMPLES)


@pytest.mark.parametrize("name", SAMPLES)
def test_no_other_reader_takes_a_sample_in_silence(name):
    for reader in set(SAMPLES) - {name}:
        done = run(f"stackcollapse-{reader}", stdin=SAMPLES[name], status=None)
        assert done.returncode == 1 or "as asked, but looks like" in done.err, reader


@pytest.mark.parametrize("name", SAMPLES)
def test_junk_before_a_sample_is_skipped_or_refused(name):
    clean = stacks(run("stackcollapse", stdin=SAMPLES[name]).out)
    for kind, junk in JUNK.items():
        done = run("stackcollapse", stdin=junk + SAMPLES[name], status=None)
        if name == "folded" and done.returncode == 0:
            # A line that ends in a number is a stack of one frame.
            assert clean.items() <= stacks(done.out).items(), kind
        else:
            assert done.returncode == 1 or stacks(done.out) == clean, kind


@pytest.mark.parametrize("name", ["bcc", "folded", "jstack", "stap"])
def test_a_stray_nul_does_not_make_text_binary(name):
    clean = run("stackcollapse", stdin=SAMPLES[name]).out
    for text in b"a\0b\n" + SAMPLES[name], SAMPLES[name] + bytes(100):
        assert run("stackcollapse", stdin=text).out == clean


def test_the_projects_own_files_are_not_profiles():
    files = [*ROOT.glob("*.*"), *ROOT.glob("cmake/*"), *ROOT.glob("collapse/formats/*.c")]
    files += [*ROOT.glob("flamegraph/viewer/*.css"), "/proc/self/status", "/proc/cpuinfo"]
    for path in filter(os.path.isfile, files):
        assert not run("stackcollapse", path, status=1).out


DUMP = SAMPLES["jstack"]


@pytest.mark.parametrize(
    "data, message",
    [
        (b"FLR\0\0\2\0\1" + bytes(60) + DUMP, "jfrconv -o collapsed"),
        (b"JAVA PROFILE 1.0.2\0" + DUMP, "heap dump"),
        (b"\7\0\0\0\n" + DUMP, "binary file"),
        (b"go 1.19 trace\0\0\0", "go tool trace"),
        (b"gmon\1\0\0\0", "gprof"),
        (b"Nettrace\x14\0\0\0", "dotnet-trace convert"),
        (b"# Total Lost Samples: 0\n#\n# Samples: 4 of event 'cycles'\n", "perf script"),
        (b"<!DOCTYPE html>\n<script>f(0,1,2);n 3\n", "web page"),
        (b'{"dhatFileVersion":2,"mode":"heap"}', "DHAT"),
        (b'{"program": "kiln", "cost_centres": []}', "+RTS -p"),
        (b'{"mode":"cpu","samples":3,"missed_samples":0}', "stackprof --stackcollapse"),
        (b'{"snapshot":{"meta":{"node_fields":[]}},"nodes":[1]}', "--heap-prof"),
        (json.dumps({"name": "a;b", "size": [1, 2], "n": 3}, indent=2).encode(), "It is JSON"),
        (b'{"traceEvents":[{"ph":"X","pid":1,"name":"Parse"}]}', "no samples of JavaScript"),
        (b"1 2 3\n4 5 6\n", "not a known"),
        (b"Results\nof\nthe\nlast\nrun:\n  failed\n  3\n", "not a known"),
    ],
)
def test_other_files_are_refused_by_name(data, message):
    assert message in run("stackcollapse", stdin=data, status=1).err


def test_a_reader_that_is_asked_for_reads_what_it_can():
    text = "Dear diary,\n" * 20 + "main;parse 12\n"
    assert "--input-format" in run("stackcollapse", stdin=text, status=1).err
    done = run("stackcollapse", "--input-format", "folded", stdin=text)
    assert done.out == "main;parse 12\n" and "skipped 20 lines" in done.err
    assert run("stackcollapse", stdin=text + "main;a 1\nmain;b 1\n").out.count("\n") == 3


def test_heaptrack_is_refused_with_a_command_that_works(tmp_path):
    need("heaptrack", "heaptrack_print")
    program = compile_program("pottery.c", tmp_path / "pottery", "-g")
    how = {"cwd": tmp_path, "check": True, "capture_output": True, "stdin": subprocess.DEVNULL}
    subprocess.run(["heaptrack", "-o", "kiln", program], **how)
    (path,) = tmp_path.glob("kiln.*")
    command = re.search("`(heaptrack_print .*?)`", run("stackcollapse", path, status=1).err)[1]
    subprocess.run(command.replace("FILE", path.name).split(), **how)
    weights = stacks(run("stackcollapse", tmp_path / "out.folded").out)
    assert [weight for stack, weight in weights.items() if "stock" in stack] == [5_000_000]


@pytest.mark.parametrize(
    "tool, message", [("massif", "ms_print"), ("cachegrind", "KCachegrind"), ("dhat", "DHAT")]
)
@pytest.mark.slow
def test_valgrinds_files_are_refused_by_name(tool, message, tmp_path):
    need("valgrind")
    command = ["valgrind", f"--tool={tool}", f"--{tool}-out-file=out", "true"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    packed = gzip.compress((tmp_path / "out").read_bytes())
    assert message in run("stackcollapse", stdin=packed, status=1).err


@pytest.mark.parametrize("command", [["stackcollapse"], ["stackexport", "--format", "callgrind"]])
def test_no_escape_code_reaches_a_terminal(command):
    text = "main;\x1b]0;title\x07f\x9b2J 1\n".encode()
    ours, theirs = pty.openpty()
    subprocess.run([BIN / command[0], *command[1:]], input=text, stdout=theirs, check=True)
    shown = os.read(ours, 4096).decode()
    os.close(ours)
    os.close(theirs)
    assert "title" in shown and not set(shown) & set("\x1b\x07\x9b")
    assert run("stackcollapse", stdin=text).stdout == text
