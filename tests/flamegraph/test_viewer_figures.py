"""Every figure on the page, after random actions, against the samples and against stackreport."""

import json
import random
import re
from collections import Counter
from functools import cache

import pytest
from kit import run
from pytest import approx
from timed_profiles import Sample, script

pytest_plugins = ["viewer_kit"]

# Each frame, with the function that it counts for.
FUNCTIONS = {
    "app::expr": "app::expr",
    "app::expr::{{closure}}": "app::expr",
    "app::term<u8>": "app::term",
    "app::term<u16>": "app::term",
    "app::factor": "app::factor",
    "std::thread::run": "std::thread::run",
    "<alloc::vec::Vec<T> as core::ops::Drop>::drop": "<alloc::vec::Vec as core::ops::Drop>::drop",
    "rayon_core::join": "rayon_core::join",
}
SEARCHES = {
    "expr": "expr",
    "Vec::drop": "Drop>::drop",
    "term<u8>": "term<u8>",
    "(.*::)*run$": "run",
    "join|factor": "join|factor",
}
THREADS = [("main", 101), ("pool", 102), ("pool", 103)]
OTHER = "[no code of yours]"

READ = """
const { graph, session } = viewer;
const { view } = session;
const pathOf = ({ part, node }) => {
  const path = [];
  for (let at = node; at; at = part.tree.parent[at]) path.unshift(view.nameOf({ part, node: at }));
  return path;
};
const textOf = (it) => it.textContent;
const texts = (selector, inner) => [...document.querySelectorAll(selector)]
  .filter((it) => it.checkVisibility())
  .map((it) => [it.title.split('\\n')[0], ...[...it.querySelectorAll(inner)].map(textOf)]);
const boxes = graph.layout.boxes.filter((box) => !box.crowd);
const pointed = boxes[Math.floor(arguments[0] * boxes.length)];
viewer.tooltip.show(pointed);
return {
  state: session.state,
  merged: view.isMerged(),
  zoom: view.zoom && pathOf(view.zoom),
  within: view.within && pathOf({ part: view.within.shape, node: view.within.node }),
  boxes: boxes.map((box) => ({
    role: box.part.role, path: pathOf(box), weight: box.weight,
    figure: graph.painter.labelsOf(box)[1], pointed: box === pointed,
  })),
  tooltip: texts('.figures', 'span')[0]?.slice(1),
  cards: texts('.leader', 'b'),
  rows: texts('.row', '.self, .total'),
  lines: texts('.line', '.self, .total, .number'),
  threads: texts('.thread', 'b'),
  matched: document.querySelector('#matched').textContent,
  facts: document.querySelector('#facts').textContent,
};
"""


def make_samples(seed):
    chance = random.Random(seed)
    names = list(FUNCTIONS)
    stacks = [chance.choices(names, k=chance.randint(1, 7)) for _ in range(40)]
    return [
        Sample(
            ms * 1000,
            *chance.choice(THREADS),
            chance.randint(1, 999) * 1000,
            # What runs drifts with time.
            [(name, chance.randint(1, 3)) for name in stacks[ms // 200 + chance.randrange(21)]],
        )
        for ms in [*range(0, 4000, 10), 3999]
    ]


def is_own(name):
    return name.startswith("app::")


def function_of(name):
    return FUNCTIONS.get(name, name)


def filtered(stack, state):
    """From the outermost frame."""
    if state["own"]:
        return [name for name in stack if is_own(name)]
    last = max((i for i, name in enumerate(stack) if is_own(name)), default=0)
    return [
        it for i, it in enumerate(stack) if not state["hidePlumbing"] or i >= last or is_own(it)
    ]


def sides(stack, state, function):
    """The callees and the callers of the innermost call."""
    last = first = max(i for i, name in enumerate(stack) if function_of(name) == function)
    while function_of(stack[first - 1]) == function:
        first -= 1
    callers = filtered(stack[:first] + ["app::own" if is_own(function) else "library"], state)
    callers = callers if state["own"] and not is_own(function) else callers[:-1]
    return {"main": filtered(stack[last + 1 :], state), "callers": callers[::-1]}


def percent(text):
    return float(text.rstrip("%") or 0)


class Truth:
    """What the page should show, worked out from the samples one by one."""

    def __init__(self, samples, seen):
        self.seen, self.state = seen, seen["state"]
        self.start, self.end = map(float, (self.state["time"] or "0~4").split("~"))
        self.tids = [int(tid) for tid in self.state["threads"].split(",") if tid]
        self.in_time = [it for it in samples if self.start <= it.us / 1e6 + 1e-9 < self.end]
        picked = [it for it in samples if it.tid in self.tids or not self.tids]
        self.chosen = [it for it in self.in_time if it in picked]
        self.total = sum(it.weight for it in self.chosen)
        self.of_recording = 100 * self.total / sum(it.weight for it in samples)
        self.rest = [
            it for it in (picked if self.state["time"] else samples) if it not in self.chosen
        ]
        self.compares = self.state["compare"] and len(self.chosen) < len(samples)
        length = self.end - self.start
        if self.compares:
            rest = sum(it.weight for it in self.rest)
            self.scale = length / (4 - length) if self.state["time"] else self.total / rest

    def share(self, weight, decimals=1):
        return approx(100 * weight / (self.total or 1), abs=0.5001 / 10**decimals)

    def paths(self, sample):
        """Where the sample is in each part of the graph."""
        stack, state = [sample.thread, *(name for name, _ in sample.frames)], self.state
        if self.seen["merged"]:
            is_there = state["function"] in map(function_of, stack)
            return sides(stack, state, state["function"]) if is_there else {}
        path = filtered(stack, state) or [OTHER]
        shown, other = (path[::-1], path) if state["bottomUp"] else (path, path[::-1])
        within = self.seen["within"] or []
        return {"main": shown} if other[: len(within)] == within else {}

    def weights(self, samples):
        """The total of each frame, and the self weight."""
        total, own = Counter(), Counter()
        for sample in samples:
            for role, path in self.paths(sample).items():
                own[role, *path] += sample.weight
                for length in range(len(path) + 1):
                    total[role, *path[:length]] += sample.weight
        return total, own

    def check_boxes(self):
        total, own = self.weights(self.chosen)
        elsewhere = self.weights(self.rest)[0] if self.compares else None
        for box in self.seen["boxes"]:
            key = box["role"], *box["path"]
            assert box["weight"] == total[key], key
            figure = total[key] - (elsewhere[key] * self.scale if self.compares else 0)
            assert not box["figure"] or percent(box["figure"]) == self.share(figure), key
            if box["pointed"]:
                cells = self.seen["tooltip"]
                assert percent(cells[1]) == self.share(total[key], 2)
                assert cells[3:4] != ["Self"] or percent(cells[4]) == self.share(own[key], 2)
        if not self.state["range"] and not self.seen["zoom"]:
            drawn = {(box["role"], *box["path"]) for box in self.seen["boxes"]}
            wide = {key for key in total if len(key) > 1 and total[key] > self.total / 100}
            assert wide <= drawn

    def check_search(self):
        pattern, shown, hidden = SEARCHES[self.state["search"]], 0, 0
        root = [self.state["function"]] if self.seen["merged"] else []
        for sample in self.chosen:
            paths = list(self.paths(sample).values())
            if paths and re.search(pattern, ";".join(sum(paths, root))):
                shown += sample.weight
            elif paths and any(re.search(pattern, name) for name, _ in sample.frames):
                hidden += sample.weight
        text = self.seen["matched"]
        said = [re.search(rf"([\d.]+)% {word}", text) for word in ("in", "hidden")]
        assert [float(it[1]) if it else 0 for it in said] == [*map(self.share, (shown, hidden))]

    def functions(self, own):
        """The self and total weights, or their changes, from stackreport."""
        weights = {}
        rest = [(self.rest, -self.scale)] if self.compares else []
        for samples, factor in [(self.chosen, 1), *rest]:
            for name, self_weight, total in reported(folded(samples), own):
                old = weights.get(name, (0, 0))
                weights[name] = old[0] + factor * self_weight, old[1] + factor * total
        return weights

    def check_functions(self):
        own = self.functions(True)
        heaviest = sorted((abs(it[0]) for it in own.values()), reverse=True)
        if heaviest and heaviest[0] > self.total / 1000:
            assert abs(own[self.seen["cards"][0][0]][0]) == approx(heaviest[0])
            for name, figure in self.seen["cards"]:
                assert percent(figure) == self.share(own[name][0]), name
        if self.state["table"]:
            wanted = own if self.state["own"] else self.functions(False)
            for name, *figures in self.seen["rows"]:
                assert [*map(percent, figures)] == [*map(self.share, wanted[name])], name
            assert self.state["search"] or len(self.seen["rows"]) == len(wanted)

    def check_lines(self):
        function, total, own = self.state["source"], Counter(), Counter()
        for sample in self.chosen:
            calls = [i for i, it in enumerate(sample.frames) if function_of(it[0]) == function]
            if calls:
                line, beyond = sample.frames[calls[-1]][1], sample.frames[calls[-1] + 1 :]
                if self.state["own"] and is_own(function):
                    beyond = [frame for frame in beyond if is_own(frame[0])]
                total[line] += sample.weight
                own[line] += sample.weight * (not beyond)
        said = {int(line): [*map(percent, figures)] for _, *figures, line in self.seen["lines"]}
        assert said == {line: [self.share(own[line]), self.share(total[line])] for line in total}

    def check(self):
        self.check_boxes()
        self.check_functions()
        if self.state["search"]:
            self.check_search()
        if self.state["source"]:
            self.check_lines()
        for title, figure in self.seen["threads"]:
            weight = sum(it.weight for it in self.in_time if it.tid == int(title.split()[1]))
            whole = sum(it.weight for it in self.in_time)
            assert percent(figure) == approx(100 * weight / whole, abs=0.0501)
        said = re.search(r"([\d.]+)% of the recording", self.seen["facts"])
        assert (float(said[1]) if said else 100) == approx(self.of_recording, abs=0.0501)


def folded(samples):
    return "".join(f"{';'.join(name for name, _ in it.frames)} {it.weight}\n" for it in samples)


@cache
def reported(stacks, own):
    if not stacks:
        return []
    flags = ["--only-own-code", "--own=app"] * own
    rows = json.loads(run("stackreport", "--json", "--top=0", *flags, stdin=stacks).out)
    rows = [row for row in rows["functions"] if row["name"] in FUNCTIONS.values()]
    return [(row["name"], row["self"], row["total"]) for row in rows]


def random_action(chance):
    """Script, and its argument."""
    switches = "own hidePlumbing bottomUp heaviest compare table threadRows".split()
    box = "const box = graph.layout.boxes[Math.floor(it * graph.layout.boxes.length)];"
    function = chance.choice([*FUNCTIONS.values(), "", "", ""])
    return chance.choice(
        [
            *3 * [("session.toggle(it)", chance.choice(switches))],
            *2 * [(box + "if (box) session.zoomTo(box)", chance.random())],
            ("session.change({ function: it })", function),
            ("session.change({ source: it })", function),
            ("session.change({ search: it })", chance.choice([*SEARCHES, ""])),
            ("session.selectTime(...it)", [chance.randint(n, 35) * 1e8 for n in (0, 2)]),
            ("session.toggleThread(session.profile.threads.list[it])", chance.randrange(3)),
            ("session.magnify(3, it)", chance.random()),
            (chance.choice(["session.stepBack()", "session.zoomOut()"]), None),
        ]
    )


def with_one_file(text):
    return re.sub(r"^  .*\.c:(\d+)$", r"  app.rs:\1", text, flags=re.M)


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2, 3))])
def test_every_figure_after_random_actions(page, seed):
    chance, samples = random.Random(seed), make_samples(seed)
    page.open(with_one_file(script(samples)), "--own=app", fragment="#table=1")
    for step in range(120 if seed else 40):
        action, argument = random_action(chance)
        page.script("const { session, graph } = viewer, [it] = arguments;" + action, argument)
        seen = page.script(READ, 0.5 if step % 20 == 19 else chance.random())
        Truth(samples, seen).check()
        if step % 20 == 19:
            page.browser.refresh()
            page.settle()
            assert page.script(READ, 0.5) == seen


def test_a_range_agrees_with_from_and_to(page):
    page.open(script(make_samples(4)), fragment="#table=1&time=0.737~2.219")
    report = run("stackreport", "--json", "--from=0.737", "--to=2.219", stdin=page.svg).out
    wanted = {
        row["name"]: approx([row["self_percent"], row["total_percent"]], abs=0.051)
        for row in json.loads(report)["functions"]
    }
    assert {name: [*map(percent, it)] for name, *it in page.script(READ, 0)["rows"]} == wanted
