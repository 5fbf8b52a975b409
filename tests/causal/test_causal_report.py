"""stackcausal's analysis and views, on profiles whose right answer is known exactly."""

import gzip
import json
import xml.etree.ElementTree as ET
from pathlib import Path

import pytest
from kit import BIN, run

MS = 1_000_000
COZ_VIEWER = Path("/usr/share/coz-profiler/viewer")


def startup(build="1", more=""):
    return f"startup\ttime=1\tflamekit=1\tbuild={build}\tcommand=./app{more}\n"


def experiment(name, speedup, period_ms, busy_ms=1, visits=20, queued_ms=0, point=None):
    """`busy_ms` is the selected code's processor time per visit."""
    duration, selected = round(period_ms * visits * MS), round(busy_ms * visits * MS)
    return (
        f"experiment\tselected={name}\tspeedup={speedup:.2f}\tduration={duration}"
        f"\tselected-time={selected}\tqueued={queued_ms * MS}\n"
        f"{point or 'throughput-point'}\tname=round\tdelta={visits}\tarrivals={visits}\taligned=1\n"
    )


def series(name, gain_at_half, period_ms=4, **more):
    return "".join(
        experiment(name, speedup, period_ms * (1 - 2 * speedup * gain_at_half), **more)
        for speedup in (0, 1, 0.5)
    )


USUAL = startup() + 5 * (series("idle", 0) + series("hot", 0.31))


def analyse(profile, status=0):
    return json.loads(run("stackcausal", "--json", "-", stdin=profile, status=status).out)


def gains(result):
    return [(c["name"], c["headline"]["gain"]) for c in result["points"][0]["candidates"]]


def test_table_ranks_by_gain():
    done = run("stackcausal", "-", stdin=USUAL)
    assert done.out == (
        'Throughput at "round": one visit every 4.0 ms\n\n'
        "     gain if     gain if\n"
        "  #  50% faster  100% faster   CPU  code\n"
        "  1    31% ± 1     62% ± 1       -  hot\n"
        "  2     0% ± 1      0% ± 1       -  idle\n\n"
        "Best bet: making hot 50% faster gains 31% ± 1.\n\n"
        "From 30 experiments in 1 run. A gain is the share of time saved; ± is 95% confidence.\n"
    )
    assert done.err == ""


def test_json_has_the_curves():
    result = analyse(USUAL)
    assert (result["version"], result["command"], result["notes"]) == (1, "./app", [])
    point = result["points"][0]
    assert (point["name"], point["kind"], point["baseline_ns"]) == ("round", "throughput", 4 * MS)
    assert point["candidates"][0]["curve"] == [
        {"speedup": 0.5, "gain": 0.31, "margin": 0, "experiments": 5},
        {"speedup": 1, "gain": 0.62, "margin": 0, "experiments": 5},
    ]


def test_a_change_of_pace_is_not_a_gain():
    profile = startup() + 6 * series("slow phase", 0, 9) + 6 * series("fast phase", 0.2, 1)
    assert gains(analyse(profile)) == [("fast phase", 0.2), ("slow phase", 0)]


def test_a_wild_experiment_is_outvoted():
    assert gains(analyse(USUAL + experiment("hot", 0.5, 400)))[0] == ("hot", 0.31)


@pytest.mark.parametrize("other_ms, phase", [(0, 1), (50, 1), (3600, 0.25)])
def test_phase_correction(other_ms, phase):
    """One thread, so the experiments take 15 * 20 * 4 ms whatever the speed-up."""
    profile = startup() + 5 * series("hot", 0.4, busy_ms=3.2)
    profile += f"runtime\ttime={(1200 + other_ms) * MS}\tcpu={(1200 + other_ms) * MS}\n"
    candidate = analyse(profile + "samples\tlocation=hot\tcount=960\n")["points"][0]["candidates"][
        0
    ]
    assert (candidate["phase"], candidate["headline"]["gain"]) == (phase, 0.4 * phase)
    assert candidate["cpu_share"] == round(960 / (1200 + other_ms), 4)


def test_pauses_do_not_pass_for_another_phase():
    """Code that does not matter makes its experiments longer by the whole delay."""
    profile = startup() + 5 * series("idle", 0, busy_ms=4)
    profile += f"runtime\ttime={1800 * MS}\nsamples\tlocation=idle\tcount=1200\n"
    assert analyse(profile)["points"][0]["candidates"][0]["phase"] == 1


def test_latency_by_littles_law():
    def request(speedup, in_flight):
        return experiment("hot", speedup, 4, point=f"latency-point\tin-flight={in_flight}")

    result = analyse(startup() + 4 * (request(0, 2.5) + request(0.5, 1.5)))
    assert (result["points"][0]["kind"], result["points"][0]["baseline_ns"]) == ("latency", 10 * MS)
    assert gains(result) == [("hot", 0.4)]


def test_disturbed_experiments_are_left_out():
    result = analyse(USUAL + 6 * series("hot", -0.4, queued_ms=50))
    assert gains(result)[0] == ("hot", 0.31)
    assert "18 of 48 experiments were left out" in result["notes"][0]


def test_a_busy_machine_is_named():
    result = analyse(startup() + 5 * series("hot", 0.1, queued_ms=50))
    assert gains(result) == [("hot", 0.1)]
    assert "The machine was too busy" in result["notes"][0]


def test_a_short_run_is_unsure():
    done = run("stackcausal", "-", stdin=startup() + series("hot", 0.31))
    assert "31% ± ?" in done.out and "Best bet" not in done.out
    assert "too short" in done.err


def test_runs_of_one_build_add_up():
    result = analyse(startup("0") + 20 * series("hot", 0.05) + USUAL + USUAL)
    assert (result["runs"], result["experiments"]) == (2, 60)
    assert result["points"][0]["candidates"][0]["headline"]["experiments"] == 10
    assert gains(result)[0] == ("hot", 0.31)
    assert result["notes"] == ["Left out: 1 earlier run of another program or build."]


def test_whole_runs_are_compared_within_one_command():
    def whole(argument, speedup, ms):
        return startup(more=f" {argument}\tend-to-end=1") + experiment("hot", speedup, ms, visits=1)

    profile = 3 * (whole("a", 0, 100) + whole("b", 0, 900) + whole("a", 0.5, 70))
    assert gains(analyse(profile)) == [("hot", 0.3)]


def test_a_profile_of_coz():
    def of_coz(speedup, duration):
        return (
            f"experiment\tselected=a.c:7\tspeedup={speedup}\tduration={duration}"
            "\tselected-samples=100\nthroughput-point\tname=a.c:9\tdelta=50\n"
        )

    profile = "startup\ttime=1\n" + of_coz("0.00", 500 * MS) + of_coz("0.45", 400 * MS)
    done = run("stackcausal", "-", stdin=profile + of_coz("0.50", 2**64 - 5))
    assert "20% ± ?" in done.out and "a.c:7  [first gain is for 45% faster]" in done.out
    assert "2 damaged lines" in done.err


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: gzip.compress(text.encode()),
        lambda text: text.rstrip().encode(),
    ],
)
def test_as_people_save_it(save):
    assert analyse(save(USUAL)) == analyse(USUAL)


def test_a_cut_profile_opens_up_to_the_cut():
    result = analyse(USUAL + "experiment\tselected=hot\tspee")
    assert gains(result)[0] == ("hot", 0.31)
    assert result["notes"] == ["Skipped: 1 damaged line of the profile."]


@pytest.mark.parametrize(
    "content, complaint",
    [
        ("main;work 12\n", "not a causal profile"),
        ('{"type":"startup"}\n', "this is JSON"),
        ("startup\ttime=1\tflamekit=2\n", "needs a newer flamekit"),
        ("", "too short"),
        (startup() + "shutdown\tnote=The reason.\n", "The reason."),
    ],
)
def test_nothing_to_show_says_why(content, complaint):
    done = run("stackcausal", "-", stdin=content, status=1)
    assert complaint in done.err and done.out == ""


def test_a_program_is_not_run_on_a_guess():
    assert "stackcausal -- " in run("stackcausal", BIN / "stackcausal", status=1).err


def test_a_json_file_needs_its_equals_sign():
    assert "--json=out" in run("stackcausal", "--json", "out", "--", "true", status=2).err


def test_names_stay_text():
    name = '<script>&"\x1b[2J' + 30 * "é<"
    profile = startup() + 5 * series(name, 0.2)
    assert "\x1b" not in run("stackcausal", "-", stdin=profile).out
    assert gains(analyse(profile)) == [(name, 0.2)]
    svg = ET.fromstring(run("stackcausal", "--svg=-", "-", stdin=profile).stdout)
    assert name.replace("\x1b", "\ufffd") in [title.text for title in svg.findall(".//{*}title")]
    assert not svg.findall(".//{*}script")


def test_svg_draws_curves_within_their_bands():
    profile = startup() + "".join(series("hot", gain) for gain in (0.2, 0.3, 0.25, 0.22))
    svg = ET.fromstring(run("stackcausal", "--svg", "-", "-", stdin=profile).stdout)

    def heights(tag):
        corners = svg.find(f".//{{*}}{tag}").get("points").split()
        return [float(corner.split(",")[1]) for corner in corners]

    origin, half, full = heights("polyline")
    _, half_top, full_top, full_bottom, half_bottom = heights("polygon")
    assert origin - full == pytest.approx(2 * (origin - half), abs=0.3) and full < origin
    assert half_top < half < half_bottom and full_top < full < full_bottom


def test_the_plot_leads_with_the_verdict_and_a_gain_that_is_no_noise():
    wild = "".join(series("wild", gain) for gain in (0.49, 0.02, 0.25))
    profile = startup() + wild + 8 * series("steady", 0.2)
    svg = ET.fromstring(run("stackcausal", "--svg=-", "-", stdin=profile).stdout)
    texts = [text.text for text in svg.findall(".//{*}text")]
    names = [it.text for it in svg.findall(".//{*}text") if it.get("class") == "name"]
    assert names == ["steady", "wild"] and dict(gains(analyse(profile)))["wild"] > 0.2
    (verdict,) = [text for text in texts if text and text.startswith("Best bet: making steady")]
    assert verdict in run("stackcausal", "-", stdin=profile).out
    assert {"a clear gain", "within the noise", "95% confidence"} < set(texts)
    assert int(svg.get("width")) <= 600


def test_cozs_own_samples():
    if not COZ_VIEWER.exists():
        pytest.skip("coz-profiler is not installed")
    for path in COZ_VIEWER.glob("profiles/*.coz"):
        assert json.loads(run("stackcausal", "--json", path).out)["points"], path


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["--"],
        ["x.coz", "--", "true"],
        ["-o", "x.svg", "x.coz"],
        ["-o", "-", "--", "true"],
        ["--speedups", "120", "--", "true"],
        ["--speedups", "0", "--", "true"],
        ["--only", ",", "--", "true"],
        ["-F", "5", "--", "true"],
        ["-F", "0", "--", "true"],
        ["--runs", "0", "--", "true"],
        ["--candidates", "0", "--", "true"],
        ["--only", "parse", "x.coz"],
        ["--lines", "x.coz"],
        ["-o", "causal.svg", "--", "true"],
        ["--json=causal.svg", "--", "true"],
        ["--end-to-end", "--runs", "1", "--", "true"],
        ["--end-to-end", "-d", "1s", "--", "true"],
        ["--end-to-end", "--speedups", "100", "--", "true"],
    ],
)
def test_mistakes_of_usage(arguments, tmp_path):
    assert run("stackcausal", *arguments, status=2, cwd=tmp_path).err
    assert not list(tmp_path.iterdir())
