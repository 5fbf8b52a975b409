"""A comparison in the viewer: margins, noise, and the widths of either side."""

import json
import random
import re

import pytest
from kit import run
from pictures import frames_of, heading_of, rgb
from pytest import approx

pytest_plugins = ["viewer_kit"]

STEADY = {"main;load;read": 1500, "main;load": 300, "main;print": 1200, "main;log": 900}
NEUTRAL = "#eceae6"


@pytest.fixture
def runs(tmp_path):
    """The operands for five runs of one program and four of another, on an unsteady machine."""
    chance = random.Random(1)

    def side(name, count, means):
        for number in range(count):
            pace = chance.gauss(1, 0.08)
            drawn = {stack: chance.gauss(mean * pace, mean**0.5) for stack, mean in means.items()}
            path = tmp_path / f"{name}{number}"
            path.write_text("".join(f"{s} {max(0, round(n))}\n" for s, n in drawn.items()))
            yield path

    return lambda before, after: ["--diff", *side("a", 5, before), "vs", *side("b", 4, after)]


def fix(runs):
    before = STEADY | {"main;slow;scan": 5900, "main;odd": 0.7}
    return runs(before, STEADY | {"main;slow;scan": 8, "main;index": 500})


def test_a_fix_opens_with_the_earlier_widths_and_without_odds_and_ends(page, runs):
    page.open("", *fix(runs))
    assert page.box("scan").width > 600 and page.box("scan").labels[-1].startswith("-99.")
    assert page.box("print").fill == NEUTRAL and page.box("print").labels == ["print"]
    assert page.box("index").x > page.box("new").x - 1 > page.box("all").width
    assert page.text(".leader").startswith("scan -99.")
    page.click("load")
    page.press("w")
    assert page.is_zoomed_on("load")
    page.press("Escape")
    assert page.box("index").labels == ["index", "new"]
    assert not {"odd", "vanished", "new"} & {box.name for box in page.boxes()}


@pytest.mark.parametrize("flags", ["", "--widths=after", "--normalize", "--reverse"])
def test_the_script_draws_what_the_still_picture_has(page, runs, flags):
    page.open("", *fix(runs), "--width=1301", *flags.split())
    frames, boxes = frames_of(page.svg), page.boxes()
    assert len(boxes) == len(frames) > 5
    for box, frame in zip(boxes, frames):
        assert (box.x, box.width) == approx((frame.x, frame.width), abs=0.02)
        assert box.labels == frame.labels and rgb(box.fill) == approx(rgb(frame.fill), abs=1)


def test_the_box_the_card_the_table_and_the_report_agree(page, runs):
    operands = runs(STEADY, STEADY | {"main;print": 1900})
    page.open("", *operands, fragment="#table=1")
    figure, margin = re.search(r"(\S+) (±\S+) .*print", run("stackreport", *operands).out).groups()
    assert page.box("print").labels == ["print", figure]
    assert page.texts(".leader") == [page.text(".leader")]
    assert page.text(".leader").startswith(f"print {figure} {margin}")
    assert f"Change {figure} {margin}" in page.inspect("print")
    assert "within the noise" in page.inspect("log")
    rows = {row.split()[-1]: row.split()[:-1] for row in page.texts(".row")}
    assert list(rows)[0] == "print" and rows["print"] == [figure, margin] * 2
    for row in json.loads(run("stackreport", "--json", *operands).out)["functions"]:
        shown = [float(text.strip("±%")) for text in rows[row["name"]][-2:]]
        change = row["total_change"]
        assert shown == approx([change["percent"], change["margin_percent"]], rel=0.05, abs=0.06)


def test_identical_programs_are_grey_and_say_what_would_have_shown(page, runs):
    page.open("", *runs(STEADY, STEADY))
    assert {box.fill for box in page.boxes()} == {NEUTRAL} and not page.texts(".leader")
    for said in page.text("#caption"), " ".join(heading_of(page.svg)):
        assert re.search(r"stands out from the noise ?a change of \d+% in load would have", said)
    assert "per run" in page.text("#facts") and "from 5 and 4 runs" in page.text("#facts")
