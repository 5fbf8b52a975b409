"""Our perf.data files, as we and perf read them, and recording through the real perf."""

import os
import platform
import re
import shutil
import signal
import stat
import struct
import subprocess
import time
from subprocess import PIPE

import perf_data_kit as made
import pytest
from kit import BIN, compile_program, need, run, share, stacks
from perf_data_kit import check_layers, fold, perf, perf_record, sample_count
from probes import need_kernel_stacks

DWARF = "record -N -F 997 -e cpu-clock --call-graph dwarf"


@pytest.fixture(scope="module", params=[[], ["-z", "3"]], ids=["plain", "compressed"])
def saved(request, layers, tmp_path_factory):
    """A recording in app.data, and the graph that was drawn with it in app.svg."""
    folder = tmp_path_factory.mktemp("saved")
    how = ["--save", "app.data", "-o", "app.svg", *request.param]
    run("flamegraph", *how, "--", layers, cwd=folder)
    return folder / "app.data"


def test_reads_back_as_it_was_drawn(saved, layers):
    check_layers(fold(saved))
    assert fold(saved) == fold(saved.with_suffix(".svg"))
    assert fold(stdin=saved.read_bytes()) == fold(saved)
    assert run("stackreport", saved).out == run("stackreport", saved.with_suffix(".svg")).out


def test_perf_script_opens_it(saved):
    theirs = fold(stdin=perf("script", "--no-inline", "-i", saved))
    ours = fold("--no-inline", saved)
    assert theirs.total() == ours.total()
    for function in ["layers", "the_helper", "main", "descend", "grind", "fetch_zeros"]:
        assert share(theirs, function) == share(ours, function) > 0
    assert sample_count(saved) == fold("--samples", saved).total()


def test_perf_names_the_kernels_functions(saved):
    need_kernel_stacks()
    assert any("vfs_read" in stack for stack in fold(saved))
    assert b"vfs_read" in perf("script", "--no-inline", "-i", saved)


def test_perf_report_and_annotate_open_it(saved, layers):
    need("perf", "objdump", "readelf")
    report = perf("report", "-i", saved, "--stdio", "--no-children", "--no-inline", "-g", "none")
    assert re.search(rb"\d\d\.\d\d% +layers +layers +\[\.\] grind", report)
    assert b"sink += i" in perf("annotate", "-i", saved, "--stdio", "-s", "grind")
    notes = subprocess.check_output(["readelf", "-n", layers], text=True)
    build_id = re.search("Build ID: (.*)", notes)[1]
    assert f"{build_id} {layers}" in perf("buildid-list", "-i", saved).decode()
    assert b"flamekit" in perf("report", "-i", saved, "--header-only")


def test_ordinary_users_file_gives_perf_nothing_to_warn_of(layers, unprivileged):
    need("perf")
    program = shutil.copy(layers, unprivileged.folder)
    run("stackrecord", "-o", "data", "--", program, **unprivileged.how)
    command = [*unprivileged.prefix, "perf", "report", "--stdio", "--no-inline", "-i", "data"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=unprivileged.folder)
    assert "grind" in done.stdout and "Warning" not in done.stderr


def test_cut_short(layers, tmp_path):
    program = shutil.copy(layers, tmp_path)
    run("stackrecord", "-o", tmp_path / "data", "--wall", "--", program)
    data = (tmp_path / "data").read_bytes()
    (tmp_path / "cut").write_bytes(data[: list(made.record_offsets(data, 9))[80] + 9])
    done = run("stackcollapse", "--samples", tmp_path / "cut")
    assert stacks(done.out).total() == 80 and "grind" in done.out and "cut short" in done.err
    assert "wall" in run("stackreport", tmp_path / "cut").out

    compile_program("layers.c", program, "-O1")
    done = run("stackcollapse", tmp_path / "cut")
    assert "grind" not in done.out and "build id" in done.err


def test_compressed_and_cut_short(layers, tmp_path):
    run("stackrecord", "-z", "1", "-o", tmp_path / "data", "--", layers, "200")
    data = (tmp_path / "data").read_bytes()
    whole = fold("--samples", stdin=data).total()
    assert len(data) < 100 * whole
    done = run("stackcollapse", "--samples", stdin=data[: list(made.record_offsets(data, 81))[-2]])
    assert 0 < stacks(done.out).total() < whole and "cut short" in done.err


def test_blocked_and_truncated_stacks_survive(layers, tmp_path):
    script = f"sleep 0.1; {layers} 20000"
    run("flamegraph", "--wall", "--save", "data", "--", "sh", "-c", script, cwd=tmp_path)
    weights = fold(tmp_path / "data")
    assert share(weights, "[blocked]") > 0 and share(weights, "[truncated]") > 0
    assert weights == fold(tmp_path / "flamegraph.svg")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="calls push no return address here")
def test_notes_on_unwinding_survive(tmp_path):
    flags = ["-fno-asynchronous-unwind-tables"]
    program = compile_program("layers.c", tmp_path / "layers", *flags)
    done = run("stackrecord", "-o", tmp_path / "data", "--", program)
    note = re.search(".*note: (.* inferred .*)", done.err)[1]
    assert note in run("stackcollapse", tmp_path / "data").err


def test_flame_chart_from_a_file(saved):
    assert "fetch_zeros" in run("flamegraph", "--flamechart", saved).out


def test_private_and_keeps_the_old_one(layers, tmp_path):
    (tmp_path / "perf.data").write_text("earlier")
    done = subprocess.run(
        [BIN / "stackrecord", "--", layers, "1", "3"], stdout=subprocess.DEVNULL, cwd=tmp_path
    )
    assert done.returncode == 3
    assert (tmp_path / "perf.data.old").read_text() == "earlier"
    assert stat.S_IMODE((tmp_path / "perf.data").stat().st_mode) == 0o600
    check_layers(fold(tmp_path / "perf.data"))


def test_failed_run_leaves_old_files_alone(tmp_path):
    (tmp_path / "data").write_text("earlier")
    run("flamegraph", "--save", "data", "--", "./absent", cwd=tmp_path, status=127)
    run("stackrecord", "-o", "data", "--", "./absent", cwd=tmp_path, status=127)
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("data", "earlier")]


def test_unwritable_file_is_found_before_the_run(tmp_path):
    how = ["--save", "absent/data", "--", "touch", "ran"]
    assert "absent/data" in run("flamegraph", *how, cwd=tmp_path, status=1).err
    assert not list(tmp_path.iterdir())


def test_full_disk_is_a_failure_but_the_graph_is_drawn(layers, tmp_path):
    done = run("flamegraph", "--save", "/dev/full", "--", layers, cwd=tmp_path, status=1)
    assert "No space left" in done.err
    check_layers(fold(tmp_path / "flamegraph.svg"))


def test_into_a_pipe(layers):
    check_layers(fold(stdin=run("stackrecord", "-o", "/dev/stdout", "--", layers).stdout))


def test_version_mark(saved):
    data = saved.read_bytes()
    assert data[104:116] == b"FLAMEKIT" + struct.pack("<I", 1)
    newer = data[:112] + struct.pack("<I", 2) + data[116:]
    assert "newer flamekit" in run("stackcollapse", stdin=newer, status=1).err
    assert fold(stdin=data.replace(b"duration_ns=", b"unheard_of_=")) == fold(saved)


def test_file_of_the_first_version_stays_readable():
    done = run("stackcollapse", made.VERSION_1)
    assert stacks(done.out) == {
        "app;[b.so];[a.so]": 3000,
        "app;[truncated];[b.so];[blocked]": 500,
    }


@pytest.fixture
def real_perf(tmp_path_factory):
    perf_record("true", tmp_path_factory.mktemp("probe") / "data", "--call-graph", "dwarf")


def test_cmd_runs_perf(real_perf, layers, tmp_path):
    how = ["-c", DWARF + " -otheirs", "--save", "ours", "--", layers, "1", "3"]
    run("flamegraph", *how, cwd=tmp_path, status=3)
    weights = fold(tmp_path / "flamegraph.svg")
    check_layers(weights)
    assert weights == fold(tmp_path / "theirs") == fold(tmp_path / "ours")
    assert (tmp_path / "ours").stat().st_size * 20 < (tmp_path / "theirs").stat().st_size


def test_cmd_in_stackrecord_keeps_the_old_file(real_perf, layers, tmp_path):
    (tmp_path / "perf.data").write_text("earlier")
    env = {**os.environ, "TMPDIR": str(tmp_path)}
    run("stackrecord", "-c", DWARF, "-o", "perf.data", "--", layers, cwd=tmp_path, env=env)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["perf.data", "perf.data.old"]
    assert (tmp_path / "perf.data.old").read_text() == "earlier"
    check_layers(fold(tmp_path / "perf.data"))


def test_cmd_with_root_goes_through_sudo(saved, unprivileged):
    """Stand-ins for both: sudo logs and runs its command, and perf copies a recording."""
    folder = unprivileged.folder
    shutil.copyfile(saved, folder / "ready")
    scripts = {"sudo": 'echo "$*" >> calls; shift; exec "$@"', "perf": "cp ready perf.data"}
    for name, text in scripts.items():
        (folder / name).write_text(f"#!/bin/sh\n{text}\n")
        (folder / name).chmod(0o755)
    env = {**os.environ, "PATH": f"{folder}:{os.environ['PATH']}"}
    run("flamegraph", "--root=-n", "-c", "record", "--", "true", env=env, **unprivileged.how)
    owner = (folder / "flamegraph.svg").stat()
    assert (folder / "calls").read_text().splitlines() == [
        "-n perf record -o perf.data -- true",
        f"-n chown -h -- {owner.st_uid}:{owner.st_gid} perf.data",
    ]


def test_cmd_honours_perf_and_uses_no_shell(real_perf, layers, tmp_path):
    wrapper = tmp_path / "my perf"
    wrapper.write_text('#!/bin/sh\nprintf "%s\\n" "$@" > arguments\nexec perf "$@"\n')
    wrapper.chmod(0o755)
    how = ["--cmd", DWARF + " -o 'a b'\\ $(touch\\ x);*", "-z", "2", "--", layers, "1"]
    run("flamegraph", *how, cwd=tmp_path, env={**os.environ, "PERF": str(wrapper)})
    rest = ["-o", "a b $(touch x);*", "--compression-level=2", "--", str(layers), "1"]
    assert (tmp_path / "arguments").read_text().splitlines() == DWARF.split() + rest
    assert not (tmp_path / "x").exists()
    check_layers(fold(tmp_path / "flamegraph.svg"))


@pytest.fixture
def busy():
    with subprocess.Popen(["sh", "-c", "while :; do :; done"]) as process:
        yield process
        process.kill()


def test_cmd_attaches_for_a_duration(real_perf, busy, tmp_path):
    run("flamegraph", "-c", DWARF, "--pid", busy.pid, "--duration", "0.5", cwd=tmp_path)
    assert share(fold(tmp_path / "flamegraph.svg"), "sh") == 100
    assert busy.poll() is None
    assert f"--pid={busy.pid}" in run("stackreport", tmp_path / "perf.data").out.split("\n")[0]


def test_cmd_points_out_the_children_that_perf_leaves_out(real_perf, tmp_path):
    with subprocess.Popen(["sh", "-c", "cat; exit"], stdin=PIPE, stdout=PIPE, bufsize=0) as shell:
        shell.stdin.write(b"ready\n")
        shell.stdout.readline()
        how = ["-c", DWARF, "--pid", shell.pid, "--duration", "0.2"]
        said = run("flamegraph", *how, cwd=tmp_path, status=None).err
    assert re.search(r"child processes \(\d+\) are left out: perf records only", said)


def test_cmd_ends_a_command_after_a_duration(real_perf, tmp_path):
    how = ["-c", DWARF, "--duration", "4", "--", "sh", "-c", "while :; do :; done"]
    run("flamegraph", *how, cwd=tmp_path)
    assert share(fold(tmp_path / "flamegraph.svg"), "sh") > 90


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_cmd_ends_on_a_signal(real_perf, busy, tmp_path, number):
    command = [BIN / "flamegraph", "-c", DWARF, "--pid", str(busy.pid)]
    with subprocess.Popen(command, cwd=tmp_path) as process:
        data = tmp_path / "perf.data"
        while process.poll() is None and (not data.exists() or data.stat().st_size < 100_000):
            time.sleep(0.02)
        process.send_signal(number)
    assert process.returncode == 0
    assert share(fold(tmp_path / "flamegraph.svg"), "sh") == 100


def test_cmd_never_draws_an_old_file(real_perf, saved, tmp_path):
    shutil.copy(saved, tmp_path / "perf.data")
    done = run("flamegraph", "-c", "record --nonsense", "--", "true", cwd=tmp_path, status=None)
    assert done.returncode and "did not write perf.data" in done.err
    assert not (tmp_path / "flamegraph.svg").exists()


def test_cmd_without_perf(tmp_path):
    env = {**os.environ, "PERF": str(tmp_path / "absent")}
    done = run("flamegraph", "-c", "record", "--", "true", cwd=tmp_path, env=env, status=127)
    assert "Without --cmd" in done.err


@pytest.mark.parametrize(
    "flags, cause",
    [
        (["-c", "hot"], "--colors"),
        (["-c", ""], "record -g"),
        (["-c", "record -o 'x"], "quote"),
        (["-c", "record -o -"], "-o -"),
        (["-c", "record", "-F", "99"], "-F"),
        (["--save", "-"], "--save"),
    ],
)
def test_mistakes_of_usage(flags, cause, tmp_path):
    assert cause in run("flamegraph", *flags, "--", "true", cwd=tmp_path, status=2).err
