"""An installation and each package work on their own, wherever they are put."""

import os
import re
import subprocess

import pytest
from kit import BIN, BUILD, EXAMPLES, SANITIZED, compile_program, need, run


def call(*command, **more):
    return subprocess.run(command, check=True, capture_output=True, text=True, **more).stdout


def installed(folder):
    env = {**os.environ, "DESTDIR": str(folder)}
    call("cmake", "--install", BUILD, "--prefix", "/opt/some where", env=env)
    return folder / "opt/some where"


def pack(generator, folder):
    call("cpack", "-G", generator, "-B", folder, cwd=BUILD)


def unpacked_tar(folder):
    pack("TGZ", folder)
    (archive,) = folder.glob("*.tar.gz")
    call("tar", "xf", archive, cwd=folder)
    return folder / archive.name.removesuffix(".tar.gz")


def unpacked_deb(folder):
    need("dpkg-shlibdeps", "file")
    pack("DEB", folder)
    (package,) = folder.glob("*.deb")
    depends = call("dpkg-deb", "--field", package, "Depends")
    assert all(name in depends for name in ["libdw1", "libcairo2", "libexpat1"])
    call("dpkg-deb", "--extract", package, folder / "root")
    return folder / "root/usr"


def test_the_installed_manual_has_what_it_links_to(tmp_path):
    pages = list((installed(tmp_path) / "share/doc/flamekit").rglob("*.md"))
    links = [(p, link) for p in pages for link in re.findall(r"]\(([^)#:]+)[)#]", p.read_text())]
    assert links and [link for page, link in links if not (page.parent / link).exists()] == []


@pytest.mark.skipif(SANITIZED, reason="a build with sanitizers is not for installing")
@pytest.mark.parametrize("place", [installed, unpacked_tar, unpacked_deb])
def test_works_when_moved(place, tmp_path):
    prefix = place(tmp_path)
    for program in BIN.iterdir():
        assert (prefix / "bin" / program.name).exists()
        for path in ["man/man1/{}.1", "bash-completion/completions/{}", "zsh/site-functions/_{}"]:
            assert (prefix / "share" / path.format(program.name)).stat().st_size

    here = {"bin_dir": prefix / "bin", "cwd": tmp_path}
    busy = compile_program("busy.c", tmp_path / "busy")
    text = run("stackrecord", "-o", "-", "--", busy, **here).stdout
    folded = run("stackcollapse-perf", stdin=text, **here).stdout
    assert run("flamegraph", "--format", "png", stdin=folded, **here).stdout.startswith(b"\x89PNG")

    leak = compile_program(EXAMPLES / "leak.c", tmp_path / "leak", "-g")
    assert "MiB" in run("flamegraph", "--heap", "--", leak, 20000, **here).err
    archive = compile_program(EXAMPLES / "causal.c", tmp_path / "archive", f"-I{prefix}/include")
    run("stackcausal", "--duration=2s", "--", archive, **here)
    assert "throughput-point" in (tmp_path / "profile.coz").read_text()

    # Without its own modules it must fail, and not fall back on those of the build tree.
    (modules,) = prefix.glob("lib*/flamekit")
    assert {path.name for path in modules.iterdir()} == {p.name for p in BUILD.glob("lib*/*/*.so")}
    modules.rename(tmp_path / "modules")
    assert "cairo" in run("flamegraph", "--format", "png", stdin=folded, status=1, **here).err
