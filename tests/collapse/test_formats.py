"""Each input format's sample in tests/data/formats: clean, as people save it, and damaged."""

import csv
import gzip
import io
import json
import random
import resource

import pytest
from kit import DATA, SANITIZED, run, stacks

SAMPLES = {path.stem: path for path in (DATA / "formats").iterdir()}
MAIN_THREAD = "Thread_1045   DispatchQueue_1: com.apple.main-thread;kiln`main;"
VTUNE_MAIN = "[Unknown]`Total;kiln.exe`main"
JSON = {"cpuprofile", "firefox", "speedscope"}
EXPECTED = {
    "bcc": {
        "kiln;main;façade;[Missed Kernel Stack]": 1200,
        "kiln_worker;main;Shelf::load;read;vfs_read;copy_page": 12,
    },
    "bpftrace": {
        "idle_task": 1,
        "kiln;main;__write;do_syscall_64;vfs_write": 5,
        "kiln;main;kiln::glaze": 1203,
    },
    "cpuprofile": {
        "(anonymous) kiln.js:1": 1,
        "(anonymous) kiln.js:1;façade": 3,
        "(garbage collector)": 1,
    },
    "dtrace": {"kiln`main;kiln`façade": 3, "kiln`main;libc.so.1`write": 1200},
    "firefox": {
        "kiln_worker": 1,
        "kiln_worker;main;façade": 1201,
        "kiln_worker;main;façade;[libclay.so]": 1,
    },
    "folded": {"main": 3, "main;façade": 1200, "main;worker 2": 0.25},
    "gdb": {
        "kiln;main;std::thread::join;wait_for": 1,
        "kiln_worker;[libstdc++.so.6];core::ops::function::FnOnce::call_once<fn(), ()>;"
        "<signal handler called>;(anonymous namespace)::Shelf<void (int)>::operator()": 1,
    },
    "ghcprof": {
        "MAIN.MAIN": 9,
        "MAIN.MAIN;Main.CAF;Main.fire": 701,
        "MAIN.MAIN;Main.CAF;Main.釉薬": 290,
    },
    "gperftools": {"[kiln]": 12, "[kiln];[libclay.so]": 5000000},
    # As jeprof corrects them for sampling.
    "jemalloc": {"[kiln]": 176717, "[kiln];[kiln]": 6459483},
    "jstack": {"fire_tender;java.lang.Thread.run;com.example.Kiln.façade": 1},
    "perf": {"kiln;main;[libc.so.6]": 250000, "kiln_worker;main;façade": 250000},
    "sample": {
        MAIN_THREAD + "[libclay]": 2,
        MAIN_THREAD + "kiln`-[Kiln(Glazing) spread]": 3,
        MAIN_THREAD + "kiln`kiln::fire": 3,
        MAIN_THREAD + "kiln`kiln::fire;libshelf`Shelf::operator()": 11,
        MAIN_THREAD + "kiln`start_thread": 1,
    },
    "speedscope": {
        "Thread_1;main": 10_000_000,
        "Thread_1;main;façade": 20_000_000,
        "Thread_2;main": 1_500_000,
        "Thread_2;main;façade": 2_500_000,
    },
    "stap": {"main;[libc.so.6];handle_fault;copy_page": 2404, "main;kiln::glaze": 7},
    "svg": {
        "[not drawn]": 1,
        "all": 499,
        "all;shelf<T> (2 pots)": 1000,
        "main": 200,
        "main;façade": 300,
    },
    "vsprof": {
        "Kiln.Main(string[])": 55,
        "Kiln.Main(string[]);Kiln.Fire(int32,bool)": 12300,
        "Kiln.Main(string[]);Kiln.Fire(int32,bool);Kiln.Façade()": 45,
    },
    "vtune": {
        VTUNE_MAIN: 20,
        VTUNE_MAIN + ";kiln.exe`façade": 1235000,
        VTUNE_MAIN + ";kiln.exe`shelf<int, 2>::push": 1250,
        VTUNE_MAIN + ";kiln.exe`shelf<int, 2>::push;ntdll.dll`memcpy": 4,
    },
    "xctrace": {"[unknown]": 1, "main;kiln::fire": 2, "main;shelf<int>::façade()": 2},
}
SAVED = {
    "clean": lambda text: text.encode(),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "no final newline": lambda text: text.rstrip().encode(),
    "blank lines around": lambda text: f"\n\n{text}\n\n".encode(),
    "trailing spaces": lambda text: text.replace("\n", "  \n").encode(),
    "warning first": lambda text: f"Warning: clock is unstable\n{text}".encode(),
    "markdown": lambda text: f"```\n{text}```\n".encode(),
}


def sample(name):
    return SAMPLES[name].read_text()


def fold(name, text, *flags, **more):
    return run(f"stackcollapse-{name}", *flags, stdin=text, **more)


@pytest.mark.parametrize("name", SAMPLES)
def test_every_saved_form_is_detected_and_reads_like_the_clean_one(name):
    assert stacks(run(f"stackcollapse-{name}", SAMPLES[name]).out) == EXPECTED[name]
    for form, save in SAVED.items():
        assert stacks(run("stackcollapse", stdin=save(sample(name))).out) == EXPECTED[name], form


@pytest.mark.parametrize("name", SAMPLES)
def test_clean_input_has_no_skipped_lines(name):
    assert "skipped" not in fold(name, sample(name)).err


@pytest.mark.parametrize("name", SAMPLES)
def test_invalid_utf8_costs_no_weight(name):
    folded = fold(name, sample(name).encode("latin-1", "replace")).stdout.decode()
    assert sum(stacks(folded).values()) == sum(EXPECTED[name].values())


@pytest.mark.parametrize("name", ["bcc", "bpftrace", "gdb", "ghcprof", "jstack", "sample", "stap"])
def test_text_copied_from_a_terminal_or_a_web_page(name):
    coloured = "".join(f"\x1b[1;32m{line}\x1b[m\n" for line in sample(name).splitlines())
    for text in coloured, sample(name).replace(" ", "\xa0"):
        assert stacks(run("stackcollapse", stdin=text).out) == EXPECTED[name]


@pytest.mark.parametrize("name", sorted(set(SAMPLES) - JSON - {"svg", "xctrace"}))
def test_reports_joined_with_cat_add_up(name):
    doubled = {stack: 2 * weight for stack, weight in EXPECTED[name].items()}
    assert stacks(fold(name, sample(name) * 2).out) == doubled


def test_files_of_all_formats_merge():
    merged = stacks(run("stackcollapse", *SAMPLES.values()).out)
    assert sum(merged.values()) == sum(sum(each.values()) for each in EXPECTED.values())


@pytest.mark.parametrize("name", SAMPLES)
def test_a_cut_file_never_gains_weight(name):
    whole = SAMPLES[name].read_bytes()
    line_ends = [at + 1 for at, byte in enumerate(whole) if byte == ord("\n")]
    for end in random.Random(name).sample(line_ends, min(5, len(line_ends))):
        done = fold(name, whole[:end], status=None)
        assert done.returncode == 0 or (done.returncode == 1 and done.err)
        assert sum(stacks(done.out).values()) <= sum(EXPECTED[name].values())


def table(name):
    """The sample's cells, with VTune's indentation inside its names."""
    rows = []
    for line in sample(name).splitlines():
        row = next(csv.reader([line.lstrip()]))
        rows.append([" " * (len(line) - len(line.lstrip())) + row[0], *row[1:]])
    return rows


def save_table(rows, **dialect):
    out = io.StringIO()
    csv.writer(out, **dialect).writerows(rows)
    return out.getvalue()


def in_locale(rows, group, point):
    marks = str.maketrans({",": group, ".": point})
    return [[c.translate(marks) if c[:1].isdigit() else c for c in row] for row in rows]


@pytest.mark.parametrize("name", ["vsprof", "vtune"])
def test_tables_as_spreadsheets_save_them(name):
    rows = table(name)
    empty = [""] * len(rows[0])
    forms = {
        "german": save_table(in_locale(rows, ".", ","), delimiter=";"),
        "french": save_table(in_locale(rows, "\u202f", ","), delimiter=";"),
        "swiss": save_table(in_locale(rows, "'", "."), delimiter=";"),
        "quoted decimal commas": save_table(in_locale(rows, "", ",")),
        "tabs": save_table(rows, delimiter="\t"),
        "all quoted": save_table(rows, quoting=csv.QUOTE_ALL),
        "sep line": "sep=;\n" + save_table(rows, delimiter=";"),
        "title and empty rows": save_table([["Run 3", *empty], empty, *rows[:3], [], *rows[3:]]),
        "empty rows last": save_table([*rows, empty, empty]),
        "columns reversed": save_table([row[::-1] for row in rows]),
        "upper-case header": save_table([[cell.upper() for cell in rows[0]], *rows[1:]]),
        "split at indented quotes": save_table(csv.reader(sample(name).splitlines())),
    }
    for form, text in forms.items():
        assert stacks(run("stackcollapse", stdin=text).out) == EXPECTED[name], form


def test_a_sum_below_a_table_is_not_counted():
    done = fold("vtune", sample("vtune") + "Total,1236.274,\n")
    assert stacks(done.out) == EXPECTED["vtune"] and "skipped 1 line" in done.err


CALLS = """Level,Function Name,Number of Calls,Elapsed Exclusive Time %
0,Kiln.exe,0,0.00
1,Main,1,10.50
2,Fire,"2,000",60.00
2,Glaze,30,20.00
2,Fire,500,9.50
"""
TWO_MAPS = "@a[\n  f+1\n]: 2\n@b[\n  g+1\n]: count 3, average 2, total 6\n@start[41]: 9\n"
WAKER = """    waker:           potter 8
    write
    -
    try_to_wake_up
    --               --
    schedule
    -
    read
    main
    target:          kiln 7
        9
"""
JAVA_RUN = "java.lang.Thread.run;com.example.Kiln.façade"


@pytest.mark.parametrize(
    "name, text, flags, expected",
    [
        ("bcc", "  ffff81 f+0x1\n  g\n    b'kiln' [7]\n    2\n", [], {"kiln;g;f": 2}),
        ("bcc", 'Tracing 1 functions for "f"...\n  f\n  g\n    2\nDetaching...\n', [], {"g;f": 2}),
        ("bcc", WAKER, [], {"kiln;main;read;schedule;--;try_to_wake_up;write;potter": 9}),
        ("bpftrace", TWO_MAPS, [], {"f": 2}),
        ("bpftrace", TWO_MAPS, ["--map", "b"], {"g": 6}),
        (
            "bpftrace",
            "@[kiln, \n  write+1\n  main+2\n, \n  vfs_write+3\n  entry_SYSCALL_64+4\n]: 2\n",
            [],
            {"kiln;main;write;entry_SYSCALL_64;vfs_write": 2},
        ),
        (
            "bpftrace",
            "@[\n\t7f10 0x7f10 (/lib/libc.so.6)\n\t4011d6 main+46 (/bin/kiln)\n]: 2\n@[]: 1\n",
            [],
            {"main;[libc.so.6]": 2, "[unknown]": 1},
        ),
        (
            "gdb",
            "Core was generated by `./kiln'.\n#0  f () at k.c:1\n1\tabort();\n"
            "#0  f () at k.c:1\n#1  0x10 in g (n=1) at k.c:2\n(More stack frames follow...)\n",
            [],
            {"[truncated];g;f": 1},
        ),
        ("gdb", "PID 7 - process\nTID 8:\n#0  0x10 f(int)\n", ["--tid"], {"7/8;f": 1}),
        ("jstack", None, ["--include-tid"], {"fire_tender-7;" + JAVA_RUN: 1}),
        ("jstack", None, ["--no-include-tname"], {JAVA_RUN: 1}),
        ("jstack", None, ["--shorten-pkgs"], {"fire_tender;j.l.Thread.run;c.e.Kiln.façade": 1}),
        ("vsprof", CALLS, [], {"Main": 1, "Main;Fire": 2500, "Main;Glaze": 30}),
        ("vsprof", CALLS, ["--time"], {"Main": 10.5, "Main;Fire": 69.5, "Main;Glaze": 20}),
        (
            "cpuprofile",
            '{"traceEvents": [{"name": "ProfileChunk", "pid": 1, "id": "0x1", "args": {"data":'
            '{"cpuProfile": {"nodes": [{"id": 1, "callFrame": {"functionName": "(root)"}},'
            '{"id": 2, "parent": 1, "callFrame": {"functionName": "a\\ud83d"}}]}}}},'
            '{"name": "ProfileChunk", "pid": 1, "id": "0x1", "args": {"data":'
            '{"cpuProfile": {"samples": [2, 2]}}}}]}',
            [],
            {"a??????": 2},
        ),
    ],
)
def test_flags_and_dialects(name, text, flags, expected):
    assert stacks(fold(name, text or sample(name), *flags).out) == expected


@pytest.mark.parametrize(
    "name, flag, total",
    [
        ("sample", "--include-idle", 40),
        ("jstack", "--include-idle", 3),
        ("ghcprof", "--ticks", 1000),
        ("ghcprof", "--bytes", 98765432100 + 728 + 16 + 4096),
    ],
)
def test_other_weights(name, flag, total):
    assert sum(stacks(fold(name, sample(name), flag).out).values()) == total


@pytest.mark.parametrize("name", ["sample", "vtune"])
def test_no_modules(name):
    folded = fold(name, sample(name), "--no-modules").out
    assert ";main;" in folded and "`" not in folded


def test_what_is_left_out_is_reported():
    assert "20 samples" in fold("sample", sample("sample")).err
    assert "2 samples" in fold("jstack", sample("jstack")).err
    assert "--map @b" in fold("bpftrace", TWO_MAPS).err
    assert "no count" in fold("stap", sample("stap") + " 0x10 : f+0x1/0x2 [kernel]\n").err


@pytest.mark.parametrize(
    "name, old, new, message",
    [
        ("sample", "+   3 -[", "+   30 -[", "stdin:12: the row has 30 samples"),
        ("sample", "Total number", "", "expected a count"),
        ("vtune", "   memcpy", "     memcpy", "stdin:5: this row is at level 5"),
        ("vtune", "1.25", "n/a", '"n/a", not seconds'),
        ("vtune", ":Self", ":Total", 'no "CPU Time:Self" column'),
        ("vsprof", '"12,000"', '"12,00,0"', '"12,00,0", not a number'),
        ("ghcprof", "    290      4096", "", "stdin:15: the row of"),
        ("xctrace", "</trace-query-result>", "", "cut short"),
        ("svg", "</svg>", "</svg><svg/>", "second document"),
        ("svg", 'x="10.0" y="37"', 'x="200.0" y="37"', "rests on no other"),
        ("firefox", '"tid": ', '"tid" ', "stdin:4: invalid JSON: expected a colon"),
        ("firefox", '"tid": ', '"tid": NaN', 'expected a value, but found "NaN'),
        ("speedscope", "6}]}]}", "6", "cut short"),
        ("cpuprofile", '"children": [3]', '"children": [3, 2]', "its own ancestor"),
        ("cpuprofile", "1000]}", '1000]}\n{"nodes": []}', "second profile"),
    ],
)
def test_damage_is_named(name, old, new, message):
    assert old in sample(name)
    done = fold(name, sample(name).replace(old, new), status=1)
    assert message in done.err and not done.out


@pytest.mark.parametrize(
    "name, old, new, message",
    [
        ("cpuprofile", "[3, 3,", "[3, 77,", "1 of 5 samples"),
        ("firefox", "[1, 2, null", "[1, 77, null", "lead nowhere"),
        ("speedscope", "[[0, 1]", "[[0, 77]", "references to frames"),
        ("xctrace", 'ref="3"', 'ref="99"', 'ref="99" refers to nothing'),
    ],
)
def test_a_bad_sample_does_not_cost_the_file(name, old, new, message):
    assert old in sample(name)
    done = fold(name, sample(name).replace(old, new))
    assert message in done.err and "[unknown]" in done.out
    assert sum(stacks(done.out).values()) == sum(EXPECTED[name].values())


def test_the_chunks_of_a_trace_may_come_in_any_order():
    def node(number, parent, name):
        return {"id": number, "parent": parent, "callFrame": {"functionName": name}}

    parts = [
        {"nodes": [node(3, 2, "paint"), node(5, 4, "orphan")], "samples": [2, 3, 5]},
        {"nodes": [node(1, None, "(root)"), node(2, 1, "layout")]},
    ]
    event = {"name": "ProfileChunk", "ph": "P", "pid": 1, "id": "0x1"}
    trace = [{**event, "args": {"data": {"cpuProfile": part}}} for part in parts]
    assert stacks(run("stackcollapse", stdin=json.dumps(trace)).out) == {
        "layout": 1,
        "layout;paint": 1,
        "[truncated];orphan": 1,
    }


@pytest.mark.parametrize("text", ['a;b\\ "😀" 0.25\nc 18446744073709551\n', "a 1 2\nb 3 0\n"])
def test_our_own_speedscope_export_comes_back(text):
    exported = run("stackexport", "--format", "speedscope", stdin=text).out
    for form in exported, json.dumps(json.loads(exported), indent=1, sort_keys=True):
        assert run("stackcollapse", stdin=form).out == text


def limit_resources():
    resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
    if not SANITIZED:
        resource.setrlimit(resource.RLIMIT_AS, (512 << 20, 512 << 20))


ENTITIES = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))
PAST_LIMITS = {
    "xml depth": ("<svg>" + "<g>" * 100_000, "limit of 1000"),
    "json depth": ('{"traceEvents": ' + "[" * 100_000, "limit of 2048"),
    "entities": (f'<!DOCTYPE svg [<!ENTITY e0 "x">{ENTITIES}]><svg>&e12;</svg>', "never expanded"),
    "gdb depth": ("".join(f"#{n} 0x1 f\n" for n in range(1_000_001)), "limit of 1000000"),
    "name": ("@[\n  " + "f" * (2 << 20) + "\n]: 1\n", "limit of 1 MiB"),
}


@pytest.mark.parametrize("case", PAST_LIMITS)
def test_limits(case):
    text, message = PAST_LIMITS[case]
    assert message in run("stackcollapse", stdin=text, status=1, preexec_fn=limit_resources).err


def test_long_messages_after_xml_are_skipped():
    text = (DATA / "formats" / "xctrace.xml").read_text()
    noisy = text + "The export is done.\n" * 10_000
    done = run("stackcollapse", stdin=noisy)
    assert done.out == run("stackcollapse", stdin=text).out and "skipped" in done.err
    assert "second document" in run("stackcollapse", stdin=noisy + text, status=1).err


def test_xml_reads_no_other_file(tmp_path):
    other = tmp_path / "other.dtd"
    other.write_text('<!ENTITY name "fetched">')
    frame = '<trace-query-result><row><backtrace><frame name="f&name;"/></backtrace></row>'
    text = f'<!DOCTYPE trace-query-result SYSTEM "{other}">{frame}</trace-query-result>'
    assert stacks(fold("xctrace", text).out) == {"f": 1}


def test_a_backtrace_that_stops_within_a_frame_is_marked():
    text = "#0  glaze (coats=2) at kiln.c:7\n#1  0x0000557e372b133d in main () at kiln.c:9"
    whole, cut = run("stackcollapse", stdin=text), run("stackcollapse", stdin=text[:-17])
    assert (whole.out, whole.err) == ("main;glaze 1\n", "")
    assert cut.out == "[truncated];glaze 1\n" and "cut short" in cut.err


@pytest.mark.parametrize("name", sorted(JSON))
def test_numbers_in_quotes_read_as_numbers(name):
    quoted = json.dumps(json.loads(sample(name), parse_int=str, parse_float=str))
    assert stacks(fold(name, quoted).out) == EXPECTED[name]
