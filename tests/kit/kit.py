"""What the tests share: running our programs, building workloads, reading folded stacks."""

import atexit
import os
import re
import shutil
import subprocess
import tempfile
from collections import Counter
from decimal import Decimal
from functools import cache
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("FLAMEKIT_BUILD", ROOT / "build")).resolve()
BIN = BUILD / "bin"
DATA = ROOT / "tests" / "data"
PROGRAMS = ROOT / "tests" / "programs"
EXAMPLES = ROOT / "examples"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "flamekit"
SANITIZED = "FLAMEKIT_SANITIZE:STRING=\n" not in (BUILD / "CMakeCache.txt").read_text()
OLDEST_RUST = (1, 70)
NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]


def run(program, *args, stdin=b"", status=0, prefix=(), bin_dir=BIN, timeout=120, **more):
    """Run one of our programs and check its exit status, unless that is None.

    stdout is bytes; `.out` and `.err` are stdout and stderr as text.
    """
    command = [*prefix, bin_dir / program, *map(str, args)]
    data = stdin.encode() if isinstance(stdin, str) else stdin
    done = subprocess.run(command, input=data, capture_output=True, timeout=timeout, **more)
    done.out = done.stdout.decode(errors="replace")
    done.err = done.stderr.decode()
    assert "Sanitizer" not in done.err and "runtime error:" not in done.err, done.err
    assert status is None or done.returncode == status, done.err
    return done


@cache
def rust_version():
    said = subprocess.run("rustc --version", shell=True, capture_output=True, text=True).stdout
    return tuple(map(int, re.findall(r"\d+", said)[:2]))


def need(*tools):
    """Skip the test unless all these programs are on PATH."""
    for tool in tools:
        if not shutil.which(tool):
            pytest.skip(f"{tool} is not installed")
        if tool in ("cargo", "rustc") and rust_version() < OLDEST_RUST:
            pytest.skip("the Rust test programs need Rust %d.%d or later" % OLDEST_RUST)


def conda_tool(package, program):
    """A program from the group "conda" of scripts/packages.txt. Skips the test without it."""
    path = CACHE / "conda" / package / "bin" / program
    if not path.exists():
        pytest.skip(f"conda-forge's {package} is not installed; `scripts/test --all` brings it")
    return path


@cache
def public_folder():
    """A temporary folder that any user can read."""
    folder = Path(tempfile.mkdtemp(prefix="flamekit-"))
    atexit.register(shutil.rmtree, folder)
    folder.chmod(0o755)
    return folder


@cache
def public_programs():
    """A copy of the programs and their modules that any user can run."""
    prefix = public_folder() / "programs"
    for part in [BIN, *BUILD.glob("lib*/")]:
        shutil.copytree(part, prefix / part.name, symlinks=True)
    return prefix / "bin"


def compile_program(source, output, *flags, compiler=None):
    """Build a C, C++ or Rust file, optimised and without frame pointers. Returns `output`."""
    source = PROGRAMS / source
    compiler = compiler or {".c": "cc", ".cpp": "c++", ".rs": "rustc"}[source.suffix]
    need(compiler)
    if source.suffix == ".rs":
        usual = ["-O", "--edition=2021"]
    else:
        usual = ["-O2", "-fomit-frame-pointer", "-pthread"]
    subprocess.run([compiler, *usual, source, "-o", output, *map(str, flags)], check=True)
    return output


def stacks(folded):
    """Folded text as {"a;b": weight}."""
    weights = Counter()
    for line in filter(None, folded.split("\n")):
        stack, weight = line.rsplit(" ", 1)
        weights[stack] += Decimal(weight) if "." in weight else int(weight)
    return weights


def weight_under(weights, *frames):
    """The weight of the stacks that hold any of these frames."""
    return sum(w for stack, w in weights.items() if set(frames) & set(stack.split(";")))


def share(weights, *frames):
    """The percentage of the weight in stacks that hold any of these frames."""
    return float(100 * weight_under(weights, *frames) / sum(weights.values()))
