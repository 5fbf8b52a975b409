"""What the benchmarks share: finding programs, timing them in turn, and printing ratios."""

import os
import shlex
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BIN = Path(os.environ.get("FLAMEKIT_BUILD", ROOT / "build")).resolve() / "bin"

Command = Sequence[str | Path]


@dataclass(frozen=True)
class Timing:
    """In seconds. `cpu` includes that of children that were waited for."""

    wall: float
    cpu: float


def ours(program: str) -> Path:
    path = BIN / program
    if not path.exists():
        raise SystemExit(f"{path} is missing; build first: cmake -B build && cmake --build build")
    return path


def peer(program: str) -> str | None:
    """The program's path, or None, with a line that says so, if it is not on PATH."""
    path = shutil.which(program)
    if not path:
        print(f"  skipped: {program} is not on PATH")
    return path


def pipeline(*commands: Command) -> Command:
    """One command that joins these with pipes, and fails if any does."""
    text = " | ".join(shlex.join(map(str, command)) for command in commands)
    return ["bash", "-o", "pipefail", "-c", text]


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="flamekit-bench-") as folder:
        yield Path(folder)


def run_once(command: Command, output: Path | None = None) -> Timing:
    """Run to the end, with stdout in `output` or discarded. A failure ends the benchmark."""
    with open(output or os.devnull, "wb") as stdout, tempfile.TemporaryFile() as stderr:
        start = time.perf_counter()
        child = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr)
        _, status, usage = os.wait4(child.pid, 0)
        wall = time.perf_counter() - start
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode:
            stderr.seek(0)
            said = stderr.read().decode(errors="replace")[-2000:]
            raise SystemExit(f"{shlex.join(map(str, command))} failed:\n{said}")
    return Timing(wall, usage.ru_utime + usage.ru_stime)


def race(
    commands: Mapping[str, Command], rounds: int, output: Path | None = None
) -> dict[str, Timing]:
    """Each command's median. They take turns, so that a drift in the machine's speed hits all."""
    runs: dict[str, list[Timing]] = {name: [] for name in commands}
    for _ in range(rounds):
        for name, command in commands.items():
            if output:
                output.unlink(missing_ok=True)
            runs[name].append(run_once(command, output))
    return {
        name: Timing(
            statistics.median(run.wall for run in timings),
            statistics.median(run.cpu for run in timings),
        )
        for name, timings in runs.items()
    }


def peak_mb(command: Command) -> float:
    """Peak resident memory. GNU time measures it, since a child of Python starts with Python's."""
    gnu_time = shutil.which("time")
    if not gnu_time:
        raise SystemExit("measuring memory needs GNU time (the package `time`)")
    with scratch() as folder:
        run_once([gnu_time, "-f", "%M", "-o", folder / "peak", *command])
        return int((folder / "peak").read_text().split()[-1]) * 1024 / 1e6


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.1f} ms" if seconds < 1 else f"{seconds:.2f} s"


def heading(title: str) -> None:
    print(f"\n{title}", flush=True)


def row(
    what: str,
    value: float,
    detail: str = "",
    unit: str = "x",
    at_least: float | None = None,
    at_most: float | None = None,
) -> None:
    """Print one result, and whether it meets its target."""
    verdict = ""
    if at_least is not None:
        verdict = f">= {at_least:g}{unit} {'met' if value >= at_least else 'MISSED'}"
    if at_most is not None:
        verdict = f"<= {at_most:g}{unit} {'met' if value <= at_most else 'MISSED'}"
    print(f"  {what:<50} {value:8.2f}{unit:<3} {verdict:<16} {detail}".rstrip(), flush=True)


def speedup(what: str, ours: Timing, theirs: Timing, at_least: float | None = None) -> None:
    detail = f"{duration(ours.wall)} against {duration(theirs.wall)}"
    row(what, theirs.wall / ours.wall, detail, at_least=at_least)
