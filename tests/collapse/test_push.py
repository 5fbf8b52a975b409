"""--push, against a stand-in for Pyroscope."""

import base64
import ctypes.util
import os
import re
import ssl
import subprocess
from collections import Counter

import pytest
from kit import BIN, EXAMPLES, compile_program, need, run, share, stacks
from protobuf_kit import message
from pyroscope_kit import Pyroscope
from record_kit import wait_until

FOLDED = "main;fire 7\nmain;glaze 3\n"


@pytest.fixture(autouse=True)
def direct_connection(monkeypatch):
    if not ctypes.util.find_library("curl"):
        pytest.skip("libcurl is not installed")
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.delenv("FLAMEKIT_PUSH_AUTH", raising=False)


@pytest.fixture
def server():
    with Pyroscope() as started:
        yield started


@pytest.fixture(scope="module")
def split(tmp_path_factory):
    return compile_program(EXAMPLES / "split.c", tmp_path_factory.mktemp("push") / "split")


def export(server, *flags, text=FOLDED, **more):
    return run("stackexport", "--push", server.url, *flags, stdin=text, **more)


def received(server):
    folded = [run("stackcollapse", stdin=each.body).out for each in server.profiles]
    return sum(map(stacks, folded), Counter())


def counts(said):
    """The samples that were delivered, and those that were dropped."""
    found = re.search(r"pushed ([\d,]+) samples?(?: as \S+?)?(?:, and dropped ([\d,]+))?\n", said)
    return [int((number or "0").replace(",", "")) for number in found.groups()]


def test_a_saved_profile_arrives_with_its_labels_as_text(server):
    labels = {"service_name": "kiln/a", "zone": "a&b=c#d%41 é", "odd": " x,y=z} {", "k8s.pod": '"'}
    done = export(server, *(f"--label={key}={value}" for key, value in labels.items()))
    (profile,) = server.profiles
    assert [profile.labels | own for _, own in profile.samples] == [labels] * 2
    assert received(server) == stacks(FOLDED) and counts(done.err) == [10, 0] and not done.out


def test_a_large_profile_is_sent_in_parts_within_the_servers_limits(server):
    text = "".join(f"main;{'f' * 300 * (n < 14_000)}{n} {n % 7 + 1}\n" for n in range(31_000))
    done = export(server, text=text)
    assert len(server.profiles) >= 3 and received(server) == stacks(text)
    assert counts(done.err) == [sum(stacks(text).values()), 0]


def test_an_old_profile_is_refused_with_the_servers_reason_and_a_remedy(server):
    strings = [(6, text) for text in (b"", b"samples", b"count")]
    old = message((1, {1: 1, 2: 2}), (2, {2: 5}), *strings, (9, 10**18))
    done = export(server, text=old, status=1)
    assert "ingestion window" in done.err and "--now" in done.err and len(server.attempts) == 1
    export(server, "--now", text=old)
    assert server.profiles[0].total == 5


def test_failures_are_tried_again_after_growing_pauses(server):
    server.failures = [True, True]
    done = export(server)
    first, second, third = server.attempts
    assert third - first >= 0.5 and third - second >= 0.25
    assert done.err.count("status 503") == 1 and received(server) == stacks(FOLDED)


def test_an_absent_server():
    with Pyroscope() as gone:
        pass
    done = export(gone, status=1)
    assert "cannot push" in done.err and counts(done.err) == [0, 10]


def test_tls_a_tenant_and_credentials(tmp_path, monkeypatch):
    need("openssl")
    pem = tmp_path / "both.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=kiln"
    place = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", "-"]
    pem.write_bytes(subprocess.check_output(["openssl", *request.split(), *place]))
    (tmp_path / "secret").write_bytes(b"\xef\xbb\xbfpotter:cone 6\r\n")
    basic = "Basic " + base64.b64encode(b"potter:cone 6").decode()
    flags = ["--push-ca", pem, "--tenant", "studio"]
    with Pyroscope(pem, basic, "studio") as server:
        assert "certificate" in export(server, status=1).err and not server.attempts
        assert "--push-auth" in export(server, *flags, status=1).err
        export(server, *flags, "--push-auth", tmp_path / "secret")
        server.authorization = "Bearer t0ken"
        monkeypatch.setenv("FLAMEKIT_PUSH_AUTH", "t0ken")
        assert "t0ken" not in export(server, "-v", *flags).err
        server.tls.verify_mode = ssl.CERT_REQUIRED
        server.tls.load_verify_locations(pem)
        export(server, *flags, status=1)
        export(server, *flags, "--push-cert", pem)
        assert len(server.profiles) == 3


@pytest.mark.parametrize(
    "flags, reason",
    [
        ("--push http://potter:cone@127.0.0.1:1", "--push-auth FILE"),
        ("--push file:///dev/null", "server's URL"),
        ("--push URL --label zone", "KEY=VALUE"),
        ("--push URL --label __name__=x", "a key is"),
        ("--push URL --label a=1 --label a=2", "twice"),
        ("--push URL --label service_name=a{b", "only letters"),
        ("--push URL --tenant a\rX:b", "--tenant is"),
        ("--push URL --heap=total", "every interval"),
        ("--label a=1", "go with --push"),
    ],
)
def test_mistakes(server, flags, reason):
    words = flags.replace("URL", server.url).split(" ")
    assert reason in run("stackrecord", *words, "--", "true", status=2).err


@pytest.mark.threaded
@pytest.mark.parametrize("program", ["stackrecord", "flamegraph"])
def test_every_interval_of_a_recording_arrives(server, split, tmp_path, program, monkeypatch):
    server.authorization = "Bearer t0ken"
    monkeypatch.setenv("FLAMEKIT_PUSH_AUTH", "t0ken")
    command = ["sh", "-c", f"env; exec {split} 1"]
    flags = ["--push", server.url, "--interval", "300ms", "--label", "service_name=split"]
    done = run(program, *flags, "--", *command, cwd=tmp_path)
    assert "t0ken" not in done.out + done.err and not os.listdir(tmp_path)
    assert len(server.profiles) >= 2 and counts(done.err)[1] == 0
    first = server.profiles[0]
    assert first.labels == {"service_name": "split", "hostname": os.uname().nodename}
    assert first.kind == ("cpu", "nanoseconds") and share(received(server), "sixty") > 25


@pytest.mark.slow
def test_what_arrives_is_what_was_saved_and_pprof_reads_it(server, split, tmp_path):
    need("go")
    flags = ["--push", server.url, "--interval", "300ms", "-o", "kept.data"]
    run("stackrecord", *flags, "--", split, 1, cwd=tmp_path)
    kept = stacks(run("stackcollapse", *tmp_path.glob("kept*.data")).out)
    assert received(server) == kept and server.profiles[0].labels["service_name"] == "split"
    for number, profile in enumerate(server.profiles):
        (tmp_path / f"{number}.pb.gz").write_bytes(profile.body)
    command = ["go", "tool", "pprof", "-top", "-unit=ns", *tmp_path.glob("*.pb.gz")]
    top = subprocess.check_output(command, text=True)
    assert f"of {sum(kept.values())}ns total" in top and "sixty" in top


@pytest.mark.slow
@pytest.mark.parametrize("trouble", ["down", "silent"])
def test_a_server_in_trouble_stalls_nothing_and_all_is_counted(server, split, tmp_path, trouble):
    server.is_down = trouble == "down"
    if trouble == "silent":
        server.answering.clear()
    flags = ["--push", server.url, "--push-queue=0.002", "--interval=100ms", "-o", "kept.data"]
    how = {"cwd": tmp_path, "stderr": subprocess.PIPE, "stdout": subprocess.DEVNULL, "text": True}
    with subprocess.Popen([BIN / "stackrecord", *flags, "--", split, "60"], **how) as recorder:
        try:
            wait_until(lambda: len(list(tmp_path.glob("kept*.data"))) >= 12 and server.attempts)
            server.is_down = False
        finally:
            recorder.terminate()
        said = recorder.communicate()[1]
    kept = stacks(run("stackcollapse", "--samples", *tmp_path.glob("kept*.data")).out)
    delivered, dropped = counts(said)
    assert delivered + dropped == sum(kept.values()) and dropped and "queue" in said
    assert bool(delivered) == (trouble == "down") and recorder.returncode
