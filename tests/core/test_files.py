"""The input layer and whole-file output, with what can go wrong in them."""

import gzip
import os
import resource
import signal
import subprocess
import time
from pathlib import Path

import pytest
from kit import BIN, compile_program, need, run

FOLDED = "main;größe 3\nmain;𝒻 4\n"
LARGE = "".join(f"main;function_{n} 1\n" for n in range(100_000))
WRITERS = [
    ["stackcollapse"],
    ["stackfilter"],
    ["stackdemangle"],
    ["stackexport", "--format", "callgrind"],
    ["flamegraph"],
]


def zstd(data):
    need("zstd")
    return subprocess.run(["zstd"], input=data, capture_output=True, check=True).stdout


SAVED_AS = {
    "gzip": lambda text: gzip.compress(text.encode()),
    "gzip, joined": lambda text: b"".join(gzip.compress(c.encode()) for c in text),
    "zstd": lambda text: zstd(text.encode()),
    "BOM and CRLF": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "joined, with BOMs": lambda text: b"".join(
        s.encode("utf-8-sig") for s in text.splitlines(True)
    ),
    "lone CR": lambda text: text.replace("\n", "\r").encode(),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16BE": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "UTF-16, gzipped": lambda text: gzip.compress(text.encode("utf-16")),
    "no final newline": lambda text: text.rstrip().encode(),
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_a_saved_file_reads_like_a_clean_one(way, tmp_path):
    data = SAVED_AS[way](FOLDED)
    (tmp_path / "saved").write_bytes(data)
    for done in [run("stackcollapse", stdin=data), run("stackcollapse", tmp_path / "saved")]:
        assert (done.out, done.err) == (FOLDED, "")


def test_invalid_utf8_is_replaced():
    assert run("stackcollapse", stdin=b"caf\xe9;f 1\n").stdout == "caf\ufffd;f 1\n".encode()


@pytest.mark.parametrize("way", ["gzip", "zstd"])
def test_compressed_data_that_is_cut_short_is_an_error(way):
    data = SAVED_AS[way](LARGE)
    done = run("stackcollapse", stdin=data[: len(data) // 2], status=1)
    assert way in done.err and done.out == ""


def limit_file_size():
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))


@pytest.mark.parametrize("writer", WRITERS, ids=lambda words: words[0])
class TestOutput:
    def test_a_failed_write_keeps_the_old_file(self, writer, tmp_path):
        old = tmp_path / "out"
        old.write_text("old")
        done = run(*writer, "-o", old, stdin=LARGE, status=1, preexec_fn=limit_file_size)
        assert "File too large" in done.err
        assert list(tmp_path.iterdir()) == [old] and old.read_text() == "old"

    def test_bad_input_keeps_the_old_file(self, writer, tmp_path):
        old = tmp_path / "out"
        old.write_text("old")
        assert "No such file" in run(*writer, "-o", old, tmp_path / "missing", status=1).err
        assert list(tmp_path.iterdir()) == [old] and old.read_text() == "old"

    def test_a_full_disk_is_reported(self, writer):
        assert "No space left" in run(*writer, "-o", "/dev/full", stdin=FOLDED, status=1).err

    def test_an_unwritable_place_is_reported(self, writer, unprivileged):
        done = run(*writer, "-o", "/flamekit.out", stdin=FOLDED, status=1, **unprivileged.how)
        assert "cannot write to /flamekit.out" in done.err

    def test_a_closed_pipe_ends_it_quietly(self, writer):
        reading, writing = os.pipe()
        os.close(reading)
        command = [BIN / writer[0], *writer[1:]]
        done = subprocess.run(
            command, input=FOLDED.encode(), stdout=writing, stderr=subprocess.PIPE
        )
        os.close(writing)
        assert (done.returncode, done.stderr) == (-signal.SIGPIPE, b"")

    @pytest.mark.parametrize("kill", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
    def test_a_signal_leaves_nothing_behind(self, writer, kill, tmp_path):
        command = [BIN / writer[0], *writer[1:], "-o", tmp_path / "out"]
        with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
            # More than a pipe holds, so the output is open by the time that it has been taken.
            process.stdin.write(LARGE.encode())
            process.stdin.flush()
            process.send_signal(kill)
            assert process.wait() == -kill
        assert not list(tmp_path.iterdir())


def test_a_replaced_file_keeps_its_mode(tmp_path):
    path = tmp_path / "stacks"
    path.write_text("old")
    path.chmod(0o640)
    run("stackcollapse", "-o", path, stdin=FOLDED)
    assert path.read_text() == FOLDED and path.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize(
    "command, message",
    [
        ("flamegraph in -o in", "same file as the input in"),
        ("flamegraph in -o symbolic", "same file as the input in"),
        ("flamegraph symbolic -o ./in", "same file as the input symbolic"),
        ("flamegraph in -o hard", "same file as the input in"),
        ("flamegraph -o in < in", "same file as the input on stdin"),
        ("flamegraph --diff other in -o in", "same file as the input in"),
        ("flamegraph --perfdata in -o symbolic", "--perfdata and --output name the same"),
        ("flamegraph --perfdata flamegraph.svg", "would replace flamegraph.svg"),
        ("flamegraph other --nameattr in -o in", "name the same file"),
        ("flamegraph -o in -- cat in", "same file as the input in"),
        ("flamegraph --save new -o ./new -- true", "name the same file"),
        ("flamegraph --save flamegraph.svg -- true", "would replace flamegraph.svg"),
        ("stackrecord -o in -- ./in", "same file as the input ./in"),
        ("stackcollapse other - -o in < in", "same file as the input on stdin"),
        ("stackcollapse-perf in -o in", "would be lost"),
        ("stackcollapse-recursive in -o in", "would be lost"),
        ("stackfilter other --rules in -o in", "name the same file"),
        ("stackfilter other in >> in", "stdout goes to the input in"),
        ("stackdiff in other -o in", "would be lost"),
        ("stackexport -f pprof in -o in", "would be lost"),
        ("stackreport in -o in", "would be lost"),
        ("stackdemangle in -o in", "would be lost"),
        ("stackcausal in --svg in", "same file as the input in"),
        ("stackcausal in --json=symbolic", "same file as the input in"),
    ],
)
def test_no_program_writes_over_its_input(command, message, tmp_path):
    for name in ["in", "other", "flamegraph.svg"]:
        (tmp_path / name).write_text(FOLDED)
    (tmp_path / "symbolic").symlink_to("in")
    os.link(tmp_path / "in", tmp_path / "hard")
    script = f'"$0"/{command}'
    done = run("sh", "-c", script, BIN, bin_dir=Path("/bin"), cwd=tmp_path, status=2)
    assert message in done.err
    assert [path.read_text() for path in tmp_path.iterdir()] == [FOLDED] * 5


def test_a_device_may_be_both_input_and_output():
    run("stackdemangle", "/dev/null", "-o", "/dev/null")


def bytes_read(pid):
    return int(Path(f"/proc/{pid}/io").read_text().split()[1])


def test_an_input_that_shrinks_is_an_error(tmp_path):
    if not Path("/proc/self/io").exists():
        pytest.skip("this kernel does not count the bytes that a process reads")
    path = tmp_path / "stacks"
    path.write_bytes(b"a;b 1\nc;d 1\n" * 8_000_000)
    command = [BIN / "stackcollapse", "-n1", path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        while bytes_read(process.pid) < 2_000_000:
            time.sleep(0.001)
        os.truncate(path, 0)
        out, err = process.communicate()
    assert (process.returncode, out) == (1, b"") and b"shrank" in err


@pytest.mark.parametrize("descriptors", range(4, 8))
def test_too_few_descriptors_give_an_error_or_the_result(descriptors, tmp_path):
    need("prlimit")
    (tmp_path / "in").write_text(FOLDED)
    prefix = ["prlimit", f"--nofile={descriptors}"]
    env = {**os.environ, "ASAN_OPTIONS": "detect_leaks=0"}
    done = run(
        "stackcollapse", "in", "-o", "out", prefix=prefix, cwd=tmp_path, env=env, status=None
    )
    if done.returncode == 0:
        assert (tmp_path / "out").read_text() == FOLDED
    else:
        assert "Too many open files" in done.err
        assert [path.name for path in tmp_path.iterdir()] == ["in"]


def test_a_link_that_is_planted_after_the_check_is_not_followed(tmp_path):
    planter = compile_program("planter.c", tmp_path / "planter.so", "-shared", "-fPIC")
    (tmp_path / "precious").write_text("as it was")
    env = {**os.environ, "LD_PRELOAD": planter, "ASAN_OPTIONS": "verify_asan_link_order=0"}
    done = run("flamegraph", "-o", "out", stdin="a 1\n", cwd=tmp_path, env=env, status=1)
    assert "cannot write to out" in done.err and (tmp_path / "out").is_symlink()
    assert (tmp_path / "precious").read_text() == "as it was"
