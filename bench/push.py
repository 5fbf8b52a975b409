#!/usr/bin/env python3
"""A long --push of a program that keeps starting others, to a server that is away for the middle
third: whether the recorder's memory and descriptors stay flat, and every sample is accounted for.

The full trial is `bench/push.py --seconds 1800 --interval 10`.
"""

import argparse
import os
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path

from harness import ROOT, heading, ours, row, scratch

sys.path.insert(0, str(ROOT / "tests" / "kit"))
from pyroscope_kit import Pyroscope  # noqa: E402

# Each round runs a new copy of the program, so that binaries come and go as processes do.
CHURN = """end=$((SECONDS + $1))
while [ $SECONDS -lt $end ]; do
    cp split "split-$SECONDS" && "./split-$SECONDS" 0.05 > /dev/null; rm -f split-*; sleep 0.2
done"""


def usage(pid: int) -> tuple[float, int]:
    """Resident megabytes, and open descriptors."""
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6, len(os.listdir(f"/proc/{pid}/fd"))


def counts(said: str) -> list[int]:
    found = re.search(r"pushed ([\d,]+) samples? as \S+?(?:, and dropped ([\d,]+))?\n", said)
    if not found:
        raise SystemExit(said)
    return [int((number or "0").replace(",", "")) for number in found.groups()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--interval", default="0.5", help="in seconds")
    parser.add_argument("--queue", default="0.02", help="in MiB; small enough to overflow")
    options = parser.parse_args()
    heading(f"--push for {options.seconds} s, with the server away for a third")
    os.environ["no_proxy"] = "*"
    with scratch() as folder, Pyroscope() as server, open(folder / "said", "w") as log:
        subprocess.run(["cc", "-O2", ROOT / "examples/split.c", "-o", folder / "split"], check=True)
        flags = ["--push", server.url, "--push-queue", options.queue, "-o", "kept.data"]
        churn = ["bash", "-c", CHURN, "-", str(options.seconds)]
        command = [str(ours("stackrecord")), *flags, "--interval", options.interval, "--", *churn]
        recorder = subprocess.Popen(command, cwd=folder, stderr=log)
        start = time.monotonic()
        readings = []
        while (done := (time.monotonic() - start) / options.seconds) < 0.95:
            if recorder.poll() is not None:
                raise SystemExit((folder / "said").read_text())
            server.is_down = 1 / 3 < done < 2 / 3
            readings.append(usage(recorder.pid))
            time.sleep(options.seconds / 200)
        recorder.wait()
        delivered, dropped = counts((folder / "said").read_text())
        files = sorted(folder.glob("kept*.data"))
        folded = subprocess.check_output([ours("stackcollapse"), "-q", "--samples", *files])
        saved = sum(int(line.rsplit(b" ", 1)[1]) for line in folded.splitlines())

    fifth = len(readings) // 5
    for column, what, unit, limit in (0, "memory", " MB", 2), (1, "descriptors", "", 2):
        early = statistics.median(each[column] for each in readings[fifth : 2 * fifth])
        late = statistics.median(each[column] for each in readings[-fifth:])
        row(f"growth in {what}", late - early, f"{early:g} to {late:g}", unit, at_most=limit)
    detail = f"{saved} saved, {delivered} delivered, {dropped} dropped"
    row("samples unaccounted for", abs(saved - delivered - dropped), detail, "", at_most=0)


if __name__ == "__main__":
    main()
