#!/usr/bin/env python3
"""Replays a busy machine of 64 processors into the recorder, and reads a large perf.data."""

import argparse
import os
import shutil
import subprocess
import time
from pathlib import Path

from harness import (
    BIN,
    ROOT,
    Command,
    heading,
    ours,
    peer,
    race,
    row,
    run_once,
    scratch,
    speedup,
)

PROCESSORS = 64
BINARIES = 300


def bench_replay(seconds: int) -> None:
    heading(f"{PROCESSORS} processors at 99 Hz, 2,000 processes, {BINARIES} binaries")
    driver = next(BIN.parent.glob("**/driver_record_replay"))
    with scratch() as folder:
        program = Path(shutil.copy(driver, folder))
        binaries = [folder / f"service-{number}" for number in range(BINARIES)]
        for binary in binaries:
            os.link(program, binary)
        command: Command = [program, str(seconds), folder / "all.data", *binaries]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as child:
            own_kib = 0
            while not (ended := os.wait4(child.pid, os.WNOHANG))[0]:
                status = Path(f"/proc/{child.pid}/status").read_text()
                if "RssAnon:" in status:
                    own_kib = max(own_kib, int(status.split("RssAnon:")[1].split()[0]))
                time.sleep(0.1)
            child.returncode = os.waitstatus_to_exitcode(ended[1])
        if child.returncode:
            raise SystemExit("the replay failed; it needs x86-64")
        usage = ended[2]
        cpu = usage.ru_utime + usage.ru_stime
        share = 100 * cpu / seconds / PROCESSORS
        row("of the machine's CPU", share, f"{cpu:.2f} s in {seconds} s", "%", at_most=0.25)
        detail = f"{usage.ru_maxrss * 1024 / 1e6:.0f} MB with the pages of mapped files"
        row("peak memory", own_kib * 1024 / 1e6, detail, "MB", at_most=100)

        files = sorted(folder.glob("all.*.data"))
        row("written each second", sum(f.stat().st_size for f in files) / 1e6 / seconds, unit="MB")
        folded = subprocess.check_output([ours("stackcollapse"), "-q", files[0]], text=True)
        lines = [line.rsplit(" ", 1) for line in folded.splitlines()]
        whole = sum(int(weight) for stack, weight in lines if ";main;" in stack)
        row("whole stacks", 100 * whole / sum(int(w) for _, w in lines), unit="%", at_least=99)


def bench_threads(rounds: int, compiler_runs: int) -> None:
    heading("reading a large perf.data with copies of stacks")
    perf, compiler = peer("perf"), peer("c++")
    allowed = sorted(os.sched_getaffinity(0))
    if not perf or not compiler or len(allowed) < 2:
        return
    with scratch() as folder:
        data = folder / "perf.data"
        build = f"{compiler} -O2 -c {ROOT / 'examples/median.cpp'} -o /dev/null"
        record = "record -F 10000 --call-graph dwarf,16384 -m 16M -N -o".split()
        run_once([perf, *record, data, "--", "sh", "-c", "; ".join([build] * compiler_runs)])
        fold: Command = [ours("stackcollapse"), "--no-inline", data]
        commands: dict[str, Command] = {
            "one": ["taskset", "-c", str(allowed[0]), *fold],
            "two": ["taskset", "-c", f"{allowed[0]},{allowed[1]}", *fold],
        }
        times = race(commands, rounds)
        size = f"{data.stat().st_size / 1e6:.0f} MB"
        speedup(f"two threads over one, on {size}", times["two"], times["one"], at_least=1.6)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=30, help="of the replay; 0 leaves it out")
    parser.add_argument("--rounds", type=int, default=5, help="of reading; 0 leaves it out")
    parser.add_argument("--compiler-runs", type=int, default=10, help="that perf records")
    arguments = parser.parse_args()
    if arguments.seconds:
        bench_replay(arguments.seconds)
    if arguments.rounds:
        bench_threads(arguments.rounds, arguments.compiler_runs)


if __name__ == "__main__":
    main()
