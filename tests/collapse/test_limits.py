"""Large inputs within the limits are read; past them comes a refusal, in bounded memory."""

import subprocess
import zlib

import pytest
from kit import SANITIZED, need, run

MIB = 1 << 20


def capped(*args, **more):
    """Sanitizers reserve terabytes of addresses, so their builds get only the cap on time."""
    need("prlimit")
    caps = ["--cpu=60"] if SANITIZED else ["--cpu=20", f"--as={1500 * MIB}"]
    return run(*args, prefix=["prlimit", *caps], **more)


def test_a_stack_100000_deep_is_read_and_drawn():
    text = "app 1 1.0: 7 cycles: \n" + "\t 10 f (/app)\n" * 100_000
    folded = capped("stackcollapse", stdin=text).out
    assert folded == "app" + ";f" * 100_000 + " 7\n"
    assert capped("stackcollapse", stdin=capped("flamegraph", stdin=folded).stdout).out == folded


@pytest.mark.parametrize(
    "text",
    [
        "f;" * 1_000_000 + "f 1\n",
        "app 1 1.0: 7 cycles: \n" + "\t 10 f (/app)\n" * 1_000_001,
        "  app`f\n  1\n" + "  app`f\n" * 1_000_001 + "  1\n",
    ],
    ids=["folded", "perf", "dtrace"],
)
def test_a_deeper_stack_than_the_limit_is_refused(text):
    assert "deeper than the limit" in capped("stackcollapse", stdin=text, status=1).err


def test_the_longest_name():
    longest = "main;" + "x" * MIB + " 1\n"
    assert capped("stackcollapse", stdin=longest).out == longest
    refused = capped("stackcollapse", stdin=longest.replace(";", ";x"), status=1)
    assert "longer than the limit of 1 MiB" in refused.err


def test_an_endless_line_is_refused():
    packer = zlib.compressobj(1, wbits=31)
    data = packer.compress(b"a;b 1\n") + b"".join(packer.compress(b"x" * MIB) for _ in range(300))
    done = capped("stackcollapse", stdin=data + packer.flush(), status=1)
    assert "longer than the limit of 256 MiB" in done.err


def test_an_endless_line_in_a_file_is_refused(tmp_path):
    path = tmp_path / "sparse"
    path.write_text("a;b 1\n" * 10_000)
    subprocess.run(["truncate", "--size=20G", path], check=True)
    assert "longer than the limit" in capped("stackcollapse", path, status=1).err
