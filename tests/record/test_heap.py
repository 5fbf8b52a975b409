"""--heap, on programs whose allocations are known."""

import os
import shutil
import signal
import subprocess
from contextlib import contextmanager

import pytest
from heap_kit import MIB, ask, mib_by_leaf, read, record, wait_for
from kit import (
    BIN,
    EXAMPLES,
    PROGRAMS,
    compile_program,
    need,
    public_programs,
    run,
    stacks,
    weight_under,
)
from pytest import approx
from remedy_kit import cured


@pytest.fixture(scope="module")
def heap(tmp_path_factory):
    return compile_program("heap.c", tmp_path_factory.mktemp("heap") / "heap", "-g")


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def first_ranked(err):
    lines = err.splitlines()
    return lines[next(n for n, line in enumerate(lines) if line.endswith(" function")) + 1]


def test_a_leak_in_c_is_ranked_first_and_measured(unprivileged):
    leak = compile_program(EXAMPLES / "leak.c", unprivileged.folder / "leak")
    done = run("flamegraph", "--heap", "--", leak, **unprivileged.how)
    weights = read(unprivileged.folder / "flamegraph.svg")
    assert "remember_session" in first_ranked(done.err) and "MiB" in first_ranked(done.err)
    assert weight_under(weights, "remember_session") == approx(50_000_000, rel=0.1)
    assert weight_under(weights, "render_reply") == 0
    assert weight_under(weights, "main") == sum(weights.values()) and "custom" not in done.err


def test_total_is_unbiased_where_samples_are_thinned(tmp_path):
    leak = compile_program(EXAMPLES / "leak.c", tmp_path / "leak")
    weights = record(leak, flags=["--heap=total"]).weights
    assert weight_under(weights, "render_reply") == approx(250_000 * 20 * 2050, rel=0.1)


def test_sample_bytes(tmp_path):
    leak = compile_program(EXAMPLES / "leak.c", tmp_path / "leak")
    exact = record(leak, 1000, flags=["--heap", "--sample-bytes", "1"]).weights
    assert weight_under(exact, "remember_session") == 200_000
    coarse = record(leak, flags=["--heap=total", "--sample-bytes", "1M"])
    assert weight_under(coarse.weights, "render_reply") == approx(250_000 * 20 * 2050, rel=0.1)
    assert int(coarse.err.split(" samples")[0].split()[-1].replace(",", "")) == approx(
        9800, rel=0.1
    )


def test_a_growing_hash_map_in_rust_is_ranked_first_and_measured(tmp_path):
    program = compile_program("growing_map.rs", tmp_path / "growing_map", "-g")
    done = record(program)
    assert "growing_map::remember" in first_ranked(done.err)
    assert weight_under(done.weights, "growing_map::remember") == approx(int(done.out), rel=0.1)


@pytest.mark.parametrize(
    "way, view, expected",
    [
        ("phases", "live", {"late": 20}),
        ("phases", "peak", {"early": 30}),
        ("phases", "total", {"early": 60, "late": 20}),
        ("forks", "live", {"late": 20, "in_child": 30}),
        ("forks", "peak", {"late": 20, "in_child": 10}),
        ("vforks", "live", {"in_child": 10}),
        ("coroutine", "live", {"late": 20}),
    ],
)
def test_views(heap, way, view, expected):
    assert mib_by_leaf(record(heap, way, flags=[f"--heap={view}"]).weights) == expected


@pytest.mark.threaded
def test_threads_that_free_each_others_blocks_while_one_forks(heap):
    weights = record(heap, "threads").weights
    assert weight_under(weights, "small") == approx(64_000_000, rel=0.1)
    assert weight_under(weights, "heap_worker") >= weight_under(weights, "small")
    assert weight_under(weights, "brief") <= 2 * MIB and weight_under(weights, "by_malloc") == 0


def test_exec_frees_the_old_program_and_follows_the_new(heap):
    assert mib_by_leaf(record(heap, "execs", heap, "phases").weights) == {"late": 20}


def test_children_of_a_shell(heap):
    weights = record("sh", "-c", '"$0" phases; "$0" phases; exit 0', heap).weights
    assert mib_by_leaf(weights) == {"late": 40}


@pytest.mark.parametrize("flags", [[], ["--sample-bytes", "64K"]])
def test_libraries_that_are_opened_and_closed(heap, tmp_path, flags):
    names = ["first", "second", "third"]
    plugins = [
        compile_program("heap_plugin.c", tmp_path / f"{n}.so", "-shared", "-fPIC", f"-DHOLDER={n}")
        for n in names
    ]
    weights = record(heap, "plugins", *plugins, flags=["--heap", *flags]).weights
    assert mib_by_leaf(weights) == dict.fromkeys(names, 1)
    assert weight_under(weights, "[truncated]") == 0


def test_a_stack_deeper_than_the_copy_is_marked(heap):
    done = record(heap, "deep")
    assert (
        weight_under(done.weights, "main") == weight_under(done.weights, "[truncated]") == 20 * MIB
    )
    assert "256 KiB" in done.err


def test_a_killed_program_keeps_its_graph(heap):
    assert mib_by_leaf(record(heap, "crashes", status=137).weights) == {"late": 20}


def test_stackrecord_writes_bytes_in_both_forms(heap):
    run("stackrecord", "--heap", "-o", "perf.data", "--", heap, "forks")
    text = run("stackrecord", "--heap", "-o", "-", "--", heap, "forks").stdout
    for data in text, open("perf.data", "rb").read():
        folded = run("stackcollapse", stdin=data).out
        assert mib_by_leaf(stacks(folded)) == {"late": 20, "in_child": 30}
        assert folded.startswith("heap;")
        assert "30.0 MiB" in run("stackreport", stdin=data).out


def test_cargo_flamegraph(tmp_path):
    need("cargo")
    (tmp_path / "src").mkdir()
    shutil.copy(PROGRAMS / "growing_map.rs", tmp_path / "src" / "main.rs")
    manifest = '[package]\nname = "growing_map"\nversion = "0.1.0"\nedition = "2021"\n'
    (tmp_path / "Cargo.toml").write_text(manifest)
    done = run("cargo-flamegraph", "flamegraph", "--heap")
    assert weight_under(read("flamegraph.svg"), "growing_map::remember") == approx(
        int(done.out), rel=0.1
    )


@contextmanager
def serving(heap, *flags, program="flamegraph"):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    command = [BIN / program, "--heap", *flags, "--", heap, "serve"]
    with subprocess.Popen(command, **pipes, bufsize=0, start_new_session=True) as recorder:
        try:
            yield recorder
        finally:
            recorder.stdin.close()


def snapshot(recorder, path):
    recorder.send_signal(signal.SIGUSR1)
    return wait_for(path)


@pytest.mark.threaded
@pytest.mark.parametrize("program, kind", [("flamegraph", "svg"), ("stackrecord", "data")])
def test_snapshots_by_signal_show_what_grew(heap, program, kind):
    with serving(heap, "-o", f"heap.{kind}", program=program) as recorder:
        ask(recorder, "+")
        before = snapshot(recorder, f"heap.001.{kind}")
        ask(recorder, "+c+")
        after = snapshot(recorder, f"heap.002.{kind}")
    assert recorder.returncode == 0
    assert (mib_by_leaf(read(before)), mib_by_leaf(read(after))) == ({"late": 20}, {"late": 60})
    assert mib_by_leaf(read(f"heap.{kind}")) == {"late": 40, "in_child": 10}
    graph = run("flamegraph", "--diff", before, after).stdout
    assert f";late {20 * MIB} {60 * MIB}\n" in run("stackcollapse", stdin=graph).out


def test_snapshots_by_interval(heap):
    with serving(heap, "--interval", "100ms") as recorder:
        ask(recorder, "+")
        written = len(list(filter(lambda name: name.startswith("flamegraph."), os.listdir())))
        later = wait_for(f"flamegraph.{written + 2:03}.svg")
    assert mib_by_leaf(read(later)) == {"late": 20}


def test_ctrl_c_shows_the_heap_before_the_program_cleans_up(heap):
    with serving(heap) as recorder:
        ask(recorder, "+")
        snapshot(recorder, "flamegraph.001.svg")
        os.killpg(recorder.pid, signal.SIGINT)
        recorder.wait(60)
    assert mib_by_leaf(read("flamegraph.svg")) == {"late": 20}


def test_a_signal_loses_nothing_that_came_just_before_it(heap):
    with serving(heap) as recorder:
        ask(recorder, "+")
        snapshot(recorder, "flamegraph.001.svg")
        ask(recorder, "++")
        recorder.terminate()
        recorder.wait(60)
    assert mib_by_leaf(read("flamegraph.svg")) == {"late": 60}


def test_the_program_outlives_a_killed_recorder(heap):
    with serving(heap) as recorder:
        ask(recorder, "+")
        recorder.kill()
        ask(recorder, "!c+")


def test_all_freed_points_to_the_peak(heap, tmp_path):
    done = run("flamegraph", "--heap", "--", heap, "serve", stdin="+", status=None)
    assert "The heap peaked at 20.0 MiB" in done.err and "--heap=peak" in done.err
    plugin = compile_program("heap_plugin.c", tmp_path / "plugin.so", "-shared", "-fPIC")
    live, peak = (record(heap, "deepbind", plugin, flags=[f]) for f in ("--heap", "--heap=peak"))
    cured("OTHER_HEAP_VIEWS", "most was freed", live.err, peak.err)


def test_a_folder_with_spaces_and_colons(heap, tmp_path):
    shutil.copytree(public_programs().parent, tmp_path / "my tools: v1", symlinks=True)
    weights = record(heap, "phases", bin_dir=tmp_path / "my tools: v1" / "bin").weights
    assert mib_by_leaf(weights) == {"late": 20}


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["--heap", "--wall", "--", "true"], "cannot be combined"),
        (["--heap=most", "--", "true"], "live, peak and total"),
        (["--sample-bytes", "1K", "--", "true"], "is for --heap"),
        (["--heap", "--sample-bytes", "0", "--", "true"], "not a size"),
    ],
)
def test_mistakes_of_usage(arguments, message):
    assert message in run("flamegraph", *arguments, status=2).err
