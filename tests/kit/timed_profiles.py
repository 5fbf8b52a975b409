"""Samples with times, threads and lines, as `perf script` prints them; and the stored profile."""

import base64
import random
import re
import zlib
from collections import Counter, namedtuple

# `frames` holds (name, line) from the outermost; a line of 0 is none.
Sample = namedtuple("Sample", "us thread tid weight frames")
BOOT_US = 5_000_000_000


def random_samples(seed, count=400, seconds=4):
    """In order of time, from 0, with much recursion."""
    chance = random.Random(seed)
    times = [0, *sorted(chance.randrange(seconds * 10**6) for _ in range(count - 1))]
    return [
        Sample(
            us,
            *chance.choice([("app", 101), ("pool", 102), ("pool", 103)]),
            chance.choice([1000, 1000, chance.randint(1, 10**7)]),
            [(chance.choice("abcd"), chance.randint(0, 3)) for _ in range(chance.randint(1, 6))],
        )
        for us in times
    ]


def script(samples, start_unix=None):
    """`start_unix` is the time of day, in whole seconds, at which `us` is 0."""
    lines = []
    if start_unix:
        clock = f"{BOOT_US // 10**6}.000000000"
        lines.append(f"# reference time: - = {start_unix}.000000 (TOD) = {clock} (monotonic)")
    for us, thread, tid, weight, frames in samples:
        seconds, rest = divmod(BOOT_US + us, 10**6)
        stamp = f"{seconds}.{rest:06}"
        lines.append(f"{thread}   100/{tid} [00{tid % 2}] {stamp}: {weight:10} cpu-clock: ")
        for name, line in reversed(frames):
            lines.append(f"\t{0x1000 + line:16x} {name}+0x{line:x} (/opt/app)")
            if line:
                lines.append(f"  {name}.c:{line}")
        lines.append("")
    return "\n".join(lines) + "\n"


def stacks_of(samples):
    weights = Counter()
    for sample in samples:
        weights[";".join([sample.thread, *(name for name, _ in sample.frames)])] += sample.weight
    return weights


def lines_of(samples, function):
    """{line: (total, self)}, where each sample counts at its innermost frame of the function."""
    total, own = Counter(), Counter()
    for sample in samples:
        lines = [line for name, line in sample.frames if name == function]
        if lines:
            total[lines[-1]] += sample.weight
            own[lines[-1]] += sample.weight * (sample.frames[-1][0] == function)
    return {line: (total[line], own[line]) for line in total}


PIECE = re.compile(r"<flamekit-profile>(.*?)</flamekit-profile>\n")


def stored_bytes(svg):
    """Without the checksum."""
    return base64.b64decode("".join(PIECE.findall(svg)))[:-4]


def with_stored_bytes(svg, data):
    text = base64.b64encode(data + zlib.crc32(data).to_bytes(4, "little")).decode()
    pieces = iter([f"<flamekit-profile>{text}</flamekit-profile>\n"])
    return PIECE.sub(lambda _: next(pieces, ""), svg)
