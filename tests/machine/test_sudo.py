"""--root through the real sudo, from an ordinary account."""

import pytest
from kit import share
from machine_kit import boot

pytestmark = pytest.mark.slow
FOLD = "stackcollapse -q flamegraph.svg"


@pytest.fixture(scope="module", params=["6.1", "6.12"])
def machine(request):
    with boot(kernel=request.param) as machine:
        machine.install("split", "-g")
        yield machine


def test_the_command_and_the_output_stay_the_users(machine):
    command = "sh -c 'id -u >who; dd if=/dev/zero of=/dev/null bs=64k count=3000'"
    script = f"flamegraph --root -- {command} && cat who >&2 && stat -c %u flamegraph.svg >&2"
    done = machine.folded(f"{script} && {FOLD}", user=True)
    assert done.err.endswith("1000\n1000\n") and share(done.stacks, "vfs_read") > 0


def test_attaching_under_yama(machine):
    script = "split 1000 & trap 'kill $!' EXIT; sleep 1; flamegraph --root --pid $! --duration 2s"
    with machine.setting("kernel.yama.ptrace_scope", 1):
        weights = machine.folded(f"{script} && {FOLD}", user=True).stacks
    assert share(weights, "sixty") > share(weights, "ten") > 0


def test_a_daemon_of_another_user(machine):
    pid = machine.sh("split 1000 >/dev/null 2>&1 & echo $!; sleep 1").out.strip()
    refused = machine.sh(f"flamegraph --pid {pid} --duration 2s", user=True, status=1)
    done = machine.folded(f"flamegraph --root --pid {pid} --duration 2s && {FOLD}", user=True)
    machine.sh(f"kill {pid}")
    assert "--root" in refused.err
    assert share(done.stacks, "sixty") > share(done.stacks, "ten") > 0


def test_an_account_that_may_not_use_sudo(machine):
    machine.sh("mv /etc/sudoers /etc/kept; echo 'root ALL=(ALL) ALL' >/etc/sudoers")
    done = machine.sh("flamegraph --root=-n -- touch ran; ls", user=True)
    machine.sh("mv /etc/kept /etc/sudoers")
    assert "sudo" in done.err.splitlines()[-1] and done.out == ""
