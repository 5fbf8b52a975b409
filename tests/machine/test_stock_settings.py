"""Debian's own kernels as they come, and under the settings that other systems choose."""

import re

import pytest
from kit import share
from machine_kit import boot

pytestmark = pytest.mark.slow
# The kernel, and how many processors.
MACHINES = [("amd64", "6.1", 2), ("amd64", "6.12", 2), ("amd64", "6.12", 16), ("arm64", "6.1", 2)]
FOLD = "stackcollapse -q flamegraph.svg"
DAEMON = "split 1000 >/dev/null & trap 'kill $!' EXIT; sleep 1"


@pytest.fixture(scope="module", params=MACHINES, ids=lambda kind: "-".join(map(str, kind)))
def machine(request):
    with boot(*request.param) as machine:
        for name in ("split", "idle", "leak"):
            machine.install(name, "-g")
        yield machine


def assert_is_split(weights):
    """Starting a program can outweigh its work here, since all code must first be translated."""
    assert share(weights, "sixty") > share(weights, "thirty") > share(weights, "ten") > 0
    at_work = {stack: w for stack, w in weights.items() if re.search(";(sixty|thirty|ten)", stack)}
    assert share(at_work, "_start") > 97 and share(weights, "[truncated]") < 3


def has_kernel_frames(weights):
    return share(weights, "do_syscall_64", "el0_svc") > 0


def test_an_ordinary_user_gets_a_graph(machine):
    assert machine.sh("sysctl -n kernel.perf_event_paranoid").out == "3\n"
    done = machine.folded(f"flamegraph -- split 2 >/dev/null && {FOLD}", user=True)
    assert_is_split(done.stacks)
    assert "Your heaviest functions" in done.err


def test_an_ordinary_user_attaches(machine):
    """Stops are slow here, so ptrace makes few, and needs long to tell 30% from 10% for sure."""
    script = f"{DAEMON}; flamegraph --pid $! --duration 10s && kill -0 $! && {FOLD}"
    assert_is_split(machine.folded(script, user=True).stacks)


@pytest.mark.parametrize("paranoid, with_kernel", [(1, True), (2, False), (4, False)])
def test_other_levels_of_paranoia(machine, paranoid, with_kernel):
    script = f"flamegraph -- dd if=/dev/zero of=/dev/null bs=64k count=3000 && {FOLD}"
    with machine.setting("kernel.perf_event_paranoid", paranoid):
        weights = machine.folded(script, user=True).stacks
    assert weights and has_kernel_frames(weights) == with_kernel


def test_root_sees_the_kernel(machine):
    weights = machine.folded(f"flamegraph -- split 2 >/dev/null && {FOLD}").stacks
    assert_is_split(weights)
    script = f"flamegraph -- dd if=/dev/zero of=/dev/null bs=64k count=3000 && {FOLD}"
    assert has_kernel_frames(machine.folded(script).stacks)


@pytest.mark.parametrize("user", [False, True], ids=["root", "user"])
def test_waits(machine, user):
    weights = machine.folded(f"flamegraph --wall -- idle 5 >/dev/null && {FOLD}", user=user).stacks
    assert share(weights, "back_off") > share(weights, "compute_reply") > 0
    assert share(weights, "look_up_in_cache") > 0


def test_heap(machine):
    script = f"flamegraph --heap -- leak 5000 >/dev/null && {FOLD}"
    assert share(machine.folded(script, user=True).stacks, "remember_session") > 80


def test_yama_allows_a_command_and_is_named_when_attaching(machine):
    with machine.setting("kernel.yama.ptrace_scope", 1):
        done = machine.folded(f"flamegraph -- split 2 >/dev/null && {FOLD}", user=True)
        refused = machine.sh(f"{DAEMON}; flamegraph --pid $! --duration 1s", user=True, status=1)
    assert_is_split(done.stacks)
    assert "ptrace_scope" in refused.err and "--root" in refused.err
