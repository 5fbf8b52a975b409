#!/usr/bin/env python3
"""Runs every benchmark beside each peer that is on PATH. It needs a quiet machine."""

import argparse
import shlex
import subprocess
import sys
from pathlib import Path

PARTS = [
    "text",
    "viewer",
    "demangle",
    "recording",
    "large_program",
    "timers",
    "unprivileged",
    "whole_stacks",
    "perf_data",
    "heap",
    "heap_attach",
    "async_tasks",
    "scale",
    "machine",
    "churn",
    "push",
    "gate",
    "causal",
]


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Each part is also a script here, with options of its own."
    )
    parser.add_argument("captures", nargs="*", help="perf or DTrace text (default: record some)")
    parser.add_argument("--program", metavar="COMMAND", help="to record (default: an example)")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, metavar="PART")
    options = parser.parse_args()

    command = ["--", *shlex.split(options.program)] if options.program else []
    arguments = {
        "text": options.captures,
        "recording": command,
        "timers": command,
        "unprivileged": command,
        "heap": command,
        "perf_data": [options.program] if options.program else [],
    }
    failed = [
        part
        for part in options.only
        if subprocess.call(
            [sys.executable, Path(__file__).with_name(f"{part}.py"), *arguments.get(part, [])]
        )
    ]
    if failed:
        print(f"could not run: {', '.join(failed)}", file=sys.stderr)
    return len(failed) > 0


if __name__ == "__main__":
    sys.exit(main())
