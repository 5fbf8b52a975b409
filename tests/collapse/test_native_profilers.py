"""Profiles that hold addresses: gperftools, jemalloc, samply, pprof and Sysprof."""

import ctypes
import ctypes.util
import gzip
import json
import os
import re
import shutil
import struct
import subprocess
from ctypes import c_int64, c_size_t, c_uint64, c_void_p

import pytest
from kit import compile_program, conda_tool, need, run, share, stacks, weight_under
from probes import need_perf_events
from protobuf_kit import message
from symbol_kit import build_id

BASE = 0x5555_0000_0000
KERNEL, USER = 2**64 - 128, 2**64 - 512


@pytest.fixture(scope="module")
def pottery(tmp_path_factory):
    path = tmp_path_factory.mktemp("pottery") / "pottery"
    return compile_program("pottery.c", path, "-g", "-fPIE", "-pie", "-fno-omit-frame-pointer")


def library(name):
    found = ctypes.util.find_library(name)
    if not found:
        pytest.skip(f"lib{name} is not installed")
    return found


def preloaded(program, folder, name, **variables):
    environment = {**os.environ, "LD_PRELOAD": library(name), **variables}
    subprocess.run([program], cwd=folder, env=environment, check=True, capture_output=True)


def own_total(tool, *args):
    need(tool)
    text = subprocess.run([tool, "--text", *args], capture_output=True, text=True).stdout
    return int(re.search(r"Total: (\d+)", text)[1])


def symbols(program):
    need("nm")
    rows = map(str.split, subprocess.check_output(["nm", program], text=True).splitlines())
    return {row[2]: int(row[0], 16) for row in rows if len(row) == 3}


def test_gperftools_cpu(pottery, tmp_path):
    preloaded(pottery, tmp_path, "profiler", CPUPROFILE="cpu.prof", CPUPROFILE_FREQUENCY="250")
    path = tmp_path / "cpu.prof"
    weights = stacks(run("stackcollapse", path).out)
    assert sum(weights.values()) == own_total("google-pprof", pottery, path)
    assert any(stack.endswith(";main;fire;knead") for stack in weights)
    assert "knead" not in run("stackcollapse-gperftools", "--no-inline", path).out
    whole = path.read_bytes()
    cut = run("stackcollapse", stdin=whole[: whole.index(struct.pack("3Q", 0, 1, 0), 40) + 4])
    assert "cut short" in cut.err and sum(stacks(cut.out).values()) == sum(weights.values())


@pytest.mark.parametrize("word", ["<I", ">I", ">Q"])
def test_gperftools_cpu_of_other_machines(word):
    words = [0, 3, 0, 10000, 0, 7, 2, 0x1010, 0x9000, 0, 1, 0]
    data = b"".join(struct.pack(word, each) for each in words)
    data += b"1000-2000 r-xp 00000000 00:00 5 /opt/kiln/kiln\n"
    assert run("stackcollapse", stdin=data).out == "[unknown];[kiln] 7\n"


def test_gperftools_heap(pottery, tmp_path):
    preloaded(pottery, tmp_path, "tcmalloc", HEAPPROFILE="kiln")
    path = max(tmp_path.glob("kiln.*.heap"))
    weights = stacks(run("stackcollapse", path).out)
    assert sum(weights.values()) == own_total("google-pprof", "--show_bytes", pottery, path)
    assert [w for stack, w in weights.items() if stack.endswith(";main;stock")] == [5_000_000]
    objects = stacks(run("stackcollapse", "--sample-index", "alloc_objects", path).out)
    assert weight_under(objects, "stock") == 50
    assert "inuse_space" in run("stackcollapse", "--sample-index", "cpu", path, status=1).err


def test_jemalloc(pottery, tmp_path):
    settings = "prof:true,prof_final:true,prof_prefix:kiln,lg_prof_sample:16"
    preloaded(pottery, tmp_path, "jemalloc", MALLOC_CONF=settings)
    (path,) = tmp_path.glob("kiln.*.heap")
    done = run("stackcollapse", path)
    weights = stacks(done.out)
    assert abs(sum(weights.values()) - own_total("jeprof", "--show_bytes", pottery, path)) <= 3
    assert max(weights, key=weights.get).endswith(";main;stock")
    assert "jemalloc" not in done.out and "skipped" not in done.err


def test_a_replaced_binary_gives_no_names_until_it_is_vouched_for(pottery, tmp_path):
    program = shutil.copy(pottery, tmp_path / "kiln")
    preloaded(program, tmp_path, "tcmalloc", HEAPPROFILE="kiln")
    (tmp_path / "kept").mkdir()
    program.rename(tmp_path / "kept" / "kiln")
    shutil.copy("/bin/sh", program)
    path = max(tmp_path.glob("kiln.*.heap"))
    done = run("stackcollapse", path)
    assert "stock" not in done.out and "replaced" in done.err
    assert ";main;stock " in run("stackcollapse", "--debug-dir", tmp_path / "kept", path).out


@pytest.mark.slow
@pytest.mark.parametrize("flags", [["-fPIE", "-pie"], ["-no-pie"]])
def test_samply(flags, tmp_path):
    need("perf")
    need_perf_events()
    samply = conda_tool("samply", "samply")
    program = compile_program("pottery.c", tmp_path / "pottery", "-g", *flags)
    how = {"cwd": tmp_path, "check": True, "capture_output": True}
    record = ["record", "-N", "-e", "cpu-clock:u", "-F", "200", "--call-graph", "dwarf"]
    subprocess.run(["perf", *record, "-o", "perf.data", program], **how)
    subprocess.run([samply, "import", "--save-only", "-o", "out.json.gz", "perf.data"], **how)
    path = tmp_path / "out.json.gz"
    threads = json.loads(gzip.decompress(path.read_bytes()))["threads"]
    weights = stacks(run("stackcollapse", path).out)
    assert sum(weights.values()) == sum(sum(thread["samples"]["weight"]) for thread in threads)
    assert any(re.fullmatch("pottery;.*;main;fire;knead", stack) for stack in weights)
    assert share(weights, "fire", "glaze") > 80


def test_firefoxs_own_format(pottery):
    at = symbols(pottery)
    libs = [{"start": BASE, "end": BASE + 0x9000, "offset": 0, "path": str(pottery)}]
    libs[0] |= {"codeId": build_id(pottery), "breakpadId": "0"}
    # As a return address, the first byte of a function belongs to what lies before it.
    texts = [
        "(root)",
        hex(BASE + at["main"] + 1),
        hex(BASE + at["fire"]),
        "f (http://k/a.js:3:9)[0]",
    ]
    thread = {
        "name": "GeckoMain",
        "stringTable": texts,
        "frameTable": {"schema": {"location": 0, "line": 1}, "data": [[0], [1], [2], [3, 4]]},
        "stackTable": {
            "schema": {"frame": 1, "prefix": 0},
            "data": [[None, 0], [0, 1], [1, 2], [1, 3], [2, 3]],
        },
        "samples": {"schema": {"stack": 0, "time": 1}, "data": [[2, 1.5], [3, 2.5], [4, 3.5]]},
    }
    child = {"libs": libs, "threads": [{**thread, "name": "Web Content"}]}
    document = {"libs": libs, "threads": [thread], "processes": [child]}
    weights = stacks(run("stackcollapse", stdin=json.dumps(document)).out)
    for root in "GeckoMain", "Web_Content":
        assert weights[f"{root};main;fire"] == weights[f"{root};main;f"] == 1
        assert f"{root};main;fire;f" not in weights
    assert sum(weights.values()) == 6


def test_the_firefox_profilers_shared_tables(pottery):
    shared = {
        "stringArray": ["main", "0x0"],
        "funcTable": {"name": [0, 1]},
        "frameTable": {"func": [0, 1], "lib": [-1, 0], "address": [-1, symbols(pottery)["glaze"]]},
        "stackTable": {"frame": [0, 1, 7], "prefixOffset": [0, 1, 2]},
    }
    samples = {"weightType": "tracing-ms", "timeDeltas": [0, 1], "weight": [1.5, 2]}
    document = {
        "meta": {"preprocessedProfileVersion": 70},
        "libs": [{"path": str(pottery), "codeId": build_id(pottery)}],
        "shared": shared,
        "threads": [
            {"name": "a", "samples": {**samples, "stack": [1, 0]}},
            {"name": "b", "samples": {**samples, "stack": [2, 1]}},
        ],
    }
    done = run("stackcollapse", stdin=json.dumps(document))
    assert stacks(done.out) == {
        "a;main;glaze": 1_500_000,
        "a;main": 2_000_000,
        "b;main;[unknown]": 1_500_000,
        "b;main;glaze": 2_000_000,
    }
    assert "lead nowhere" in done.err


class Capture:
    """Writes a .syscap file with Sysprof's own library."""

    def __init__(self, path):
        self.library, self.path = ctypes.CDLL(library("sysprof-4")), path
        self.writer = self.make("capture_writer_new", bytes(path), c_size_t(0))

    def make(self, name, *args):
        function = getattr(self.library, f"sysprof_{name}")
        function.restype = c_void_p
        return c_void_p(function(*args))

    def add(self, kind, time, pid, *args):
        add = getattr(self.library, f"sysprof_capture_writer_add_{kind}")
        assert add(self.writer, c_int64(time), 0, pid, *args) & 1

    def program(self, time, pid, path):
        self.add("process", time, pid, bytes(path) + b" --cone 6")
        place = map(c_uint64, (BASE + 0x1000, BASE + 0x2000, 0x1000, path.stat().st_ino))
        self.add("map", time, pid, *place, bytes(path))

    def sample(self, time, pid, *addresses):
        self.add("sample", time, pid, pid, (c_uint64 * len(addresses))(*addresses), len(addresses))

    def embed_symbols(self):
        source = self.make("symbols_source_new")
        self.library.sysprof_symbols_source_set_user_only(source, 1)
        self.library.sysprof_source_set_writer(source, self.writer)
        reader = self.make("capture_writer_create_reader", self.writer)
        self.library.sysprof_source_supplement(source, reader)

    def close(self):
        self.library.sysprof_capture_writer_flush(self.writer)
        self.library.sysprof_capture_writer_unref(self.writer)
        return self.path.read_bytes()


@pytest.mark.parametrize("embedded", [False, True], ids=["binaries", "embedded symbols"])
def test_sysprof(pottery, tmp_path, embedded):
    program = shutil.copy(pottery, tmp_path / "kiln")
    at = {name: BASE + address for name, address in symbols(program).items()}
    capture = Capture(tmp_path / "kiln.syscap")
    capture.sample(10**9, 7, USER, at["fire"], at["main"] + 1)
    capture.program(2 * 10**9, 7, program)
    kallsyms = gzip.compress(b"ffffffff81000100 T vfs_read\nffffffff81000200 T vfs_write\n")
    capture.add("file", 1, -1, b"/proc/kallsyms.gz", True, kallsyms, c_size_t(len(kallsyms)))
    capture.sample(4 * 10**9, 7, KERNEL, 0xFFFFFFFF81000110, USER, at["glaze"], at["main"] + 1)
    script = capture.make("capture_writer_add_jitmap", capture.writer, b"draw (kiln.js)").value
    capture.sample(5 * 10**9, 7, script, at["main"] + 1)
    if embedded:
        capture.embed_symbols()
        program.unlink()
    else:
        capture.sample(6 * 10**9, 8, USER, at["fire"], at["main"] + 1)
        capture.add("fork", 3 * 10**9, 7, 8)
    data = capture.close()
    expected = {
        "kiln;main;fire": 1 if embedded else 2,
        "kiln;main;glaze;vfs_read": 1,
        "kiln;main;draw (kiln.js)": 1,
    }
    for form in data, gzip.compress(data):
        done = run("stackcollapse", stdin=form)
        assert (stacks(done.out), done.err) == (expected, "")
    window = run("stackcollapse", "--from", "2.5s", "--to", "3.5s", stdin=data)
    assert window.out == "kiln;main;glaze;vfs_read 1\n"
    assert "cut short" in run("stackcollapse", stdin=data[:-9]).err


def test_sysprofs_allocations(pottery, tmp_path):
    stack = (c_uint64 * 1)(BASE + symbols(pottery)["stock"] + 1)
    capture = Capture(tmp_path / "kiln.syscap")
    capture.program(1, 7, pottery)
    for time, size in enumerate([100, 0, 28], 2):
        capture.add("allocation_copy", time, 7, 7, c_uint64(4096), c_int64(size), stack, 1)
    assert run("stackcollapse", stdin=capture.close()).out == "pottery;stock 128\n"


@pytest.mark.parametrize("placed", [True, False], ids=["mapped", "as jemalloc_pprof writes"])
def test_pprof_with_only_addresses(pottery, placed):
    at = symbols(pottery)
    place = {2: BASE + 0x1000, 3: BASE + 0x2000, 4: 0x1000} if placed else {}

    def profile(identity, *samples):
        return message(
            (1, {1: 1, 2: 2}),
            *((2, sample) for sample in samples),
            (3, {1: 1, 5: 3, 6: 4, **place}),
            *((4, {1: n, 2: 1, 3: BASE * placed + at[f]}) for n, f in [(1, "stock"), (2, "main")]),
            *((6, text.encode()) for text in ["", "inuse_space", "bytes", str(pottery), identity]),
        )

    good = {1: b"\1\2", 2: 4096}
    done = run("stackcollapse", stdin=profile(build_id(pottery), good))
    assert (done.out, done.err) == ("main;stock 4096\n", "")
    done = run("stackcollapse", stdin=profile("", good))
    assert done.out == "main;stock 4096\n" and "no build id" in done.err
    done = run("stackcollapse", stdin=profile("0123456789abcdef", good))
    assert done.out == "[pottery];[pottery] 4096\n" and "refused" in done.err
    done = run("stackcollapse", stdin=profile("", good, {1: b"\x09\2", 2: 1}, {1: 1}))
    assert done.out == "main;[unknown] 1\nmain;stock 4096\n"
    assert "profile lacks" in done.err and "1 of 3 samples" in done.err
