"""--async on tokio programs that time their own waits."""

import shutil
import subprocess

import pytest
from kit import EXAMPLES, PROGRAMS, need, run, share, stacks, weight_under
from record_kit import as_user, each_way, record, target, workload
from tokio_kit import cargo_settings, copy_of, tokio_program

pytestmark = pytest.mark.slow
TASKS = 33
SLEEP = "tokio::time::sleep::Sleep;[awaiting]"


@pytest.fixture(scope="module")
def awaits():
    return tokio_program(PROGRAMS / "awaits")


def own_timing(text):
    rows = (line.split() for line in text.splitlines())
    return {row[0]: float(row[1]) for row in rows if len(row) == 2 and row[0].isidentifier()}


def assert_has_known_waits(done):
    spent = own_timing(done.err)
    both = spent["joined_both"] / 2
    truth = {name: spent[name] for name in ("plain", "boxed", "limited", "in_block_on")}
    truth |= {"joined_short": both, "joined_long": spent["joined"] - both}
    truth |= {"winner": spent["selected"] / 2, "loser": spent["selected"] / 2}
    found = {name: weight_under(done.stacks, f"awaits::{name}") / 1e9 for name in truth}
    for name in truth:
        assert 100 * found[name] / sum(found.values()) == pytest.approx(
            100 * truth[name] / sum(truth.values()), abs=3
        ), name
    assert sum(found.values()) == pytest.approx(sum(truth.values()), rel=0.2)
    assert found["in_block_on"] == pytest.approx(truth["in_block_on"], rel=0.3)


@each_way
def test_every_combinator_gets_its_share(way, awaits):
    done = record(way, "--async", "--", awaits, "many", 3, TASKS)
    assert_has_known_waits(done)
    handle = "awaits;awaits::conduct::{async block};awaits::serve;awaits::handle"
    assert {
        f"{handle};awaits::plain;{SLEEP}",
        f"{handle};awaits::boxed;{SLEEP}",
        f"{handle};tokio::time::timeout::Timeout;awaits::limited;{SLEEP}",
        f"{handle};awaits::handle::{{async block}};awaits::joined_short;{SLEEP}",
        f"{handle};awaits::loser;{SLEEP}",
        f"awaits;awaits::conduct;awaits::in_block_on;{SLEEP}",
    } <= set(done.stacks)


@pytest.mark.parametrize("scene", ["single", "local"])
def test_tasks_on_the_thread_of_block_on(scene, awaits):
    assert_has_known_waits(record("events", "--async", "--", awaits, scene, 3, TASKS))


@pytest.mark.parametrize("scene", ["late", "late_local"])
def test_a_thread_that_is_held_up_before_its_future_first_waits(scene, awaits):
    """Nothing on its stack is that future yet, but much looks a little like it."""
    done = record("events", "--async", "--", awaits, scene, 2, 2)
    found = weight_under(done.stacks, "awaits::in_block_on") / 1e9
    assert found == pytest.approx(own_timing(done.err)["in_block_on"], rel=0.3)


@each_way
def test_a_future_that_has_finished_waits_no_longer(way, awaits):
    """Its thread goes on to compute for as long again."""
    done = record(way, "--async", "--", awaits, "afterwards", 1, 0)
    waited = own_timing(done.err)["in_block_on"]
    assert sum(done.stacks.values()) / 1e9 == pytest.approx(waited, rel=0.3)
    assert "changed while it was read" not in done.err


def test_a_thread_that_is_never_idle_loses_its_future_only_with_a_note(awaits):
    """A page fault or a lock may hold it still for a look, which is enough to find the future."""
    done = record("events", "--async", "--", awaits, "never_idle", 1, 1)
    is_found = any(f"in_block_on;{SLEEP}" in stack for stack in done.stacks)
    assert is_found or "A spawned task is always found" in done.err
    assert "never idle" not in record("events", "--async", "--", awaits, "single", 1).err


def test_a_program_that_a_script_starts(awaits):
    script = f'sleep 0.1; "$0" many 3 {TASKS}; exit $?'
    assert_has_known_waits(record("events", "--async", "--", "sh", "-c", script, awaits))


@each_way
def test_attaching_finds_the_queue_and_the_line_of_each_await(way, awaits):
    with target("queue", 600, way=way, program=awaits) as process:
        done = record(way, "--async", "--lines", "--pid", process.pid, "--duration", "1s")
        assert process.poll() is None
    source = (PROGRAMS / "awaits/src/main.rs").read_text().splitlines()
    queue, answer = (
        next(f"awaits::Backend::query:main.rs:{n}" for n, s in enumerate(source, 1) if mark in s)
        for mark in ("// the queue", "// the answer")
    )
    # Ten tasks, of which one at a time has the permit, and the future in block_on().
    assert sum(done.stacks.values()) / 1e9 == pytest.approx(11, rel=0.1)
    assert share(done.stacks, queue) == pytest.approx(100 * 9 / 11, abs=5)
    assert share(done.stacks, answer) == pytest.approx(100 * 1 / 11, abs=5)
    assert any(f"{queue};tokio::sync::semaphore::Semaphore::acquire" in s for s in done.stacks)


@pytest.mark.alone
@each_way
def test_computing_blocking_and_ready_are_told_apart(way, awaits):
    done = record(way, "--async", "--", awaits, "hog", 2, 2)
    spent = own_timing(done.err)
    for start, place in [
        ("awaits;awaits::hog;awaits::compute", "computing"),
        ("awaits;awaits::hog;[blocking a worker];", "blocking"),
        ("awaits;awaits::starved;awaits::YieldOnce;[ready to be polled]", "ready"),
    ]:
        found = sum(weight for stack, weight in done.stacks.items() if stack.startswith(start))
        assert found / 1e9 == pytest.approx(spent[place], abs=0.18), place
    assert not any("::park" in stack for stack in done.stacks)


def test_tasks_that_come_and_go_hide_no_others(awaits):
    with target("churn", 600, 50, program=awaits) as process:
        done = record("events", "--async", "--pid", process.pid, "--duration", "1s")
    assert weight_under(done.stacks, "awaits::conduct::{async block}") / 1e9 == pytest.approx(
        50, rel=0.1
    )
    assert weight_under(done.stacks, "awaits::plain") > 0


def test_a_saved_recording_and_the_picture_agree_without_the_binary(awaits, tmp_path):
    program = shutil.copy(awaits, tmp_path)
    flags = ["--async", "--save", "saved", "--", program, "hog", 0.5, 2]
    assert "of task time" in run("flamegraph", *flags, cwd=tmp_path).err
    (tmp_path / "awaits").unlink()
    drawn, saved = (
        stacks(run("stackcollapse", tmp_path / name).out) for name in ("flamegraph.svg", "saved")
    )
    assert drawn == saved and share(saved, "awaits::hog") > 0


def test_a_program_without_types_is_refused_with_the_remedy(awaits, tmp_path):
    need("objcopy")
    subprocess.run(["objcopy", "--strip-debug", awaits, tmp_path / "app"], check=True)
    done = run("flamegraph", "--async", "--", "./app", "many", 1, cwd=tmp_path, status=1)
    assert "[profile.release]" in done.err and "debug = true" in done.err and done.out == ""
    with target("many", 600, program=tmp_path / "app") as process:
        assert "debug = true" in record("events", "--async", "-p", process.pid, status=1).err


def test_types_in_a_separate_compressed_file(awaits, tmp_path):
    need("objcopy")
    for flags in [
        ["--only-keep-debug", "--compress-debug-sections", awaits, "app.debug"],
        ["--strip-all", "--add-gnu-debuglink=app.debug", awaits, "app"],
    ]:
        subprocess.run(["objcopy", *flags], cwd=tmp_path, check=True)
    done = record("events", "--async", "--", tmp_path / "app", "many", 0.5)
    assert share(done.stacks, "awaits::boxed") > 0


def test_a_program_without_tokio_is_refused():
    done = record("events", "--async", "--", workload("split"), 0.05, status=1)
    assert "use tokio" in done.err and "--wall" in done.err


def test_another_users_process_is_refused(awaits):
    if not as_user("user"):
        pytest.skip("needs root")
    with target("many", 600, program=awaits) as process:
        assert "sudo" in record("user", "--async", "-p", process.pid, status=1).err


def test_wall_points_to_it(awaits):
    assert "--async" in record("events", "--wall", "--", awaits, "many", 0.3).err
    assert "--async" not in record("events", "--wall", "--", workload("idle"), 1).err


def test_cargo_builds_the_example_with_types(tmp_path):
    env, flags = cargo_settings()
    manifest = shutil.copytree(copy_of(EXAMPLES / "service"), tmp_path / "service") / "Cargo.toml"
    manifest.write_text(manifest.read_text().replace("debug = true", "debug = 1"))
    run("cargo-flamegraph", *flags, "--async", "--", 400, cwd=manifest.parent, env=env, timeout=500)
    weights = stacks(run("stackcollapse", manifest.parent / "flamegraph.svg").out)
    chain = "service::serve;service::handle;service::query_backend;tokio::sync::semaphore::"
    assert chain + "Semaphore::acquire" in max(weights, key=weights.get)


def test_thousands_of_tasks_are_all_found(awaits):
    with target("many", 600, 3000, program=awaits) as process:
        done = record("events", "--async", "-F", 2, "--pid", process.pid, "--duration", "1s")
    assert "few looks" in done.err
    assert weight_under(done.stacks, "awaits::conduct::{async block}") / 1e9 > 1500
