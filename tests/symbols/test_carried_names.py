"""The names that a saved recording brings with it, and downloads that must not hold it up."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import time
from types import SimpleNamespace

import pytest
from kit import BIN, need, run, stacks
from probes import need_kernel_stacks
from symbol_kit import build_id, build_inlined, functions, lookup, matching, tool

CHAIN = r";outer(:\S+)?;middle(:\S+)?;inner"


def fold(path, *options):
    done = run("stackcollapse", "--samples", *options, path)
    done.stacks = stacks(done.out)
    return done


def save(app, *options):
    run("stackrecord", *options, "-o", app.parent / "data", "--", app)
    return app.parent / "data"


@pytest.mark.parametrize("link", ["-Wl,--build-id", "-Wl,--build-id=none", "-no-pie"])
def test_names_outlive_the_binary(link, tmp_path):
    app = build_inlined(tmp_path / "app", "-g", link)
    data = save(app)
    variants = [[], ["--lines"], ["--no-inline"]]
    before = [fold(data, *options).out for options in variants]
    assert matching(stacks(before[0]), CHAIN) > 20 and "inner:inlined.c:" in before[1]

    # Into the same inode, as some builds do.
    app.write_bytes(build_inlined(tmp_path / "other", "-g", "-O0", link).read_bytes())
    assert [fold(data, *options).out for options in variants] == before
    app.unlink()
    assert [fold(data, *options).out for options in variants] == before
    assert "app" not in fold(data).err.replace(str(data), "")
    assert "inlined.c" in run("stackreport", "--annotate", "inner", data).out


def test_compressed_or_piped_files_carry_names(tmp_path):
    app = build_inlined(tmp_path / "app", "-g")
    data = save(app, "-z", 3)
    want = fold(data).out
    app.unlink()
    assert fold(data).out == want and matching(stacks(want), CHAIN) > 20
    assert run("stackcollapse", "--samples", stdin=data.read_bytes()).out == want


def test_better_symbols_win_under_any_file_name(tmp_path):
    (tmp_path / "builds/1234").mkdir(parents=True)
    whole = build_inlined(tmp_path / "builds/1234/artifact.bin", "-g", "-Wl,--build-id")
    build_inlined(tmp_path / "builds/app", "-g", "-O0", "-Wl,--build-id")
    tool("strip", "-g", whole, "-o", tmp_path / "app")
    data = save(tmp_path / "app")
    (tmp_path / "app").unlink()
    alone = fold(data)
    assert matching(alone.stacks, ";outer") > 50 and matching(alone.stacks, CHAIN) == 0
    assert "--debug-dir" in alone.err
    helped = fold(data, "--debug-dir", tmp_path / "builds")
    assert matching(helped.stacks, CHAIN) > 20 and "--debug-dir" not in helped.err


def test_kernel_names_are_carried(tmp_path):
    need_kernel_stacks()
    command = ["dd", "if=/dev/zero", "of=/dev/null", "bs=1M", "count=5000"]
    run("stackrecord", "-o", tmp_path / "data", "--", *command)
    (tmp_path / "hidden").write_text("0000000000000000 T _text\n")
    blind = fold(tmp_path / "data", "--kallsyms", tmp_path / "hidden")
    assert (
        blind.out == fold(tmp_path / "data").out and matching(blind.stacks, ";read;.*_read;") > 10
    )


def test_perf_reads_a_file_with_names(tmp_path):
    data = save(build_inlined(tmp_path / "app", "-g"))
    assert b"FKNAMES1" in data.read_bytes()
    assert "outer" in tool("perf", "script", "-i", data)


def test_damaged_names_are_left_out_and_noted(tmp_path):
    app = build_inlined(tmp_path / "app", "-g")
    data = save(app)
    want = fold(data).out
    content = bytearray(data.read_bytes())
    content[content.index(b"FKNAMES1") + 60] ^= 0xFF
    data.write_bytes(content)
    done = fold(data)
    assert done.out == want and "damaged" in done.err


@pytest.fixture
def silent(tmp_path):
    """A server of ours that takes calls and never answers, and a binary to ask it about."""
    need("strip")
    whole = build_inlined(tmp_path / "whole", "-g", "-Wl,--build-id")
    tool("strip", whole, "-o", tmp_path / "app")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(60)
        env = {
            **os.environ,
            "DEBUGINFOD_URLS": "http://127.0.0.1:%d" % listener.getsockname()[1],
            "DEBUGINFOD_CACHE_PATH": str(tmp_path / "cache"),
            "no_proxy": "127.0.0.1",
        }
        env.pop("DEBUGINFOD_TIMEOUT", None)
        yield SimpleNamespace(listener=listener, env=env, app=tmp_path / "app", whole=whole)


@pytest.mark.slow
def test_a_silent_server_is_dropped(silent, tmp_path):
    programs = [silent.app]
    for level in range(1, 6):
        programs.append(build_inlined(tmp_path / f"app{level}", "-s", f"-Wl,--build-id=0x0{level}"))
    script = ";".join(map(str, programs))
    done = run("flamegraph", "-o", tmp_path / "o.svg", "--", "sh", "-c", script, env=silent.env)
    assert "did not answer" in done.err
    silent.listener.setblocking(False)
    calls = []
    with pytest.raises(BlockingIOError):
        while True:
            calls.append(silent.listener.accept()[0].close())
    # One for each thread that looks up names.
    assert 1 <= len(calls) <= 3


def test_ctrl_c_skips_the_download_and_spoils_no_cache(silent, tmp_path):
    data = save(silent.app)
    patient = {**silent.env, "DEBUGINFOD_TIMEOUT": "70"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}

    def as_from_a_terminal():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    command = [BIN / "stackcollapse", data]
    with subprocess.Popen(command, env=patient, preexec_fn=as_from_a_terminal, **pipes) as reader:
        with silent.listener.accept()[0]:
            reader.send_signal(signal.SIGINT)
            out, err = reader.communicate(timeout=60)
    assert reader.returncode == 0 and "[app]" in out and "Ctrl-C skipped" in err
    assert not list((tmp_path / "cache").glob("*/debuginfo"))


def test_ctrl_c_after_a_recording_skips_the_download(silent, tmp_path):
    patient = {**silent.env, "DEBUGINFOD_TIMEOUT": "70"}
    script = f"{silent.app}; touch {tmp_path}/over"
    command = [BIN / "flamegraph", "-o", tmp_path / "o.svg", "--", "sh", "-c", script]
    with subprocess.Popen(command, env=patient, stderr=subprocess.DEVNULL) as recorder:
        with silent.listener.accept()[0]:
            while not (tmp_path / "over").exists():
                time.sleep(0.01)
            # The first may still be taken as the end of the recording.
            for _ in range(20):
                recorder.send_signal(signal.SIGINT)
                with contextlib.suppress(subprocess.TimeoutExpired):
                    recorder.wait(timeout=1)
            assert recorder.poll() is not None
    assert "[app]" in run("stackcollapse", tmp_path / "o.svg").out


def test_the_cache_is_used_without_the_server(silent, tmp_path):
    folder = tmp_path / "cache" / build_id(silent.whole)
    folder.mkdir(parents=True)
    shutil.copy(silent.whole, folder / "debuginfo")
    found = lookup(silent.app, addresses=functions(silent.whole)["outer"], env=silent.env)
    assert "outer;middle;inner" in found.chains
