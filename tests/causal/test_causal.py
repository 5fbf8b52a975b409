"""stackcausal on real programs. Nothing here depends on how fast or how busy the machine is."""

import json
import os
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest
from kit import BIN, EXAMPLES, PROGRAMS, ROOT, compile_program, need, run
from probes import need_idle_processors

INCLUDE = ["-I", ROOT / "causal" / "include"]
COZ_VIEWER = Path("/usr/share/coz-profiler/viewer/js/profile.js")
# So rare that a program that hardly computes is never interrupted.
NO_SAMPLES = ["-F", "10"]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return tmp_path_factory.mktemp("programs")


@pytest.fixture(scope="module")
def habits(built):
    return compile_program("causal_habits.c", built / "habits", "-g", *INCLUDE)


@pytest.fixture(scope="module")
def crate(built):
    flags = ["-g", "--crate-type=rlib", "--crate-name=stackcausal", "-Dwarnings"]
    library = built / "libstackcausal.rlib"
    compile_program(ROOT / "causal" / "rust" / "src" / "lib.rs", library, *flags)
    return ["--extern", f"stackcausal={library}"]


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def profile(*arguments, **how):
    done = run("stackcausal", "--json=result.json", *arguments, **how)
    done.result = json.loads(Path(how.get("cwd", "."), "result.json").read_text())
    done.notes = " ".join(done.result["notes"])
    points = done.result["points"]
    done.candidates = {c["name"]: c for c in points[0]["candidates"]} if points else {}
    return done


def profile_until(enough, *arguments, **how):
    """Runs add up, so a slow machine only takes more of them."""
    for _ in range(15):
        done = profile(*arguments, **how)
        if enough(done.candidates):
            return done
    pytest.fail(done.err)


def having(*names):
    return lambda candidates: set(names) <= set(candidates)


def records(kind):
    lines = (line.split("\t") for line in Path("profile.coz").read_text().splitlines())
    return [dict(f.split("=", 1) for f in fields) for first, *fields in lines if first == kind]


def test_accounting_of_each_wait_in_c():
    program = compile_program("causal_waits.c", "./waits", PROGRAMS / "causal_probe.c", "-I", ROOT)
    assert run("stackcausal", *NO_SAMPLES, "--", program).out.split() == [
        *"sleep timeout timer mutex rwlock condition barrier c11 semaphore futex".split(),
        *"pipe socketpair eventfd poll epoll full_pipe full_socket signal join".split(),
    ]


def test_accounting_of_each_wait_in_rust():
    probe = compile_program("causal_probe.c", "probe.o", "-c", "-fPIC", "-I", ROOT)
    program = compile_program("causal_waits.rs", "./waits", f"-Clink-arg={probe}")
    done = run("stackcausal", *NO_SAMPLES, "--", program)
    assert done.out.split() == "Mutex RwLock Condvar Barrier mpsc park".split()


def test_from_start_to_finish(habits):
    done = profile_until(having("helper", "large", "small"), "--", habits, "plain", 1000)
    assert not {"main", "plain"} & set(done.candidates), "these only hand work on"
    shares = [done.candidates[name]["cpu_share"] for name in ("helper", "large", "small")]
    assert shares == pytest.approx([1, 0.75, 0.25], abs=0.15)
    assert re.search(r"^  1 +-?\d+% ± ", done.err, re.MULTILINE)
    assert re.search(r"causal_habits\.c:\d+$", done.result["points"][0]["name"])
    assert "<polygon" in Path("causal.svg").read_text()
    assert Path("profile.coz").stat().st_mode & 0o077 == 0
    assert records("startup")[0]["flamekit"] == "1"
    # With one thread, the delay is the speed-up of the selected time, and any wait for a name.
    ratios = [
        (int(e["elapsed"]) - int(e["duration"])) / int(e["selected-time"]) / float(e["speedup"])
        for e in records("experiment")
        if float(e["speedup"]) and int(e["selected-time"]) and int(e["duration"]) > 1
    ]
    assert min(ratios) == pytest.approx(1, abs=0.02)
    assert json.loads(run("stackcausal", "--json", "profile.coz").out) == done.result


@pytest.mark.alone
@pytest.mark.slow
@pytest.mark.parametrize("language", ["c", "rs"])
def test_the_bottleneck_is_ranked_first(language, request):
    """Without its consumer the pipeline gains 40%, and without its producer nothing."""
    flags = INCLUDE if language == "c" else request.getfixturevalue("crate")
    program = compile_program(f"causal_shapes.{language}", "./shapes", "-g", *flags)
    names = [("" if language == "c" else "causal_shapes::") + f for f in ("second", "first")]
    need_idle_processors(2)

    def sure(candidates):
        margins = [candidates[name]["headline"]["margin"] for name in names if name in candidates]
        return len(margins) == 2 and all(margin and margin < 0.1 for margin in margins)

    done = profile_until(sure, "--speedups=50", "--", program, "pipeline", 3)
    assert [name for name in done.candidates if name in names] == names


@pytest.mark.parametrize(
    "compiler, flags",
    [("cc", ["-gdwarf-4", "-no-pie"]), ("clang", ["-gdwarf-5", "-fuse-ld=lld"])],
)
def test_lines(compiler, flags):
    need(*(["ld.lld"] if compiler == "clang" else []))
    program = compile_program("causal_habits.c", "./habits", *INCLUDE, *flags, compiler=compiler)
    source = (PROGRAMS / "causal_habits.c").read_text().splitlines()
    line = next(n for n, text in enumerate(source, 1) if "the larger call" in text)
    for choice in [["--lines", "--only=large"], [f"--only=causal_habits.c:{line}"]]:
        done = profile_until(bool, *choice, "--", program, "plain", 500)
        [(name, candidate)] = done.candidates.items()
        assert name.endswith(f"/causal_habits.c:{line}") and candidate["where"] == "large"
        os.remove("profile.coz")


def test_time_in_a_library_goes_to_its_caller(habits):
    done = profile_until(having("in_library"), "--", habits, "library", 500)
    assert not [name for name in done.candidates if "memset" in name]
    assert done.candidates["in_library"]["cpu_share"] > 0.8


def test_only_names_the_candidates(habits):
    done = profile_until(bool, "--only", "small,smal", "--", habits, "plain", 500)
    assert list(done.candidates) == ["small"]
    assert "'smal' was never sampled. Did you mean small?" in done.notes
    assert "'smal'" not in profile("--only", "small", "--", habits, "plain", 200).notes


def test_only_takes_names_as_cxx_spells_them(habits):
    names = "operator<<,small(int, char*) const,Map<a, b>::operator->,T::f"
    done = profile_until(bool, "--only", names, "--", habits, "plain", 500)
    assert list(done.candidates) == ["small"]
    assert re.findall("'(.*?)' was never", done.notes) == ["operator<<", "Map::operator->", "T::f"]


def test_only_finds_the_bodies_of_async_functions_and_threads(crate):
    program = compile_program("causal_closures.rs", "./closures", "-g", *crate)
    done = profile_until(lambda found: len(found) >= 3, "--only=serve,share,call", "--", program)
    names = {re.sub(r"^\w+::|::\{.*", "", name): name for name in done.candidates}
    assert sorted(names) == ["call", "serve", "share"] and "never sampled" not in done.notes
    assert [name for name in done.candidates if "::call" in name] == ["causal_closures::call"]


def test_latency_through_cozs_header():
    if not Path("/usr/include/coz.h").exists():
        pytest.skip("coz-profiler is not installed")
    program = compile_program("causal_habits.c", "./habits", "-g", "-DWITH_COZ")
    point = profile_until(bool, "--", program, "latency", 600).result["points"][0]
    assert (point["name"], point["kind"]) == ("request", "latency")
    baselines = zip(records("experiment"), records("latency-point"))
    assert all(0 <= float(p["in-flight"]) <= 1.1 for e, p in baselines if e["speedup"] == "0.00")
    assert point["baseline_ns"] > 0


def test_cozs_viewer_reads_the_profile(habits):
    need("node")
    if not COZ_VIEWER.exists():
        pytest.skip("coz-profiler is not installed")
    profile_until(bool, "--only=large", "--", habits, "plain", 500)
    script = COZ_VIEWER.read_text() + (
        "\nconst text = require('fs').readFileSync('profile.coz', 'utf8');"
        "const seen = new Profile(text, null, null, () => 1, (what) => { throw what; });"
        "console.log(JSON.stringify(seen.getSpeedupData(1)));"
    )
    plots = json.loads(subprocess.check_output(["node", "-"], input=script.encode()))
    assert [plot["name"] for plot in plots] == ["large"]
    assert 0.5 in [m["speedup"] for m in plots[0]["progress_points"][0]["measurements"]]


def test_the_programs_own_signal_handlers(habits):
    done = profile_until(bool, "--only=raises", "--", habits, "handlers", 500)
    assert done.out == "SEGV 1, STKFLT 1, PROF 1, IO 0\n"
    assert done.candidates["raises"]["cpu_share"] > 0.7, "stacks go on through a signal frame"


def test_blocked_signals_and_closed_descriptors(habits):
    assert profile_until(having("helper"), "--", habits, "secluded", 500).out == "errno kept\n"


def test_a_script_may_start_the_program(habits):
    profile_until(having("helper"), "--", "sh", "-c", '"$0" plain 500; exit 7', habits, status=7)


def test_what_starts_the_program_is_no_phase_of_it(habits):
    started = time.monotonic_ns()
    script = 'i=0; while [ $i -lt 20000 ]; do i=$((i+1)); done; sleep 0.5; exec "$0" plain 50'
    run("stackcausal", "--", "sh", "-c", script, habits)
    [runtime] = records("runtime")
    assert int(runtime["time"]) < time.monotonic_ns() - started - 500e6
    assert int(runtime["cpu"]) < 70e6


@pytest.mark.alone
def test_short_threads_get_their_share():
    """Branches of 100 and 60 units, the second in a new thread each round."""
    program = compile_program("causal_shapes.c", "./shapes", "-g", *INCLUDE)
    command = [program, "fork", 1, 0, 0, 10000]
    found = profile_until(having("first", "second"), "--only=first,second", "--", *command)
    first, second = (found.candidates[name]["cpu_share"] for name in ("first", "second"))
    assert second / first == pytest.approx(0.6, abs=0.2)
    assert "a thread for each small task" in found.notes


def test_new_threads_keep_their_processors(habits):
    assert run("stackcausal", "--", habits, "placed", 0).out == "masks kept\n"


def test_another_allocator(habits):
    found = list(Path("/usr/lib").glob("*/libjemalloc.so.2"))
    if not found:
        pytest.skip("libjemalloc2 is not installed")
    command = ["sh", "-c", f'LD_PRELOAD={found[0]}:$LD_PRELOAD exec "$0" secluded 500', habits]
    profile_until(having("helper"), "--", *command)


def test_without_privilege(unprivileged):
    program = compile_program("causal_habits.c", unprivileged.folder / "habits", "-g", *INCLUDE)
    profile_until(having("helper"), "--", program, "plain", 500, **unprivileged.how)


def test_an_unreadable_process_says_why(unprivileged):
    program = compile_program("causal_habits.c", unprivileged.folder / "habits", "-g", *INCLUDE)
    done = profile("--", program, "secretive", 300, **unprivileged.how)
    assert done.candidates or "non-dumpable" in done.notes
    assert "None of your own functions" not in done.notes


def test_without_perf_events(habits):
    sandbox = [compile_program("sandbox.c", "./sandbox"), "perf_event_open"]
    done = profile_until(having("helper"), "--", habits, "plain", 500, prefix=sandbox)
    assert "perf events were refused" in done.notes


def test_whole_runs(habits):
    command = ["sh", "-c", 'cat; exec "$0" pointless 100', habits]
    done = profile("--end-to-end", "--runs=6", "--candidates=1", "--", *command, stdin="input\n")
    assert done.out == 6 * "input\n"
    assert "The whole run" in done.err and list(done.candidates) == ["helper"]
    assert "progress point" not in done.notes
    assert [e["speedup"] for e in records("experiment")] == "0.00 0.50 0.50 0.50 0.00 0.80".split()
    for e in records("experiment"):
        saved = int(e["selected-time"]) * float(e["speedup"])
        assert int(e["elapsed"]) - int(e["duration"]) >= 0.99 * saved
        assert saved > 0 or e["speedup"] == "0.00"


@pytest.mark.parametrize(
    "habit, ms, reason",
    [
        ("pointless", 100, "No progress point was reached"),
        ("plain", 0, "too short"),
        ("mismatched", 100, "'req' began, but never ended"),
        ("mismatched", 100, "'request' ended, but never began"),
        ("mismatched", 100, "'start' was reached only once"),
        ("forked", 20, "only in forked child processes"),
    ],
)
def test_an_empty_result_says_why(habits, habit, ms, reason):
    done = profile("--only=large", "--", habits, habit, ms)
    assert reason in done.err and reason in done.notes
    assert not Path("causal.svg").exists()


def test_a_run_that_fails_early_is_no_gain(habits):
    script = 'test -e ran && exit 4; touch ran; exec "$0" pointless 100'
    done = profile("--end-to-end", "--runs=5", "--", "sh", "-c", script, habits, status=4)
    assert "stopped after run 2 of 5, because its exit status" in done.err
    assert [e["speedup"] for e in records("experiment")] == ["0.00"]


def test_waits_that_cannot_be_seen_are_reported(habits):
    command = ["--only=small", "--", habits, "hidden", 300]
    assert "cannot be seen" in profile_until(bool, *command).notes


def test_input_from_the_program_itself_is_not_from_outside(habits):
    command = ["--only=small", "--", habits, "queued", 500]
    assert "network sockets" not in profile_until(bool, *command).notes


@pytest.mark.parametrize("flag, reason", [("-static", "binary is static"), ("-s", "stripped")])
def test_an_unsuitable_binary_says_why(flag, reason):
    program = compile_program("causal_habits.c", "./habits", *INCLUDE, flag)
    done = profile("--", program, "plain", 200)
    assert reason in done.result["notes"][0] and not done.candidates


def test_streams_and_status_are_the_programs():
    done = run(
        "stackcausal", "--", "sh", "-c", "cat; ls /proc/$$/fd; exit 3", stdin="in\n", status=3
    )
    assert done.out.split() == ["in", "0", "1", "2"]
    assert "signal 11" in run("stackcausal", "--", "sh", "-c", "kill -SEGV $$", status=139).err
    done = run("stackcausal", "--json", "--", "echo", "noise")
    assert json.loads(done.out)["points"] == [] and "noise" in done.err


def test_a_command_that_cannot_run_leaves_nothing():
    assert "not found" in run("stackcausal", "--", "no-such-program", status=127).err
    assert os.listdir() == []


@pytest.mark.parametrize("option", ["-o", "--svg"])
def test_an_unwritable_output_fails_before_the_run(option):
    done = run("stackcausal", option, "missing/file", "--", "touch", "ran", status=1)
    assert "missing/file" in done.err and os.listdir() == []


def test_another_file_is_not_overwritten():
    Path("notes.txt").write_text("precious\n")
    done = run("stackcausal", "-o", "notes.txt", "--", "touch", "ran", status=1)
    assert "not a causal profile" in done.err and os.listdir() == ["notes.txt"]
    assert Path("notes.txt").read_text() == "precious\n"


@pytest.mark.parametrize("option", ["--json", "--svg"])
@pytest.mark.parametrize("victim", ["profile.coz", "input"])
def test_a_report_replaces_neither_the_profile_nor_an_input(option, victim):
    Path(victim).write_text("startup\ttime=1\n")
    assert victim in run("stackcausal", f"{option}=./{victim}", "--", "cat", "input", status=2).err
    assert Path(victim).read_text() == "startup\ttime=1\n"


def test_duration_ends_the_program(habits):
    run("stackcausal", "-d", "300ms", "--runs=1", "--", habits, "plain", 10**9)
    assert len(records("runtime")) == 1


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_loses_nothing_and_leaves_nothing_paused(number):
    program = compile_program("causal_shapes.c", "./shapes", "-g", *INCLUDE)
    old = "startup\ttime=1\n"
    Path("profile.coz").write_text(old)
    command = [BIN / "stackcausal", "-v", "--speedups=100", "--", program, "lock", "2"]
    launcher = subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    launcher.stderr.readline()
    time.sleep(0.2)
    launcher.send_signal(number)
    launcher.communicate(timeout=60)  # The pipes close only when the program has ended too.
    text = Path("profile.coz").read_text()
    assert text.startswith(old) and set(os.listdir()) <= {"shapes", "profile.coz", "causal.svg"}
    if number != signal.SIGKILL and launcher.returncode != 0:
        assert launcher.returncode == 128 + number and "runtime\t" in text


@pytest.mark.parametrize("compiler", ["cc", "c++", "clang"])
@pytest.mark.parametrize("define", ["-UCAUSAL_DISABLE", "-DCAUSAL_DISABLE"])
def test_the_header_is_clean_and_idle_alone(compiler, define):
    source = Path("points.cpp" if compiler == "c++" else "points.c").resolve()
    source.write_text(
        "#include <flamekit/causal.h>\n"
        'static int f(int n) { CAUSAL_SCOPE("a"); CAUSAL_SCOPE("b"); if (n) return 1; return 0; }\n'
        'int main(void) { CAUSAL_BEGIN("c"); CAUSAL_END("c"); CAUSAL_PROGRESS(); return f(0); }\n'
    )
    flags = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Werror", define, *INCLUDE]
    subprocess.run([compile_program(source, "./points", *flags, compiler=compiler)], check=True)


@pytest.mark.alone
def test_the_examples(crate):
    rust = compile_program(EXAMPLES / "causal.rs", "./example", "-g", *crate)
    done = profile_until(having("causal::answer"), "-d", "1500ms", "--", rust)
    assert not [name for name in done.candidates if "answer::" in name], "closures count as answer"
    assert {point["kind"] for point in done.result["points"]} == {"throughput", "latency"}
    c = compile_program(EXAMPLES / "causal.c", "./example-c", "-g", *INCLUDE)
    profile_until(having("compress", "checksum"), "-d", "2s", "--", c)
