"""Our SVG beside Inferno's in headless Chromium: size, time to load, and time to zoom.

Usage: viewer.py [FOLDED...]. Without a file, it makes a profile of about 100,000 frames.
"""

import argparse
import random
import statistics
import sys
import time
from pathlib import Path

import harness

sys.path.append(str(harness.ROOT / "tests" / "kit"))
import browser  # noqa: E402

ROUNDS = 3
ZOOMS = 5

# A timer that is set within an animation frame fires once that frame has been drawn.
DRAWN = "const drawn = () => new Promise((go) => requestAnimationFrame(() => setTimeout(go)));"
LOAD = DRAWN + "drawn().then(() => arguments[0](performance.now()));"

# In each, aim(name) gives a function that clicks the widest frame of that name.
OUR_ACTIONS = """
const widest = (name) => viewer.graph.layout.boxes
  .filter((box) => !box.crowd && viewer.session.view.nameOf(box) === name)
  .sort((a, b) => b.width - a.width)[0];
const aim = (name) => {
  viewer.session.select(widest(name));
  const [clientX, clientY] = viewer.graph.centerOf(widest(name));
  return () => viewer.graph.spacer.dispatchEvent(new MouseEvent('click', { clientX, clientY }));
};
const reset = () => viewer.session.zoomTo(null);
const zoomed = () => viewer.session.view.zoom !== null;
"""
INFERNO_ACTIONS = """
const width = (frame) => Number(frame.querySelector('rect').getAttribute('fg:w'));
const aim = (name) => {
  const [frame] = [...document.querySelectorAll('#frames > g')]
    .filter((it) => it.querySelector('title').textContent.startsWith(`${name} (`))
    .sort((a, b) => width(b) - width(a));
  const rect = frame.querySelector('rect');
  return () => rect.dispatchEvent(new MouseEvent('click', { bubbles: true }));
};
const button = document.getElementById('unzoom');
const reset = () => button.dispatchEvent(new MouseEvent('click', { bubbles: true }));
const zoomed = () => !button.classList.contains('hide');
"""
ZOOM = """
const [name, done] = arguments;
(async () => {
  const click = aim(name);
  await drawn();
  const start = performance.now();
  click();
  await drawn();
  const time = zoomed() ? performance.now() - start : null;
  reset();
  await drawn();
  done(time);
})();
"""

# Frames of a tenth to a half of the width, no two of one width, so that they are not one chain.
TARGETS = """
const boxes = viewer.graph.layout.boxes.filter((box) => !box.crowd && box.width > 137);
const widths = new Map(boxes.map((box) => [viewer.session.view.nameOf(box), 0]));
for (const box of boxes) {
  const name = viewer.session.view.nameOf(box);
  widths.set(name, Math.max(widths.get(name), Math.round(box.width)));
}
const byWidth = new Map([...widths].map(([name, width]) => [width, name]));
return [...byWidth].filter(([width]) => width < 684).map(([, name]) => name);
"""


def make_profile(path: Path) -> Path:
    rng = random.Random(1)
    with open(path, "w") as out:
        for _ in range(15_000):
            frames, function = [], 0
            for _ in range(rng.randint(5, 40)):
                function = (function * 31 + int(rng.expovariate(1.7)) + 1) % 8000
                frames.append(f"compiler::pass_{function % 97}::Visitor<T>::visit_{function}")
            print(";".join(frames), rng.randint(1, 9), file=out)
    return path


def count_frames(folded: Path) -> int:
    nodes: dict[tuple[int, bytes], int] = {}
    for line in folded.read_bytes().splitlines():
        parent = 0
        for frame in line.rsplit(b" ", 1)[0].split(b";"):
            parent = nodes.setdefault((parent, frame), len(nodes) + 1)
    return len(nodes)


def measure(driver: browser.Chromium, url: str, actions: str, targets: list[str]) -> list[float]:
    """Seconds to load, and the median seconds to zoom."""
    driver.go("about:blank")
    time.sleep(0.2)
    driver.go(url)
    load = driver.async_script(LOAD)
    zooms = [driver.async_script(DRAWN + actions + ZOOM, name) for name in targets]
    if None in zooms:
        raise SystemExit(f"a click did not zoom in {url}")
    return [load / 1000, statistics.median(zooms) / 1000]


def compare(driver: browser.Chromium, folded: Path, folder: Path) -> None:
    harness.heading(f"The SVG of {folded.name}, at 1400x900")
    ours, theirs = folder / "ours.svg", folder / "theirs.svg"
    harness.run_once([harness.ours("flamegraph"), "--no-demangle", folded], ours)
    # The same frames as the other graph has, even where ours would start with fewer.
    our_url = ours.as_uri() + "#hidePlumbing=0"
    driver.go(our_url)
    reached = driver.script("return viewer.session.profile.tree.count - 1")
    share = 100 * reached / count_frames(folded)
    harness.row("frames within reach", share, f"{reached:,}", unit="%", at_least=100)
    targets = driver.script(TARGETS)[:ZOOMS]
    inferno = harness.peer("inferno-flamegraph")
    if not inferno:
        load, zoom = map(harness.duration, measure(driver, our_url, OUR_ACTIONS, targets))
        print(f"  {ours.stat().st_size / 1e6:.2f} MB, loads in {load}, zooms in {zoom}")
        return

    harness.run_once([inferno, folded], theirs)
    sizes = [path.stat().st_size / 1e6 for path in (ours, theirs)]
    detail = "{:.2f} MB against {:.2f} MB".format(*sizes)
    harness.row("size, of Inferno's", sizes[0] / sizes[1], detail, at_most=1)
    rounds = [
        measure(driver, our_url, OUR_ACTIONS, targets)
        + measure(driver, theirs.as_uri(), INFERNO_ACTIONS, targets)
        for _ in range(ROUNDS)
    ]
    times = [harness.Timing(statistics.median(column), 0) for column in zip(*rounds)]
    harness.speedup("load, against Inferno's", times[0], times[2], at_least=4)
    harness.speedup("zoom, against Inferno's", times[1], times[3], at_least=5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="folded stacks (default: make some)")
    given = parser.parse_args().files
    if browser.missing():
        print(f"  skipped: {browser.missing()} is not installed")
        return
    with harness.scratch() as folder:
        files = given or [make_profile(folder / "made.folded")]
        driver = browser.Chromium()
        try:
            for folded in files:
                compare(driver, folded, folder)
        finally:
            driver.quit()


if __name__ == "__main__":
    main()
