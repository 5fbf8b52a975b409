"""The still picture: its shape, its words and its colours, as SVG, PNG and PDF."""

import os
import re
import struct
import subprocess
import zlib
from xml.etree import ElementTree

import pytest
from kit import BIN, need, run
from pictures import (
    DIFFERENTIAL,
    HOSTILE,
    PLAIN,
    RUST,
    SVG,
    by_name,
    draw,
    frames_of,
    heading_of,
    perf_text,
    random_folded,
    rgb,
)
from pytest import approx

THOUSAND = ("--width", 1032)  # pixels between the margins


def shape(svg):
    return [(f.name, f.row, round(f.x), round(f.width)) for f in frames_of(svg)]


def test_frames_are_as_wide_as_their_weight():
    svg = draw(PLAIN, *THOUSAND)
    assert shape(svg) == [
        ("all", 3, 0, 1000),
        ("main", 2, 0, 1000),
        ("parse", 1, 0, 500),
        ("lex", 0, 0, 300),
        ("print", 1, 500, 400),
    ]
    assert by_name(svg)["lex"].title == "lex (30 samples, 30.00%)"
    assert by_name(svg)["lex"].labels == ["lex", "30.0%"]


def test_a_function_is_drawn_once_whatever_sorts_between_its_stacks():
    assert [f.name for f in frames_of(draw("m;f 1\nm;f2 1\nm;f;g 1\n"))].count("f") == 1


@pytest.mark.parametrize(
    "flags, wanted",
    [
        ("--inverted", [("all", 0, 0, 1000), ("main", 1, 0, 1000), ("parse", 2, 0, 500)]),
        ("--reverse", [("all", 3, 0, 1000), ("lex", 2, 0, 300), ("parse", 1, 0, 300)]),
        ("--base parse", [("all", 2, 0, 1000), ("parse", 1, 0, 1000), ("lex", 0, 0, 600)]),
        ("--base lex --base print", [("all", 1, 0, 1000), ("lex", 0, 0, 429)]),
        ("--total 200", [("all", 3, 0, 500), ("main", 2, 0, 500), ("parse", 1, 0, 250)]),
    ],
)
def test_shape_options(flags, wanted):
    assert shape(draw(PLAIN, *THOUSAND, *flags.split()))[: len(wanted)] == wanted


@pytest.mark.parametrize(
    "flags, count",
    [
        ("--minwidth 35", 5),
        ("--minwidth 350px", 4),
        ("--minwidth 45%", 3),
        ("--min-width 35", 4),
        ("--min-width 35px", 5),
    ],
)
def test_least_width(flags, count):
    assert len(frames_of(draw(PLAIN, *THOUSAND, *flags.split()))) == count


def test_thin_neighbours_do_not_look_like_self_time():
    folded = "".join(f"main;f{i} 1\n" for i in range(5000)) + "main 5000\n"
    assert shape(draw(folded, *THOUSAND))[2:] == [("5000 thin frames", 0, 0, 500)]
    assert len(frames_of(draw(folded, "--minwidth", 0))) == 5002


@pytest.mark.threaded
@pytest.mark.parametrize("flags", [[], ["--reverse"], ["--format=png"], ["--format=pdf"]])
def test_the_same_stacks_give_the_same_bytes(flags):
    lines = random_folded(1).splitlines(keepends=True)
    assert draw("".join(lines), *flags) == draw("".join(reversed(lines)), *flags)


def test_words_and_units():
    flags = "--title T --subtitle S --notes N --countname bytes --factor 1000.5".split()
    svg = draw(PLAIN, *flags)
    assert heading_of(svg)[:3] == ["T", "S", "100,050 bytes"]
    assert by_name(svg)["lex"].title == "lex (30,015 bytes, 30.00%)"
    assert ElementTree.fromstring(svg).findtext(f"{SVG}desc") == "N"


def test_the_heading_gives_the_command_the_counts_and_the_notes():
    text = "# command : ./app -x\n# note : Some were lost.\n"
    heading = heading_of(draw(text + perf_text([(1, i, "main;work") for i in range(2000)])))
    assert heading[:2] == ["./app -x", "2.00 s elapsed · 2,000 samples · 2.00 s of CPU time"]
    assert "Some were lost." in heading


def test_the_heading_names_the_users_functions_with_their_libraries():
    heading = heading_of(draw(RUST))
    wanted = ["app::score", "60.0%", "app::load", "25.0%", "app::Report::print", "5.0%"]
    assert heading[-6:] == wanted
    assert heading[2:7] == [
        "your code",
        "dependencies",
        "standard library",
        "system libraries",
        "kernel",
    ]


def test_only_the_users_code_is_in_strong_colour():
    for frame in frames_of(draw(RUST)):
        color = rgb(frame.fill)
        assert (max(color) - min(color) > 150) == frame.name.startswith("app::"), frame.name


def test_fonts_and_sizes():
    name = "a_long_module::a_function_name"
    usual = by_name(draw(f"{name} 1\n", "--width", 200))[name]
    assert usual.labels == ["a_function_name", "100.0%"]
    assert by_name(draw(f"{name} 1\n", "--width=200", "--fontwidth=.4"))[name].labels[0] == name
    cut = by_name(draw(f"{name} 1\n", "--width=200", "--truncate-text-right"))[name]
    assert re.fullmatch("a_long_module::a_.*…", cut.labels[0])
    svg = draw(PLAIN, "--height=30", "--fontsize=20", "--fonttype=Verdana")
    assert by_name(svg)["lex"].height == 29
    assert b'font-family="Verdana" font-size="20"' in svg


def test_symbols_are_demangled_and_annotations_are_not_shown():
    names = by_name(draw("_ZN3app4main17h0123456789abcdefE;_Z1fi_[k];j_[j];i_[i];w_[w] 1\n"))
    assert {"app::main", "j", "i", "w"} <= set(names)


PALETTE_CASES = {
    "hot": {"f": "red"},
    "mem": {"f": "green"},
    "io": {"f": "blue"},
    "red": {"f": "red"},
    "green": {"f": "green"},
    "blue": {"f": "blue"},
    "orange": {"f": "red"},
    "yellow": {"f": "yellow"},
    "purple": {"f": "purple"},
    "aqua": {"f": "aqua"},
    "wakeup": {"f": "aqua"},
    "chain": {"f": "blue", "g_[w]": "aqua"},
    "java": {"java/util/A.b": "green", "A::b": "yellow", "f": "red", "g_[i]": "aqua"},
    "js": {"f a.js:1": "green", "v8::run": "yellow", "f": "red", "g_[j]": "green"},
    "perl": {"Perl_run": "green", "A::b": "yellow", "f": "red"},
    "python": {"f (site-packages/a.py)": "aqua", "<built-in len>": "yellow", "g": "red"},
    "rust": {"app::f": "aqua", "malloc": "yellow", "std::f": "red"},
}


def hue_of(color):
    red, green, blue = rgb(color)
    if blue < min(red, green):
        return "red" if red > green + 28 else "yellow" if red >= green else "green"
    if green < min(red, blue):
        return "purple" if blue > green + 50 else "red"
    return "aqua" if abs(green - blue) < 22 else "green" if green > blue else "blue"


@pytest.mark.parametrize("palette", PALETTE_CASES)
def test_palette(palette):
    cases = PALETTE_CASES[palette]
    frames = by_name(draw(";".join(cases) + " 1\n", "--colors", palette))
    assert {name: hue_of(frames[name.split("_[")[0]].fill) for name in cases} == cases


def fills(*flags, folded=PLAIN, **more):
    return {name: frame.fill for name, frame in by_name(draw(folded, *flags, **more)).items()}


def test_ways_to_choose_colours():
    assert fills() == fills("--deterministic") == fills("--palette", "hot") == fills("-c", "hot")
    assert fills("--random") != fills("--random")
    alike = fills("--hash", folded="".join(f"vfs_read{i} 1\n" for i in range(20)))
    greens = [rgb(fill)[1] for name, fill in alike.items() if name != "all"]
    assert max(greens) - min(greens) < 40
    diffused = fills("--colordiffusion")
    assert rgb(diffused["main"])[1] < rgb(diffused["print"])[1] < rgb(diffused["lex"])[1]


def test_consistent_palette(tmp_path):
    (tmp_path / "palette.map").write_text("lex->rgb(1,2,3)\r\noperator->->rgb(4,5,6)\n")
    first = fills("--cp", "--random", cwd=tmp_path)
    assert first["lex"] == "#010203"
    assert fills("--cp", "--colors=blue", cwd=tmp_path) == first
    assert "operator->->rgb(4,5,6)\n" in (tmp_path / "palette.map").read_text()
    (tmp_path / "palette.map").write_text("lex=red\n")
    assert "palette.map:1" in run("flamegraph", "--cp", stdin=PLAIN, cwd=tmp_path, status=1).err


def test_colours_around_the_frames():
    svg = draw(PLAIN, "--bgcolors=#102030", "--uicolor=#abcdef", "--stroke-color=#010101")
    assert b'height="100%" fill="#102030"' in svg and b'fill="#abcdef">Flame Graph' in svg
    assert by_name(svg)["lex"].element.find(f"{SVG}rect").get("stroke") == "#010101"
    assert b"<linearGradient" in draw(PLAIN, "--bgcolors=yellow")


def test_a_difference_is_coloured_by_its_whole_subtree():
    svg = draw(DIFFERENTIAL)
    frames = by_name(svg)
    lean = {name: rgb(frame.fill)[0] - rgb(frame.fill)[2] for name, frame in frames.items()}
    assert lean["new"] > lean["grew"] == lean["leaf"] > 50 > abs(lean["same"])
    assert lean["gone"] < lean["shrank"] < -50
    assert frames["grew"].title == "grew (400 samples, 40.00%; +300.00%)"
    assert frames["grew"].labels == ["grew", "+300%"]
    assert frames["gone"].x > frames["all"].width
    assert frames["gone"].width == approx(frames["shrank"].width, abs=0.1)
    assert heading_of(svg)[8:13] == [
        "leaf",
        "+300%",
        "±88% · 100 samples → 400 samples",
        "gone",
        "gone",
    ]
    assert heading_of(svg)[-1] == "vanished"
    red, _, blue = rgb(by_name(draw(DIFFERENTIAL, "--negate"))["grew"].fill)
    assert blue > red


def test_a_difference_in_which_everything_vanished():
    assert shape(draw("a;b 3 0\na 1 0\n", *THOUSAND))[0] == ("vanished", 2, 0, 1000)


def test_a_flame_chart_of_folded_stacks_keeps_their_order():
    svg = draw("m;z 1\nm;a 2\nm;a;b 1\nm;z 6\n", "--flamechart", *THOUSAND)
    assert shape(svg)[2:] == [
        ("z", 1, 0, 100),
        ("a", 1, 100, 300),
        ("b", 0, 300, 100),
        ("z", 1, 400, 600),
    ]


def test_a_flame_chart_has_a_lane_for_each_thread_on_one_clock():
    samples = [(1, t, "main;read") for t in range(20)] + [(2, t, "work") for t in range(10, 40)]
    samples += [(1, t, "main;read") for t in [*range(140, 150), *range(175, 200)]]
    svg = draw(perf_text(sorted(samples, key=lambda s: s[1])), "--flamechart", "-i", *THOUSAND)
    assert shape(svg) == [
        ("thread 1", 0, 0, 1000),
        ("app", 1, 0, 1000),
        ("main", 2, 0, 100),
        ("read", 3, 0, 100),
        ("[not running]", 2, 100, 600),
        ("main", 2, 700, 300),
        ("read", 3, 700, 300),
        ("[not running]", 4, 750, 125),
        ("thread 2", 6, 50, 150),
        ("app", 7, 50, 150),
        ("work", 8, 50, 150),
    ]
    assert frames_of(svg)[4].labels == ["[not running]", "--wall shows why"]
    assert "100 ms" in heading_of(svg)


@pytest.mark.parametrize("flags", [[], ["--pretty-xml"], ["--encoding=ISO-8859-1"]])
def test_any_text_stays_text(flags):
    text = b" ".join(HOSTILE).decode(errors="surrogateescape")
    options = ["title", "subtitle", "notes", "countname", "nametype", "fonttype"]
    folded = b";".join(HOSTILE) + b" 1\n"
    svg = draw(folded, *flags, *(f"--{option}={text}" for option in options))
    root = ElementTree.fromstring(svg)
    assert len(root.findall(f".//{SVG}script")) == 1 and "attacked" not in root.findtext(
        f"{SVG}script"
    )
    assert not [name for element in root.iter() for name in element.attrib if name.startswith("on")]
    labels = [frame.labels[0] for frame in frames_of(svg)]
    assert labels[1:5] == [name.decode() for name in HOSTILE[:4]] and "日本語 🔥" in labels[-1]
    assert svg.isascii() == ("--encoding=ISO-8859-1" in flags)
    assert (b"\n      <g>\n        <title>" in svg) == ("--pretty-xml" in flags)
    assert draw(folded, f"--title={text}", f"--fonttype={text}", "--format=pdf").startswith(b"%PDF")


def test_name_attributes(tmp_path):
    (tmp_path / "attributes").write_text(
        'lex\ttitle=a <b>\thref=lex.html?a&b\tclass=c\tg_extra=data-x="1 2" opacity=0.5\n'
        "parse\thref= jAva\rscript:go()\tg_extra=ONclick='go()' style='fill:url(x)' a><b=1\n"
        "print\ta_extra=xlink:href=data:text/html,x\n".replace("\r", "\x01")
    )
    done = run("flamegraph", "--nameattr", tmp_path / "attributes", stdin=PLAIN)
    frames = by_name(done.stdout)
    assert frames["a <b>"].element.tag == f"{SVG}a"
    assert frames["a <b>"].element.attrib == {
        "href": "lex.html?a&b",
        "class": "c",
        "data-x": "1 2",
        "opacity": "0.5",
        "target": "_top",
    }
    assert frames["parse"].element.attrib == frames["print"].element.attrib == {}
    assert done.err.count("left out") == 5 and "attributes:2" in done.err
    assert b"go()" not in done.stdout


def test_without_script_the_picture_and_the_profile_remain():
    svg = draw(PLAIN, "--no-javascript", "--no-sort")
    assert b"<script" not in svg and shape(svg) == shape(draw(PLAIN))
    assert run("stackcollapse", stdin=svg).out == run("stackcollapse", stdin=PLAIN).out


def test_a_reversed_graph_stores_the_stacks_as_they_came():
    stored = run("stackcollapse", stdin=draw(PLAIN, "--reverse")).out
    assert stored == run("stackcollapse", stdin=PLAIN).out


@pytest.mark.parametrize(
    "flags, status, words",
    [
        ("--colors=pink", 2, "hot mem io"),
        ("--minwidth=3em", 2, "2px or 0.1%"),
        ("--bgcolors=#12", 2, "#rrggbb"),
        ("--search-color=red;", 2, "not a colour"),
        ("--width=5", 1, "--width must be from 100"),
        ("--fontsize=0", 1, "--fontsize must be"),
        ("--encoding=UTF-16", 1, "not supported"),
        ("--base=absent", 1, "no stack holds 'absent'"),
        ("--nameattr=absent", 1, "absent"),
        ("--format=png --scale=50", 1, "32767"),
    ],
)
def test_refusals_leave_an_old_picture_alone(flags, status, words, tmp_path):
    (tmp_path / "old").write_text("old")
    done = run("flamegraph", *flags.split(), "-o", "old", stdin=PLAIN, status=status, cwd=tmp_path)
    assert words in done.err and (tmp_path / "old").read_text() == "old"


def test_a_total_that_is_too_small_is_ignored_with_a_warning():
    done = run("flamegraph", "--total=5", stdin=PLAIN)
    assert "ignored --total" in done.err and shape(done.stdout) == shape(draw(PLAIN))


def test_very_deep_and_very_wide_trees():
    need("xmllint")
    deep = ";".join(f"f{i}" for i in range(100_000)) + " 1\n"
    wide = "".join(f"main;function_number_{i} 1\n" for i in range(400_000))
    for folded, count in [(deep, 100_001), (wide, 3)]:
        svg = draw(folded)
        assert svg.count(b"<g><title>") == count
        subprocess.run(["xmllint", "--noout", "-"], input=svg, check=True)


def read_png(png):
    """Its width, its height, and a function that gives a pixel."""
    width, height, _, kind = struct.unpack(">IIBB", png[16:26])
    step, packed, at = {2: 3, 6: 4}[kind], b"", 8
    while at < len(png):
        (size,) = struct.unpack_from(">I", png, at)
        packed += png[at + 8 : at + 8 + size] if png[at + 4 : at + 8] == b"IDAT" else b""
        at += size + 12
    data, stride = zlib.decompress(packed), width * step
    rows = [bytearray(stride + step)]
    for y in range(height):
        start = y * (stride + 1)
        row, above = bytearray(step) + data[start + 1 : start + 1 + stride], rows[-1]
        for i in range(step, stride + step):
            left, up, corner = row[i - step], above[i], above[i - step]
            guess = [0, left, up, (left + up) // 2, None][data[start]]
            if guess is None:
                guess = min((left, up, corner), key=lambda v: abs(left + up - corner - v))
            row[i] = (row[i] + guess) & 255
        rows.append(row)
    return width, height, lambda x, y: tuple(rows[y + 1][(x + 1) * step :][:3])


def assert_shows_frames(png, svg, scale):
    width, height, pixel = read_png(png)
    root = ElementTree.fromstring(svg)
    assert (width, height) == (scale * int(root.get("width")), scale * int(root.get("height")))
    for frame in frames_of(svg):
        middle = round(scale * (16 + frame.x + frame.width / 2))
        assert pixel(middle, round(scale * frame.y) + 1) == rgb(frame.fill), frame.name
    title = [pixel(x, 25 * scale) for x in range(16 * scale, 100 * scale)]
    assert min(title) < (80, 80, 80)


def test_a_thin_tower_does_not_make_a_png_tall():
    def height(weight, *flags):
        profile = f"main;work 98\nmain;{'deep;' * 240}leaf {weight}\n"
        return struct.unpack(">I", draw(profile, "--format=png", *flags)[20:24])[0]

    assert height(2) < 900 and height(2, "--minwidth=1") > 4000 and height(20) > 4000


def test_png_has_the_layout_of_the_svg(tmp_path):
    draw(PLAIN, "--width=200", "--scale=2", "-o", tmp_path / "out.PNG")
    assert_shows_frames((tmp_path / "out.PNG").read_bytes(), draw(PLAIN, "--width=200"), 2)


def test_rsvg_draws_the_whole_picture():
    need("rsvg-convert")
    svg = draw(PLAIN, "--width=200")
    png = subprocess.run(["rsvg-convert"], input=svg, capture_output=True, check=True)
    assert png.stderr == b""
    assert_shows_frames(png.stdout, svg, 1)


def test_pdf_keeps_text_as_text(tmp_path):
    need("pdftotext")
    draw(RUST, "-o", tmp_path / "out.pdf")
    text = subprocess.check_output(["pdftotext", tmp_path / "out.pdf", "-"], text=True)
    assert "app::score" in text and "60.0%" in text and "regex::Regex::find" in text


@pytest.fixture
def two_fonts(tmp_path):
    """An environment in which DejaVu Sans Mono and DejaVu Sans are the only fonts."""
    need("fc-list")
    files = subprocess.check_output(["fc-list", "--format=%{file}\\n"], text=True).splitlines()
    (tmp_path / "fonts").mkdir()
    for name in ("DejaVuSansMono.ttf", "DejaVuSans.ttf"):
        found = [file for file in files if file.endswith("/" + name)]
        if not found:
            pytest.skip(f"{name} is not installed")
        (tmp_path / "fonts" / name).symlink_to(found[0])
    settings = tmp_path / "fonts.conf"
    settings.write_text(
        f"<fontconfig><dir>{tmp_path}/fonts</dir><cachedir>{tmp_path}/cache</cachedir></fontconfig>"
    )
    return {**os.environ, "FONTCONFIG_FILE": str(settings)}


def test_letters_that_the_font_lacks_come_from_another(two_fonts):
    def picture(name):
        flags = ["--format=png", "--fonttype=DejaVu Sans Mono", "--colordiffusion"]
        done = run("flamegraph", *flags, stdin=f"{name};f 1\n", env=two_fonts)
        assert done.err == ""
        return done.stdout

    # Of the two, only DejaVu Sans has Tifinagh. Boxes would be the same for all letters.
    assert picture("aⴰⴰz") != picture("aⵣⵣz")


def test_letters_that_no_font_has_are_reported(two_fonts):
    done = run("flamegraph", "--format=pdf", stdin="main;解析 1\n", env=two_fonts)
    assert done.err.count("U+89E3") == 1 and done.stdout.startswith(b"%PDF")


def test_cairo_is_needed_only_for_png_and_pdf(tmp_path):
    (tmp_path / "bin").mkdir()
    alone = tmp_path / "bin" / "flamegraph"
    alone.write_bytes((BIN / "flamegraph").read_bytes())
    alone.chmod(0o755)
    assert draw(PLAIN, bin_dir=alone.parent) == draw(PLAIN)
    done = run("flamegraph", "--format=png", stdin=PLAIN, bin_dir=alone.parent, status=1)
    assert "libflamekit-cairo.so" in done.err
