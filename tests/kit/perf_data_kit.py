"""Runs perf, and makes byte by byte the perf.data files that it cannot be made to write here."""

import struct
import subprocess

import pytest
from kit import ROOT, need, run, share, stacks

VERSION_1 = ROOT / "tests" / "fuzz" / "corpus" / "record_perf_data" / "version-1"

IP, TID, TIME, CALLCHAIN, PERIOD, REGS_USER, STACK_USER, IDENTIFIER = (
    1 << bit for bit in (0, 1, 2, 5, 8, 12, 13, 16)
)
FIELDS = IDENTIFIER | IP | TID | TIME | PERIOD | CALLCHAIN
SAMPLE_ID_ALL = 1 << 18
CONTEXT_KERNEL, CONTEXT_USER = 2**64 - 128, 2**64 - 512
PID = 4_000_000
ROUND = struct.pack("<IHH", 68, 0, 8)


def perf(*args, **more):
    need("perf")
    command = ["perf", *map(str, args)]
    return subprocess.run(command, capture_output=True, check=True, **more).stdout


def perf_record(program, output, *flags, events="cpu-clock"):
    """-N keeps perf from copying binaries into the home folder."""
    try:
        return perf("record", "-N", "-F997", "-e", events, *flags, "-o", output, "--", program)
    except subprocess.CalledProcessError as failure:
        pytest.skip(f"perf cannot record here: {failure.stderr.decode()[:200]}")


def fold(*args, **more):
    return stacks(run("stackcollapse", *args, **more).out)


def sample_count(path):
    return len(perf("script", "-i", path, "-G", "-F", "tid").splitlines())


def check_layers(weights):
    assert share(weights, "descend") == pytest.approx(55, abs=15)
    assert share(weights, "assist") == pytest.approx(27, abs=15)
    assert any(s.endswith(";main;descend;descend;grind;stir") for s in weights)
    assert any(s.startswith("the_helper;") and s.endswith(";assist;grind;stir") for s in weights)


def record(kind, body, misc=2):
    return struct.pack("<IHH", kind, misc, 8 + len(body)) + body


def padded(text):
    return text.encode() + bytes(8 - len(text.encode()) % 8)


def string(text):
    return struct.pack("<I", len(padded(text))) + padded(text)


def side_band(kind, body, time, misc=2):
    return record(kind, body + struct.pack("<IIQQ", PID, PID, time, 1), misc)


def fork(parent, misc, time=1):
    return side_band(7, struct.pack("<IIIIQ", PID, parent, PID, parent, time), time, misc)


def comm(name, time=1):
    return side_band(3, struct.pack("<II", PID, PID) + padded(name), time)


def mmap(path, start, time=1, pid=PID):
    return side_band(1, struct.pack("<IIQQQ", pid, pid, start, 0x1000, 0) + padded(path), time)


def lost(count, time=1):
    return side_band(2, struct.pack("<QQ", 1, count), time)


def lost_samples(count, time=1):
    return side_band(13, struct.pack("<Q", count), time)


def sample(time, *chain, period=1, counter=1, more=b""):
    context, misc = (CONTEXT_KERNEL, 1) if chain[0] >= 2**63 else (CONTEXT_USER, 2)
    body = struct.pack("<QQIIQQ", counter, chain[0], PID, PID, time, period)
    body += struct.pack(f"<{len(chain) + 2}Q", len(chain) + 1, context, *chain)
    return record(9, body + more, misc)


def attr(config=0, fields=FIELDS, registers=0, size=128):
    """A software counter; config 0 is cpu-clock and 2 page-faults."""
    start = struct.pack("<IIQQQQQ", 1, size, config, 1, fields, 0, SAMPLE_ID_ALL)
    return (start.ljust(80, b"\0") + struct.pack("<Q", registers)).ljust(size, b"\0")


def pipe_file(records, attrs=(attr(),), names=(), arch=None):
    """In pipe mode. The counters have the ids 1, 2 and so on."""
    data = b"PERFILE2" + struct.pack("<Q", 16)
    for number, bytes_of_attr in enumerate(attrs, 1):
        data += record(64, bytes_of_attr + struct.pack("<Q", number))
    for number, name in enumerate(names, 1):
        data += record(78, struct.pack("<QQ", 2, number) + padded(name))
    if arch:
        data += record(80, struct.pack("<Q", 6) + string(arch))
    return data + b"".join(records)


def data_section(data):
    """Where the records of a file begin and end."""
    offset, size = struct.unpack_from("<QQ", data, 40)
    return offset, offset + size


def record_offsets(data, kind):
    at, end = data_section(data)
    while at < end:
        found, _, size = struct.unpack_from("<IHH", data, at)
        if found == kind:
            yield at
        at += size
