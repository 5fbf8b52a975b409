"""Names that come from the running system: the kernel's, generated code's, deleted libraries'."""

import os
import shutil
import subprocess
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from kit import NOBODY, compile_program, need, run, stacks
from symbol_kit import lookup, matching, tool

KALLSYMS = """\
0000000000000000 A fixed_percpu_data
ffffffff81000000 T _stext
ffffffff81000000 T _text
ffffffff81000000 T startup_64
ffffffff81000100 t __pfx_do_work
ffffffff81000110 t do_work
ffffffff81000200 D some_data
ffffffff81000300 W weak_work
ffffffffc0000000 t module_work\t[extra]
"""
only_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")


def names(found):
    return [frames[0][0] for frames in found.frames]


def test_kallsyms(tmp_path):
    (tmp_path / "k").write_text(KALLSYMS)
    ask = ["--kernel", "--kallsyms", tmp_path / "k"]
    text = 0xFFFFFFFF81000000
    places = [text + 8, text + 0x120, text + 0x300, 0xFFFFFFFFC0000010, text + 0x10000000]
    want = ["startup_64", "do_work", "weak_work", "module_work", "[kernel.kallsyms]"]
    assert names(lookup(*ask, addresses=places)) == want

    # In another boot the kernel has moved as a whole, and its modules each on their own.
    moved = lookup(
        *ask, "--text-at", hex(text + 0x200000), addresses=[a + 0x200000 for a in places]
    )
    assert names(moved) == [*want[:3], "[kernel.kallsyms]", "[kernel.kallsyms]"]


def test_kallsyms_that_is_of_no_use(tmp_path):
    ask = ["--kernel", "--kallsyms", tmp_path / "k"]
    (tmp_path / "k").write_text("0000000000000000 T _text\n0000000000000000 t do_work\n")
    assert "hides the kernel's addresses" in lookup(*ask).advice
    (tmp_path / "k").write_text("a shopping list\n")
    assert "lists no kernel functions" in lookup(*ask).advice


def test_another_kernel_is_refused(tmp_path):
    if not Path("/sys/kernel/notes").exists():
        pytest.skip("this kernel does not tell its build id")
    found = lookup("--kernel", "--build-id", "ab" * 20, env={"HOME": tmp_path})
    assert found.status == "mismatch refused" and "were refused" in found.advice


@pytest.fixture
def runtime():
    """A process of ours, run by another user if we are root, and the path of its map."""
    prefix = NOBODY if os.geteuid() == 0 else []
    need(*prefix[:1])
    command = [*prefix, "sh", "-c", "echo; exec cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        path = Path(f"/tmp/perf-{process.pid}.map")
        path.unlink(missing_ok=True)
        saved = ["--jit", process.pid]
        yield SimpleNamespace(map=path, saved=saved, live=[*saved, "--pid", process.pid])
        path.unlink(missing_ok=True)


def test_perf_map(runtime):
    assert "has no names" in lookup(*runtime.live).advice
    lines = [
        "1000 100 old code",
        "nonsense",
        "0x2000 0x10 Lcom/A;::run\r",
        "1080 20 JS:*new a.js:1",
    ]
    runtime.map.write_text("\n".join(lines) + "\n3000 10 half writ")
    found = lookup(*runtime.live, addresses=[0x1000, 0x1090, 0x10A0, 0x200F, 0x2010, 0x3000])
    unknown = f"[{runtime.map.name}]"
    want = ["old code", "JS:*new a.js:1", "old code", "Lcom/A;::run", unknown, unknown]
    assert [name.replace(";", ":") for name in names(found)] == [w.replace(";", ":") for w in want]


def test_perf_map_of_an_earlier_process_is_refused(runtime):
    runtime.map.write_text("1000 100 stale\n")
    os.utime(runtime.map, (time.time() - 3600,) * 2)
    found = lookup(*runtime.live, addresses=[0x1000])
    assert "stale" not in found.chains and "earlier process" in found.advice


def test_perf_map_that_is_a_link_is_refused(runtime, tmp_path):
    (tmp_path / "private").write_text("1000 100 secret\n")
    runtime.map.symlink_to(tmp_path / "private")
    found = lookup(*runtime.live, addresses=[0x1000])
    assert "secret" not in found.chains and "symbolic link" in found.advice


@only_root
def test_root_trusts_only_the_targets_user(runtime):
    runtime.map.write_text("1000 100 work\n")
    os.chown(runtime.map, 65534, 65534)
    assert lookup(*runtime.live, addresses=[0x1000]).chains == {"work"}
    assert "belongs to another user" in lookup(*runtime.saved).advice
    os.chown(runtime.map, 4242, 4242)
    found = lookup(*runtime.live, addresses=[0x1000])
    assert "work" not in found.chains and found.status == "mismatch refused"


def test_perf_map_in_a_container():
    need("unshare")
    apart = ["unshare", "--map-root-user", "--mount", "--pid", "--fork"]
    if subprocess.run([*apart, "mount", "-t", "tmpfs", "none", "/tmp"]).returncode:
        pytest.skip("namespaces are not allowed")
    script = "mount -t tmpfs none /tmp && echo 1000 100 inside >/tmp/perf-$$.map; echo; exec cat"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*apart, "sh", "-c", script], **pipes) as parent:
        parent.stdout.readline()
        pid = tool("ps", "-o", "pid=", "--ppid", parent.pid).strip()
        assert lookup("--jit", pid, "--pid", pid, addresses=[0x1000]).chains == {"inside"}


@pytest.mark.parametrize("linker", ["bfd", "lld"])
def test_deleted_library_is_read_from_memory(linker, unprivileged):
    """Only root can open it through /proc/PID/map_files."""
    need(f"ld.{linker}")
    folder = unprivileged.folder
    program = compile_program("hard_stacks.c", folder / "a", "-ldl")
    flags = ["-shared", "-fPIC", f"-fuse-ld={linker}", "-Wl,--build-id"]
    library = compile_program("plugin.c", folder / "p.so", *flags)
    command = [*unprivileged.prefix, program, "plugins", library, library, str(10**12)]
    with subprocess.Popen(command) as target:
        try:
            while "p.so" not in Path(f"/proc/{target.pid}/maps").read_text():
                time.sleep(0.01)
            (folder / "kept").mkdir()
            shutil.copy(library, folder / "kept")
            library.unlink()
            compile_program("plugin.c", library, *flags, "-O0", "-DNAME=upgraded")

            for options, leaf in [([], r"\[p\.so\]"), (["--debug-dir", folder / "kept"], "busy")]:
                attach = ["-o", "-", "--pid", target.pid, "--duration", "0.5s", *options]
                done = run("stackrecord", *attach, **unprivileged.how)
                weights = stacks(run("stackcollapse-perf", stdin=done.stdout).out)
                assert matching(weights, f";_start;.*;main;plugins;work;{leaf}$") > 95, done.err
        finally:
            target.kill()
