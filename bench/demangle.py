#!/usr/bin/env python3
"""Demangles the symbols of librustc_driver, beside a filter built on rustc-demangle."""

import argparse
import shutil
import subprocess
from pathlib import Path

from harness import Command, heading, ours, race, row, run_once, scratch, speedup


def compiler_library() -> Path | None:
    if not shutil.which("rustc"):
        return None
    sysroot = subprocess.check_output(["rustc", "--print", "sysroot"], text=True).strip()
    return next(Path(sysroot, "lib").glob("librustc_driver*.so"), None)


def reading(symbols: Path, program: str | Path) -> Command:
    return ["sh", "-c", 'exec "$0" < "$1"', program, symbols]


def check_agreement(symbols: Path, commands: dict[str, Command], folder: Path) -> None:
    """On Rust's symbols only: the peer leaves C++ as it is."""
    outputs = []
    for name, command in commands.items():
        run_once(command, folder / name)
        outputs.append((folder / name).read_bytes().splitlines())
    same = [
        mine == theirs
        for symbol, mine, theirs in zip(symbols.read_bytes().splitlines(), *outputs, strict=True)
        if symbol.startswith(b"_R") or (symbol.startswith(b"_ZN") and b"17h" in symbol)
    ]
    if same:
        agreeing = 100 * sum(same) / len(same)
        row("Rust names that agree", agreeing, f"of {len(same):,}", "%", at_least=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", nargs="?", type=Path, help="default: rustc's librustc_driver")
    parser.add_argument(
        "--peer",
        default="rustfilt",
        help="a program that prints each line of stdin as rustc-demangle's {:#} does",
    )
    parser.add_argument("--rounds", type=int, default=11)
    arguments = parser.parse_args()
    binary = arguments.binary or compiler_library()
    heading(f"stackdemangle on the symbols of {binary.name if binary else 'librustc_driver'}")
    peer = shutil.which(arguments.peer)
    if not binary or not peer:
        print(f"  skipped: {arguments.peer if binary else 'rustc'} is not on PATH")
        return
    with scratch() as folder:
        symbols = folder / "symbols"
        run_once(["nm", "-j", binary], symbols)
        commands = {"ours": reading(symbols, ours("stackdemangle")), "peer": reading(symbols, peer)}
        times = race(commands, arguments.rounds)
        speedup("speed, over rustc-demangle", times["ours"], times["peer"], 2)
        check_agreement(symbols, commands, folder)


if __name__ == "__main__":
    main()
