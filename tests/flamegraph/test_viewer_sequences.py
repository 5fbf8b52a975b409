"""The viewer when one thing follows another: resizing, switches together, mouse and then keys."""

import random

import pytest
from pictures import DIFFERENTIAL, PLAIN, RUST, perf_text, random_perf_text, rgb
from pytest import approx

pytest_plugins = ["viewer_kit"]


def is_on(page, switch):
    return page.script(f"return document.querySelector('#{switch}').ariaPressed") == "true"


@pytest.mark.parametrize("width", [380, 730, 880, 1400])
def test_the_table_has_names_and_leaves_room_for_the_graph(page, width):
    page.open(RUST + "".join(f"app::main;app::f{i} 1\n" for i in range(100)))
    page.press("t")
    page.resize(width, 700)
    table, graph = page.rectangle("#table"), page.rectangle("#graph")
    assert table.bottom <= page.rectangle("footer").top and graph.height > 150
    assert graph.width > 350 and table.width >= 340
    assert "app::score" in page.text("#rows")


def test_the_table_shortens_names_anew_when_only_it_is_resized(page):
    name = "module::" * 8 + "function"
    page.open(f"{name} 1\n", fragment="#table=1")
    assert name not in page.text("#rows")
    page.resize(700, 900)
    page.wait_for(lambda: name in page.text("#rows"))


@pytest.mark.parametrize("size", [(300, 150), (600, 110), (600, 250), (800, 450)])
def test_a_small_frame_still_shows_the_graph(page, size):
    page.resize(*size)
    page.open(RUST)
    assert page.rectangle("#graph").height > 0.45 * size[1]


def test_a_fixed_width_has_the_narrow_layout_and_a_dark_surround(page):
    page.open(RUST, "--width=400", fragment="#theme=dark")
    whole = page.rectangle("#viewer")
    assert whole.width == 400
    for part in ("h1", "#search-box", "#help-button", "#switches"):
        box = page.rectangle(part)
        assert whole.left <= box.left < box.right - 20 and box.right <= whole.right, part
    surround = "return getComputedStyle(document.documentElement).backgroundImage"
    paper = rgb(f"#{page.script('return viewer.theme.paper'):06x}")
    assert f"rgb{paper}" in page.script(surround) and max(paper) < 50


def test_the_selected_name_is_not_squeezed_out_by_the_legend(page):
    page.resize(950, 700)
    page.open(RUST)
    page.click("app::load")
    assert page.rectangle("#status .name").right <= page.rectangle("#status").right + 1


def test_a_shrinking_window_keeps_the_frame_in_question_in_view(page):
    profile = ";".join(f"f{i}" for i in range(100)) + " 1\n"
    page.open(profile, fragment="#function=f99")
    page.resize(1400, 450)
    assert page.box("f99").in_view
    page.resize(1400, 900)
    page.open(profile)
    page.press("/", *"f30", "Enter")
    page.resize(1400, 450)
    assert page.box("f30").in_view


def test_rows_are_sharp_on_a_scaled_screen(page):
    column = """
    const canvas = document.querySelector('#graph canvas');
    const { data } = canvas.getContext('2d').getImageData(300, 0, 1, canvas.height);
    return [canvas.width, [...new Set(data.filter((_, i) => i % 4 === 3))].sort()];
    """
    page.browser.resize(1400, 900, 1.25)
    page.open(PLAIN)
    assert page.script(column) == [1750, [0, 255]]


def test_the_arrows_take_the_focus_from_a_button(page):
    page.open(PLAIN)
    page.script("document.querySelector('#heaviest').focus()")
    page.press("ArrowUp", "ArrowUp", "ArrowUp", "Enter")
    assert page.is_zoomed_on("parse") and not is_on(page, "heaviest")


def test_a_switch_shows_as_on_only_while_it_has_an_effect(page):
    page.open(perf_text([(1, t, "main;" + "abb"[t % 3]) for t in range(9)]), "--flamechart")
    page.click("#heaviest")
    assert not is_on(page, "timeline")
    assert [box.name for box in page.boxes() if box.name in "ab"] == ["b", "a"]
    page.click("#timeline")
    assert is_on(page, "timeline") and not is_on(page, "heaviest")
    page.click("#bottomUp")
    page.click(".leader")
    assert not is_on(page, "timeline") and not is_on(page, "bottomUp")
    page.click("#timeline")
    assert is_on(page, "timeline") and page.text("#whole-graph") == ""


def test_bottom_up_gives_self_weight_to_what_was_running(page):
    page.open(PLAIN, "--reverse")
    page.hover("lex")
    assert page.text("#tooltip") == "lex Self 30.00% 30 samples"
    page.click("lex")
    page.hover("main")
    assert page.text("#tooltip") == "main Total 30.00% 30 samples Of zoomed frame 100.00%"


def test_a_tiny_share_does_not_read_as_zero(page):
    page.open("main;large 29999\nmain;tiny 1\n")
    page.press("/", *"tiny", "Enter")
    assert page.text("#matched") == "0.003% 1/1" and page.text("#status").startswith("0.003%")
    assert page.box("tiny").labels == ["tiny", "0.003%"]
    page.hover("tiny")
    assert "Total 0.003% 1 sample Self" in page.text("#tooltip")


@pytest.mark.parametrize(
    "text, share",
    [("[unknown]", 10), ("add(int*, int)", 20), ("add(int*, int", 20), ("[uw]", 80), ("a.d", 20)],
)
def test_a_pasted_name_is_found_as_it_is(page, text, share):
    page.open("[unknown] 10\nm::add(int*, int) 20\nwork 70\n", "--no-demangle")
    page.press("/", *text)
    assert page.text("#matched b") == f"{share}.0%"


def test_search_tells_what_is_marked_from_what_is_hidden(page):
    page.open("std::run;app::main 70\nstd::rt;app::run 30\n", fragment="#search=run")
    assert page.text("#matched") == "100.0% in 2"
    page.press("o")
    assert page.text("#matched") == "30.0% in 1, 70.0% hidden"


def test_what_vanished_or_stayed_the_same_is_not_given_as_growth(page):
    page.open(DIFFERENTIAL, fragment="#table=1&search=gone")
    assert page.text("#matched") == "vanished in 1"
    page.press("/", *"same")
    assert page.text("#rows") == "+0.0% ±16% +0.0% ±16% same"


def test_a_row_that_goes_from_under_the_pointer_stops_lighting_frames(page):
    page.open(PLAIN, fragment="#table=1")
    page.hover(".row:last-child")
    assert {box.name for box in page.boxes() if box.marked} == {"main"}
    page.press("/", *"lex")
    page.settle()
    assert {box.name for box in page.boxes() if box.marked} == {"lex"}


def test_turning_the_page_drops_the_tooltip(page):
    page.open(";".join(f"f{i}" for i in range(300)) + " 1\n")
    page.press("ArrowUp")
    assert page.text("#tooltip")
    page.press("PageUp")
    assert page.text("#tooltip") == ""


WALKS = {
    "own code": (RUST, []),
    "difference": (DIFFERENTIAL, []),
    "chart": (random_perf_text(3), ["--flamechart"]),
}


@pytest.mark.parametrize("case", WALKS)
def test_any_keys_leave_a_view_that_a_reload_restores(page, case):
    profile, flags = WALKS[case]
    page.open(profile, *flags)
    keys = [*"pobhiltfsrxv+-", "Backspace", "Escape", *2 * ["Enter", "ArrowUp", "ArrowRight"]]
    choose = random.Random(1).choices
    for _ in range(8):
        page.press(*choose(keys, k=8))
        page.script("document.activeElement?.blur()")
        page.settle()
        before = page.boxes()
        assert any(box.in_view for box in before)
        page.browser.refresh()
        page.settle()
        after = page.boxes()
        assert [box.name for box in after] == [box.name for box in before]
        assert [box.width for box in after] == approx([box.width for box in before])


def test_switches_keep_the_zoom(page):
    page.open(RUST)
    page.click("serde_json::de::from_str")
    page.press("p")
    assert page.is_zoomed_on("serde_json::de::from_str")
    page.press("o")
    assert page.is_zoomed_on("app::load")
    page.press("o", "b")
    assert [(name, weight) for name, row, weight in page.weights() if row < 2] == [
        ("all in serde_json::de::from_str", 200),
        ("core::str::from_utf8", 200),
    ]
    page.press("b")
    assert page.is_zoomed_on("serde_json::de::from_str")


def test_heaviest_first_keeps_a_magnification_on_its_frame(page):
    page.open("main;a 45\nmain;b 5\nmain;c 50\n")
    page.press("+", "+", "+")
    page.press("ArrowLeft", shift=True)
    before = page.box("b")
    page.press("h")
    assert page.box("b").width == approx(before.width) == approx(0.4 * 1368)


def test_an_address_finds_its_frame_in_another_recording(page):
    page.open(PLAIN + "main;print;lex 5\n")
    page.click("lex")
    address = page.script("return location.hash")
    page.open("main;added;more 7\nmain;print;lex 50\n" + PLAIN, fragment=address)
    assert [name for name, _, _ in page.weights()] == ["all", "main", "parse", "lex"]
    page.open("main;added;more 7\nmain;moved;lex 1\n", fragment=address)
    assert page.is_zoomed_on("lex")
    page.open("main;added;more 7\nmain;other 1\n", fragment=address)
    assert page.text("#reset") == ""


def test_one_key_reaches_the_table(page):
    page.open(PLAIN)
    page.press("t", "ArrowDown", "Enter")
    assert page.weights()[0] == ("lex", 0, 30)
