"""Searching: every name finds itself, and no text can stall or break the page."""

import json
import random
import subprocess

from kit import ROOT, need
from pictures import HOSTILE, NAMES

pytest_plugins = ["viewer_kit"]

# For each frame and function, at every width: the labels that do not find it.
LOST_LABELS = """
const { session, graph } = viewer;
const lost = new Set();
let tried = 0;
const finds = (text, id) => {
  tried++;
  if (!session.stage.spellings.find(text, true).ofName[id]) lost.add(text);
  if (!session.stage.spellings.find(text, false).ofName[id]) lost.add(text);
};
for (const box of graph.layout.boxes.filter((it) => it.node)) {
  for (let width = 20; width < 600; width += 6) {
    const [label] = graph.painter.labelsOf({ ...box, width });
    if (label) finds(label, box.part.tree.name[box.node]);
  }
}
const input = document.querySelector('#search');
const shown = [...document.querySelectorAll('.row .name, .leader .name')];
for (const label of shown.map((it) => it.textContent)) {
  input.value = label;
  input.dispatchEvent(new Event('input'));
  const rows = [...document.querySelectorAll('.row .name')].map((it) => it.textContent);
  if (!rows.length || !session.view.search.matches.length) lost.add(label);
}
return [tried, [...lost]];
"""

AGAINST_THE_BUILT_IN = """
const { compilePattern } = await import(process.argv[1]);
const { patterns, texts } = JSON.parse(require('fs').readFileSync(0));
const wrong = [];
let compared = 0;
for (const [i, source] of patterns.entries()) {
  const ours = compilePattern(source, i % 2 === 0);
  let theirs = null;
  try { theirs = new RegExp(source, i % 2 ? 'i' : ''); } catch {}
  const differs = ours && theirs && texts.some((it) => ours(it) !== theirs.test(it));
  if (differs || !ours !== !theirs) wrong.push(source);
  compared += Boolean(ours);
}
console.log(JSON.stringify([compared, wrong]));
"""


def test_every_name_that_the_page_shows_finds_itself(page):
    more = [
        "<regex::backtrack::Bounded<'a, I>>::step",
        "<&mut a::Tape<T> as core::iter::Iterator>::next::{{closure}}",
        "app::Parser<T>::parse<u8>::{{closure}}",
        "a::B::operator[]",
        "a::operator+",
    ]
    names = [name.encode() for name in NAMES + more] + HOSTILE
    page.open(b"".join(name + b" 1\n" for name in names), fragment="#table=1")
    tried, lost = page.script(LOST_LABELS)
    assert tried > 2000 and lost == []


def test_a_short_name_has_the_share_of_its_function(page):
    page.open("<regex::Bounded<I>>::step 12\nFunctor::operator() 30\nFunctor::operator+ 58\n")
    for text, share in [("Bounded::step", 12), ("operator()", 30), ("Bounded::st(ep|op)", 12)]:
        page.press("Escape", "/")
        page.browser.send("Input.insertText", text=text)
        assert page.text("#matched") == f"{share}.0% in 1"


def test_no_pattern_or_long_text_stalls_the_page(page):
    long = "x" * 200_000
    page.open(f"{'a::' * 300}old 60\nb::new 30\n{long} 10\n", "--no-demangle")
    wanted = {
        "(.*::)*new": "30.0% in 1",
        "^(?!(.*::)*new)(a+|:+)+$": "no match",
        long: "10.0% in 1",
        long + "(": "no match",
        "((x{999}){999}){999}": "no match",
    }
    for text, result in wanted.items():
        page.script("viewer.session.change({ search: arguments[0] })", text)
        assert page.text("#matched") == result


def test_patterns_mean_what_they_mean_to_the_browser():
    need("node")
    chance = random.Random(1)
    pieces = r"a a b B : . \w \d \. [ab] [^a] [\]a] [] \x61 ^ $ \b \B | * + ? *? {2} {1,} {0,2} { ]"
    groups = ["(", "(?:", "(?=", "(?!", "(?<=", "(?<!"]

    def pattern(depth):
        return "".join(
            f"{chance.choice(groups)}{pattern(depth - 1)})"
            if depth and chance.random() < 0.25
            else chance.choice(pieces.split())
            for _ in range(chance.randint(1, 4))
        )

    texts = ["".join(chance.choices("aabB:.1]{", k=chance.randint(0, 6))) for _ in range(40)]
    given = json.dumps({"patterns": [pattern(2) for _ in range(3000)], "texts": texts})
    module = (ROOT / "flamegraph" / "viewer" / "pattern.js").as_uri()
    command = ["node", "-e", f"(async () => {{{AGAINST_THE_BUILT_IN}}})()", module]
    done = subprocess.run(command, input=given, text=True, capture_output=True, check=True)
    compared, wrong = json.loads(done.stdout)
    assert compared > 1000 and wrong == []
