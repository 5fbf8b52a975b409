"""Random profiles, and plain models of what the tools should make of them."""

import random
from collections import Counter
from decimal import Decimal

NAMES = ["a", "b", "c", "ab", "a b", "app::é", "f1", "f2"]


def random_profile(seed, fractions=False):
    """{"a;b": weight}, with much recursion and many shared prefixes."""
    chance = random.Random(seed)
    weights = Counter()
    for _ in range(60):
        stack = ";".join(chance.choices(NAMES, k=chance.randint(1, 9)))
        weight = chance.randint(1, 10 ** chance.randint(0, 9))
        weights[stack] += Decimal(weight) / 100 if fractions else weight
    return weights


def folded(weights):
    return "".join(f"{stack} {weight}\n" for stack, weight in weights.items())


def mapped(weights, change):
    """Each stack as `change` returns its list of frames; None drops it."""
    result = Counter()
    for stack, weight in weights.items():
        frames = change(stack.split(";"))
        if frames is not None:
            result[";".join(frames) or "[hidden]"] += weight
    return result


def self_weights(weights):
    return mapped(weights, lambda frames: frames[-1:])


def total_weights(weights):
    result = Counter()
    for stack, weight in weights.items():
        result.update(dict.fromkeys(stack.split(";"), weight))
    return result
