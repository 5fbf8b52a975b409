"""Weight by time, label and line: --from and --to, filters, merges, the SVG and pprof."""

import calendar
import json
import re
import subprocess

import pytest
from kit import need, run, stacks
from timed_profiles import (
    Sample,
    lines_of,
    random_samples,
    script,
    stacks_of,
    stored_bytes,
    with_stored_bytes,
)

BEFORE_MIDNIGHT = calendar.timegm((2025, 6, 30, 23, 59, 58))
SAMPLES = random_samples(0)
TEXT = script(SAMPLES, BEFORE_MIDNIGHT)


@pytest.fixture(autouse=True)
def in_utc(monkeypatch):
    monkeypatch.setenv("TZ", "UTC0")


def svg_of(text, *flags):
    return run("flamegraph", *flags, stdin=text).out


def within(samples, start, end):
    return [sample for sample in samples if start * 1e6 <= sample.us < end * 1e6]


def folded(data, *flags):
    return stacks(run("stackcollapse", *flags, stdin=data).out)


def report(data, *flags):
    return json.loads(run("stackreport", "--json", *flags, stdin=data).out)


def annotated(data, function, *flags):
    lines = report(data, "--annotate", function, *flags)["annotation"]["lines"]
    return {row["line"] or 0: (row["total"], row["self"]) for row in lines}


LAST_SECOND = SAMPLES[-1].us / 1e6 - 1


@pytest.mark.parametrize(
    "flags, start, end",
    [
        ("--from 1 --to 2.5s", 1, 2.5),
        ("--from 1s500ms", 1.5, 9),
        ("--to 0m0.25s", 0, 0.25),
        ("--from 3s --to 1h", 3, 9),
        ("--from 23:59:59.5 --to 00:00:01", 1.5, 3),
        ("--from 23:59 --to 00:00", 0, 2),
        ("--from 00:00 --to 00:05", 2, 9),
        ("--from 2025-07-01T00:00:01Z", 3, 9),
    ],
)
def test_a_range_of_text_and_of_its_svg(flags, start, end):
    expected = within(SAMPLES, start, end)
    for data in TEXT, svg_of(TEXT):
        assert folded(data, *flags.split()) == stacks_of(expected)
        assert report(data, *flags.split())["samples"] == len(expected)


def test_an_offset_from_the_end():
    assert folded(TEXT, "--from=-1s") == stacks_of(within(SAMPLES, LAST_SECOND, 9))


def test_the_time_of_day_is_local(monkeypatch):
    monkeypatch.setenv("TZ", "EET-3")
    assert folded(TEXT, "--from=03:00") == stacks_of(within(SAMPLES, 2, 9))
    assert folded(TEXT, "--from=00:00Z") == stacks_of(within(SAMPLES, 2, 9))


def test_the_svg_of_a_range_keeps_the_time_of_day():
    part = svg_of(TEXT, "--from=1s", "--to=3s")
    assert report(part)["duration_ns"] == 2 * 10**9
    for flag in "--from=00:00", "--from=1s":
        assert folded(part, flag) == stacks_of(within(SAMPLES, 2, 3))


def test_every_reading_program_takes_a_range(tmp_path):
    expected, flags = stacks_of(within(SAMPLES, 1, 2)), ["--from=1", "--to=2"]
    for program in ["stackcollapse-perf", "stackfilter", "flamegraph"]:
        assert folded(run(program, *flags, stdin=TEXT).stdout) == expected
    assert folded(run("stackexport", "-f", "pprof", *flags, stdin=TEXT).stdout) == expected
    chart = svg_of(TEXT, "--flamechart")
    order = run("stackexport", "-f", "speedscope", "--time-order", *flags, stdin=chart).out
    listed = sum(len(thread["samples"]) for thread in json.loads(order)["profiles"])
    assert listed == len(within(SAMPLES, 1, 2))
    (tmp_path / "a").write_text(TEXT)
    both = run("stackdiff", *flags, tmp_path / "a", tmp_path / "a").out
    assert set(both.splitlines()) == {f"{stack} {w} {w}" for stack, w in expected.items()}


@pytest.mark.parametrize(
    "flags, cause",
    [
        ("--from=5s", "outside the recording"),
        ("--from=01:00", "outside the recording"),
        ("--to=2025-06-29T23:59:59", "outside the recording"),
        ("--from=2s --to=1s", "ends before it starts"),
        ("--from=1us --to=2us", "no sample falls"),
    ],
)
def test_a_bad_range_says_what_the_input_covers(flags, cause):
    said = run("stackcollapse", *flags.split(), stdin=TEXT, status=1).err
    assert cause in said and "covers 0s to 3.9" in said
    assert "2025-06-30T23:59:58.000 to 2025-07-01T00:00:01.9" in said


def test_a_time_of_day_that_leaves_nothing_out_is_pointed_out():
    assert "leaves nothing out" in run("stackcollapse", "--from=21:00", stdin=TEXT).err


def test_input_without_time():
    assert "only totals" in run("stackreport", "--to=1", stdin="a;b 1\n", status=1).err
    said = run("stackreport", "--to=03:00", stdin=script(SAMPLES), status=1).err
    assert "give an offset" in said and "covers 0s to 3.9" in said
    assert "is for reading files" in run("flamegraph", "--to=1", "--", "true", status=2).err


@pytest.mark.parametrize("text", ["", "1x", "1m30", "24:00", "3:5", "2025-02-30T01:00", "1e9h"])
def test_what_is_no_time(text):
    run("stackcollapse", f"--from={text}", stdin=TEXT, status=2)


def test_files_line_up_by_the_time_of_day_or_else_follow_each_other(tmp_path):
    late, early = random_samples(1), random_samples(2)
    paths = [tmp_path / "late.svg", tmp_path / "early.txt"]
    paths[0].write_text(svg_of(script(late, BEFORE_MIDNIGHT + 10)))
    paths[1].write_text(script(early, BEFORE_MIDNIGHT))
    assert folded("", *paths, "--from=11s") == stacks_of(within(late, 1, 9))
    assert folded(svg_of("", *paths), "--to=00:00") == stacks_of(within(early, 0, 2))
    paths[1].write_text(script(early))
    assert folded("", *paths, "--to=3s") == stacks_of(within(late, 0, 3))
    assert folded("", *paths) == stacks_of(late + early)


def without(name):
    return lambda frames: [frame for frame in frames if frame[0] != name]


def from_first(name):
    def change(frames):
        names = [frame[0] for frame in frames]
        return frames[names.index(name) :] if name in names else []

    return change


def recursion_folded(frames):
    """The innermost call that has a line gives it."""
    kept = []
    for name, line in frames:
        names = [frame[0] for frame in kept]
        if name in names:
            line = line or kept[names.index(name)][1]
            del kept[names.index(name) :]
        kept.append((name, line))
    return kept


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    "flag, change",
    [
        ("--strip-generics", list),
        ("--merge-threads", list),
        ("--hide=^b$", without("b")),
        ("--drop=^d$", lambda frames: frames if "d" not in dict(frames) else []),
        ("--reroot=c", from_first("c")),
        ("--fold-recursion", recursion_folded),
    ],
)
def test_filters_keep_time_and_lines(seed, flag, change):
    samples = random_samples(seed)
    changed = [sample._replace(frames=change(sample.frames)) for sample in samples]
    assert annotated(script(samples), "a", flag) == lines_of(changed, "a")
    svg = svg_of(script(samples), flag)
    assert annotated(svg, "c", "--from=1", "--to=3") == lines_of(within(changed, 1, 3), "c")


def test_the_line_beside_a_function_is_its_hottest():
    samples = [s._replace(frames=[(n, line + 1) for n, line in s.frames]) for s in SAMPLES]
    for row in report(svg_of(script(samples)), "--to=2")["functions"]:
        lines = lines_of(within(samples, 0, 2), row["name"])
        assert row["line"] == max(lines, key=lambda line: lines[line][0])


def test_the_stored_bytes_depend_on_the_content_alone():
    text = script(random_samples(3, count=6000))
    svg = svg_of(text, "-n1")
    assert stored_bytes(svg_of(text, "-n3")) == stored_bytes(svg)
    assert stored_bytes(svg_of(svg)) == stored_bytes(svg)


@pytest.mark.slow
def test_a_long_recording_stays_small_and_keeps_its_spike():
    def sample(ms):
        name = "spike" if 300_000 <= ms < 301_000 else f"f{ms * 7919 % 199}"
        return Sample(ms * 1000, "app", 101 + ms % 2, 10**6, [(name, 0)])

    text = script(map(sample, range(600_000)))
    svg = svg_of(text, "-n1")
    assert len(svg) < 1_500_000 and stored_bytes(svg_of(text, "-n2")) == stored_bytes(svg)
    assert folded(svg) == folded(text)
    for data in text, svg:
        assert folded(data, "--from=5m", "--to=5m1s") == {"app;spike": 10**9}
    said = run("stackcollapse", "--from=300.3", "--to=302.3", stdin=svg).err
    assert "steps of 1s, so the range was taken as 5m0s to 5m2s" in said


def test_damaged_and_newer_data_is_refused():
    svg = svg_of(TEXT)
    data = stored_bytes(svg)

    def refusal(changed):
        return run("stackreport", stdin=with_stored_bytes(svg, changed), status=1).err

    assert folded(with_stored_bytes(svg, data)) == stacks_of(SAMPLES)
    assert "format version 3" in refusal(b"\3" + data[1:])
    assert "damaged" in refusal(data[:-9]) and "damaged" in refusal(data + b"\0")
    # The last cell no longer adds up to its node's weight.
    assert "damaged" in refusal(data[:-2] + bytes([data[-2] ^ 4]) + data[-1:])


def test_pprof_gets_the_start_labels_and_lines(tmp_path):
    path = tmp_path / "app.pb.gz"
    run("stackexport", "-o", path, stdin=svg_of(TEXT))
    assert annotated(path.read_bytes(), "b") == lines_of(SAMPLES, "b")
    need("go")

    def pprof(*flags):
        command = ["go", "tool", "pprof", "-unit=ns", "-nodefraction=0", *flags, path]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    assert "Time: 2025-06-30 23:59:58 " in pprof("-raw")
    for label, wanted in [("thread=pool", {102, 103}), ("tid=103", {103}), ("cpu=^0$", {102})]:
        weight = sum(sample.weight for sample in SAMPLES if sample.tid in wanted)
        assert f"accounting for {weight}ns" in pprof("-top", f"-tagfocus={label}")
    own = re.search(r"^ *(\d+)ns .* b b\.c:2$", pprof("-top", "-lines"), re.M)
    assert int(own[1]) == lines_of(SAMPLES, "b")[2][1]


def test_other_formats_keep_their_time():
    nodes = [
        {"id": 1, "callFrame": {"functionName": "(root)"}, "children": [2, 3]},
        {"id": 2, "callFrame": {"functionName": "early"}},
        {"id": 3, "callFrame": {"functionName": "late"}},
    ]
    v8 = {"nodes": nodes, "samples": [2, 2, 3], "timeDeltas": [0, 1000, 9000]}
    assert folded(svg_of(json.dumps(v8)), "--to=5ms") == {"early": 2}
    rows = "".join(
        f'<row><sample-time id="{n}0">{n}000000</sample-time><backtrace id="{n}1">'
        f'<frame id="{n}2" name="f{n}"/></backtrace></row>'
        for n in (1, 2, 3)
    )
    xctrace = f"<trace-query-result><node>{rows}</node></trace-query-result>"
    assert folded(svg_of(xctrace), "--from=1ms", "--to=2ms") == {"f2": 1}
