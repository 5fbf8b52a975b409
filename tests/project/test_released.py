"""What a release wrote still reads the same, and its programs and flags are still accepted."""

import gzip
import json
import re
import shutil

import pytest
from kit import DATA, run, stacks

RELEASES = [path for path in (DATA / "released").iterdir() if path.is_dir()]
pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
each_picture = pytest.mark.parametrize("kind", ["cpu", "wall", "heap", "diff", "chart"])


def picture(release, kind):
    return gzip.decompress((release / f"{kind}.svg.gz").read_bytes())


def assert_still_holds(now, then, where="the report"):
    """Keys may be added to a report, but none may go or change."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert key in now, f"{where} lost {key}"
            assert_still_holds(now[key], value, f"{where}.{key}")
    elif isinstance(then, list):
        assert len(now) == len(then), where
        for index, (a, b) in enumerate(zip(now, then)):
            assert_still_holds(a, b, f"{where}[{index}]")
    else:
        assert now == then, where


@each_picture
def test_picture_folds_the_same_and_survives_redrawing(release, kind):
    expected = (release / f"{kind}.folded").read_text()
    assert run("stackcollapse", stdin=picture(release, kind)).out == expected
    flags = ["--flamechart"] if kind == "chart" else []
    redrawn = run("flamegraph", *flags, stdin=picture(release, kind)).stdout
    assert run("stackcollapse", stdin=redrawn).out == expected


@each_picture
def test_picture_gives_the_same_report(release, kind):
    now = json.loads(run("stackreport", "--json", stdin=picture(release, kind)).out)
    assert_still_holds(now, json.loads((release / f"{kind}.json").read_text()))


@pytest.mark.parametrize("kind", ["plain", "compressed"])
def test_recording_folds_the_same(release, kind):
    def from_main(folded):
        """The frames before it are named by this machine's C library."""
        return stacks(re.sub(r";_start;.*?;main\b", ";main", folded))

    now = run("stackcollapse", "--symfs", release / "root", release / f"{kind}.perf.data")
    assert from_main(now.out) == from_main((release / f"{kind}.folded").read_text())


def test_causal_profile_gives_the_same_report(release):
    now = json.loads(run("stackcausal", "--json", release / "profile.coz").out)
    assert_still_holds(now, json.loads((release / "profile.json").read_text()))


def test_palette_keeps_its_colours(release, tmp_path):
    shutil.copy(release / "palette.map", tmp_path)
    run("flamegraph", "--cp", "--colors", "blue", stdin="main;sixty;new 1\n", cwd=tmp_path)
    now = set((tmp_path / "palette.map").read_text().splitlines())
    assert set((release / "palette.map").read_text().splitlines()) < now


def test_programs_take_their_flags(release, tmp_path):
    for line in (release / "flags.txt").read_text().splitlines():
        program, *flags = line.split()
        listed = set(re.findall(r"(?<![\w-])--?\w[\w-]*", run(program, "--help").out))
        assert set(flags) <= listed, program
