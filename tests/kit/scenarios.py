"""Recordings with a known story, as `perf script` text."""

import calendar
import random

from timed_profiles import Sample, script

AFTERNOON = calendar.timegm((2025, 6, 30, 14, 0, 0))
# When each starts, in seconds, with its function and that function's hot line.
SPIKES = [(130, "compact", 21), (305, "rehash", 34), (480, "export", 12)]
SPIKE_SECONDS = 8


def spiky(hertz=10):
    """Ten minutes in which two threads work steadily, and a third has three spikes."""
    chance = random.Random(1)
    period_us = 10**6 // hertz
    steady = [
        [("main", 5), ("serve", 14), ("parse", 9)],
        [("main", 5), ("serve", 14), ("parse", 11), ("scan", 3)],
        [("main", 5), ("serve", 17), ("reply", 8)],
    ]
    samples = []
    for us in range(0, 600 * 10**6, period_us):
        if us // period_us % 4 == 0:
            tid = 101 + us // period_us // 4 % 3 // 2
            samples.append(Sample(us, "worker", tid, period_us * 1000, chance.choice(steady)))
        for start, function, line in SPIKES:
            if 0 <= us / 1e6 - start < SPIKE_SECONDS:
                hot = [(function, line)], [(function, line), ("copy", 2)], [(function, line - 3)]
                frames = [("upkeep", 7), *chance.choices(hot, [5, 4, 1])[0]]
                samples.append(Sample(us, "upkeep", 103, period_us * 1000, frames))
    return script(samples, AFTERNOON)


def waiting():
    """A second of wall time, in which one thread runs 30%, one runs 60%, and two are idle."""
    samples = []
    for ms in range(0, 1000, 10):
        stacks = {
            ("app", 1): "main;compute" if ms % 100 < 30 else "main;fetch;[blocked]",
            ("helper", 2): "help;pack" if ms % 100 < 60 else "help;lock;[blocked]",
            ("helper", 3): "help;park;[blocked]",
            ("helper", 4): "help;park;[blocked]",
        }
        for (thread, tid), stack in stacks.items():
            frames = [(name, 0) for name in stack.split(";")]
            samples.append(Sample(ms * 1000, thread, tid, 10**7, frames))
    return script(samples).replace("cpu-clock", "wall")


def heap(event="heap-peak"):
    sizes = {"cache": 12 << 20, "index": 4 << 20}
    samples = [Sample(0, "app", 1, size, [("main", 0), (it, 0)]) for it, size in sizes.items()]
    return script(samples).replace("cpu-clock", event)
