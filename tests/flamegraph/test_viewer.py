"""The viewer, in headless Chromium."""

import json
import re
from urllib.parse import quote

import pytest
from kit import run
from pictures import (
    DIFFERENTIAL,
    HOSTILE,
    PLAIN,
    RUST,
    frames_of,
    heading_of,
    perf_text,
    random_folded,
    random_perf_text,
    rgb,
)
from pytest import approx

pytest_plugins = ["viewer_kit"]

LAYOUTS = {
    "plain": (random_folded(1), ""),
    "own code": (RUST, ""),
    "reversed": (random_folded(2), "--reverse --inverted --colordiffusion"),
    "all frames": (random_folded(3), "--minwidth=0 --total=200000 --colors=java"),
    "few frames": (random_folded(4), "--min-width=1 --truncate-text-right --fontsize=9"),
    "difference": (random_folded(5, columns=2), ""),
    "reversed difference": (random_folded(6, columns=2), "--reverse --negate"),
    "earlier widths": (random_folded(5, columns=2), "--widths=before"),
    "chart": (random_perf_text(7), "--flamechart"),
    "chart of counts": (random_perf_text(8), "--flamechart --samples --inverted"),
    "chart without a clock": (random_folded(9), "--flamechart"),
    "hostile": (b"\n".join(b"%s %d" % (name, 9 + i) for i, name in enumerate(HOSTILE)), ""),
}


@pytest.mark.parametrize("case", LAYOUTS)
def test_the_script_draws_what_the_still_picture_has(page, case):
    profile, flags = LAYOUTS[case]
    page.open(profile, "--width=1301", *flags.split())
    frames, boxes = frames_of(page.svg), page.boxes()
    assert len(boxes) == len(frames) > 8
    top = max(box.row for box in boxes)
    assert page.text("#facts") in " ".join(heading_of(page.svg)[1:3])
    cards = [text.split()[-1] for text in page.texts(".leader b")]
    figure = re.compile(r"[-+]?[\d.]+[%x]")
    assert list(filter(figure.fullmatch, cards)) == list(
        filter(figure.fullmatch, heading_of(page.svg))
    )
    for box, frame in zip(boxes, frames):
        assert (box.x, box.width) == approx((frame.x, frame.width), abs=0.02)
        assert (box.row if "--inverted" in flags else top - box.row) == frame.row
        assert box.labels == frame.labels
        assert rgb(box.fill) == approx(rgb(frame.fill), abs=1)
        assert box.name == frame.name or case == "hostile"


def test_it_fills_the_window_at_any_size_with_the_controls_in_view(page):
    page.open(RUST)
    for width, height in [(1400, 900), (380, 700), (1000, 500)]:
        page.browser.resize(width, height)
        page.wait_for(lambda: page.box("all").width == approx(width - 32))
        assert page.script("return document.querySelector('#viewer').offsetHeight") == height
        for control in "#search #table-button #theme #own #icicle .leader #legend".split():
            x, y = page.point_of(control)
            assert 0 < x < width and 0 < y < height, control
    assert page.pixel("all") == page.box("all").fill


def test_the_first_screen_names_the_heaviest_functions_and_shows_where_they_are(page):
    page.open(RUST)
    assert page.text("#leaders") == "app::score 60.0% app::load 25.0% app::Report::print 5.0%"
    assert page.text("#legend").startswith("your code dependencies standard library")
    page.hover(".leader")
    marked = {box.name for box in page.boxes() if box.marked}
    assert marked == {"app::score", "app::score::{{closure}}"}


@pytest.mark.parametrize("flags", [[], ["--inverted"]])
def test_resizing_keeps_the_root_in_view(page, flags):
    page.browser.resize(1400, 500)
    page.open("main;work 50\nmain;" + "deep;" * 200 + "leaf 1\n", *flags)
    for height in (900, 400, 1000):
        page.resize(1400, height)
        assert page.box("all").in_view


def test_a_tall_graph_opens_on_the_users_code(page):
    plumbing = ";".join(f"tokio::runtime::step{i}" for i in range(150))
    page.open(f"{plumbing};app::main;app::work;std::fs::read 1\n")
    assert [name for name, _, _ in page.weights()] == [
        "all",
        "app::main",
        "app::work",
        "std::fs::read",
    ]
    assert "hidden" in page.text("#status")
    page.press("p")
    assert page.box("app::work").in_view and not page.box("all").in_view
    page.browser.mouse("mouseWheel", (700, 500), deltaX=0, deltaY=9000)
    page.wait_for(lambda: page.box("all").in_view)
    page.settle()
    assert page.pixel("all") == page.box("all").fill


def test_zoom_and_reset(page):
    page.open(PLAIN)
    page.click("parse")
    assert [box.name for box in page.boxes()] == ["all", "main", "parse", "lex"]
    assert page.box("lex").width == approx(0.6 * 1368)
    page.click("lex")
    page.press("Backspace")
    assert page.is_zoomed_on("parse") and not page.is_zoomed_on("lex")
    page.click("#reset")
    assert page.box("lex").width == approx(0.3 * 1368) and page.text("#reset") == ""


def test_frames_too_thin_to_draw_appear_on_zoom(page):
    many = "".join(f"main;small;f{i:05} 1\n" for i in range(20_000))
    page.open(many + "main;large 1000000\n")
    assert b"f00007" not in page.svg.split(b"</metadata>")[1]
    page.click("small")
    page.click("20000 thin frames")
    assert page.box("f10000").labels == ["f10000"]


def test_magnifying_and_panning(page):
    page.open(PLAIN)
    x, y = page.point_of("lex")
    page.browser.mouse("mouseWheel", (16, y), deltaX=0, deltaY=-200, modifiers=2)
    page.wait_for(lambda: page.box("lex").width == approx(0.6 * 1368))
    page.browser.mouse("mousePressed", (x + 100, y), button="left", buttons=1, clickCount=1)
    page.browser.mouse("mouseMoved", (x, y), button="left", buttons=1)
    page.browser.mouse("mouseReleased", (x, y), button="left", clickCount=1)
    assert page.box("lex").width == approx(0.6 * 1368 - 100, abs=1)
    page.press("-")
    assert page.box("lex").width == approx(0.3 * 1368)


def test_tooltip(page):
    page.open(PLAIN + "main;parse;lex;scan 100\n", "--countname=calls")
    page.click("parse")
    page.hover("lex")
    wanted = "lex Total 65.00% 130 calls Self 15.00% 30 calls Of zoomed frame 86.67%"
    assert page.text("#tooltip") == wanted
    page.hover("#search")
    assert page.text("#tooltip") == ""


def test_the_tooltip_gives_the_source_line(page):
    frame = {"functionName": "work", "url": "src/work.js", "lineNumber": 11}
    nodes = [
        {"id": 1, "callFrame": {"functionName": "(root)"}, "children": [2]},
        {"id": 2, "callFrame": frame},
    ]
    page.open(json.dumps({"nodes": nodes, "samples": [2, 2], "timeDeltas": [1000, 1000]}))
    page.hover(page.boxes()[-1].name)
    assert page.text("#tooltip .remark") == "src/work.js:12"


def test_the_tooltip_of_a_difference_and_its_vanished_stacks(page):
    page.open(DIFFERENTIAL)
    page.hover("grew")
    assert "10.00% 100 samples After 40.00% 400 samples Change +300% ±88%" in page.text("#tooltip")
    page.hover("gone")
    assert page.text("#tooltip") == "gone Vanished 20.00% 200 samples"
    page.click("gone")
    assert [box.name for box in page.boxes()] == ["vanished", "main", "gone"]


def test_copy_name(page):
    permissions = ["clipboardReadWrite", "clipboardSanitizedWrite"]
    page.browser.send("Browser.grantPermissions", permissions=permissions)
    page.open(RUST)
    read = "navigator.clipboard.readText().then(arguments[0])"
    page.hover("app::Report::print<u8>")
    page.press("c")
    page.wait_for(lambda: page.browser.async_script(read) == "app::Report::print<u8>")
    page.click("app::load")
    page.click("#copy")
    page.wait_for(lambda: page.browser.async_script(read) == "app::load")


def test_search(page):
    page.open("main;Find;find 300000\nmain;a;find 100000\nmain;b;finder 1\nmain;f(x 599999\n")
    page.press("/", *"^fi.d")
    assert page.text("#matched") == "40.0% in 3"
    assert page.pixel("Find") == "#d61f9c" != page.pixel("a")
    page.press("Enter")
    assert page.text("#matched") == "40.0% 1/3" and page.text("#status") == "30.0% Function: Find"
    page.click("#previous")
    assert page.text("#matched") == "40.0% 3/3" and page.is_zoomed_on("finder")
    page.press("n")
    assert page.text("#matched") == "40.0% 1/3" and page.text("#reset") == ""
    page.press("/", *"Find")
    page.click("#match-case")
    assert page.text("#matched") == "30.0% in 1"
    page.press("/", *"f(")
    assert page.text("#matched") == "60.0% in 1"
    page.press("z")
    assert page.text("#matched") == "no match"
    page.press("Escape")
    assert page.text("#matched") == "" and not any(box.marked for box in page.boxes())


def test_search_counts_hidden_frames_and_scrolls_to_matches(page):
    page.open(RUST, "--search-color=#00ff00", fragment="#own=1&search=rayon")
    assert page.text("#matched") == "70.0% hidden"
    page.open(";".join(f"f{i}" for i in range(300)) + " 1\n", "--search-color=#00ff00")
    page.press("/", *"f250")
    assert page.box("f250").in_view and page.pixel("f250") == "#00ff00"


def test_keys_and_help(page):
    page.open(PLAIN, "--notes=Taken on Monday", "--nametype=Task:")
    page.press("ArrowUp", "ArrowUp", "ArrowUp", "ArrowRight")
    assert page.text("#status") == "40.0% Task: print"
    assert page.text("#tooltip").startswith("print")
    page.press("Enter")
    assert page.is_zoomed_on("print")
    page.press("ArrowDown", "?")
    assert page.text("#status") == "100.0% Task: main"
    assert "Zoom in on the frame" in page.text("#help") and "Taken on Monday" in page.text("#help")
    page.press("Escape")
    assert page.text("#help") == "" and page.is_zoomed_on("print")
    page.press("Escape")
    assert not page.is_zoomed_on("print")


def test_the_url_keeps_the_view_and_back_works(page):
    page.open(PLAIN)
    page.click("parse")
    page.press("/", *"lex|a&b")
    page.browser.refresh()
    assert page.is_zoomed_on("parse") and page.text("#matched") == "30.0% in 1"
    page.browser.back()
    page.wait_for(lambda: page.text("#matched") == "")
    assert page.is_zoomed_on("parse")
    page.browser.back()
    page.wait_for(lambda: not page.is_zoomed_on("parse"))
    page.script("history.forward()")
    page.wait_for(lambda: page.is_zoomed_on("parse"))


@pytest.mark.parametrize("fragment", ["zoom=0.999", "zoom=x.-1&range=5~1", "function=absent", "%"])
def test_a_url_that_does_not_fit_shows_the_whole_graph(page, fragment):
    page.open(PLAIN, fragment="#" + fragment)
    assert page.box("lex").width == approx(0.3 * 1368)


def test_light_and_dark(page):
    ink = "return getComputedStyle(document.querySelector('h1')).color"
    page.open(RUST)
    light_ink, light = page.script(ink), page.pixel("_start")
    page.browser.prefer("dark")
    page.wait_for(lambda: max(rgb(page.pixel("_start"))) < 100)
    assert page.script(ink) != light_ink and max(rgb(page.pixel("app::load"))) > 200
    page.click("#theme")
    assert (page.script(ink), page.pixel("_start")) == (light_ink, light)
    page.open(RUST, "--bgcolors=yellow", "--uicolor=#010203")
    assert (page.script(ink), page.pixel("_start")) == ("rgb(1, 2, 3)", light)


def table_of(page):
    cells = "[...row.children].slice(0, 2).map((it) => it.textContent)"
    rows = f"[...document.querySelectorAll('.row')].map((row) => [row.title, ...{cells}])"
    return [tuple(row) for row in page.script(f"return {rows}")]


@pytest.mark.parametrize("profile", [RUST, random_folded(10)], ids=["rust", "random"])
def test_the_table_agrees_with_stackreport(page, profile):
    page.open(profile)
    page.click("#table-button")
    report = json.loads(run("stackreport", "--json", stdin=profile).out)["functions"]
    wanted = [
        (f["name"], f"{f['self_percent']:.1f}%", f"{f['total_percent']:.1f}%") for f in report
    ]
    assert sorted(table_of(page)) == sorted(wanted)
    assert table_of(page)[0] == wanted[0]
    page.click("#by-total")
    totals = [float(total[:-1]) for _, _, total in table_of(page)]
    assert totals == sorted(totals, reverse=True)


def test_a_row_of_the_table_shows_merged_callers_and_callees(page):
    page.open("a;f;x 1\nb;f;x 2\nb;f;f;y 4\nb;f;x;f 8\nb;x 16\n", fragment="#table=1&search=^f")
    assert table_of(page) == [("f", "25.8%", "48.4%")]
    page.click(".row")
    callees = [("f", 0, 15), ("x", 1, 3), ("y", 1, 4)]
    callers = [("a", -1, 1), ("b", -1, 6), ("x", -1, 8), ("f", -2, 8), ("b", -3, 8)]
    assert page.weights() == callees + callers
    assert "Total 48.39% 15 samples Self 25.81% 8 samples" in page.inspect("f")
    page.click("a")
    assert page.weights() == [("f", 0, 15), ("a", -1, 1)]
    page.click("#whole-graph")
    assert page.weights()[0] == ("all", 0, 31)


def test_switches(page):
    page.open(PLAIN + "main;zip 60\n")
    page.click("parse")
    page.click("#heaviest")
    assert page.is_zoomed_on("parse")
    page.press("Escape")
    assert [box.name for box in page.boxes() if box.row == 2] == ["zip", "parse", "print"]
    page.click("#bottomUp")
    leaves = [(name, weight) for name, row, weight in page.weights() if row == 1]
    assert leaves == [("zip", 60), ("print", 40), ("lex", 30), ("parse", 20), ("main", 10)]
    assert page.box("all").center[1] > page.box("zip").center[1]
    page.click("#icicle")
    assert page.box("all").center[1] < page.box("zip").center[1]
    page.click("lex")
    assert page.is_zoomed_on("lex")


def test_own_code_only_and_hiding_plumbing(page):
    page.open(RUST)
    page.click("#own")
    own = [
        ("app::main", 1, 300),
        ("app::Report::print<u8>", 2, 50),
        ("app::load", 2, 250),
        ("app::score", 1, 300),
        ("app::score::{{closure}}", 1, 300),
    ]
    assert page.weights() == [("all", 0, 1000), ("[no code of yours]", 1, 100), *own]
    page.click("#hidePlumbing")
    kept = [("regex::Regex::find", 2, 200), ("rayon_core::join::join_context", 4, 100)]
    assert set(own + kept) < set(page.weights()) and "_start" not in str(page.weights())


def test_a_flame_chart_zooms_all_threads_and_can_be_merged(page):
    samples = [(thread, t, "main;" + "ab"[t // 10 % 2]) for t in range(40) for thread in (1, 2)]
    page.open(perf_text(samples), "--flamechart")
    page.hover("b")
    assert "Lasted 10.0 ms Time 10 ms to 20 ms" in page.text("#tooltip")
    page.click("b")
    assert [box.name for box in page.boxes() if box.name in "ab"] == ["b", "b"]
    page.click("#timeline")
    assert page.weights()[-1] == ("b", 3, 20e6)
    page.click("#clear")
    assert page.weights()[-2:] == [("a", 3, 40e6), ("b", 3, 40e6)]


def test_links_of_name_attributes(page):
    (page.folder / "lex.html").write_text("<title>The lexer</title>")
    (page.folder / "attributes").write_text("lex\ttitle=Splits words\thref=lex.html\n")
    page.open(PLAIN, "--nameattr", page.folder / "attributes")
    page.hover("lex")
    assert "Splits words" in page.text("#tooltip")
    page.click("lex", modifiers=2)
    assert page.is_zoomed_on("lex")
    page.click("lex")
    page.wait_for(lambda: page.browser.driver.title == "The lexer")


def test_hostile_text_runs_nothing_and_loads_nothing(page):
    text = b" ".join(HOSTILE[:4]).decode()
    options = ["title", "subtitle", "notes", "countname", "nametype", "fonttype"]
    flags = [f"--{option}={text}" for option in options]
    fragment = "#table=1&" + "&".join(
        f"{key}={quote(text)}" for key in ("zoom", "function", "theme")
    )
    page.open(b"".join(name + b" 1\n" for name in HOSTILE), *flags, fragment=fragment)
    assert page.text("h1") == text
    for name in map(bytes.decode, HOSTILE[:4] + [HOSTILE[6]]):
        page.hover(name)
        assert page.text("#tooltip").startswith(name)
        page.press("f")
        page.browser.refresh()
        assert page.boxes()[0].name == name.removesuffix("</script>")
        page.press("Escape")
    page.press("/", *HOSTILE[1].decode())
    assert page.text("#matched") == "12.5% in 1"
    assert page.script(
        "return [window.attacked, document.querySelectorAll('script, img').length]"
    ) == [None, 1]
    assert page.script("return performance.getEntriesByType('resource')") == []


def test_within_a_page(page):
    svg = page.save(PLAIN).name
    inline = page.svg.decode().split("?>", 1)[1]
    (page.folder / "page.html").write_text(
        f'<img src="{svg}"><object data="{svg}"></object>{inline}'
    )
    page.browser.go((page.folder / "page.html").as_uri())
    sizes = page.script(
        "return ['img', 'object', 'svg'].map((tag) => document.querySelector(tag))"
        ".map((it) => [it.clientWidth, it.clientHeight])"
    )
    assert sizes[0] == sizes[1] == sizes[2] and sizes[0][0] == 1200
    assert page.script("return document.querySelector('#frames').getBBox().width") > 1000


def test_a_stack_far_deeper_than_the_scripts_own(page):
    page.open(";".join(f"f{i % 7}" for i in range(30_000)) + ";leaf 1\n", "--no-demangle")
    page.press("b", "h", "t", "/", *"leaf", "Enter")
    assert page.text("#status") == "100.0% Function: leaf"
