"""-DFLAMEKIT_STATIC=ON: two programs that are one file each."""

import os
import shutil
import subprocess

import pytest
from kit import BUILD, EXAMPLES, ROOT, SANITIZED, compile_program, need, run, share, stacks

pytestmark = [
    pytest.mark.slow,
    pytest.mark.timeout(900),
    pytest.mark.skipif(SANITIZED, reason="a build with sanitizers is not for installing"),
]


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    """The folder bin of the archive that cpack makes."""
    need("cmake", "cpack")
    build, folder = BUILD / "static", tmp_path_factory.mktemp("static")
    usual = "-DCMAKE_C_FLAGS_RELWITHDEBINFO=-O2 -DNDEBUG"  # without -g, which cpack strips
    for command in (
        ["cmake", "-S", ROOT, "-B", build, "-DFLAMEKIT_STATIC=ON", usual],
        ["cmake", "--build", build, "--parallel", "2"],
        ["cpack", "--config", build / "CPackConfig.cmake", "-B", folder],
    ):
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0 and "warning" not in done.stderr, done.stdout + done.stderr
    (archive,) = folder.glob("*-static.tar.gz")
    shutil.unpack_archive(archive, folder)
    return folder / archive.name.removesuffix(".tar.gz") / "bin"


def test_the_archive_holds_two_small_programs(unpacked):
    assert sorted(os.listdir(unpacked)) == ["flamegraph", "stackrecord"]
    assert (unpacked / "stackrecord").stat().st_size < 3_000_000
    assert not list(unpacked.parent.rglob("*.so"))


def test_it_records_in_a_root_of_its_own_and_the_names_come_from_here(unpacked, tmp_path):
    need("unshare", "mount", "chroot", "strip")
    alone = ["unshare", "--mount", *["--map-root-user"] * bool(os.geteuid())]
    if subprocess.run([*alone, "true"]).returncode:
        pytest.skip("there are no mount namespaces here")
    root, symbols = tmp_path / "root", tmp_path / "symbols"
    (root / "proc").mkdir(parents=True)
    symbols.mkdir()
    program = compile_program(EXAMPLES / "split.c", symbols / "split", "-static", "-Wl,--build-id")
    subprocess.run(["strip", "-o", root / "split", program], check=True)
    shutil.copy(unpacked / "stackrecord", root)
    script = (
        'mount --rbind /proc "$0/proc" && exec chroot "$0" /stackrecord -o /out.data -- /split 0.5'
    )
    done = subprocess.run([*alone, "sh", "-c", script, root], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    weights = stacks(run("stackcollapse", "--debug-dir", symbols, root / "out.data").out)
    assert share(weights, "main") > 90 and share(weights, "sixty") > share(weights, "ten")


def test_it_carries_what_it_loads_into_a_program(unpacked, tmp_path):
    shutil.copy(unpacked / "flamegraph", tmp_path)
    here = {"bin_dir": tmp_path, "cwd": tmp_path}
    leak = compile_program(EXAMPLES / "leak.c", tmp_path / "leak", "-g")
    assert "MiB" in run("flamegraph", "--heap", "--", leak, 20000, **here).err
    split = compile_program(EXAMPLES / "split.c", tmp_path / "split")
    done = run("flamegraph", "--sampler", "timer", "--", split, 0.5, **here)
    weights = stacks(run("stackcollapse", tmp_path / "flamegraph.svg").out)
    assert "flamekit-timer" not in done.err + str(weights) and share(weights, "main") > 90


@pytest.mark.parametrize("flags", ["-o out.png", "--push http://127.0.0.1:1 --heap"])
def test_what_it_lacks_is_named(unpacked, tmp_path, flags):
    done = run("flamegraph", *flags.split(), "--", "true", bin_dir=unpacked, cwd=tmp_path, status=1)
    assert "static build" in done.err
