"""Inlined frames and lines, from what each compiler and linker makes."""

import os
import re
import shutil

import pytest
from kit import PROGRAMS, compile_program, need, run
from symbol_kit import build_inlined, functions, lookup, matching, record, tool

CHAIN = "outer;middle;inner"


def source_line(mark):
    lines = (PROGRAMS / "inlined.c").read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if f"/* {mark} */" in line)


def spread(binary, limit=3000):
    """Addresses all over the functions of a binary."""
    every = sorted({address for span in functions(binary).values() for address in span})
    return every[:: len(every) // limit + 1]


def llvm_frames(binary, addresses):
    stdin = "".join(f"{address:#x}\n" for address in addresses)
    text = tool("llvm-symbolizer", "--no-demangle", f"--obj={binary}", stdin=stdin)
    blocks = [block.split("\n") for block in text.strip().split("\n\n")]
    return [list(zip(lines[::2], lines[1::2])) for lines in blocks]


def readable(names):
    """Stored names as profiles show them, by way of the reader of perf's text."""
    text = "".join(f"p{i} 1 1.0: 1 cpu-clock:\n\t1 {n} (m)\n\n" for i, n in enumerate(names))
    rows = re.findall(r"(?m)^p(\d+);(.*) 1$", run("stackcollapse-perf", stdin=text).out)
    return {names[int(index)]: name for index, name in rows}


def place(text):
    file, line = re.match(r"(.*?):(\d+)(:\d+)?$", text).group(1, 2)
    return (os.path.normpath(file), line) if line != "0" else None


def assert_agrees_with_llvm(binary, reference=None):
    addresses = spread(binary)
    ours = lookup(binary, addresses=addresses)
    theirs = llvm_frames(reference or binary, addresses)
    names = readable(sorted({name for frames in theirs for name, _ in frames[:-1]}))
    assert sum(len(frames) > 1 for frames in theirs) > 20
    assert len(ours.frames) == len(addresses) == len(theirs)
    for address, got, want in zip(addresses, ours.frames, theirs):
        where = (hex(address), got, want)
        assert [place(at) for _, at in got] == [place(at) for _, at in want], where
        for (name, _), (stored, _) in zip(got[:-1], want[:-1]):
            # Without a linkage name, LLVM gives the last part alone.
            name = name.replace(";", ":")
            assert name == names[stored] or name.endswith("::" + names[stored]), where
    return ours


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize(
    "flags",
    [
        "-gdwarf-4",
        "-gdwarf-5",
        "-gdwarf-2",
        "-gdwarf-5 -gdwarf64",
        "-g -gz=zlib",
        "-g -flto",
        "-g -no-pie",
        "-gdwarf-4 -ffunction-sections -Wl,--gc-sections -fuse-ld=gold",
        "-gdwarf-4 -ffunction-sections -Wl,--gc-sections -fuse-ld=bfd",
        "-gdwarf-5 -ffunction-sections -Wl,--gc-sections -fuse-ld=lld",
        "-gdwarf-5 -ffunction-sections -Wl,--gc-sections -fuse-ld=mold",
    ],
)
def test_c_agrees_with_llvm(compiler, flags, tmp_path):
    need(*(f"ld.{linker}" for linker in re.findall(r"-fuse-ld=(\w+)", flags)))
    if compiler == "clang" and "-flto" in flags:
        need("ld.lld")
        flags += " -fuse-ld=lld"
    ours = assert_agrees_with_llvm(build_inlined(tmp_path / "a", *flags.split(), compiler=compiler))
    assert CHAIN in ours.chains


def test_aarch64_agrees_with_llvm(tmp_path):
    binary = build_inlined(tmp_path / "a", "-g", compiler="aarch64-linux-gnu-gcc")
    assert CHAIN in assert_agrees_with_llvm(binary).chains
    stubs = re.findall(r"(?m)^(\w+) <(\w+@plt)>:", tool("aarch64-linux-gnu-objdump", "-d", binary))
    found = lookup(binary, addresses=[int(address, 16) + 4 for address, _ in stubs])
    assert stubs and [frames[0][0] for frames in found.frames] == [name for _, name in stubs]


def test_zstd_and_old_style_sections(tmp_path):
    plain = build_inlined(tmp_path / "plain", "-g")
    for method, mark in [("zstd", "ZSTD"), ("zlib-gnu", ".zdebug_info")]:
        if method not in tool("objcopy", "--help"):
            pytest.skip(f"objcopy cannot compress with {method}")
        tool("objcopy", f"--compress-debug-sections={method}", plain, tmp_path / method)
        assert mark in tool("readelf", "-tW", tmp_path / method)
        assert CHAIN in assert_agrees_with_llvm(tmp_path / method, plain).chains


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_cpp_agrees_with_llvm(compiler, tmp_path):
    binary = compile_program("inlined.cpp", tmp_path / "a", "-g", compiler=compiler)
    chains = assert_agrees_with_llvm(binary).chains
    assert "main;shop::Basket::fill;shop::(anonymous namespace)::weigh" in chains
    assert any(re.search(r";shop::rank[^;]*::operator\(\)$", chain) for chain in chains)


@pytest.mark.parametrize(
    "flags",
    ["-Cdebuginfo=2", "-Cdebuginfo=1 -Csymbol-mangling-version=v0", "-Cdebuginfo=line-tables-only"],
)
def test_async_rust_has_full_paths(flags, tmp_path):
    binary = compile_program("asynchronous.rs", tmp_path / "a", *flags.split())
    assert_agrees_with_llvm(binary)
    weights = record(binary).stacks
    path = r";asynchronous::serve::\{[^;]*;asynchronous::shelf::store::\{"
    assert matching(weights, path) > 90
    assert matching(weights, r"::store::\{[^;]*;asynchronous::shelf::mix(;|$)") > 50
    assert matching(weights, r";\{|;_ZN|;_R") == 0


def split_build(folder, compiler, version):
    """Returns the binary, and the frames of one with the same code and ordinary DWARF."""
    flags = [f"-gdwarf-{version}", "-O2", "-ffunction-sections"]
    sources = [PROGRAMS / "inlined_second.c", PROGRAMS / "inlined.c"]
    tool(compiler, *flags, *sources, "-o", "whole", cwd=folder)
    tool(compiler, *flags, "-gsplit-dwarf", "-c", *sources, cwd=folder)
    tool(compiler, "inlined_second.o", "inlined.o", "-o", "split", cwd=folder)
    want = lookup(folder / "whole", addresses=spread(folder / "whole"))
    assert CHAIN in want.chains and "from_second_unit;scramble" in want.chains
    return folder / "split", want.frames


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("version", [4, 5])
def test_split_dwarf(compiler, version, tmp_path):
    binary, want = split_build(tmp_path, compiler, version)
    addresses = spread(binary)
    assert lookup(binary, addresses=addresses).frames == want

    # LLVM's packager does not finish on gcc's DWARF 5, and binutils' knows only version 4.
    packager = "dwp" if version == 4 else "llvm-dwp" if compiler == "clang" else None
    if packager:
        tool(packager, "inlined.dwo", "inlined_second.dwo", "-o", "package", cwd=tmp_path)
    moved = tmp_path / "moved"
    moved.mkdir()
    for part in tmp_path.glob("*.dwo"):
        shutil.move(part, moved)
    lacking = lookup(binary, addresses=addresses)
    assert lacking.status == "partial" and ".dwo, among others, was not found" in lacking.advice
    assert "outer" in lacking.chains
    assert lookup(binary, "--debug-dir", moved, addresses=addresses).frames == want
    if packager:
        (tmp_path / "package").rename(f"{binary}.dwp")
        assert lookup(binary, addresses=addresses).frames == want


def test_dwo_of_another_build_is_refused(tmp_path):
    binary, _ = split_build(tmp_path, "gcc", 5)
    tool("gcc", "-O1", "-g", "-gsplit-dwarf", "-c", PROGRAMS / "inlined.c", cwd=tmp_path)
    found = lookup(binary, addresses=functions(binary)["outer"])
    assert found.chains == {"outer"} and "inlined.dwo is from another build" in found.advice


@pytest.mark.parametrize("kind", ["packed", "unpacked"])
def test_rust_split_debug_info(kind, tmp_path):
    binary = compile_program("asynchronous.rs", tmp_path / "a", "-g", f"-Csplit-debuginfo={kind}")
    assert list(tmp_path.glob("*.dwp" if kind == "packed" else "*.dwo"))
    main = next(span for name, span in functions(binary).items() if "asynchronous4main" in name)
    found = lookup(binary, addresses=main)
    assert found.status == "complete"
    assert any(re.search(r"::store::.*;asynchronous::shelf::mix$", c) for c in found.chains)


@pytest.mark.parametrize("flags", [[], ["--dwarf-5"]])
def test_debug_info_shared_by_dwz(flags, tmp_path):
    plain = compile_program("inlined.cpp", tmp_path / "plain", "-g")
    want = lookup(plain, addresses=spread(plain)).frames
    copies = [shutil.copy(plain, tmp_path / name) for name in "ab"]
    tool("dwz", *flags, "-m", tmp_path / "common", *copies)
    assert lookup(copies[0], addresses=spread(plain)).frames == want
    (tmp_path / "common").unlink()
    lacking = lookup(copies[0], addresses=spread(plain))
    assert lacking.status == "partial" and "dwz" in lacking.advice


def test_32_bit_binary(tmp_path):
    source = tmp_path / "small.c"
    source.write_text(
        "volatile int v; static inline void in(void) { v++; }\nvoid _start(void) { in(); }\n"
    )
    tool("cc", "-m32", "-O2", "-g", "-gz", "-nostdlib", "-static", source, "-o", tmp_path / "a")
    assert "_start;in" in lookup(tmp_path / "a", addresses=spread(tmp_path / "a")).chains


def test_lines_and_no_inline(tmp_path):
    binary = build_inlined(tmp_path / "a", "-g")
    assert matching(record(binary).stacks, f";main;{CHAIN}(;|$)") > 90
    calls = [f"inlined.c:{source_line(mark)}" for mark in ("calls middle", "calls inner")]
    lines = rf";outer:{calls[0]};middle:{calls[1]};inner:inlined.c:{source_line('hot')}(;|$)"
    assert matching(record(binary, options=["--lines"]).stacks, lines) > 50
    plain = record(binary, options=["--no-inline"]).stacks
    assert matching(plain, ";main;outer(;|$)") > 90 and matching(plain, ";middle") == 0
    both = lookup(binary, "--no-inline", "--lines", addresses=functions(binary)["outer"])
    assert f"outer:{calls[0]}" in both.chains and not any(";" in c for c in both.chains)


def test_listing_agrees_with_lookup(tmp_path):
    binary = build_inlined(tmp_path / "a", "-g")
    rows = [
        (k, range(int(a, 16), int(b, 16)), v) for k, a, b, v in lookup(binary, "--list").frames[0]
    ]
    outer = functions(binary)["outer"]
    assert ("function", outer, "outer") in rows
    for address, frames in zip(outer, lookup(binary, addresses=outer).frames):
        here = [(kind, value) for kind, span, value in rows if address in span]
        inlined = [("inlined", name) for name, _ in frames[:-1]]
        assert sorted(here) == sorted([("function", "outer"), ("line", frames[0][1]), *inlined])
