"""What this machine allows. A test may skip on these, since none asks our own programs."""

import os
import subprocess
import time
from functools import cache
from pathlib import Path

import pytest
from kit import compile_program, public_folder


@cache
def probe():
    return compile_program("probe.c", public_folder() / "probe")


def need_allowed(what, reason, prefix):
    status = subprocess.run([*prefix, probe(), what]).returncode
    assert status in (0, 1)
    if status:
        pytest.skip(reason)


def need_perf_events(prefix=()):
    need_allowed("events", "perf events are denied here", prefix)


def need_kernel_stacks(prefix=()):
    need_allowed("kernel", "the kernel's stacks are hidden from this user", prefix)
    first = subprocess.check_output([*prefix, "grep", "-m1", " [Tt] ", "/proc/kallsyms"])
    if not int(first.split()[0], 16):
        pytest.skip("the kernel's addresses are hidden from this user")


def need_to_trace_siblings(prefix=()):
    need_allowed("sibling", "siblings may not be traced here", prefix)


def need_idle_processors(count):
    """Skip unless this many processors are idle for most of a moment."""

    def idle_seconds():
        rows = (line.split() for line in Path("/proc/stat").read_text().splitlines())
        ours = {f"cpu{number}" for number in os.sched_getaffinity(0)}
        ticks = sum(int(row[4]) + int(row[5]) for row in rows if row[0] in ours)
        return ticks / os.sysconf("SC_CLK_TCK")

    before, start = idle_seconds(), time.monotonic()
    time.sleep(0.3)
    if (idle_seconds() - before) / (time.monotonic() - start) < count - 0.3:
        pytest.skip(f"fewer than {count} processors are idle")
