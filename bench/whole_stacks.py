#!/usr/bin/env python3
"""The share of samples whose stacks reach the root in real programs, beside perf's.

perf copies 65,528 bytes of each stack, the most that it can. Its stack counts as whole if it ends
in a function that starts a thread, so it cannot where there are no names.
The row for syn needs Debian's librust-syn-dev.
"""

import argparse
import os
import re
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

from harness import ROOT, Command, heading, peer, run_once
from ways import PROGRAMS, Workshop, weight_with, workshop

CRATES = Path("/usr/share/cargo/registry")
STARTS = re.compile(
    r"_start|_dl_start_user|_dl_init|clone3?|start_thread|libc_start_|runtime\.(goexit|mstart|rt0)"
)

SYN_MANIFEST = """[package]
name = "nested"
version = "0.1.0"
edition = "2021"
[dependencies]
syn = { version = "1", features = ["full"] }
"""
SYN_MAIN = """fn main() {
    let text = format!("{}x{}", "if a { f(".repeat(50), ") } else { 0 }".repeat(50));
    let start = std::time::Instant::now();
    while start.elapsed().as_secs() < 2 {
        syn::parse_str::<syn::Expr>(&text).unwrap();
    }
}
"""
EXTENSION = """#[no_mangle]
pub extern "C" fn distinct(count: u64) -> usize {
    (0..count).map(|n| (n * n % 1009).to_string()).collect::<std::collections::HashSet<_>>().len()
}
"""
SCRIPT = """import ctypes, sys, time
def count(library): return library.distinct(2000) + sum(n % 7 for n in range(2000))
library = ctypes.CDLL(sys.argv[1])
while time.process_time() < 2: count(library)
"""


def written(path: Path, text: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def rustc(folder: Path) -> Command:
    """A copy that any user can run, since rustup's lies in a home folder."""
    home = Path(subprocess.check_output(["rustc", "--print", "sysroot"], text=True).strip())
    if home != Path("/usr"):
        (folder / "rust").mkdir()
        for part in ("bin", "lib"):
            if subprocess.run(["cp", "-al", home / part, folder / "rust"]).returncode:
                run_once(["cp", "-a", "--remove-destination", home / part, folder / "rust"])
        home = folder / "rust"
    source = shutil.copy(ROOT / "examples" / "wordcount" / "src" / "main.rs", folder)
    script = (
        'cd "$(mktemp -dp "$2")" && for _ in 1 2 3; do "$0" -O --edition=2021 --emit=obj "$1"; done'
    )
    return ["sh", "-c", script, home / "bin" / "rustc", source, folder]


def clang(folder: Path) -> Command:
    source = written(folder / "heavy.cpp", '#include <regex>\nstd::regex pattern("a+");\n')
    return ["clang++", "-O1", "-S", "-o", "-", source]


def syn(folder: Path) -> Command:
    manifest = written(folder / "nested" / "Cargo.toml", SYN_MANIFEST)
    written(folder / "nested" / "src" / "main.rs", SYN_MAIN)
    sources = ['source.crates-io.replace-with="debian"', f'source.debian.directory="{CRATES}"']
    settings = [word for source in sources for word in ("--config", source)]
    run_once(["cargo", "build", "--release", "--offline", *settings, "--manifest-path", manifest])
    return [folder / "nested" / "target" / "release" / "nested"]


def musl(folder: Path) -> Command:
    run_once(["musl-gcc", "-O2", "-static", PROGRAMS / "sorter.c", "-o", folder / "sorter"])
    return [folder / "sorter", "2000"]


def python(folder: Path) -> Command:
    source, library = written(folder / "extension.rs", EXTENSION), folder / "extension.so"
    run_once(["rustc", "-O", "--crate-type=cdylib", source, "-o", library])
    return ["/usr/bin/python3", "-c", SCRIPT, library]


def go(folder: Path) -> Command:
    build = ["env", "CGO_ENABLED=0", "GOPROXY=off", "go", "build", "-ldflags=-s -w"]
    run_once([*build, "-o", folder / "routines", PROGRAMS / "routines.go"])
    return [folder / "routines"]


# What each needs, how it is made, and the target in percent.
ROWS: dict[str, tuple[str, Callable[[Path], Command], int]] = {
    "rustc": ("rustc", rustc, 99),
    "clang++": ("clang++", clang, 99),
    "syn": ("cargo", syn, 99),
    "musl": ("musl-gcc", musl, 99),
    "python": ("rustc", python, 99),
    "go": ("go", go, 97),
}


def by_flamekit(shop: Workshop, way: str, program: Command) -> float:
    run_once([*shop.recorder(way), *program])
    stacks = shop.stacks(way)
    return 100 - 100 * weight_with(stacks, "[truncated]") / sum(stacks.values())


def by_perf(folder: Path, program: Command) -> float | None:
    data = folder / "perf.data"
    record: Command = ["perf", "record", "-N", "-ecpu-clock", "-F199", "--call-graph=dwarf,65528"]
    if subprocess.run([*record, "-o", data, "--", *program], capture_output=True).returncode:
        return None
    script: Command = [
        "perf",
        "script",
        "-i",
        data,
        "-Fip,sym",
        "--no-inline",
        "--max-stack=100000",
    ]
    text = subprocess.run(script, capture_output=True, text=True, errors="replace").stdout
    stacks = [block.strip().splitlines() for block in text.split("\n\n") if block.strip()]
    return 100 * sum(bool(STARTS.search(" ".join(s[-2:]))) for s in stacks) / max(len(stacks), 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=ROWS, default=list(ROWS))
    args = parser.parse_args()
    os.environ.pop("CARGO_TARGET_DIR", None)
    with workshop() as shop:
        heading("Samples that reach the root")
        has_perf = peer("perf")
        print(f"  {'':<10}", *(f"{name:>8}" for name in [*shop.ways(), "perf"]))
        for name in args.only:
            needed, make, target = ROWS[name]
            if name == "syn" and not list(CRATES.glob("syn-1*")):
                print("  skipped: librust-syn-dev is not installed")
            elif peer(needed):
                program = make(shop.folder)
                found = [by_flamekit(shop, way, program) for way in shop.ways()]
                theirs = by_perf(shop.folder, program) if has_perf else None
                cells = ["-" if value is None else f"{value:.1f}%" for value in [*found, theirs]]
                verdict = f">= {target}% {'met' if min(found) >= target else 'MISSED'}"
                print(f"  {name:<10}", *(f"{cell:>8}" for cell in cells), f" {verdict}", flush=True)


if __name__ == "__main__":
    main()
