#!/usr/bin/env python3
"""What an ordinary user gets by attaching: the cost, the shares and the waits.

Run as root, it records as `nobody`. COMMAND should do a fixed amount of work for a few seconds and
keep all processors busy. The last part needs PostgreSQL's server programs, and starts its own.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness import BIN, ROOT, Command, duration, heading, ours, row, run_once, scratch

NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
USER: Command = NOBODY if os.geteuid() == 0 else []
# Lets a sibling attach where Yama is on, and waits until one has.
GATE = "import ctypes, os, sys; ctypes.CDLL(None).prctl(0x59616D61, -1, 0, 0, 0); input(); "
GATE += "os.execvp(sys.argv[1], sys.argv[1:])"


@dataclass(frozen=True)
class Bench:
    folder: Path

    def build(self, name: str) -> Path:
        source = ROOT / "tests" / "programs" / f"{name}.c"
        run_once(["cc", "-O2", "-g", "-pthread", source, "-o", self.folder / name])
        return self.folder / name

    @contextmanager
    def attached(self, pid: int, with_events: bool, *flags: str) -> Iterator[None]:
        """Records until the process exits, or else until the end of the block."""
        denial: Command = [] if with_events else [self.folder / "sandbox", "perf_event_open"]
        recorder = self.folder / "bin" / "flamegraph"
        command = [*denial, *USER, recorder, *flags, "-o", self.folder / "out.svg", f"-p{pid}"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            assert process.stderr
            if "until it exits" not in (said := process.stderr.readline()):
                raise SystemExit(said + process.stderr.read())
            try:
                yield
            finally:
                process.terminate()
                process.communicate()

    def seconds_in(self, *words: str) -> float:
        """Of the last recording's stacks that have all these words."""
        folded = subprocess.check_output([ours("stackcollapse"), "-q", self.folder / "out.svg"])
        lines = [line for line in folded.decode().splitlines() if all(w in line for w in words)]
        return sum(float(line.split()[-1]) for line in lines) / 1e9


def time_program(bench: Bench, program: Command, attach: bool) -> float:
    command = [*USER, "/usr/bin/python3", "-c", GATE, *program]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet) as process:
        time.sleep(0.2)

        def run() -> float:
            start = time.perf_counter()
            process.communicate(b"\n")
            return time.perf_counter() - start

        if not attach:
            return run()
        with bench.attached(process.pid, False):
            return run()


def cost(bench: Bench, program: Command, rounds: int) -> None:
    heading(f"{Path(program[0]).name}, attached by ptrace, median of {rounds}")
    pairs = [[time_program(bench, program, way) for way in (False, True)] for _ in range(rounds)]
    alone = statistics.median(pair[0] for pair in pairs)
    slowdown = statistics.median(100 * (traced / alone - 1) for alone, traced in pairs)
    row("slowed by", slowdown, f"{duration(alone)} alone", "%", at_most=10)


def shares(bench: Bench, seconds: float) -> None:
    heading("Known shares, by ptrace unless it says otherwise")
    program = bench.build("shares")
    cases: list[tuple[str, str, int, bool, list[str]]] = [
        ("long stretches", "steady", 0, False, []),
        ("the same beside 3,000 idle threads", "steady", 3000, False, []),
        ("0.1 ms bursts between sleeps", "bursts", 0, False, []),
        ("threads that live for 0.6 ms", "threads", 0, False, []),
        ("writing and syncing a file", "calls", 0, False, []),
        ("0.4 ms waits among 2 ms ones", "waits", 5, False, ["--off-cpu"]),
        ("the same with perf events", "waits", 5, True, ["--off-cpu"]),
    ]
    for what, mode, idle, with_events, flags in cases:
        command = [*USER, program, mode, str(seconds * 1000), str(idle)]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            assert process.stdout and process.stdout.readline()
            with bench.attached(process.pid, with_events, *flags):
                truth = float(process.communicate()[0].split()[0])
        first, second = bench.seconds_in(";first_"), bench.seconds_in(";second_")
        found = 100 * first / (first + second)
        row(f"{what}: off by", abs(found - truth), f"{found:.1f}% for {truth:.1f}%", "", at_most=3)


@contextmanager
def postgres(programs: Path, folder: Path) -> Iterator[int]:
    """A server on a socket in the folder. Gives its process id."""
    data = folder / "data"
    run_once([*USER, programs / "initdb", "--no-sync", "--auth=trust", "-U", "bench", data])
    settings = ["-c", "listen_addresses=", "-c", "track_wal_io_timing=on", "-k", str(folder)]
    command = [*USER, programs / "postgres", "-D", data, *settings]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as server:
        try:
            while subprocess.call([programs / "pg_isready", "-q", "-h", folder, "-U", "bench"]):
                if server.poll() is not None:
                    raise SystemExit("PostgreSQL did not start")
                time.sleep(0.1)
            yield server.pid
        finally:
            server.terminate()


def wal_syncs(bench: Bench, seconds: int, clients: int) -> None:
    heading(f"PostgreSQL's WAL syncs under pgbench with {clients} clients, against pg_stat_wal")
    # Release 18 has moved the figure out of pg_stat_wal.
    found = sorted(Path("/usr/lib/postgresql").glob("1[4-7]/bin/pgbench"))
    if not found:
        print("  skipped: no PostgreSQL from 14 to 17 is in /usr/lib/postgresql")
        return
    programs = found[-1].parent
    where: Command = ["-h", bench.folder, "-U", "bench", "postgres"]

    def sync_seconds() -> float:
        time.sleep(1.2)  # the server publishes its figures once a second
        query = "select wal_sync_time from pg_stat_wal"
        return float(subprocess.check_output([programs / "psql", "-XAtc", query, *where])) / 1000

    with postgres(programs, bench.folder) as pid:
        run_once([programs / "pgbench", "-i", "-s", str(clients), *where])
        for what, with_events in [("without perf events", False), ("with perf events", True)]:
            before = sync_seconds()
            with bench.attached(pid, with_events, "--off-cpu"):
                run_once([programs / "pgbench", f"-c{clients}", f"-T{seconds}", *where])
            truth, seen = sync_seconds() - before, bench.seconds_in("fdatasync")
            detail = f"{duration(seen)} for {duration(truth)}"
            row(f"{what}: off by", 100 * abs(seen / truth - 1), detail, "%", at_most=15)


def main() -> None:
    parts = ["cost", "shares", "postgres"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=5, help="for each share and each load")
    parser.add_argument("--clients", type=int, default=4)
    parser.add_argument("command", nargs="*", help="default: a loop on two threads")
    args = parser.parse_args()
    with scratch() as folder:
        bench = Bench(folder)
        if USER:
            os.chown(folder, 65534, 65534)
        for part in [BIN, *BIN.parent.glob("lib*/")]:
            shutil.copytree(part, folder / part.name, symlinks=True)
        bench.build("sandbox")
        if "cost" in args.only:
            cost(bench, args.command or [bench.build("target"), "work", "1000"], args.rounds)
        if "shares" in args.only:
            shares(bench, args.seconds)
        if "postgres" in args.only:
            wal_syncs(bench, args.seconds, args.clients)


if __name__ == "__main__":
    main()
