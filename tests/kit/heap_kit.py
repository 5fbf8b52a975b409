"""What the tests of --heap share: recording commands, and attaching to programs that serve."""

import os
import subprocess
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

from kit import BIN, run, stacks
from record_kit import wait_until

MIB = 1 << 20


def read(path):
    return stacks(run("stackcollapse", path).out)


def record(*command, flags=("--heap",), **more):
    done = run("flamegraph", *flags, "--", *command, **more)
    done.weights = read("flamegraph.svg")
    return done


def mib_by_leaf(weights):
    """Whole MiB, which leaves out what the C library keeps for itself."""
    leaves = Counter()
    for stack, weight in weights.items():
        leaves[stack.rsplit(";", 1)[-1]] += weight
    return {leaf: round(weight / MIB) for leaf, weight in leaves.items() if weight > MIB / 2}


def wait_for(path):
    wait_until(lambda: os.path.exists(path), f"{path} was not written")
    return path


def ask(server, commands):
    """Send bytes to heap.c's `serve`, one at a time."""
    for command in commands:
        server.stdin.write(command.encode())
        assert server.stdout.readline() == b"done\n"


def answer(server, line):
    server.stdin.write(f"{line}\n".encode())
    return [int(word) for word in server.stdout.readline().split()]


@contextmanager
def running(*command, **more):
    """A program that reads its stdin, and must still be well when that ends."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*map(str, command)], **pipes, bufsize=0, **more) as server:
        try:
            yield server
        except BaseException:
            server.kill()
            raise
    assert server.returncode == 0


def start_recorder(pid, *flags, prefix=(), bin_dir=BIN, cwd="."):
    command = [*prefix, bin_dir / "flamegraph", "--heap", *flags, "--pid", str(pid)]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, cwd=cwd)


@contextmanager
def attached(pid, *flags, status=0, **how):
    """A recorder that has hooked the process. Afterwards it has `.err`, and `.weights` if any."""
    with start_recorder(pid, *flags, **how) as recorder:
        try:
            recorder.err = ""
            while "writes a snapshot" not in recorder.err:
                line = recorder.stderr.readline()
                assert line, recorder.err
                recorder.err += line
            yield recorder
        finally:
            recorder.terminate()
            recorder.err += recorder.stderr.read()
    assert "Sanitizer" not in recorder.err and "runtime error:" not in recorder.err, recorder.err
    assert recorder.returncode == status, recorder.err
    if status == 0:
        recorder.weights = read(Path(how.get("cwd", "."), "flamegraph.svg"))
