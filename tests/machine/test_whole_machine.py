"""-a, --cpu and --cgroup."""

import math
import re

import pytest
from kit import share, weight_under
from machine_kit import boot

pytestmark = pytest.mark.slow
GROUP = "/sys/fs/cgroup/system.slice/shop.service"
# The recorder's first line says that it has begun.
START = 'start() { "$@" 2>said & recorder=$!; until [ -s said ]; do sleep 0.1; done; }\n'
STOP = "kill -INT $recorder; wait $recorder; cat said >&2\n"


PROGRAMS = """echo +pids >/sys/fs/cgroup/cgroup.subtree_control
cd /usr/local/bin; for name in early later shop; do cp all_night $name; done
mkdir -p /box/app; cp -a /lib* /box; cp all_night /box/app/boxed"""


@pytest.fixture(scope="module")
def machine():
    with boot(processors=2) as machine:
        machine.install("all_night", "-g")
        machine.sh(PROGRAMS)
        yield machine


def of_process(weights, name):
    return {stack: weight for stack, weight in weights.items() if stack.split(";")[0] == name}


def roots(weights):
    return {stack.split(";")[0] for stack in weights}


def test_three_programs_are_found_with_whole_stacks_on_16_processors():
    """An emulated clock skips ticks, so only shapes are sure. At the usual rate, the interrupts of
    16 processors take most of the emulator's one thread, and leave the recorder too little."""
    with boot(processors=16) as machine:
        machine.install("all_night", "-g")
        machine.sh(PROGRAMS)
        done = machine.folded(
            START + "early work 1000000 & early=$!\n"
            "start stackrecord -a -F 29 -o all.data\n"
            "unshare -m -p -f chroot /box /app/boxed work 1500\n"
            "later work 1500; kill $early\n" + STOP + "stackcollapse -q all.data"
        )
        usual = machine.folded("stackrecord -a -- later work 500 && stackcollapse -q perf.data")
    for name in ["early", "boxed", "later"]:
        weights = of_process(done.stacks, name)
        at_work = {stack: weight for stack, weight in weights.items() if ";spin" in stack}
        assert share(at_work, "_start") >= 99 and share(weights, "settled") > 0
    assert "swapper" not in roots(done.stacks)
    assert 1e9 / math.gcd(*usual.stacks.values()) == pytest.approx(199, rel=0.03)


def test_the_picture_ranks_processes_and_labels_its_samples(machine):
    done = machine.sh(
        "flamegraph -a -F 99 --save all.data -- later work 500"
        " && grep -c 'processes: ' flamegraph.svg"
        " && stackexport --format pprof all.data | zcat | strings"
    )
    assert re.search(r"heaviest processes:\n(.*\n){0,4} *\d+\.\d% +later\n", done.err)
    assert "cgroup" in done.out


def test_some_processors(machine):
    done = machine.folded(
        "stackrecord --cpu 1 -F 99 -- sh -c 'taskset 1 early work 500; taskset 2 later work 500'\n"
        "stackcollapse -q perf.data"
    )
    assert weight_under(of_process(done.stacks, "later"), "settled") > 0
    assert weight_under(of_process(done.stacks, "early"), "settled") == 0
    assert "online" in machine.sh("stackrecord --cpu 40 -- true", status=1).err


def test_a_cgroup_is_seen_alone_and_across_a_restart(machine):
    enter = f"sh -c 'echo $$ >{GROUP}/cgroup.procs; exec $0 work 1000'"
    done = machine.folded(
        START + f"mkdir -p {GROUP}; early work 1000000 & early=$!\n"
        "start flamegraph --cgroup shop -F 99\n"
        f"{enter} shop; until rmdir {GROUP}; do sleep 0.1; done; sleep 0.3\n"
        f"mkdir {GROUP}; {enter} later; kill $early\n" + STOP + "stackcollapse -q flamegraph.svg"
    )
    assert roots(done.stacks) - {"sh", "[exiting]"} == {"shop", "later"}
    for program in ["shop", "later"]:
        assert weight_under(of_process(done.stacks, program), "settled") > 0


def test_the_ways_to_name_a_cgroup(machine):
    machine.sh(f"mkdir -p {GROUP}")
    for name in ["shop.service", "/system.slice/shop.service", GROUP]:
        assert "nothing ran" in machine.sh(f"stackrecord --cgroup {name} -- true", status=1).err
    assert "no group or running unit" in machine.sh("flamegraph --cgroup nix", status=1).err


def test_an_ordinary_user_is_offered_root_and_that_works(machine):
    assert "add --root" in machine.sh("flamegraph -a --duration 1s", user=True, status=1).err
    pid = machine.sh(
        "cp /usr/local/bin/early /root/secret; chmod 700 /root\n"
        "/root/secret work 1000000 >/dev/null 2>&1 & echo $!; sleep 1"
    ).out.strip()
    done = machine.folded(
        "stackrecord --root -a -F 99 -- dd if=/dev/zero of=/dev/null bs=64k count=1000\n"
        "stackcollapse -q perf.data",
        user=True,
    )
    machine.sh(f"kill {pid}")
    assert share(of_process(done.stacks, "secret"), "settled") > 50
    assert share(of_process(done.stacks, "dd"), "vfs_read") > 0
