"""Finding binaries and debug files, refusing the wrong ones, and surviving damaged ones."""

import functools
import http.server
import os
import random
import shutil
import subprocess
import threading
from types import SimpleNamespace

import pytest
from kit import run
from symbol_kit import DRIVERS, build_id, build_inlined, functions, lookup, matching, record, tool

CHAIN = "outer;middle;inner"


def split_off(folder, *flags):
    whole = build_inlined(folder / "whole", "-g", *flags)
    tool("objcopy", "--only-keep-debug", whole, folder / "debug")
    tool("objcopy", "--strip-all", whole, folder / "stripped")
    parts = {name: folder / name for name in ("whole", "debug", "stripped")}
    return SimpleNamespace(**parts, hot=functions(whole)["outer"])


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    parts = split_off(tmp_path_factory.mktemp("ours"), "-Wl,--build-id")
    parts.id = build_id(parts.whole)
    parts.by_id = f".build-id/{parts.id[:2]}/{parts.id[2:]}"
    return parts


@pytest.fixture(scope="module")
def other(tmp_path_factory):
    return split_off(tmp_path_factory.mktemp("other"), "-O1", "-Wl,--build-id")


def put(source, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, path)
    return path


def link_to(binary, debug_file):
    tool("objcopy", f"--add-gnu-debuglink={debug_file}", binary)


def test_each_lack_has_its_remedy(ours, tmp_path):
    stripped = lookup(ours.stripped, addresses=ours.hot)
    assert stripped.chains == {"[stripped]"} and stripped.status == "stripped"
    assert "is stripped" in stripped.advice
    tool("objcopy", "--strip-debug", ours.whole, tmp_path / "a")
    plain = lookup(tmp_path / "a", addresses=ours.hot)
    assert plain.chains == {"outer"} and plain.status == "no-debug-info"
    assert lookup(tmp_path / "a", "--no-inline", addresses=ours.hot).status == "complete"
    absent = lookup(tmp_path / "gone", addresses=ours.hot)
    assert (
        absent.chains == {"[gone]"}
        and absent.status == "missing"
        and "was not found" in absent.advice
    )


@pytest.mark.parametrize("option", ["--symfs", "--debug-dir", "--kallsyms"])
def test_option_that_names_nothing(option, tmp_path):
    done = run("stackrecord", "-o", "-", option, tmp_path / "typo", "--", "true", status=None)
    assert done.returncode and f"{option} {tmp_path}/typo: No such file" in done.err


@pytest.mark.parametrize("place", ["bin/app.dbg", "bin/.debug/app.dbg", "given/app.dbg"])
def test_debug_link(ours, place, tmp_path):
    binary = put(ours.stripped, tmp_path / "bin/app")
    link_to(binary, put(ours.debug, tmp_path / place))
    (tmp_path / "given").mkdir(exist_ok=True)
    found = lookup(binary, "--debug-dir", tmp_path / "given", addresses=ours.hot)
    assert CHAIN in found.chains and found.status == "complete"


def test_debug_link_without_build_id_goes_by_checksum(tmp_path):
    parts = split_off(tmp_path, "-Wl,--build-id=none")
    link_to(parts.stripped, parts.debug)
    assert CHAIN in lookup(parts.stripped, addresses=parts.hot).chains
    parts.debug.write_bytes(parts.debug.read_bytes() + b"\0")
    found = lookup(parts.stripped, addresses=parts.hot)
    assert found.status == "stripped refused" and "checksum" in found.advice


def test_build_id_folders(ours, tmp_path):
    put(ours.debug, tmp_path / f"usr/lib/debug/{ours.by_id}.debug")
    assert (
        CHAIN
        in lookup(
            ours.stripped, "--symfs", tmp_path, "--build-id", ours.id, addresses=ours.hot
        ).chains
    )
    done = record(ours.stripped, options=["--debug-dir", tmp_path / "usr/lib/debug"])
    assert matching(done.stacks, f";main;{CHAIN}") > 90


def test_debug_file_of_another_build_is_refused(ours, other, tmp_path):
    binary = put(ours.stripped, tmp_path / "app")
    link_to(binary, put(other.debug, tmp_path / "app.dbg"))
    done = record(binary)
    assert matching(done.stacks, "outer") == 0
    assert (
        f"app.dbg was refused: its build id is {build_id(other.whole)}, not {ours.id}" in done.err
    )


def test_rebuilt_binary_is_refused_and_its_copy_found(ours, other, tmp_path):
    binary = put(other.whole, tmp_path / "app")
    ask = functools.partial(lookup, binary, "--build-id", ours.id, addresses=ours.hot)
    refused = ask()
    assert refused.chains == {"[app]"} and refused.status == "mismatch refused"
    assert ours.id in refused.advice

    put(ours.whole, tmp_path / "symfs" / binary.relative_to("/"))
    put(ours.whole, tmp_path / "flat/app")
    put(ours.debug, tmp_path / f"only-debug/{ours.by_id}.debug")
    put(ours.whole, tmp_path / f"home/.debug/{ours.by_id}/elf")
    for found in [
        ask("--symfs", tmp_path / "symfs"),
        ask("--symfs", tmp_path / "flat"),
        ask("--debug-dir", tmp_path / "flat"),
        ask("--debug-dir", tmp_path / "only-debug"),
        ask(env={"HOME": tmp_path / "home"}),
    ]:
        assert CHAIN in found.chains and found.status == "complete"


def test_deleted_file_is_not_taken_for_its_successor(ours):
    assert lookup(f"{ours.whole} (deleted)", addresses=ours.hot).status == "mismatch refused"
    found = lookup(f"{ours.whole} (deleted)", "--build-id", ours.id, addresses=ours.hot)
    assert CHAIN in found.chains


@pytest.mark.parametrize("linker", ["bfd", "lld", "mold"])
def test_recording_is_drawn_from_a_debug_file_alone(linker, tmp_path):
    tool(f"ld.{linker}", "--version")
    parts = split_off(tmp_path, f"-fuse-ld={linker}", "-Wl,--build-id")
    run("stackrecord", "-o", tmp_path / "perf.data", "--", parts.stripped)
    put(parts.debug, tmp_path / "laptop/stripped.debug")
    parts.stripped.unlink()
    done = run("stackcollapse", "--debug-dir", tmp_path / "laptop", tmp_path / "perf.data")
    assert f";main;{CHAIN} " in done.out


def test_links_in_symfs_stay_inside_it(ours, tmp_path):
    put(ours.whole, tmp_path / "usr/lib/app.1")
    (tmp_path / "lib").symlink_to("/usr/lib")
    (tmp_path / "usr/lib/app").symlink_to("../../../../lib/app.1")
    (tmp_path / "usr/lib/loop").symlink_to("loop")
    assert CHAIN in lookup("/lib/app", "--symfs", tmp_path, addresses=ours.hot).chains
    assert "symbolic links" in lookup("/lib/loop", "--symfs", tmp_path).advice


def test_mini_debug_info(ours, tmp_path):
    tool("objcopy", "-S", "--keep-symbol=outer", ours.debug, tmp_path / "mini")
    tool("xz", tmp_path / "mini")
    section = f"--add-section=.gnu_debugdata={tmp_path}/mini.xz"
    tool("objcopy", section, ours.stripped, tmp_path / "a")
    found = lookup(tmp_path / "a", addresses=ours.hot)
    assert found.chains == {"outer"} and found.status == "no-debug-info"


@pytest.fixture
def server(tmp_path):
    """A debuginfod server on loopback: a folder of files is all that the protocol needs."""
    asked = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            asked.append(self.path)

    handler = functools.partial(Handler, directory=tmp_path / "served")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as listener:
        threading.Thread(target=listener.serve_forever, args=[0.02]).start()
        url = f"http://127.0.0.1:{listener.server_port}"
        settings = {"DEBUGINFOD_URLS": url, "DEBUGINFOD_CACHE_PATH": str(tmp_path / "cache")}
        settings["LSAN_OPTIONS"] = os.environ["LSAN_OPTIONS"]
        yield SimpleNamespace(folder=tmp_path / "served/buildid", asked=asked, settings=settings)
        listener.shutdown()


def test_debuginfod(ours, other, server, tmp_path):
    put(ours.debug, server.folder / ours.id / "debuginfo")
    put(ours.stripped, server.folder / ours.id / "executable")
    without = {**server.settings, "DEBUGINFOD_URLS": ""}
    assert lookup(ours.stripped, addresses=ours.hot, env=without).status == "stripped"
    assert lookup(ours.whole, addresses=ours.hot, env=server.settings).status == "complete"
    assert not server.asked

    found = lookup(ours.stripped, addresses=ours.hot, env=server.settings)
    if "libdebuginfod is not installed" in found.advice:
        pytest.skip("libdebuginfod is not installed")
    assert CHAIN in found.chains and server.asked == [f"/buildid/{ours.id}/debuginfo"]
    absent = [tmp_path / "gone", "--build-id", ours.id]
    assert CHAIN in lookup(*absent, addresses=ours.hot, env=server.settings).chains

    put(ours.debug, server.folder / build_id(other.whole) / "debuginfo")
    assert lookup(other.stripped, env=server.settings).status == "stripped refused"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can make another user's link")
def test_root_does_not_follow_another_users_link(ours, tmp_path):
    put(ours.whole, tmp_path / "real/app")
    for link, target, path in [("app", "real/app", "app"), ("folder", "real", "folder/app")]:
        (tmp_path / link).symlink_to(target)
        assert CHAIN in lookup(tmp_path / path, addresses=ours.hot).chains
        os.lchown(tmp_path / link, 65534, 65534)
        found = lookup(tmp_path / path, addresses=ours.hot)
        assert found.chains == {"[app]"} and "another user's symbolic link" in found.advice
        assert (
            CHAIN in lookup(tmp_path / path, addresses=ours.hot, env={"SUDO_UID": "65534"}).chains
        )


def test_what_is_not_an_elf_file(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert lookup(tmp_path / "pipe", timeout=20).status == "missing"
    assert lookup(tmp_path).status == "missing"
    for content in [b"", b"#!/bin/sh\n" * 20, b"\x7fELF\2\1\1"]:
        (tmp_path / "a").write_bytes(content)
        found = lookup(tmp_path / "a", addresses=[0x1000])
        assert found.status == "corrupt" and "not an ELF file" in found.advice


def test_cut_files_say_so(ours, tmp_path):
    whole = ours.whole.read_bytes()
    for size in range(64, len(whole), len(whole) // 12):
        (tmp_path / "a").write_bytes(whole[:size])
        found = lookup(tmp_path / "a", addresses=ours.hot)
        assert found.status == "corrupt" and "cut short or damaged" in found.advice, size


@pytest.mark.parametrize("section", ["info", "abbrev", "line", "str", "rnglists"])
def test_damaged_debug_info_says_so(section, tmp_path):
    binary = build_inlined(tmp_path / "a", "-gdwarf-5")
    tool("objcopy", f"--dump-section=.debug_{section}={tmp_path}/part", binary)
    os.truncate(tmp_path / "part", 9)
    tool("objcopy", f"--update-section=.debug_{section}={tmp_path}/part", binary)
    found = lookup(binary, addresses=functions(binary)["outer"])
    assert found.status == "partial" and "damaged" in found.advice
    assert all(frames[-1][0] == "outer" for frames in found.frames)


def test_scrambled_files_never_crash(ours, tmp_path):
    chance, whole = random.Random(7), ours.whole.read_bytes()
    filled = [at for at in range(len(whole)) if any(whole[max(at - 8, 0) : at + 8])]
    statuses = set()
    for _ in range(60):
        data = bytearray(whole)
        for at in chance.sample(filled, chance.choice([3, 30, 300])):
            data[at] = chance.choice([0, 0xFF, 0x80, chance.randrange(256)])
        (tmp_path / "a").write_bytes(data)
        done = run("driver_symbols_lookup", "--list", tmp_path / "a", bin_dir=DRIVERS)
        statuses.add(done.out.splitlines()[-1].split(":")[0])
    assert {"corrupt", "partial"} <= statuses


@pytest.mark.parametrize("emptied", [True, False])
def test_file_that_is_overwritten_while_in_use(ours, other, emptied, tmp_path):
    binary = put(ours.whole, tmp_path / "a")
    command = [DRIVERS / "driver_symbols_lookup", binary]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as ask:
        print("0", file=ask.stdin, flush=True)
        assert ask.stdout.readline().startswith("[a]")
        binary.write_bytes(b"" if emptied else other.whole.read_bytes())
        out, _ = ask.communicate(f"{ours.hot[0]:x}\n")
    assert ask.returncode == 0 and f"corrupt: {binary} was overwritten" in out
