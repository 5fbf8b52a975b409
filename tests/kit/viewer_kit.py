"""Drives the viewer with the real mouse and keyboard."""

import itertools
from types import SimpleNamespace

import browser
import pytest
from pictures import draw

BOXES = """
const { graph, session } = viewer;
const { top, bottom } = graph.element.getBoundingClientRect();
return graph.layout.boxes.map((box) => {
  const center = graph.centerOf(box);
  return {
    name: box.crowd ? `${box.crowd} thin frames` : session.nameOf(box),
    x: box.x, width: box.width, row: box.row, weight: box.weight, marked: box.marked,
    fill: graph.painter.boxStyle(box, graph.layout.viewport).fill,
    labels: graph.painter.labelsOf(box).filter(Boolean),
    center, in_view: center[1] > top && center[1] < bottom,
  };
});
"""

# Near the top of a box, clear of its label and its outline.
PIXEL = """
const canvas = document.querySelector('canvas');
const { left, top } = canvas.getBoundingClientRect();
const [x, y] = arguments[0];
const up = viewer.graph.rowHeight / 2 - 2;
const pixel = canvas.getContext('2d').getImageData(x - left, y - top - up, 1, 1).data;
return '#' + [...pixel.slice(0, 3)].map((it) => it.toString(16).padStart(2, '0')).join('');
"""


class Page:
    numbers = itertools.count()

    def __init__(self, driver, folder):
        self.driver, self.folder = driver, folder
        self.script = driver.execute_script

    def save(self, profile, *flags):
        self.svg = draw(profile, *flags)
        path = self.folder / f"{next(self.numbers)}.svg"
        path.write_bytes(self.svg)
        return path

    def open(self, profile, *flags, fragment=""):
        self.driver.get(self.save(profile, *flags).as_uri() + fragment)
        self.settle()

    def settle(self):
        self.driver.execute_async_script("requestAnimationFrame(() => setTimeout(arguments[0]))")

    def resize(self, width, height):
        browser.resize(self.driver, width, height)
        self.wait_for(lambda: self.script("return [innerWidth, innerHeight]") == [width, height])
        self.settle()

    def rectangle(self, selector):
        find = "return document.querySelector(arguments[0]).getBoundingClientRect().toJSON()"
        return SimpleNamespace(**self.script(find, selector))

    def wait_for(self, condition):
        from selenium.webdriver.support.wait import WebDriverWait

        WebDriverWait(self.driver, 30, 0.05).until(lambda _: condition())

    def boxes(self):
        return [SimpleNamespace(**box) for box in self.script(BOXES)]

    def box(self, name):
        return next(box for box in self.boxes() if box.name == name)

    def weights(self):
        return [(box.name, box.row, box.weight) for box in self.boxes()]

    def is_zoomed_on(self, name):
        return self.box(name).width == pytest.approx(self.boxes()[0].width)

    def pixel(self, name):
        return self.script(PIXEL, self.box(name).center)

    def mouse(self, kind, point, **more):
        event = {"type": kind, "x": point[0], "y": point[1], **more}
        self.driver.execute_cdp_cmd("Input.dispatchMouseEvent", event)

    def point_of(self, target):
        """Of a selector, which starts with # or a dot, or else of a frame."""
        if target[0] not in "#.":
            box = self.box(target)
            assert box.in_view
            return box.center
        return self.script(
            "const r = document.querySelector(arguments[0]).getBoundingClientRect();"
            "return [r.x + r.width / 2, r.y + r.height / 2]",
            target,
        )

    def hover(self, target):
        self.mouse("mouseMoved", self.point_of(target))

    def click(self, target, **more):
        point = self.point_of(target)
        for kind in ("mousePressed", "mouseReleased"):
            self.mouse(kind, point, button="left", clickCount=1, **more)

    def press(self, *keys):
        for key in keys:
            text = {"text": key} if len(key) == 1 else {}
            for kind in ("keyDown", "keyUp"):
                event = {"type": kind, "key": key, **text}
                self.driver.execute_cdp_cmd("Input.dispatchKeyEvent", event)

    def text(self, selector):
        """What can be seen of it, with single spaces."""
        return self.script(
            "const it = document.querySelector(arguments[0]);"
            "return it.checkVisibility() ? it.innerText.trim().split(/\\s+/).join(' ') : ''",
            selector,
        )

    def prefer(self, scheme):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})


@pytest.fixture(scope="module")
def chromium():
    if browser.missing():
        pytest.skip(f"{browser.missing()} is not installed")
    driver = browser.start()
    yield driver
    driver.quit()


@pytest.fixture
def page(chromium, tmp_path):
    """A window of 1400 by 900. The test fails if the page logs an error."""
    page = Page(chromium, tmp_path)
    browser.resize(chromium, 1400, 900)
    page.prefer("light")
    page.mouse("mouseMoved", (1, 1))
    yield page
    assert [entry for entry in chromium.get_log("browser") if entry["level"] == "SEVERE"] == []
