"""Profiles to draw, and reading the still picture of an SVG."""

import random
from types import SimpleNamespace
from xml.etree import ElementTree

from kit import run

SVG = "{http://www.w3.org/2000/svg}"
MARGIN = 16

PLAIN = "main;parse;lex 30\nmain;parse 20\nmain;print 40\nmain 10\n"

START = "app;_start;__libc_start_main;std::rt::lang_start;app::main"
POOL = "app;start_thread;rayon_core::registry::main_loop;rayon_core::join::join_context"
RUST = f"""\
{START};app::load;serde_json::de::from_str;core::str::from_utf8 200
{START};app::load;read;do_syscall_64_[k] 50
{START};app::Report::print<u8> 50
{POOL};app::score::{{{{closure}}}};regex::Regex::find 300
{POOL};rayon_core::join::join_context;app::score;regex::Regex::find 200
{POOL};rayon_core::join::join_context;app::score 100
{POOL} 100
"""

DIFFERENTIAL = (
    "main;grew;leaf 100 400\nmain;shrank 400 200\nmain;same 300 300\n"
    "main;gone 200 0\nmain;new 0 100\n"
)

HOSTILE = [
    b"]]><script>window.attacked=1</script>",
    b"</script><img src='x' onerror='window.attacked=1'/>",
    b'" onload="window.attacked=1',
    b"--><!-- & &amp <?x ?> \\u0041 ${1} `x`",
    b"\x01\x1b[31m\x7f\t\xc2\x9b",
    b"\xff\xfe \xed\xa0\x80 \xef\xbf\xbf \xef\xb7\x90 \xf0\x9f",
    b"__proto__",
    "\u202eevil \u2028 日本語 🔥".encode(),
]

NAMES = [
    "f",
    "at",
    "main",
    "alloc::vec::Vec<T,A>::push",
    "<serde_json::read::StrRead<'a> as serde_json::read::Read>::next",
    "core::slice::<impl core::fmt::Debug for [T]>::fmt",
    "app::run::<fn() -> u8>::{{closure}}::{{closure}}",
    "std::ostream& std::operator<< <std::char_traits<char> >",
    "(anonymous namespace)::Parser<Token>::operator()",
    "net/http.(*Server).Serve.func1",
    "java/util/HashMap.<init>",
    "libc.so.1`memcpy.part.0",
    "[libfoo.so.2]",
    "handle (server.py:12)",
    "schedule_[k]",
    "名前::とても長い関数の名前🔥",
    "\uff21::wide",
    "🔥",
]


def random_folded(seed, columns=1):
    rng = random.Random(seed)
    lines = []
    for _ in range(300):
        stack = [
            NAMES[int(len(NAMES) * rng.random() ** 3 + depth) % len(NAMES)]
            for depth in range(rng.randint(1, 7))
        ]
        counts = [rng.choice([0, 0.25, 1, 3, 17, 90, 1500]) for _ in range(columns)]
        lines.append(" ".join([";".join(stack), *map(str, counts)]))
    return "\n".join(lines) + "\n"


def perf_text(samples):
    """From (thread, milliseconds, "outer;inner"); each sample weighs a millisecond."""
    lines = []
    for thread, time, stack in samples:
        lines.append(f"app {thread} {100 + time / 1000:.6f}: 1000000 cpu-clock:")
        lines += [f"\t1000 {frame}+0x1 (/home/me/app)" for frame in reversed(stack.split(";"))]
        lines.append("")
    return "\n".join(lines) + "\n"


def random_perf_text(seed):
    rng = random.Random(seed)
    samples = []
    for thread in (7, 8, 9):
        time, stack = rng.random() * 50, ["main"]
        for _ in range(900):
            time += rng.choice([1] * 40 + [0.9, 1.3, 6, 45])
            if rng.random() < 0.3:
                stack = stack[: rng.randint(1, 4)] + rng.choices(["read", "parse", "emit"], k=2)
            samples.append((thread, time, ";".join(stack)))
    return perf_text(sorted(samples, key=lambda sample: sample[1]))


def draw(profile, *flags, **more):
    return run("flamegraph", *flags, stdin=profile, **more).stdout


def frames_of(svg):
    """The frames in document order. `row` counts from the top."""
    frames = []
    for element in ElementTree.fromstring(svg).find(f".//{SVG}g[@id='frames']"):
        rect, title = element.find(f"{SVG}rect"), element.findtext(f"{SVG}title")
        drawn = float(rect.get("width"))
        frames.append(
            SimpleNamespace(
                name=title.rsplit(" (", 1)[0],
                title=title,
                x=float(rect.get("x")) - MARGIN,
                y=float(rect.get("y")),
                width=drawn + min(1, drawn / 4),
                height=float(rect.get("height")),
                fill=rect.get("fill"),
                labels=[text.text for text in element.findall(f"{SVG}text")],
                element=element,
            )
        )
    top = min(frame.y for frame in frames)
    for frame in frames:
        frame.row = round((frame.y - top) / (frame.height + 1))
    return frames


def by_name(svg):
    """The first frame of each name."""
    return {frame.name: frame for frame in reversed(frames_of(svg))}


def heading_of(svg):
    picture = ElementTree.fromstring(svg).find(f"{SVG}svg[@id='picture']")
    return [text.text for text in picture.findall(f"{SVG}text")]


def rgb(color):
    return tuple(bytes.fromhex(color[1:]))
