"""--heap with every kind of allocator and of linking, for a command and attached."""

import re
import subprocess

import pytest
from heap_kit import MIB, answer, ask, attached, mib_by_leaf, read, record, running
from kit import BUILD, EXAMPLES, PROGRAMS, compile_program, need, run, share, weight_under
from probes import need_to_trace_siblings
from pytest import approx
from remedy_kit import cured

SHARED = {
    "glibc": None,
    "jemalloc": "libjemalloc.so.2",
    "tcmalloc": "libtcmalloc_minimal.so.4",
    "mimalloc": "libmimalloc.so.2",
}


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def library(name):
    need("cc")
    path = subprocess.check_output(["cc", f"-print-file-name={name}"], text=True).strip()
    if path == name:
        pytest.skip(f"{name} is not installed")
    return path


def linked_with(allocator):
    return ["-Wl,--no-as-needed", library(SHARED[allocator])] if SHARED[allocator] else []


def summary(said):
    """Without the warnings, which are given at once and again as notes."""
    return re.sub(r"(?m)^flamegraph: warning: .*\n", "", said)


def check_new(weights):
    assert weight_under(weights, "keep_array") == 3 * MIB
    assert weight_under(weights, "keep_aligned") == 2 * MIB
    assert weight_under(weights, "keep_small") == approx(8_000_000, rel=0.15)
    assert weight_under(weights, "keep_nothing") < 10_000


@pytest.mark.parametrize("allocator", SHARED)
def test_new_counts_once_and_still_throws(allocator, tmp_path):
    need_to_trace_siblings()
    # Debian's mimalloc is compiled as C, and aborts instead.
    flags = ["-std=c++17", *["-DCANNOT_THROW"] * (allocator == "mimalloc")]
    program = compile_program("heap_new.cpp", tmp_path / "new", *flags, *linked_with(allocator))
    done = record(program, flags=["--heap", "--sample-bytes", "4K"])
    check_new(done.weights)
    assert "cannot be hooked" not in done.err
    with running(program, "serve") as server:
        ask(server, "+")
        with attached(server.pid, "--sample-bytes", "4K") as recorder:
            ask(server, "+")
        ask(server, "+")
    check_new(recorder.weights)


FORMS = "malloc calloc realloc reallocarray aligned_alloc memalign posix_memalign valloc pvalloc"


@pytest.mark.parametrize("allocator", ["glibc", "tcmalloc", "mimalloc", "static", "static-pie"])
def test_every_form_of_allocation(allocator, tmp_path):
    flags = linked_with(allocator) if allocator in SHARED else [f"-{allocator}", "-w"]
    program = compile_program("heap.c", tmp_path / "heap", *flags)
    expected = {f"by_{name}": size for size, name in enumerate(FORMS.split(), 1)}
    # The last is a block that realloc() failed to grow.
    lenient = ["any errno"] * (allocator == "mimalloc")
    assert mib_by_leaf(record(program, "forms", *lenient).weights) == {**expected, "late": 20}


@pytest.mark.parametrize("flags", [[], ["-static"]])
def test_musl(flags, tmp_path):
    need_to_trace_siblings()
    program = compile_program(EXAMPLES / "leak.c", tmp_path / "leak", *flags, compiler="musl-gcc")
    weights = record(program, 20000, flags=["--heap", "--sample-bytes", "1K"]).weights
    assert weight_under(weights, "remember_session") == approx(4_000_000, rel=0.1)
    assert weight_under(weights, "render_reply") == 0


RUST = {
    "glibc": lambda: [],
    "jemalloc shared": lambda: ["--cfg=jemalloc", f"-Clink-arg={library('libjemalloc.so.2')}"],
    "jemalloc linked in": lambda: [
        "--cfg=jemalloc",
        f"-Clink-args={library('libjemalloc_pic.a')} -lm -lc",
    ],
    "mimalloc": lambda: ["--cfg=mimalloc", f"-Clink-arg={library('libmimalloc.so.2')}"],
}


@pytest.mark.parametrize("allocator", RUST)
def test_a_rust_daemon_that_leaks_one_block_in_twenty(allocator, unprivileged):
    need_to_trace_siblings(unprivileged.prefix)
    program = compile_program("leaky_daemon.rs", unprivileged.folder / "d", *RUST[allocator]())
    with running(*unprivileged.prefix, program) as server:
        answer(server, 1000)
        with attached(server.pid, "--sample-bytes", "4K", **unprivileged.how) as recorder:
            [leaked] = answer(server, 100_000)
    assert weight_under(recorder.weights, "leaky_daemon::send_reply") == approx(leaked, rel=0.15)
    assert share(recorder.weights, "leaky_daemon::send_reply") > 90
    assert weight_under(recorder.weights, "[truncated]") == 0
    assert "global_allocator" not in recorder.err


@pytest.mark.slow
def test_jemalloc_under_its_crates_names_and_without_any(tmp_path):
    need("objcopy", "strip")
    linked = compile_program("leaky_daemon.rs", tmp_path / "d", *RUST["jemalloc linked in"]())
    renamed = [f"--redefine-sym={name}=_rjem_{name}" for name in ("mallocx", "rallocx", "sdallocx")]
    subprocess.run(["objcopy", *renamed, linked], check=True)
    done = record(linked, stdin="100000\n", flags=["--heap", "--sample-bytes", "4K"])
    assert weight_under(done.weights, "leaky_daemon::send_reply") == approx(int(done.out), rel=0.15)
    subprocess.run(["strip", linked], check=True)
    stripped = run("flamegraph", "--heap", "--", linked, stdin="10\n", status=None)
    cured("KEEP_SYMBOLS", "jemalloc is linked in", summary(stripped.err), done.err)


@pytest.mark.parametrize("kind", [[], ["-shared", "-fPIC"]])
def test_a_malloc_of_the_programs_own(kind, tmp_path):
    own = PROGRAMS / "heap_own_malloc.c"
    if kind:
        own = compile_program(own, tmp_path / "own.so", "-fno-builtin", *kind)
    flags = ["-fno-builtin", "-Wl,--no-as-needed", own]
    program = compile_program("heap.c", tmp_path / "own", *flags)
    weights = record(program, "phases", flags=["--heap=total"]).weights
    assert mib_by_leaf(weights) == {"early": 60, "late": 20}


@pytest.mark.slow
def test_an_allocator_written_in_rust(tmp_path):
    flags = ["--cfg=own_allocator", "--crate-type=rlib", "--crate-name=allocator", "-Adead_code"]
    crate = compile_program("growing_map.rs", tmp_path / "liballocator.rlib", *flags)
    flags = ["--cfg=allocator_crate", "--extern", f"allocator={crate}"]
    done = record(compile_program("growing_map.rs", tmp_path / "growing_map", *flags))
    assert weight_under(done.weights, "growing_map::remember") == approx(int(done.out), rel=0.1)
    assert "#[global_allocator] that is written in Rust" in done.err


def test_a_plugin_that_binds_to_its_own_libraries(tmp_path):
    plugin = compile_program("heap_plugin.c", tmp_path / "plugin.so", "-shared", "-fPIC")
    program = compile_program("heap.c", tmp_path / "heap")
    assert mib_by_leaf(record(program, "deepbind", plugin).weights) == {"hold": 1}


def test_an_allocator_that_is_loaded_late_is_named(tmp_path):
    own = ["-shared", "-fPIC", "-Wl,-Bsymbolic", "-fno-builtin", PROGRAMS / "heap_own_malloc.c"]
    plugin = compile_program("heap_plugin.c", tmp_path / "plugin.so", *own)
    program = compile_program("heap.c", tmp_path / "heap")
    before = summary(record(program, "plugins", plugin).err)
    need_to_trace_siblings()
    with running(program, "serve", plugin) as server:
        ask(server, "l")
        with attached(server.pid) as recorder:
            ask(server, "l")
    cured("ATTACH_ONCE_LOADED", "plugin.so was loaded late", before, recorder.err)
    assert mib_by_leaf(recorder.weights) == {"hold": 1}


def test_what_a_librarys_constructor_allocates(tmp_path):
    flags = ["-shared", "-fPIC", "-Wl,-init,plugin_run"]
    early = compile_program("heap_plugin.c", tmp_path / "early.so", *flags)
    program = compile_program("heap.c", tmp_path / "heap", "-Wl,--no-as-needed", early)
    assert mib_by_leaf(record(program).weights) == {"hold": 1}


def test_a_program_with_address_sanitizer_keeps_its_reports(tmp_path):
    flags = ["-fsanitize=address", "-fno-omit-frame-pointer", "-DCANNOT_THROW", "-std=c++17"]
    program = compile_program("heap_new.cpp", tmp_path / "new", *flags)
    graph = ["--heap", "--sample-bytes", "4K", "--", program]
    command = [BUILD / "bin" / "flamegraph", *graph]
    said = subprocess.run(command, capture_output=True, text=True).stderr
    assert re.search(r"leak of 3145728 byte.*\n(.*\n){1,4}.* in keep_array", said)
    check_new(read("flamegraph.svg"))


def test_static_programs_that_the_command_starts(tmp_path):
    need_to_trace_siblings()
    program = compile_program("heap.c", tmp_path / "heap", "-static", "-w")
    done = record("sh", "-c", '"$0" phases; "$0" execs "$0" phases; exec "$0" phases', program)
    assert mib_by_leaf(done.weights) == {"late": 60} and "left out" not in done.err


def test_a_stripped_static_program_is_explained(tmp_path):
    program = compile_program(EXAMPLES / "leak.c", tmp_path / "leak", "-static", "-s")
    done = run("flamegraph", "--heap", "--", program, 10, status=1)
    assert "symbols were stripped" in done.err and "served 10" in done.out


def test_a_command_that_sets_a_seccomp_filter_is_shown_as_it_was(tmp_path):
    done = record(compile_program("heap.c", tmp_path / "heap"), "filter", stdin="++")
    assert mib_by_leaf(done.weights) == {"in_child": 10} and "seccomp filter" in done.err


def test_memory_from_elsewhere_is_explained(tmp_path):
    program = compile_program("heap.c", tmp_path / "heap")
    done = run("flamegraph", "--heap", "--", program, "maps", status=None)
    assert "memory of heap did not come from malloc" in done.err


def test_instructions_are_as_long_as_objdump_says():
    need("objdump")
    listing = ["objdump", "-d", "--insn-width=15", "-j", ".text", library("libc.so.6")]
    text = subprocess.check_output(listing, text=True)
    if "x86-64" not in text[:200]:
        pytest.skip("this is not an x86-64 machine")
    # objdump shows fwait as a part of the next instruction.
    found = re.findall(r"(?m)^ +\w+:\t(?!9b)([0-9a-f ]+?) *\t(.*)", text)
    instructions = dict(found)
    lines = "".join(f"{code}\n" for code in instructions)
    said = run("driver_record_x86", stdin=lines, bin_dir=BUILD / "tests").out.splitlines()
    assert len(said) == len(instructions) > 10000
    for (code, words), line in zip(instructions.items(), said):
        is_relative = re.search(r"\(%rip\)|^(addr32 |bnd )?(j\w+|call|loop\w*) +[0-9a-f]", words)
        assert line == f"{len(code.split())} {int(bool(is_relative))}", (code, words)
