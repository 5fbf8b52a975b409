#!/usr/bin/env python3
"""Our SVG in headless Chromium: size, and time to load, to zoom and to select a range of time.

Without a file, it makes a profile of about 100,000 frames. It compares with Inferno's SVG, and
with that of an earlier flamegraph if one is given.
"""

import argparse
import random
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import harness

sys.path.append(str(harness.ROOT / "tests" / "kit"))
import browser  # noqa: E402

ROUNDS = 7
PEER_ROUNDS = 2
FRAME_MS = 17
ZOOMS = 5

# A timer that is set within an animation frame fires once that frame has been drawn.
DRAWN = "const drawn = () => new Promise((go) => requestAnimationFrame(() => setTimeout(go)));"
LOAD = DRAWN + "drawn().then(() => arguments[0](performance.now()));"

# In each, aim(name) gives a function that clicks the widest frame of that name.
VIEW = "const view = () => viewer.session.view ?? viewer.session;"  # the first release had no view
OUR_ACTIONS = f"""{VIEW}
const widest = (name) => viewer.graph.layout.boxes
  .filter((box) => !box.crowd && view().nameOf(box) === name)
  .sort((a, b) => b.width - a.width)[0];
const aim = (name) => {{
  viewer.session.select(widest(name));
  const [clientX, clientY] = viewer.graph.centerOf(widest(name));
  return () => viewer.graph.spacer.dispatchEvent(new MouseEvent('click', {{ clientX, clientY }}));
}};
const reset = () => viewer.session.zoomTo(null);
const worked = () => view().zoom !== null;
"""
# Here it gives one that selects a fifth of the recording, from that share of it on.
RANGE_ACTIONS = """
const { session } = viewer;
const { span } = session.profile.clock;
const aim = (share) => () => session.selectTime(share * span, span / 5);
const reset = () => session.clearSelection();
const worked = () => session.view.figures.selection.hasRange;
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
const worked = () => !button.classList.contains('hide');
"""
# From the start of a frame, in which the action comes first, until that frame has been drawn.
ACT = """
const [name, done] = arguments;
(async () => {
  const click = aim(name);
  await drawn();
  await new Promise(requestAnimationFrame);
  const start = performance.now();
  click();
  await new Promise((go) => setTimeout(go));
  const time = worked() ? performance.now() - start : null;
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
    """As `perf script` text, with times and threads."""
    rng = random.Random(1)
    with open(path, "w") as out:
        for sample in range(15_000):
            frames, function = [], 0
            for _ in range(rng.randint(5, 40)):
                function = (function * 31 + int(rng.expovariate(1.7)) + 1) % 8000
                name = f"compiler::pass_{function % 97}::Visitor<T>::visit_{function}"
                frames.append(f"\t{function:x} {name}+0x1 (/opt/compiler)\n")
            header = f"compiler {rng.randint(1, 4)} {100 + sample / 1000:.6f}: 1000000 cpu-clock:"
            print(header, "".join(reversed(frames)), sep="\n", file=out)
    return path


def count_frames(folded: Path) -> int:
    nodes: dict[tuple[int, bytes], int] = {}
    for line in folded.read_bytes().splitlines():
        parent = 0
        for frame in line.rsplit(b" ", 1)[0].split(b";"):
            parent = nodes.setdefault((parent, frame), len(nodes) + 1)
    return len(nodes)


def load(driver: browser.Chromium, url: str) -> float:
    driver.go("about:blank")
    time.sleep(0.2)
    driver.go(url)
    return float(driver.async_script(LOAD)) / 1000


def act(driver: browser.Chromium, actions: str, targets: Sequence[str | float]) -> float:
    """The median, in seconds."""
    times = [driver.async_script(DRAWN + actions + ACT, target) for target in targets]
    if None in times:
        raise SystemExit("an action had no effect")
    return float(statistics.median(times)) / 1000


def median(times: list[float]) -> harness.Timing:
    return harness.Timing(statistics.median(times), 0)


def ratio(what: str, ours: harness.Timing, theirs: harness.Timing, at_most: float) -> None:
    detail = f"{harness.duration(ours.wall)} against {harness.duration(theirs.wall)}"
    harness.row(what, ours.wall / theirs.wall, detail, at_most=at_most)


def compare(
    driver: browser.Chromium, source: Path, folder: Path, given: argparse.Namespace
) -> None:
    harness.heading(f"The SVG of {source.name}, at 1400x900")
    folded = folder / "stacks.folded"
    harness.run_once([harness.ours("stackcollapse"), source], folded)
    urls = {}
    for name, program in {"ours": harness.ours("flamegraph"), "earlier": given.earlier}.items():
        if program:
            harness.run_once([program, source], folder / f"{name}.svg")
            # The same frames as Inferno's graph has, even where ours would start with fewer.
            urls[name] = (folder / f"{name}.svg").as_uri() + "#hidePlumbing=0"
    driver.go(urls["ours"])
    reached = driver.script("return viewer.session.profile.tree.count - 1")
    share = 100 * reached / count_frames(folded)
    harness.row("frames within reach", share, f"{reached:,}", unit="%", at_least=100)
    targets = driver.script(TARGETS)[:ZOOMS]
    has_clock = driver.script("return viewer.session.profile.clock !== null")

    times: dict[str, list[float]] = defaultdict(list)
    for _ in range(given.rounds):
        for name, url in urls.items():
            times[f"{name} load"].append(load(driver, url))
            times[f"{name} zoom"].append(act(driver, OUR_ACTIONS, targets))
            if name == "ours" and has_clock:
                times["range"].append(act(driver, RANGE_ACTIONS, [0, 0.2, 0.4, 0.6, 0.8]))
    loading, zoom = median(times["ours load"]), median(times["ours zoom"])
    size = (folder / "ours.svg").stat().st_size / 1e6
    print(f"  {size:.2f} MB, loads in {harness.duration(loading.wall)}")
    harness.row("a zoom", zoom.wall * 1000, unit=" ms", at_most=FRAME_MS)
    if has_clock:
        ratio("selecting a range, in zooms", median(times["range"]), zoom, at_most=2)
    if given.earlier:
        ratio("load, of the earlier one's", loading, median(times["earlier load"]), at_most=1)
        harness.speedup("zoom, against the earlier one's", zoom, median(times["earlier zoom"]))

    if inferno := harness.peer("inferno-flamegraph"):
        theirs = folder / "theirs.svg"
        harness.run_once([inferno, folded], theirs)
        their_size = theirs.stat().st_size / 1e6
        detail = f"{size:.2f} MB against {their_size:.2f} MB"
        harness.row("size, of Inferno's", size / their_size, detail, at_most=1)
        for _ in range(PEER_ROUNDS):
            times["their load"].append(load(driver, theirs.as_uri()))
            times["their zoom"].append(act(driver, INFERNO_ACTIONS, targets))
        harness.speedup("load, against Inferno's", loading, median(times["their load"]), at_least=4)
        harness.speedup("zoom, against Inferno's", zoom, median(times["their zoom"]), at_least=5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="profiles (default: make one)")
    parser.add_argument("--earlier", type=Path, help="the flamegraph program of an earlier build")
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    given = parser.parse_args()
    if browser.missing():
        print(f"  skipped: {browser.missing()} is not installed")
        return
    with harness.scratch() as folder:
        files = given.files or [make_profile(folder / "made.txt")]
        driver = browser.Chromium()
        try:
            for source in files:
                compare(driver, source, folder, given)
        finally:
            driver.quit()


if __name__ == "__main__":
    main()
