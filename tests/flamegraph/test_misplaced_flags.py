"""A flag takes effect, or a message says that it does not."""

import bz2
import io
import lzma
import tarfile
import zipfile

import pytest
from kit import compile_program, run, stacks

FOLDED = "main;parse 12\n"
DIFFERENCE = "main;parse 12 9\nmain;sort 3 8\n"
PERF = "app 7 1.5: 10 cycles:\n\t1a parse (/app)\n\t2b main (/app)\n\n"
SPINNER = """
namespace work {
__attribute__((noinline)) void spin() { for (volatile long i = 0; i < 1e8;) i = i + 1; }
}
int main() { work::spin(); }
"""


@pytest.mark.parametrize(
    "program, flags, text",
    [
        ("flamegraph", ["--skip-after", "main"], FOLDED),
        ("flamegraph", ["--threads"], FOLDED),
        ("flamegraph", ["--kernel"], FOLDED),
        ("flamegraph", ["--no-inline"], PERF),
        ("flamegraph", ["--columns", "plain"], PERF),
        ("stackcollapse", ["--no-modules"], PERF),
        ("stackcollapse", ["--event-filter", "cycles"], FOLDED),
        ("stackreport", ["--debug-dir", "."], FOLDED),
        ("stackfilter", ["--bytes"], PERF),
    ],
)
def test_another_formats_flag_gets_one_warning(program, flags, text):
    done = run(program, *flags, stdin=text)
    assert done.err.count("\n") == 1
    assert f"{flags[0]} has no effect on stdin" in done.err
    assert done.stdout == run(program, stdin=text).stdout


def test_a_formats_own_flags_get_none():
    flags = ["--all", "--tid", "--samples", "--skip-after", "parse"]
    assert run("stackcollapse", *flags, stdin=PERF).err == ""


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["--normalize"], "--normalize goes with --diff"),
        (["--strip-hex"], "--strip-hex goes with --diff"),
        (["--samples", "--", "true"], "--samples is for reading files"),
        (["--event-filter", "cycles", "--", "true"], "--event-filter is for reading files"),
        (["--save", "x", "-o", "x", "--", "true"], "name the same file"),
        (["-o", "--open"], "--output needs a value"),
        (["--title", "--width=300"], "--title needs a value"),
        (["./app", "--foot"], "with its own options, goes after --"),
        (["--heap", "peak", "--", "true"], "--heap=peak"),
    ],
)
def test_flags_of_another_mode_are_refused(arguments, message, tmp_path):
    assert message in run("flamegraph", *arguments, stdin=FOLDED, status=2, cwd=tmp_path).err


def test_recording_flags_beside_perfdata_get_a_warning(tmp_path):
    done = run("flamegraph", "--perfdata", "-", "--wall", stdin=FOLDED, cwd=tmp_path)
    assert "--wall has no effect with --perfdata" in done.err


def test_naming_flags_apply_to_a_recording(tmp_path):
    (tmp_path / "app.cpp").write_text(SPINNER)
    app = compile_program(tmp_path / "app.cpp", tmp_path / "app")
    done = run("flamegraph", "--no-demangle", "--tid", "-z", 3, "--", app, cwd=tmp_path)
    assert "-z has no effect without --save" in done.err
    weights = stacks(run("stackcollapse", "--no-demangle", tmp_path / "flamegraph.svg").out)
    heaviest = weights.most_common(1)[0][0].split(";")
    assert heaviest[0].startswith("app-") and heaviest[-1] == "_ZN4work4spinEv"


@pytest.mark.parametrize(
    "flags, message",
    [
        (["--skip-after", "pars"], "no stack holds 'pars'"),
        (["--negate"], "--negate applies to differential"),
        (["--hide", "prase"], "--hide: nothing matches 'prase'"),
        (["--drop", "parse;main"], "--drop: nothing matches"),
        (["--srcline"], "--srcline found no source lines"),
        (["--format", "png", "-o", "graph.svg"], "graph.svg will hold what --format says"),
        (["-o", "graph.jpg"], "graph.jpg will hold an SVG"),
    ],
)
def test_flags_that_find_nothing_to_do_say_so(flags, message, tmp_path):
    assert message in run("flamegraph", *flags, stdin=PERF, cwd=tmp_path).err


@pytest.mark.parametrize(
    "program, beside, flag, text",
    [
        ("flamegraph", "", "--colordiffusion", DIFFERENCE),
        ("flamegraph", "", "--colors=java", DIFFERENCE),
        ("flamegraph", "--colordiffusion", "--hash", FOLDED),
        ("flamegraph", "--deterministic", "--random", FOLDED),
        ("flamegraph", "--no-javascript", "--search-color=#102030", FOLDED),
        ("flamegraph", "--format=png", "--notes=x", FOLDED),
        ("flamegraph", "--format=pdf", "--encoding=UTF-8", FOLDED),
        ("stackfilter", "", "--own=parse", FOLDED),
        ("stackreport", "--callers=parse", "--sort=total", FOLDED),
        ("stackreport", "", "--depth=3", FOLDED),
        ("stackreport", "", "--context=1", FOLDED),
        ("stackreport", "", "--source-dir=.", FOLDED),
        ("stackreport", "--json", "--width=50", FOLDED),
    ],
)
def test_a_flag_that_the_rest_makes_idle_gets_one_warning(program, beside, flag, text):
    assert run(program, *beside.split(), stdin=text).err == ""
    said = run(program, *beside.split(), flag, stdin=text).err
    assert f"{flag.split('=')[0]} has no effect" in said and said.count("\n") == 1


def test_sorting_by_change_needs_a_comparison():
    assert "--diff" in run("stackreport", "--sort=change", stdin=FOLDED, status=1).err
    assert run("stackreport", "--sort=change", stdin=DIFFERENCE).err == ""


@pytest.mark.parametrize("flag", ["--threads", "--lines", "--no-inline", "--instances"])
def test_stackrecord_says_which_flags_its_file_does_not_keep(flag, tmp_path):
    done = run("stackrecord", flag, "-o", tmp_path / "x", "--", "true", status=None)
    assert f"does not keep {flag}" in done.err
    assert flag not in run("stackrecord", flag, "-o", "-", "--", "true", status=None).err


def zipped(data):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("app.folded", data)
    return packed.getvalue()


def tarred(data):
    packed = io.BytesIO()
    member = tarfile.TarInfo("app.folded")
    member.size = len(data)
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        archive.addfile(member, io.BytesIO(data))
    return packed.getvalue()


@pytest.mark.parametrize(
    "pack, remedy",
    [(lzma.compress, "xzcat"), (bz2.compress, "bzcat"), (zipped, "unzip -p"), (tarred, "tar -xOf")],
)
def test_other_packings_are_named(pack, remedy):
    assert remedy in run("stackcollapse", stdin=pack(FOLDED.encode() * 9), status=1).err


@pytest.mark.parametrize(
    "text, remedy",
    [
        ("# To display the perf.data header info, please use --header\n#\n", "perf script"),
        ("goroutine profile: total 1\n1 @ 0x42d796 0x45d9e5\n", "without debug=1"),
        ("goroutine 1 [running]:\nmain.main()\n", "without debug=1"),
        ("v8-version,10,2,154,26,-node.26,0\n", "--cpu-prof"),
        ("startup\ttime=17\nruntime\ttime=4\n", "`stackcausal FILE`"),
        ("     12 main;parse\n", "count before its stack"),
        ("main;parse 1,234\n", "comma"),
        ("main;parse,12\n", "comma"),
    ],
)
def test_files_that_are_taken_for_profiles_are_named(text, remedy):
    assert remedy in run("stackcollapse", stdin=text, status=1).err


def test_an_export_is_recognised_though_not_read():
    exported = run("stackexport", "--format", "callgrind", stdin=FOLDED).stdout
    assert "callgrind's format" in run("stackcollapse", stdin=exported, status=1).err
