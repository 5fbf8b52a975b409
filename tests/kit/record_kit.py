"""What the tests of recording share: workloads, the ways to record, and targets to attach to."""

import os
import re
import subprocess
import time
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import pytest
from kit import (
    BIN,
    EXAMPLES,
    NOBODY,
    compile_program,
    need,
    public_folder,
    public_programs,
    run,
    stacks,
    weight_under,
)
from probes import need_perf_events

# As the user who runs the tests; as an ordinary user; with perf events denied and no CPU timers;
# and, for commands only, as an ordinary user with perf events denied.
WAYS = ["events", "user", "ptrace"]
each_way = pytest.mark.parametrize("way", WAYS)
each_source = pytest.mark.parametrize("way", ["events", "ptrace"])
each_command_source = pytest.mark.parametrize("way", ["events", "timer", "ptrace"])


@cache
def workload(name):
    """A program from examples/ or tests/programs/, which any user can run."""
    example = EXAMPLES / f"{name}.c"
    return compile_program(example if example.exists() else f"{name}.c", public_folder() / name)


def as_user(way):
    """What to put before a command, to run it as the user who records in this way."""
    if way not in ("user", "timer") or os.geteuid() != 0:
        return []
    need("setpriv")
    return NOBODY


def sandbox(*calls):
    return [workload("sandbox"), ",".join(calls)]


def how(way):
    """Arguments for kit.run()."""
    if way == "ptrace":
        return {"prefix": sandbox("perf_event_open", "timer_create"), "bin_dir": BIN}
    if way == "timer":
        return {
            "prefix": [*sandbox("perf_event_open"), *as_user(way)],
            "bin_dir": public_programs(),
        }
    need_perf_events(as_user(way))
    return {"prefix": as_user(way), "bin_dir": public_programs() if as_user(way) else BIN}


def fold(text, *flags):
    return stacks(run("stackcollapse-perf", *flags, stdin=text).out)


def record(way, *args, **more):
    """Run stackrecord, in one of the ways or as `more` says. `.stacks` has the folded stacks."""
    done = run("stackrecord", *args, **{**(how(way) if way else {}), **more})
    done.stacks = fold(done.stdout) if done.stdout else {}
    return done


def start_recorder(way, *args, program="stackrecord", **more):
    where = how(way)
    command = [*where["prefix"], where["bin_dir"] / program, *map(str, args)]
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, **{**streams, **more})


def attach(way, pid, *args, **more):
    """Start a recorder, and return once it is recording."""
    recorder = start_recorder(way, "--pid", pid, *args, bufsize=0, **more)
    said = recorder.stderr.readline()
    assert b"until it exits" in said, said + recorder.stderr.read()
    return recorder


def finish(recorder, status=0):
    """Wait for a recorder. Returns its folded stacks and what it said."""
    text, said = recorder.communicate(timeout=120)
    assert recorder.returncode == status and b"Sanitizer" not in said, said
    return fold(text) if text else {}, said.decode()


@contextmanager
def target(*args, way="events", program=None):
    """tests/programs/target.c, running and ready."""
    command = [*as_user(way), program or workload("target"), *map(str, args)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"ready\n"
            yield process
        finally:
            process.kill()


def wait_until(condition, what="it did not happen"):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, what
        time.sleep(0.01)


def cpu_ms(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) * 1000 / os.sysconf("SC_CLK_TCK")


def let_run(pid, ms):
    """Return when the process has used this much more CPU time."""
    goal = cpu_ms(pid) + ms
    wait_until(lambda: cpu_ms(pid) >= goal)


def status_field(pid, key):
    return re.search(rf"^{key}:\s*(\S+)", Path(f"/proc/{pid}/status").read_text(), re.M)[1]


def ms_in(weights, frame):
    return weight_under(weights, frame) / 1e6
