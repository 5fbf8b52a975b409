"""Large inputs within the limits are read; past them comes a refusal, in bounded memory."""

import subprocess
import zlib

import pytest
from kit import SANITIZED, need, run
from protobuf_kit import message

MIB = 1 << 20


def capped(*args, memory=1500 * MIB, **more):
    """Sanitizers reserve terabytes of addresses, so their builds get only the cap on time."""
    need("prlimit")
    caps = ["--cpu=60"] if SANITIZED else ["--cpu=20", f"--as={memory}"]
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


@pytest.mark.slow
def test_memory_does_not_follow_repeated_lines():
    deep = "  a`f\n  1\n" + "  a`f\n" * 8_000_000 + "  1\n"
    assert (
        "deeper than" in capped("stackcollapse", "-n1", stdin=deep, status=1, memory=250 * MIB).err
    )
    done = capped("stackcollapse", "-n1", stdin="a 1 2\n" * 8_000_000, memory=150 * MIB)
    assert done.out == "a 1 16000000\n" and "ambiguous" in done.err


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


@pytest.mark.parametrize("item", ["{},", "0,"])
def test_json_takes_a_few_times_its_size(item):
    text = '{"nodes":[%s{"id":1,"functionName":"f"}],"samples":[1]}' % (item * 2_000_000)
    assert capped("stackcollapse-cpuprofile", stdin=text, memory=150 * MIB).out == "f 1\n"


def test_a_tiny_file_that_unpacks_to_a_huge_document_is_refused():
    need("zstd")
    text = b'{"traceEvents":[' + b"0," * (20 * MIB) + b"0]}"
    packed = subprocess.run(["zstd", "-1"], input=text, capture_output=True, check=True).stdout
    done = capped("stackcollapse", stdin=packed, status=1, memory=150 * MIB)
    assert "limit of 1000 times its size" in done.err


def inlining(stacks):
    """A pprof file in which each location is 1,000 frames."""
    lines = message(*[(4, {1: 1})] * 999)
    return message(
        (1, {1: 1, 2: 1}),
        *((2, {1: stack, 2: 1}) for stack in stacks),
        *((4, message((1, n)) + lines + message((4, {1: n}))) for n in (1, 2)),
        *((5, {1: n, 2: n}) for n in (1, 2)),
        *((6, text) for text in (b"", b"f", b"g")),
    )


def test_pprof_samples_that_repeat_a_deep_stack_are_read():
    done = capped("stackcollapse", stdin=inlining([b"\1" * 1000] * 3000))
    assert done.out == "f;" * 999_999 + "f 3000\n"


@pytest.mark.slow
def test_a_pprof_file_that_describes_a_huge_tree_is_refused():
    stacks = [b"\1" * (999 - n) + b"\2" + b"\1" * n for n in range(1000)]
    assert (
        "limit of 10000000 frames" in capped("stackcollapse", stdin=inlining(stacks), status=1).err
    )


def test_an_expression_that_explodes_is_refused():
    text = "".join(f"main;{'a' * 21}!{n} 1\n" for n in range(20_000))
    assert "simplify" in capped("stackfilter", "--hide", "^(a+)+$", stdin=text, status=1).err
    assert capped("stackfilter", "--hide", "^a.*!.*[0-9]$", stdin=text).out == "main 20000\n"
