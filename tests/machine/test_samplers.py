"""CPU timers and deep stacks on Debian's own kernels, and on aarch64."""

import re

import pytest
from kit import share, weight_under
from machine_kit import boot

pytestmark = pytest.mark.slow
FOLD = "stackcollapse -q flamegraph.svg"


@pytest.fixture(scope="module", params=["amd64", "arm64"])
def machine(request):
    with boot(request.param) as machine:
        machine.install("touchy")
        machine.install("far_stacks")
        yield machine


@pytest.mark.parametrize("habit", ["handles_all", "cancels"])
def test_a_program_cannot_tell_that_timers_sample_it(machine, habit):
    command = f"/usr/local/bin/touchy {habit}"
    script = f"{command} >alone; flamegraph -- {command} >recorded && cmp alone recorded && {FOLD}"
    done = machine.folded(script, user=True)
    weights = done.stacks
    assert "CPU timers" in done.err
    assert weight_under(weights, "work") > 0 and share(weights, "[truncated]") < 10


@pytest.mark.parametrize("kind, user", [("deep", False), ("alternate", True), ("segments", True)])
def test_far_stacks_are_whole(machine, kind, user):
    script = f"flamegraph -- far_stacks {kind} 3000 >/dev/null && {FOLD}"
    weights = machine.folded(script, user=user).stacks
    assert share({stack: w for stack, w in weights.items() if ";spin" in stack}, "main") > 80


def test_one_slow_copy_does_not_stop_the_sampling(machine):
    """The first copy from an alternate stack can take a third of a second here."""
    said = machine.sh("flamegraph -- far_stacks alternate 3000 >/dev/null", user=True).err
    assert int(re.search(r"([\d,]+) samples? in", said)[1].replace(",", "")) > 40
