#!/usr/bin/env python3
"""Whether --heap --pid finds a daemon's leak, and leaves busy programs unharmed.

    bench/heap_attach.py [--quick] [leak] [busy] [redis] [postgres]

`busy` attaches 300 times to tests/programs/heap_busy.c, and the servers get 20 each, under load.
Every third recorder is killed: half of those at a random moment of their lives, and half within a
few milliseconds of their stopping the target. --quick does a tenth as many. The servers are private
ones, on sockets in a temporary folder.
"""

import os
import random
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import ROOT, Command, heading, ours, peer, row, scratch

PROGRAMS = ROOT / "tests" / "programs"
LEAK_SECONDS = 5
# PostgreSQL does not run as root.
ORDINARY: Command = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
ORDINARY = ORDINARY if os.geteuid() == 0 else []

Process = subprocess.Popen[str]
chance = random.Random(1)


def require(condition: object, what: str) -> None:
    if not condition:
        raise SystemExit(f"FAILED: {what}")


def output(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True, cwd="/").strip()


@contextmanager
def running(*command: str | Path, log: Path | None = None) -> Iterator[Process]:
    with open(log or os.devnull, "w") as file:
        out = file.fileno() if log else subprocess.PIPE
        errors = file.fileno() if log else None
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=out, stderr=errors, text=True, cwd="/"
        ) as process:
            try:
                yield process
            finally:
                process.terminate()


def answer(process: Process, line: object) -> list[int]:
    assert process.stdin and process.stdout
    print(line, file=process.stdin, flush=True)
    words = process.stdout.readline().split()
    require(words, "the program has died")
    return [int(word) for word in words]


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        require(time.monotonic() < deadline, what)
        time.sleep(0.05)


def succeeds(*command: str | Path) -> bool:
    return subprocess.run(command, capture_output=True, cwd="/").returncode == 0


@contextmanager
def recorder(pid: int, *flags: str | Path, prefix: Command = ()) -> Iterator[Process]:
    command = [*prefix, ours("stackrecord"), "--pid", str(pid), *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        yield process


def wait_for_hooks(process: Process) -> None:
    assert process.stderr
    said = ""
    while "writes a snapshot" not in said:
        line = process.stderr.readline()
        require(line, f"the recorder did not attach: {said}")
        said += line


def wait_for_stop(pid: int, process: Process) -> None:
    status, until = Path(f"/proc/{pid}/status"), time.monotonic() + 1
    while "TracerPid:\t0" in status.read_text() and time.monotonic() < until:
        if process.poll() is not None:
            return


def come_and_go(pid: int, count: int, folder: Path, check: Callable[[bool], None]) -> None:
    """`check` is called after each round, and told whether the recorder had left by itself."""
    kills = 0
    for number in range(count):
        is_doomed = number % 3 == 1
        flags = [f"--heap={chance.choice(['live', 'peak', 'total']) if is_doomed else 'total'}"]
        with recorder(pid, *flags, "-o", folder / "heap.data") as process:
            if not is_doomed:
                wait_for_hooks(process)
                time.sleep(0.1 + 0.1 * chance.random())
                process.terminate()
                said = process.communicate()[1]
                require(process.returncode == 0 and "keeps its hooks" not in said, said)
            elif kills % 2:
                time.sleep(0.2 * chance.random())
            else:
                if kills % 4:
                    wait_for_hooks(process)
                    process.terminate()
                wait_for_stop(pid, process)
                time.sleep(0.004 * chance.random())
            process.kill()
        kills += is_doomed
        check(not is_doomed)
    row("attachments that left it running and correct", count, f"{kills} killed", unit="")


def bench_busy(folder: Path, count: int) -> None:
    heading("Eight threads that allocate, fork and dlopen")
    program, plugin = folder / "busy", folder / "plugin.so"
    output("cc", "-O2", "-pthread", PROGRAMS / "heap_busy.c", "-o", program, "-ldl")
    output("cc", "-O2", "-shared", "-fPIC", PROGRAMS / "heap_plugin.c", "-o", plugin)
    with running(program, plugin) as server:
        before = answer(server, "")

        def check(has_left: bool) -> None:
            require(not answer(server, "")[0] or not has_left, "its code was not restored")

        come_and_go(server.pid, 15 * count, folder, check)
        after = answer(server, "")
    row("descriptors left behind", after[1] - before[1], unit="")
    row("more mappings than before", after[2] - before[2], unit="")


def bench_redis(folder: Path, count: int) -> None:
    heading("Redis under redis-benchmark")
    if not peer("redis-server"):
        return
    socket: Command = ["-s", folder / "redis.sock"]
    settings: Command = ["--port", "0", "--unixsocket", socket[1], "--dir", folder, "--save", "1 1"]
    load = ["-l", "-q", "-c", "4", "-r", "50000", "-d", "200", "-t", "set,get,lpush,lpop,hset"]
    with running("redis-server", *settings, log=folder / "redis.log") as server:
        wait_until(lambda: succeeds("redis-cli", *socket, "ping"), "Redis did not start")
        with running("redis-benchmark", *socket, *load, log=folder / "load.log") as client:
            counter = iter(range(1, count + 1))

            def check(_: bool) -> None:
                rounds = output("redis-cli", *socket, "incr", "rounds")
                require(rounds == str(next(counter)) and client.poll() is None, "Redis failed")

            come_and_go(server.pid, count, folder, check)
        info = output("redis-cli", *socket, "info", "persistence")
        require("rdb_last_bgsave_status:ok" in info, "a background save failed")
    log = (folder / "redis.log").read_text()
    require("BUG REPORT" not in log and "terminated by signal" not in log, log)


def bench_postgres(folder: Path, count: int) -> None:
    heading("PostgreSQL under pgbench")
    installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/postgres"))
    if not (postgres := installed[-1] if installed else peer("postgres")):
        return
    tools, data = Path(postgres).parent, folder / "data"
    where: Command = ["-h", folder, "-U", "bench", "postgres"]
    output(*ORDINARY, tools / "initdb", "-N", "-A", "trust", "-U", "bench", data)
    settings: Command = ["-D", data, "-k", folder, "-c", "listen_addresses="]
    sums = "select (select sum(abalance) from pgbench_accounts) = sum(delta) from pgbench_history"
    with running(*ORDINARY, postgres, *settings, log=folder / "postgres.log") as server:
        wait_until(lambda: succeeds(tools / "pg_isready", "-h", folder), "it did not start")
        require(succeeds(tools / "pgbench", "-i", *where), "pgbench could not fill its tables")
        load: Command = [tools / "pgbench", "-n", "-c", "4", "-T", "3600", *where]
        with running(*load, log=folder / "load.log") as client:

            def check(_: bool) -> None:
                balanced = output(tools / "psql", "-Atc", sums, *where)
                require(balanced == "t" and client.poll() is None, "PostgreSQL failed")

            come_and_go(server.pid, count, folder, check)
    log = (folder / "postgres.log").read_text()
    require("terminated by" not in log and "PANIC" not in log, log)


def bench_leak(folder: Path, _: int) -> None:
    heading(f"A Rust daemon that leaks one block in twenty, for {LEAK_SECONDS} s")
    if not peer("rustc"):
        return
    shared, archive = (
        output("cc", f"-print-file-name={name}") for name in ("libjemalloc.so", "libjemalloc_pic.a")
    )
    kinds: dict[str, list[str]] = {"glibc": []}
    if "/" in archive:
        kinds["shared jemalloc"] = ["--cfg=jemalloc", f"-Clink-arg={shared}"]
        kinds["linked jemalloc"] = ["--cfg=jemalloc", f"-Clink-args={archive} -lm -lc"]
    else:
        print("  skipped: jemalloc is not installed")
    program, data = folder / "daemon", folder / "leak.data"
    source = PROGRAMS / "leaky_daemon.rs"
    for name, flags in kinds.items():
        output("rustc", "-O", "--edition=2021", *flags, source, "-o", program)
        with running(*ORDINARY, program) as server:
            answer(server, 1000)
            with recorder(server.pid, "--heap", "-o", data, prefix=ORDINARY) as process:
                wait_for_hooks(process)
                leaked, until = 0, time.monotonic() + LEAK_SECONDS
                while time.monotonic() < until:
                    leaked += answer(server, 20000)[0]
                    time.sleep(0.05)
                process.terminate()
                process.communicate()
        lines = [line.rsplit(" ", 1) for line in output(ours("stackcollapse"), data).splitlines()]
        found = sum(int(weight) for stack, weight in lines if "send_reply" in stack)
        total = sum(int(weight) for _, weight in lines)
        row(f"{name}: the leaking function's share", 100 * found / total, unit="%", at_least=90)
        error = abs(100 * found / leaked - 100)
        row(f"{name}: the error in its bytes", error, f"of {leaked:,}", unit="%", at_most=15)


def main() -> None:
    parts = {"leak": bench_leak, "busy": bench_busy, "redis": bench_redis}
    parts["postgres"] = bench_postgres
    for name in [word for word in sys.argv[1:] if word != "--quick"] or parts:
        with scratch() as folder:
            folder.chmod(0o777)
            parts[name](folder, 2 if "--quick" in sys.argv else 20)


if __name__ == "__main__":
    main()
