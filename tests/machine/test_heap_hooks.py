"""--heap on Debian's own kernel and on aarch64, where hooks and borrowed threads differ."""

from pathlib import Path

import machine_kit
import pytest
from heap_kit import mib_by_leaf
from kit import EXAMPLES, compile_program, weight_under

pytestmark = pytest.mark.slow

# Defines serve PROGRAM..., ask BYTE, attach FLAG... and leave. The server's pid is $server.
KIT = """
set -e
serve() { mkfifo in out; "$@" <in >out & server=$!; exec 3>in 4<out; }
ask() { printf "$1" >&3; read -r answer <&4; }
attach() {
    : >err
    stackrecord "$@" --pid $server 2>err 3>&- & recorder=$!
    until grep -q snapshot err; do kill -0 $recorder || { cat err >&2; exit 1; }; usleep 20000; done
}
leave() { kill $recorder; wait $recorder || { cat err >&2; exit 1; }; }
"""


@pytest.fixture(scope="module", params=["amd64", "arm64"])
def machine(request, tmp_path_factory):
    folder, compiler = tmp_path_factory.mktemp("programs"), machine_kit.compiler_for(request.param)
    sources = {"heap.c": [], "die_at_step.c": ["-shared", "-fPIC"]}
    programs = [
        compile_program(source, folder / Path(source).stem, *flags, compiler=compiler)
        for source, flags in {**sources, EXAMPLES / "leak.c": ["-static"]}.items()
    ]
    with machine_kit.boot(request.param, programs=programs) as booted:
        yield booted


def test_a_command(machine):
    done = machine.folded("stackrecord --heap -- heap forms && stackcollapse perf.data", user=True)
    assert sorted(mib_by_leaf(done.stacks).values()) == [*range(1, 10), 20]
    assert weight_under(done.stacks, "main") == sum(done.stacks.values())


def test_a_static_command(machine):
    record = "stackrecord --heap --sample-bytes 1 -- leak 20 >/dev/null && stackcollapse perf.data"
    assert weight_under(machine.folded(record, user=True).stacks, "remember_session") == 4000


def test_attaching_under_a_filter_that_root_can_read(machine):
    steps = "serve heap filter; ask +; attach --heap; ask +; ask c; leave; ask +"
    done = machine.folded(f"{KIT}{steps}; exec 3>&-; wait $server; stackcollapse perf.data")
    assert mib_by_leaf(done.stacks) == {"late": 20, "in_child": 10}
    assert weight_under(done.stacks, "main") == sum(done.stacks.values())


def test_under_yama_the_advice_is_root(machine):
    with machine.setting("kernel.yama.ptrace_scope", 1):
        steps = "serve heap serve; ask +; ! stackrecord --heap --pid $server; ask +"
        said = machine.sh(KIT + steps, user=True).err
    assert "ptrace_scope is 1" in said and "Add --root" in said


def test_a_filter_that_would_kill_it_is_named(machine):
    steps = "serve heap filter memfd_create; ask +; ! stackrecord --heap --pid $server; ask +"
    assert "filter forbids memfd_create" in machine.sh(KIT + steps).err


def test_a_borrowed_thread_finds_its_own_way_back(machine):
    steps = """
        serve heap serve; ask +
        for step in 5 6 13; do
            LD_PRELOAD=/usr/local/bin/die_at_step DIE_AT_STEP=$step \\
                stackrecord --heap --pid $server 3>&- || ask c
        done
        attach --heap; ask +; leave; exec 3>&-; wait $server; stackcollapse perf.data
    """
    assert mib_by_leaf(machine.folded(KIT + steps).stacks) == {"late": 20}
