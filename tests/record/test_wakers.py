"""--wakers: each wait carries the stack of the thread that ended it."""

import re
import sys

import pytest
from kit import run, share, stacks
from probes import need_kernel_stacks
from record_kit import attach, finish, ms_in, record, status_field, target, wait_until, workload

WAKERS = ["--off-cpu", "--wakers"]


def under(weights, pattern):
    return {stack: weight for stack, weight in weights.items() if re.search(pattern, stack)}


def check_the_holder_is_named(weights):
    waits = under(weights, r";answer_request;.*\[blocked\]$")
    named = under(waits, r";answer_request;.*;\[woken by indexer\];.*;rebuild_index;.*unlock")
    assert ms_in(waits, "answer_request") > 200
    assert sum(named.values()) >= 0.9 * sum(waits.values())
    assert share(waits, "rotate_logs", "[woken by logger]") == 0
    assert not under(weights, r";rotate_logs;.*\[woken by indexer")


@pytest.mark.threaded
@pytest.mark.parametrize("flag", ["--off-cpu", "--wall"])
def test_the_holder_is_named_and_the_bystander_is_not(flag):
    need_kernel_stacks()
    done = record("events", flag, "--wakers", "--", workload("held_lock"), 12)
    check_the_holder_is_named(done.stacks)


def test_the_graph_and_the_saved_recording_have_the_wakers(tmp_path):
    need_kernel_stacks()
    run("flamegraph", *WAKERS, "--save=saved", "--", workload("held_lock"), 12, cwd=tmp_path)
    drawn, saved = (
        stacks(run("stackcollapse", tmp_path / n).out) for n in ["flamegraph.svg", "saved"]
    )
    check_the_holder_is_named(drawn)
    assert saved == drawn


def test_a_long_wait_for_another_process():
    need_kernel_stacks()
    script = "(sleep 1.5; echo) | cat >/dev/null"
    weights = record("events", *WAKERS, "--", "sh", "-c", script).stacks
    assert ms_in(under(weights, r"^cat;.*;\[woken by sh\];.*write"), "[blocked]") > 1000


def test_a_timer_is_not_blamed_on_the_thread_that_it_interrupts():
    need_kernel_stacks()
    script = f"{workload('target')} twins 300 & for i in 1 2 3 4 5 6 7 8; do sleep 0.03; done; wait"
    sleeps = under(record("events", *WAKERS, "--", "sh", "-c", script).stacks, "^sleep;.*nanosleep")
    assert ms_in(sleeps, "[blocked]") > 100 and not under(sleeps, "woken by")


CHAT = """
import os, socket, time
server = socket.create_server(("127.0.0.1", 0))
if os.fork() == 0:
    with open("/proc/self/comm", "w") as name:
        name.write("sender")
    with socket.create_connection(server.getsockname()) as to:
        time.sleep(0.5)
        to.send(b"!")
    os._exit(0)
server.accept()[0].recv(1)
"""


def test_the_sender_over_loopback_is_named():
    need_kernel_stacks()
    weights = record("events", *WAKERS, "--", sys.executable, "-S", "-c", CHAT).stacks
    assert ms_in(under(weights, r"recv.*;\[woken by sender\];.*send"), "[blocked]") > 250


def test_a_waker_that_is_not_recorded_shows_no_stack():
    need_kernel_stacks()
    with target("grow", 1) as process:
        wait_until(lambda: status_field(process.pid, "State") == "S")
        recorder = attach("events", process.pid, *WAKERS)
        process.stdin.close()
        waits = under(finish(recorder)[0], "waits_for_input")
    assert waits and not under(waits, "woken by")


@pytest.mark.parametrize("way", ["user", "ptrace"])
def test_it_says_what_it_needs(way):
    done = record(way, *WAKERS, "--", "sh", "-c", "echo it ran", status=1)
    assert "--wakers needs" in done.err and re.search("--root|--cap-add", done.err)
    assert "it ran" not in done.err


def test_it_is_for_waits():
    assert "--off-cpu" in run("stackrecord", "--wakers", "--", "true", status=2).err
