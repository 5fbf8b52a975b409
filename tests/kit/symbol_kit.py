"""What the tests of symbols and unwinding share."""

import re
import subprocess
from types import SimpleNamespace

from kit import BUILD, PROGRAMS, compile_program, need, run, stacks

DRIVERS = BUILD / "tests"


def tool(*command, stdin="", **more):
    """Run another program, or skip the test without it. Returns its output."""
    need(str(command[0]))
    words = list(map(str, command))
    done = subprocess.run(words, input=stdin, capture_output=True, text=True, **more)
    assert done.returncode == 0, done.stderr
    return done.stdout


def build_inlined(output, *flags, compiler="cc"):
    """Build inlined.c with its second unit."""
    second = PROGRAMS / "inlined_second.c"
    return compile_program("inlined.c", output, second, *flags, compiler=compiler)


def build_id(binary):
    return re.search(r"Build ID: (\w+)", tool("readelf", "-n", binary))[1]


def functions(binary):
    """The addresses of each function, by its stored name."""
    rows = (line.split() for line in tool("nm", "-S", "--defined-only", binary).splitlines())
    sized = (row for row in rows if len(row) == 4 and row[2] in "tTwW")
    return {n: range(int(at, 16), int(at, 16) + int(size, 16)) for at, size, _, n in sized}


def lookup(*args, addresses=(), **more):
    """Our answer: `.frames` has [(name, "file:line")] for each address, innermost first."""
    stdin = "".join(f"{address:x}\n" for address in addresses)
    done = run("driver_symbols_lookup", *args, stdin=stdin, **{"bin_dir": DRIVERS, **more})
    *blocks, last = done.out.split("\n\n")
    status, _, advice = last.strip().partition(":")
    frames = [[tuple(line.split("\t")) for line in block.split("\n")] for block in blocks]
    chains = {";".join(frame[0] for frame in reversed(found)) for found in frames}
    return SimpleNamespace(frames=frames, chains=chains, status=status, advice=advice)


def record(*command, options=(), **more):
    """Record a command. `.stacks` are folded, without the thread's name; `.err` is the summary."""
    done = run("stackrecord", "-o", "-", *options, "--", *command, **more)
    folded = run("stackcollapse-perf", "--samples", stdin=done.stdout).out
    done.stacks = stacks(re.sub(r"(?m)^[^;\n]*;", "", folded))
    return done


def matching(weights, pattern):
    """The percentage of the weight in stacks where the regular expression is found."""
    inside = sum(weight for stack, weight in weights.items() if re.search(pattern, stack))
    return 100 * inside / sum(weights.values())
