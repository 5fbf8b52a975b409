"""The strip of time, flame charts, waiting, and the source panel."""

import os

import scenarios
from kit import run
from pictures import draw, frames_of, heading_of, perf_text
from pytest import approx
from timed_profiles import Sample, script

pytest_plugins = ["viewer_kit"]

SPIKY = scenarios.spiky()
SOURCE = "".join(f"line {number} of <b>compact</b> ]]>\n" for number in range(1, 100))

# Where the strip has the colour of a function that is pointed at, as shares of its width.
LIT = """
const canvas = document.querySelector('#activity canvas');
const { data } = canvas.getContext('2d').getImageData(0, canvas.height - 1, canvas.width, 1);
return [...Array(canvas.width).keys()].filter((x) => data[4 * x] > 240 && data[4 * x + 2] < 60)
  .map((x) => x / canvas.width);
"""


def selected_seconds(page):
    selection = page.script("return viewer.session.view.figures.selection")
    return selection["from"] / 1e9, selection["to"] / 1e9


def test_input_without_a_clock_has_no_strip(page):
    page.open("main 1\n", fragment="#time=0~1&threads=7&compare=1&threadRows=1")
    page.press("s", "r", "x")
    assert page.texts("#strip") == [] and page.weights()[-1] == ("main", 1, 1)


def test_pointing_shows_when_and_a_long_recording_has_the_time_of_day(page):
    page.browser.send("Emulation.setTimezoneOverride", timezoneId="Asia/Kolkata")
    page.open(SPIKY)
    assert page.texts("#ticks span")[:2] == ["19:30:00", "19:31:00"] and not page.script(LIT)
    page.hover("rehash")
    lit = page.script(LIT)
    assert (lit[0] * 600, lit[-1] * 600) == approx((305, 313), abs=4)
    page.script("viewer.session.selectTime(130e9, 8e9)")
    assert page.text("#facts").startswith("19:32:10 to 19:32:18 (8.00 s)")


def test_steady_work_compares_as_unchanged(page):
    page.open(SPIKY, fragment="#time=130~138&compare=1&table=1")
    changes = {row.split()[2]: float(row.split()[1][:-1]) for row in page.texts(".row")}
    assert changes["compact"] == 80 and changes["serve"] == approx(0, abs=0.1)
    assert "Elsewhere 0.00% 0 ns Change +80.0% +8.00 s" in page.inspect("compact")


def test_the_keys_select_time_and_threads(page):
    page.open(SPIKY)
    page.press("s", "ArrowRight", "ArrowRight")
    assert selected_seconds(page) == approx((30, 90), abs=0.3)
    page.press("+")
    page.press("ArrowRight", shift=True)
    assert selected_seconds(page) == approx((45, 82.5), abs=0.3)
    page.press("r", "ArrowDown", "Enter", "x")
    assert page.script("return location.hash").endswith("&threads=102&compare=1&threadRows=1")
    page.press("Escape", "Escape")
    assert page.text("#clear") == ""


def test_a_range_is_moved_and_resized_by_dragging_and_back_undoes_a_drag(page):
    page.open(SPIKY, fragment="#time=60~120")
    page.drag(page.on_strip(0.15), page.on_strip(0.55))
    page.drag(page.on_strip(0.6), page.on_strip(0.7))
    assert selected_seconds(page) == approx((300, 420), abs=1)
    page.browser.back()
    page.wait_for(lambda: selected_seconds(page) == approx((300, 360), abs=1))


def test_a_stretch_without_samples_says_so(page):
    page.open(SPIKY, fragment="#time=10~20&threads=103&table=1&search=copy&source=compact")
    assert page.text("#status") == "Nothing was sampled in the selection."
    assert page.boxes() == [] and "did not run" in page.text("#source-notice")


def test_a_chart_joins_a_call_across_short_pauses_and_explains_a_stall(page):
    call = [(1, t, "main;call") for t in range(915, 1115) if t % 50 > 29 or t % 50 < 20]
    after = [(1, t, "main;after") for t in range(1500, 1600)]
    page.open(perf_text([(1, 0, "main"), *call, *after]), "--flamechart")
    assert [box.name for box in page.boxes()].count("call") == 1
    assert "Lasted 200 ms Time 0.915 s to 1.115 s" in page.inspect("call")
    assert "--wall" in page.inspect("[not running]")


def test_a_chart_does_not_join_short_calls_that_are_far_apart(page):
    page.open(perf_text([(1, t, "main;tick") for t in range(0, 300, 60)]), "--flamechart")
    assert [box.name for box in page.boxes()].count("tick") == 5


def test_lanes_stay_put_and_a_cut_one_leads_to_its_thread(page):
    deep = "main;" + ";".join(f"f{i}" for i in range(60))
    samples = [(1, t, deep if t == 1000 else "main") for t in range(2000)]
    samples += [(2, t, "other") for t in range(2000)]
    page.open(perf_text(sorted(samples, key=lambda it: it[1])), "--flamechart")
    place = page.box("other").center[1]
    page.script("viewer.session.selectTime(999e6, 3e6)")
    assert page.box("other").center[1] == place and "f59" not in str(page.weights())
    page.press("ArrowRight", shift=True)
    assert page.box("other").center[1] == place and selected_seconds(page)[0] == 0.99975
    page.click([box.name for box in page.boxes() if box.name[0] == "f"][-1])
    assert page.box("f59") and "other" not in str(page.weights())


def test_waiting_is_told_from_running_and_idle_threads_do_not_lead(page):
    page.open(scenarios.waiting(), fragment="#table=1&threadRows=1")
    assert page.text("#facts").endswith("4.00 s of thread time: 900 ms running, 3.10 s waiting")
    assert page.texts(".leader .name") == ["fetch", "pack", "lock", "compute"]
    assert page.texts(".leader")[0] == "fetch 17.5% 0.0% running, 17.5% waiting"
    still = heading_of(page.svg)
    assert " ".join(still[still.index("fetch") :]) == page.text("#leaders")
    assert page.texts(".row")[4] == "50.0% 0.0% 50.0% 50.0% park idle"
    assert page.texts(".thread b") == ["60% busy", "30% busy", "0% busy", "0% busy"]
    assert "Running 7.50% 300 ms Waiting 17.50% 700 ms" in page.inspect("main")
    page.click("app")
    assert page.box("fetch").labels == ["fetch", "70.0%"]
    page.click("#thread-rows > :last-child .thread")
    assert page.texts(".leader .name") == ["park"]


def test_a_range_gets_its_part_of_a_long_wait(page):
    sleep = Sample(0, "app", 1, 10**9, [("sleep", 0), ("[blocked]", 0)])
    work = [Sample(us, "app", 2, 10**7, [("work", 0)]) for us in range(0, 10**6, 10**4)]
    page.open(script([sleep, *work]).replace("cpu-clock", "wall"), fragment="#time=0.5~0.75")
    assert page.text("#facts").count("250 ms running, 250 ms waiting") == 1


def test_memory_is_told_in_bytes(page):
    page.open(scenarios.heap(), fragment="#table=1")
    assert page.text("#facts").endswith("16.0 MiB in use at the peak")
    assert page.texts(".leader")[0] == "cache 12.0 MiB" and "12.0 MiB" in heading_of(page.svg)
    assert page.texts(".row")[0] == "12.0 MiB 12.0 MiB cache"
    assert page.box("cache").labels == frames_of(page.svg)[3].labels == ["cache", "12.0 MiB"]


def test_source_text_is_in_the_file_only_on_request_and_only_near_samples(page, tmp_path):
    (tmp_path / "compact.c").write_text(SOURCE)
    os.utime(tmp_path / "compact.c", (0, scenarios.AFTERNOON - 1))
    assert b"line 21 of" not in draw(SPIKY, cwd=tmp_path)
    assert b"line 21 of" not in draw(SPIKY, "--source", "--from=200", cwd=tmp_path)
    page.open(SPIKY, "--source", "--source-dir", tmp_path, fragment="#source=compact")
    assert page.text(".hottest code") == "line 21 of <b>compact</b> ]]>"
    assert page.texts(".line .number") == [str(number) for number in range(12, 28)]
    assert b"line 28 of" not in page.svg and page.text("#source-notice") == ""
    page.click(".callee")
    assert page.text("#source-head") == "copy" and "--source-dir" in page.text("#source-notice")
    os.utime(tmp_path / "compact.c", (0, scenarios.AFTERNOON + 3600))
    page.open(SPIKY, "--source", "--source-dir", tmp_path, fragment="#source=compact")
    assert "has changed since the recording" in page.text("#source-notice")


def test_source_says_why_it_has_nothing_to_give(tmp_path):
    assert "no lines" in run("flamegraph", "--source", stdin="main 1\n").err
    assert "--source-dir" in run("flamegraph", "--source", stdin=SPIKY, cwd=tmp_path).err
    assert "needs --source" in run("flamegraph", "--source-dir=.", stdin=SPIKY, status=1).err


def test_a_dropped_file_is_shown_beside_its_lines(page, tmp_path):
    def drop(name, data):
        (tmp_path / name).write_bytes(data)
        files = {"items": [], "files": [str(tmp_path / name)], "dragOperationsMask": 1}
        for kind in ("dragEnter", "dragOver", "drop"):
            page.browser.send("Input.dispatchDragEvent", type=kind, x=300, y=500, data=files)

    page.open(SPIKY)
    page.hover("compact")
    page.press("v")
    assert page.texts(".line .number") == ["18", "21"] and page.texts(".line code") == []
    drop("other.c", b"text")
    page.wait_for(lambda: "in compact.c, not in other.c" in page.text("#source-notice"))
    drop("compact.c", SOURCE.replace("\n", "\r\n").encode("utf-16"))
    page.wait_for(lambda: page.texts(".hottest code") == ["line 21 of <b>compact</b> ]]>"])
