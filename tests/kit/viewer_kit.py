"""Drives the viewer with the real mouse, keyboard and fingers."""

import itertools
import time
from types import SimpleNamespace

import browser
import pytest
from kit import need
from pictures import draw

BOXES = """
const { graph, session } = viewer;
const { top, bottom } = graph.element.getBoundingClientRect();
return graph.layout.boxes.map((box) => {
  const center = graph.centerOf(box);
  const { color } = graph.painter.boxStyle(box, graph.layout.viewport);
  return {
    name: box.crowd ? `${box.crowd} thin frames` : session.view.nameOf(box),
    x: box.x, width: box.width, row: box.row, weight: box.weight, marked: box.marked,
    fill: `#${color.toString(16).padStart(6, '0')}`,
    labels: graph.painter.labelsOf(box).filter(Boolean),
    center, in_view: center[1] > top && center[1] < bottom,
  };
});
"""

# Near the top of a box, clear of its label and its outline.
PIXEL = """
const canvas = document.querySelector('#graph canvas');
const { left, top } = canvas.getBoundingClientRect();
const [x, y] = arguments[0];
const up = viewer.graph.rowHeight / 2 - 2;
const pixel = canvas.getContext('2d').getImageData(x - left, y - top - up, 1, 1).data;
return '#' + [...pixel.slice(0, 3)].map((it) => it.toString(16).padStart(2, '0')).join('');
"""


class Page:
    numbers = itertools.count()

    def __init__(self, browser, folder):
        self.browser, self.folder = browser, folder
        self.script = browser.script

    def save(self, profile, *flags):
        self.svg = draw(profile, *flags)
        path = self.folder / f"{next(self.numbers)}.svg"
        path.write_bytes(self.svg)
        return path

    def open(self, profile, *flags, fragment=""):
        self.browser.go(self.save(profile, *flags).as_uri() + fragment)
        self.settle()

    def settle(self):
        self.browser.async_script("requestAnimationFrame(() => setTimeout(arguments[0]))")

    def resize(self, width, height):
        self.browser.resize(width, height)
        self.wait_for(lambda: self.script("return [innerWidth, innerHeight]") == [width, height])
        self.settle()

    def rectangle(self, selector):
        find = "return document.querySelector(arguments[0]).getBoundingClientRect().toJSON()"
        return SimpleNamespace(**self.script(find, selector))

    def wait_for(self, condition):
        deadline = time.monotonic() + 30
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.05)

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
        self.browser.hover(self.point_of(target))

    def click(self, target, **more):
        self.click_at(self.point_of(target), **more)

    def click_at(self, point, **more):
        """A tap turns into a click some time after the finger has left."""
        self.script("window.clicked = false; onclick = () => { clicked = true }")
        self.browser.stroke(point, **more)
        if self.browser.touch:
            self.wait_for(lambda: self.script("return clicked"))
            self.settle()

    def inspect(self, name):
        """The frame's details, by whatever means this browser has."""
        (self.click if self.browser.touch else self.hover)(name)
        return self.text("#tooltip")

    def zoom(self, name):
        selected = (
            "const { selected, view } = viewer.session; return selected && view.nameOf(selected)"
        )
        if self.browser.touch and self.script(selected) != name:
            self.click(name)
        self.click(name)

    def on_strip(self, share):
        track = self.rectangle("#activity")
        return track.left + share * track.width, track.top + track.height / 2

    def drag(self, start, end):
        self.browser.stroke(start, [(a + b) / 2 for a, b in zip(start, end)], end)
        self.settle()

    def press(self, *keys, **more):
        for key in keys:
            self.browser.press(key, **more)

    def texts(self, selector):
        every = "return [...document.querySelectorAll(arguments[0])].map((it) => it.innerText)"
        return [" ".join(text.split()) for text in self.script(every, selector)]

    def text(self, selector):
        """What can be seen of it, with single spaces."""
        return self.script(
            "const it = document.querySelector(arguments[0]);"
            "return it.checkVisibility() ? it.innerText.trim().split(/\\s+/).join(' ') : ''",
            selector,
        )


@pytest.fixture(scope="module")
def chromium():
    if browser.missing():
        pytest.skip(f"{browser.missing()} is not installed")
    started = browser.Chromium()
    yield started
    started.quit()


@pytest.fixture(scope="module")
def firefox():
    need("firefox-esr")
    started = browser.Firefox()
    yield started
    started.quit()


def page_in(request, device):
    """The test fails if the page logs an error."""
    started = request.getfixturevalue("firefox" if device == "firefox" else "chromium")
    if device != "firefox":
        started.emulate_touch(device == "phone")
        started.prefer("light")
    started.resize(*((390, 844) if device == "phone" else (1400, 900)))
    if device != "phone":
        started.hover((1, 1))
    yield Page(started, request.getfixturevalue("tmp_path"))
    assert started.errors() == []


@pytest.fixture
def page(request):
    """Chromium, in a window of 1400 by 900."""
    yield from page_in(request, "chromium")


@pytest.fixture
def phone(request):
    yield from page_in(request, "phone")


@pytest.fixture(params=["chromium", "phone", pytest.param("firefox", marks=pytest.mark.slow)])
def any_page(request):
    yield from page_in(request, request.param)
