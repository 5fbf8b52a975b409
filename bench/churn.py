#!/usr/bin/env python3
"""Records a churn of short processes, and watches the recorder's memory and descriptors."""

import argparse
import os
import re
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from harness import ROOT, Command, heading, ours, row, run_once, scratch

BATCH = 500


class Churn:
    """A process that starts short ones on request, and a recorder that is attached to it."""

    def __init__(self, folder: Path, *flags: str | Path) -> None:
        program = folder / "all_night"
        source = ROOT / "tests/programs/all_night.c"
        run_once(["cc", "-O2", "-g", "-pthread", source, "-o", program])
        pipe = subprocess.PIPE
        self.target = subprocess.Popen([program, "churn", str(BATCH)], stdin=pipe, stdout=pipe)
        self.log = folder / "log"
        with open(self.log, "w") as log:
            command: Command = [ours("stackrecord"), "--pid", str(self.target.pid), *flags]
            self.recorder = subprocess.Popen(command, stderr=log)
        while not self.log.read_text():
            time.sleep(0.05)
        self.readings: list[tuple[float, int]] = []

    def run_while(self, goes_on: Callable[[], bool]) -> None:
        assert self.target.stdin and self.target.stdout
        while goes_on():
            self.target.stdin.write(b"\n")
            self.target.stdin.flush()
            while self.target.stdout.readline() == b"ready\n":
                pass
            status = Path(f"/proc/{self.recorder.pid}/status").read_text()
            megabytes = int(status.split("RssAnon:")[1].split()[0]) * 1024 / 1e6
            self.readings.append((megabytes, len(os.listdir(f"/proc/{self.recorder.pid}/fd"))))

    def finish(self) -> str:
        """Prints the growth from the second quarter to the last. Gives what the recorder said."""
        self.recorder.send_signal(signal.SIGINT)
        self.recorder.wait()
        self.target.communicate()
        quarter = max(1, len(self.readings) // 4)
        early, late = self.readings[quarter : 2 * quarter], self.readings[-quarter:]
        for column, what, unit, limit in [(0, "memory", "MB", 5), (1, "descriptors", "", 0)]:
            before, after = (statistics.median(r[column] for r in part) for part in (early, late))
            detail = f"{before:.1f} to {after:.1f}, over {len(self.readings) * BATCH:,} processes"
            row(f"growth of {what}", after - before, detail, unit, at_most=limit)
        return self.log.read_text()


def bench_saving(processes: int) -> None:
    heading("short processes, recorded into one file")
    with scratch() as folder:
        churn = Churn(folder, "-o", folder / "perf.data")
        churn.run_while(lambda: len(churn.readings) * BATCH < processes)
        churn.finish()


def count_after(word: str, said: str) -> int:
    found = re.search(rf"{word} ([\d,]+)", said)
    return int(found[1].replace(",", "")) if found else 0


def bench_pushing(seconds: float, interval: str) -> None:
    heading("short processes, pushed to a server that is down for a third of the time")
    sys.path.insert(0, str(ROOT / "tests/kit"))
    with scratch() as folder, __import__("pyroscope_kit").Pyroscope() as server:
        flags = ["--interval", interval, "--push", server.url]
        churn = Churn(folder, *flags, "-o", folder / "perf.data")
        start = time.monotonic()
        for third in (1, 2, 3):
            server.is_down = third == 2
            churn.run_while(lambda: time.monotonic() < start + seconds * third / 3)
        said = churn.finish().splitlines()
        files = sorted(folder.glob("perf.*.data"))
        folded = subprocess.check_output([ours("stackcollapse"), "-q", "--samples", *files])
        recorded = sum(int(line.rsplit(b" ", 1)[1]) for line in folded.splitlines())
        tally = next(line for line in reversed(said) if "pushed" in line)
        delivered, dropped = count_after("pushed", tally), count_after("dropped", tally)
        detail = f"{delivered:,} and {dropped:,} of {recorded:,}"
        share = 100 * (delivered + dropped) / recorded
        row("samples delivered or counted as dropped", share, detail, "%", at_least=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--processes", type=int, default=100_000, help="0 leaves that part out")
    parser.add_argument("--seconds", type=float, default=30, help="of pushing; a long run is 1800")
    parser.add_argument("--interval", default="1s", help="of pushing; in a long run, 10s")
    arguments = parser.parse_args()
    if arguments.processes:
        bench_saving(arguments.processes)
    if arguments.seconds:
        bench_pushing(arguments.seconds, arguments.interval)


if __name__ == "__main__":
    main()
