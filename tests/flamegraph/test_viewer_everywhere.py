"""The main uses of the viewer, in Chromium, in Chromium as a phone, and in Firefox."""

import scenarios
from pictures import PLAIN, RUST, perf_text
from pytest import approx

pytest_plugins = ["viewer_kit"]

SPIKY = scenarios.spiky()


def test_the_first_screen(any_page):
    page = any_page
    page.open(RUST)
    whole = page.rectangle("#viewer")
    assert whole.width == (390 if page.browser.touch else 1400)
    assert page.box("all").width == approx(whole.width - 32)
    assert page.texts(".leader b") == ["60.0%", "25.0%", "5.0%"]
    assert page.pixel("app::load") == page.box("app::load").fill
    for part in ("#search", "#help-button", "#icicle", "#status"):
        box = page.rectangle(part)
        assert 0 <= box.left < box.right <= whole.right and box.bottom <= whole.bottom, part


def test_details_zoom_and_back(any_page):
    page = any_page
    page.open(PLAIN)
    assert page.inspect("parse") == "parse Total 50.00% 50 samples Self 20.00% 20 samples"
    page.zoom("parse")
    assert page.is_zoomed_on("parse") and page.text("#status .name") == "parse"
    page.browser.refresh()
    assert page.is_zoomed_on("parse")
    page.browser.back()
    page.wait_for(lambda: not page.is_zoomed_on("parse"))


def test_search_with_a_hidden_part(any_page):
    page = any_page
    page.open("std::run;app::main 70\nstd::rt;app::run 30\n")
    page.click("#search")
    page.press(*"r(u|x)n")
    assert page.text("#matched") == "100.0% in 2"
    page.click("#own")
    assert page.text("#matched") == "30.0% in 1, 70.0% hidden"
    assert page.rectangle("#matched").right <= page.rectangle("#search-box").right


def test_the_table_and_the_merged_view(any_page):
    page = any_page
    page.open(RUST)
    page.click("#table-button")
    assert page.texts(".row")[0] == "50.0% 50.0% regex::Regex::find"
    page.click(".row")
    assert page.weights()[0] == ("regex::Regex::find", 0, 500)


def test_keys(any_page):
    page = any_page
    page.open(PLAIN)
    page.press("/", "p", "Enter", "n")
    assert page.text("#matched") == "90.0% 2/2" and page.text("#tooltip").startswith("print")
    page.press("Enter", "?")
    assert page.is_zoomed_on("print") and "Zoom in on the frame" in page.text("#help")
    assert page.script("return document.activeElement.getAttribute('role')") == "dialog"
    page.press("Escape", "Escape")
    assert page.text("#help") == "" and not page.is_zoomed_on("print")


def test_three_actions_lead_from_a_spike_to_its_line(any_page):
    page, (start, function, line) = any_page, scenarios.SPIKES[1]
    page.open(SPIKY)
    assert len(page.svg) < 3e6 and function not in page.texts(".leader .name")[:3]
    page.click_at(page.on_strip((start + 4) / 600))
    assert page.texts(".leader .name")[0] == function
    page.click(".leader")
    page.click("#show-source")
    assert page.text(".hottest .number") == str(line) and "calls copy" in page.text(".hottest")
    assert f"{function}.c" in page.text(".file") and "--source" in page.text("#source-notice")


def test_dragging_picking_and_comparing(any_page):
    page = any_page
    page.open(SPIKY)
    page.drag(page.on_strip(0.2), page.on_strip(0.25))
    selection = page.script("return viewer.session.view.figures.selection")
    assert (selection["from"], selection["to"]) == approx((120e9, 150e9), abs=1e9)
    page.click("#compare")
    assert page.texts(".leader .name")[0] == "compact" and page.texts(".leader b")[0][0] == "+"
    page.click("#compare")
    page.click("#threads")
    assert page.texts(".thread .name") == ["worker", "worker", "upkeep"]
    page.click("#thread-rows > :last-child .thread")
    assert {name for name, _, _ in page.weights()} == {"all", "upkeep", "compact", "copy"}
    assert "1 of 3 threads · 8.00 s of CPU time" in page.text("#facts")
    shown = page.weights()
    page.browser.refresh()
    assert page.weights() == shown
    page.click("#clear")
    assert page.text("#facts").startswith("600 s elapsed")


def test_a_flame_chart(any_page):
    page = any_page
    samples = [(1, t, "main;" + "abc"[t // 20]) for t in range(60)]
    page.open(perf_text(samples), "--flamechart")
    page.zoom("b")
    assert page.text("#facts").startswith("20 ms to 40 ms (20.0 ms)")
    x, y = page.point_of("b")
    page.drag((x + 50, y), (x - 50, y))
    assert page.box("c").width == approx(100, abs=20)


def test_two_fingers_magnify(phone):
    phone.open(PLAIN)
    _, y = phone.point_of("main")
    phone.browser.fingers("touchStart", (20, y), (120, y))
    for x in (170, 220):
        phone.browser.fingers("touchMove", (20, y), (x, y))
    phone.browser.fingers("touchEnd")
    phone.wait_for(lambda: phone.box("lex").width == approx(0.6 * 358, abs=10))


def test_a_long_name_keeps_its_end_on_a_phone(phone):
    name = "<" + "very::long::" * 300 + "Type<u8> as Trait>::function"
    phone.open(f"main;{name} 1\n")
    assert phone.inspect(name).startswith("Type::function ")
    assert phone.text("#status") == "100.0% Type::function"
    assert phone.rectangle("#tooltip").height < 400
