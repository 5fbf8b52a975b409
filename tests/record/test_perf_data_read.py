"""Reading perf.data: files from the real perf, and made-up ones for the rest."""

import gzip
import os
import random
import re
import shutil
import struct
import subprocess
from collections import Counter

import perf_data_kit as made
import pytest
from kit import compile_program, need, run, share, stacks
from perf_data_kit import check_layers, fold, perf, perf_record, sample_count

DWARF = ["--call-graph", "dwarf"]


@pytest.fixture(scope="module")
def dwarf(layers):
    perf_record(layers, layers.parent / "dwarf.data", *DWARF)
    return layers.parent / "dwarf.data"


@pytest.mark.threaded
def test_dwarf_call_graphs(dwarf):
    weights = fold("--samples", dwarf)
    check_layers(weights)
    assert sum(weights.values()) == sample_count(dwarf)
    assert share(weights, "[truncated]") <= 1


def test_each_stack_agrees_with_perf_script(dwarf):
    """Only our program's frames: perf names libc's by other aliases."""

    def own_frames(weights):
        own = {"main", "descend", "grind", "fetch_zeros", "assist"}
        kept = Counter()
        for stack, weight in weights.items():
            thread, *frames = stack.split(";")
            kept[thread, *(f for f in frames if f in own)] += weight
        return kept

    theirs = own_frames(fold(stdin=perf("script", "--no-inline", "-i", dwarf)))
    ours = own_frames(fold("--no-inline", dwarf))
    assert ours.total() == theirs.total()
    assert (ours & theirs).total() / ours.total() >= 0.98


def test_frame_pointer_call_graphs(tmp_path):
    flags = ["-g", "-fno-omit-frame-pointer"]
    perf_record(compile_program("layers.c", tmp_path / "layers", *flags), tmp_path / "data", "-g")
    check_layers(fold(tmp_path / "data"))


def test_frame_pointer_call_graphs_without_frame_pointers(layers, tmp_path):
    perf_record(layers, tmp_path / "data", "-g")
    done = run("stackcollapse", tmp_path / "data")
    assert "frame pointers" in done.err and "--call-graph dwarf" in done.err


def test_no_call_graphs(layers, tmp_path):
    perf_record(layers, tmp_path / "data")
    done = run("stackcollapse", tmp_path / "data")
    assert "layers;grind;stir" in stacks(done.out)
    assert "no call stacks" in done.err and "--call-graph dwarf" in done.err


def test_compressed(layers, tmp_path):
    perf_record(layers, tmp_path / "data", *DWARF, "-z")
    assert list(made.record_offsets((tmp_path / "data").read_bytes(), 9)) == []
    weights = fold("--samples", tmp_path / "data")
    check_layers(weights)
    assert sum(weights.values()) == sample_count(tmp_path / "data")


@pytest.mark.parametrize("flags", [[], ["-z"]])
def test_pipe_mode(layers, flags):
    done = run("stackcollapse", stdin=perf_record(layers, "-", *DWARF, *flags))
    check_layers(stacks(done.out))
    assert "cut short" not in done.err and "build ids" not in done.err


def test_file_through_a_pipe_or_gzip(dwarf, tmp_path):
    env = {**os.environ, "TMPDIR": str(tmp_path)}
    assert fold(stdin=dwarf.read_bytes(), env=env) == fold(dwarf)
    assert fold(stdin=gzip.compress(dwarf.read_bytes(), 1), env=env) == fold(dwarf)
    assert not list(tmp_path.iterdir())


def test_several_events(layers, tmp_path):
    data = tmp_path / "data"
    perf_record(layers, data, *DWARF, events="cpu-clock,page-faults/period=1/")
    names = perf("script", "-i", data, "-G", "-F", "event").decode()
    counts = Counter(re.findall("cpu-clock|page-faults", names))
    for event, count in counts.items():
        assert fold("--samples", "--event-filter", event, data).total() == count
    first, second = counts
    assert re.search(f"Only {first} is counted.*{second}", run("stackcollapse", data).err)
    done = run("stackcollapse", "--event-filter", "cycles", data, status=1)
    assert "cpu-clock" in done.err and "page-faults" in done.err


def test_flags_of_perf_text(dwarf):
    text = perf("script", "-F", "+pid", "-i", dwarf)
    for flag in ["--pid", "--tid"]:
        roots = [
            {stack.split(";")[0] for stack in run(*how, flag, stdin=data).out.splitlines()}
            for *how, data in [("stackcollapse", dwarf.read_bytes()), ("stackcollapse-perf", text)]
        ]
        assert roots[0] == roots[1]
    assert "descend;grind;stir" in fold("--skip-after", "descend", dwarf)
    if os.geteuid() == 0:
        assert any(s.endswith("_[k]") for s in fold("--kernel", dwarf) if "fetch_zeros" in s)


def test_other_programs_read_it(dwarf):
    assert "fetch_zeros" in run("flamegraph", dwarf).out
    assert "fetch_zeros" in run("flamegraph", "--perfdata", dwarf, "-o", "-").out
    assert "stir" in run("stackreport", dwarf).out


def test_binaries_from_another_machine(layers, tmp_path):
    need("strip")
    device = tmp_path / "device" / "layers"
    device.parent.mkdir()
    subprocess.run(["strip", layers, "-o", device], check=True)
    data = tmp_path / "data"
    perf_record(device, data, *DWARF)
    assert share(fold(data), "grind") == 0

    (tmp_path / "debug").mkdir()
    shutil.copy(layers, tmp_path / "debug")
    device.unlink()
    check_layers(fold("--debug-dir", tmp_path / "debug", data))

    copy = tmp_path / "root" / device.relative_to("/")
    copy.parent.mkdir(parents=True)
    shutil.copy(layers, copy)
    assert share(fold("--symfs", tmp_path / "root", data), "grind") > 60


@pytest.mark.parametrize("pipe_mode", [False, True])
def test_rebuilt_binary_is_refused(layers, tmp_path, pipe_mode):
    program, data = tmp_path / "layers", tmp_path / "data"
    shutil.copy(layers, program)
    if pipe_mode:
        data.write_bytes(perf_record(program, "-", *DWARF))
    else:
        perf_record(program, data, *DWARF)
    compile_program("layers.c", tmp_path / "new", "-O1").replace(program)
    done = run("stackcollapse", data)
    assert "grind" not in done.out and str(program) in done.err


def test_cut_short(dwarf):
    data = dwarf.read_bytes()
    samples = list(made.record_offsets(data, 9))
    for cut, count in [(samples[100], 100), (samples[100] + 3, 100), (samples[101] - 1, 100)]:
        done = run("stackcollapse", "--samples", stdin=data[:cut])
        assert stacks(done.out).total() == count and "grind" in done.out
        assert f"cut short at byte {samples[100]}" in done.err
    done = run("stackcollapse", stdin=data[: made.data_section(data)[1] + 20])
    assert stacks(done.out) == fold(dwarf) and "after its last sample" in done.err
    for cut in [8, 50, 110, 200, samples[0] + 10]:
        assert "cut short" in run("stackcollapse", stdin=data[:cut], status=1).err
    done = run("stackcollapse", stdin=gzip.compress(data, 1)[:-5000])
    assert "grind" in done.out and "only the samples before" in done.err


def test_perf_was_killed(dwarf):
    data = dwarf.read_bytes()
    unfinished = data[:48] + bytes(8) + data[56 : made.data_section(data)[1]]
    done = run("stackcollapse", stdin=unfinished)
    assert stacks(done.out) == fold(dwarf) and "cut short" in done.err


def test_damaged(dwarf):
    data = bytearray(dwarf.read_bytes())
    samples = list(made.record_offsets(data, 9))
    data[samples[10] + 8 : samples[11]] = b"\xee" * (samples[11] - samples[10] - 8)
    data[samples[50] : samples[50] + 8] = bytes(8)
    done = run("stackcollapse", "--samples", stdin=bytes(data))
    assert stacks(done.out).total() == 49
    assert f"damaged at byte {samples[50]}" in done.err and "1 damaged record," in done.err


def test_random_damage_never_crashes(dwarf, tmp_path):
    whole = dwarf.read_bytes()
    start, end = made.data_section(whole)
    samples = list(made.record_offsets(whole, 9))
    chance = random.Random(1)
    for _ in range(30):
        data = bytearray(whole)
        places = [(8, start), (start, samples[0]), (end, len(data))]
        places += [(at, at + 300) for at in chance.sample(samples, 10)]
        for low, high in chance.sample(places, 5):
            for _ in range(3):
                data[chance.randrange(low, high)] = chance.choice([0, 1, 0x7F, 0xFF])
        (tmp_path / "data").write_bytes(data)
        done = run("stackcollapse", tmp_path / "data", status=None)
        assert done.out if done.returncode == 0 else done.returncode == 1 and done.err


START = [made.comm("app"), made.mmap("/absent/a.so", 0x1000), made.mmap("/absent/b.so", 0x2000)]


def test_events_are_put_in_order_across_rounds():
    records = [*START, made.sample(5, 0x1010), made.ROUND, made.sample(30, 0x1010), made.ROUND]
    records += [made.mmap("/absent/late.so", 0x1000, time=20), made.ROUND]
    assert fold(stdin=made.pipe_file(records)) == {"app;[a.so]": 1, "app;[late.so]": 1}


@pytest.mark.parametrize("misc, frame", [(0, "[parent.so]"), (1 << 13, "[unknown]")])
def test_only_a_fork_that_was_seen_passes_on_the_mappings(misc, frame):
    """perf makes up a fork, marked FORK_EXEC, for each process that is there at its start."""
    records = [made.mmap("/absent/parent.so", 0x1000, pid=7), made.fork(7, misc, time=2)]
    records += [made.comm("app", time=3), made.sample(5, 0x1010)]
    assert fold(stdin=made.pipe_file(records)) == {f"app;{frame}": 1}


def exit_record(time):
    return made.side_band(4, struct.pack("<IIIIQ", made.PID, 1, made.PID, 1, time), time)


def test_a_sample_after_its_threads_exit_keeps_the_name_until_the_number_is_used_again():
    records = [made.comm("app"), made.mmap("/opt/a.so", 0x1000), exit_record(2)]
    records += [made.sample(3, 0x1010), made.fork(1, 2, time=4), made.sample(5, 0x1010)]
    assert fold(stdin=made.pipe_file(records)) == {"app;[a.so]": 1, f":{made.PID};[unknown]": 1}


@pytest.mark.parametrize("in_raw_data", [False, True], ids=["perf 6.1", "perf 6.16"])
def test_off_cpu_samples(in_raw_data):
    def wait(time, waited):
        if not in_raw_data:
            return made.sample(time, 0x1010, 0x1020, period=waited)
        chain = struct.pack("<5Q", 3, made.CONTEXT_USER, 0x1010, 0x1020, 0)
        raw = struct.pack("<IIQ", made.PID, made.PID, waited) + chain + bytes(4)
        return made.record(9, struct.pack("<QQIIQQI", 1, 2**63, 0, 0, time, 1, len(raw)) + raw, 1)

    fields = made.FIELDS ^ (made.CALLCHAIN | 1 << 10) if in_raw_data else made.FIELDS
    records = [
        made.comm("app"),
        made.mmap("/opt/a.so", 0x1000),
        wait(10**9, 700),
        exit_record(10**9),
    ]
    data = made.pipe_file(
        [*records, wait(2**64 - 2**32, 50)], [made.attr(10, fields)], ["offcpu-time"]
    )
    assert fold(stdin=data) == {"app;[a.so];[a.so]": 750}


@pytest.mark.parametrize(
    "names",
    [
        ["cpu_core/cycles/P", "cpu_atom/cycles/P"],
        ["armv8_cortex_a55/cycles:P/", "armv9_cortex_x2/cycles:P/"],
        ["apple_icestorm_pmu/cycles/P", "apple_firestorm_pmu/cycles/P"],
    ],
)
def test_hybrid_processors_count_as_one_event(names):
    records = [*START, made.sample(5, 0x1010, period=3), made.sample(6, 0x2010, counter=2)]
    data = made.pipe_file(records, [made.attr()] * 2, names)
    assert fold(stdin=data) == {"app;[a.so]": 3, "app;[b.so]": 1}
    assert fold("--event-filter", names[1], stdin=data) == {"app;[b.so]": 1}


def test_chain_at_the_kernels_limit_is_marked():
    records = [*START, made.sample(5, *[0x1010] * 126), made.sample(6, *[0x2010] * 127)]
    assert set(fold(stdin=made.pipe_file(records))) == {
        "app" + ";[a.so]" * 126,
        "app;[truncated]" + ";[b.so]" * 127,
    }


def test_a_loss_reported_twice_counts_once():
    records = [*START, made.sample(5, 0x1010), made.lost(137, 6), made.lost_samples(137, 0)]
    assert "137" in run("stackcollapse", stdin=made.pipe_file(records)).err


def test_newer_perf():
    """A longer attribute, padded compression, unknown records, and payloads to pass over."""
    need("zstd")
    inner = b"".join([*START, *(made.sample(5 + i, 0x1010, 0x2010) for i in range(9000))])
    packed = subprocess.run(["zstd", "-c"], input=inner, capture_output=True, check=True).stdout
    records = [made.record(66, struct.pack("<II", 16, 0)), b"\xff" * 16, made.record(99, bytes(8))]
    records += [made.record(71, struct.pack("<Q", 300_000) + bytes(32)), b"\xff" * 300_000]
    for at in range(0, len(packed), 1001):
        piece = packed[at : at + 1001]
        padding = bytes(-len(piece) % 8)
        records.append(made.record(83, struct.pack("<Q", len(piece)) + piece + padding))
    done = run("stackcollapse", stdin=made.pipe_file(records, [made.attr(size=200)]))
    assert stacks(done.out) == {"app;[b.so];[a.so]": 9000} and "damaged" not in done.err


@pytest.mark.parametrize("arch", ["aarch64", None])
def test_stack_copy_from_aarch64(arch, tmp_path):
    """Without the name of the processor, as in a file cut short, the registers give it away."""
    need("aarch64-linux-gnu-gcc", "aarch64-linux-gnu-objdump")
    source, program = tmp_path / "calls.c", tmp_path / "calls"
    source.write_text("void leaf(void) {} void _start(void) { leaf(); }")
    flags = ["-O0", "-nostdlib", "-static", "-Wl,-Ttext-segment=0x400000"]
    subprocess.run(["aarch64-linux-gnu-gcc", *flags, source, "-o", program], check=True)
    code = subprocess.check_output(["aarch64-linux-gnu-objdump", "-d", program], text=True)
    call, leaf = (int(x, 16) for x in re.search(r"(\w+):.*\bbl\s+(\w+)", code).groups())
    registers = struct.pack("<34Q", 2, *[0] * 29, 0x9000, call + 4, 0x9000, leaf)
    copy = registers + struct.pack("<6Q", 32, 0, 0, 0, 0, 24)
    counter = made.attr(
        fields=made.FIELDS | made.REGS_USER | made.STACK_USER, registers=2**33 - 1
    )
    records = [made.comm("app"), made.mmap(str(program), 0x400000), made.sample(5, leaf, more=copy)]
    assert fold(stdin=made.pipe_file(records, [counter], arch=arch)) == {"app;_start;leaf": 1}


def test_kernel_of_another_machine_is_not_named_by_ours(tmp_path):
    text = 0xFFFFFFFF81000000
    body = struct.pack("<iIQQQ", -1, 0, text, 2**24, text) + made.padded("[kernel.kallsyms]_text")
    records = [made.record(80, struct.pack("<Q", 4) + made.string("3.10.0-other"))]
    records += [made.side_band(1, body, 0), made.comm("app"), made.sample(5, text + 0x110)]
    done = run("stackcollapse", stdin=made.pipe_file(records))
    assert done.out == "app;[kernel.kallsyms] 1\n" and "3.10.0-other" in done.err
    symbols = tmp_path / "kallsyms"
    symbols.write_text("ffffffff90000000 T _text\nffffffff90000100 T theirs\n")
    assert fold("--kallsyms", symbols, stdin=made.pipe_file(records)) == {"app;theirs": 1}


def test_processor_that_we_cannot_unwind():
    counter = made.attr(fields=made.FIELDS | made.REGS_USER | made.STACK_USER, registers=1)
    copy = struct.pack("<5Q", 2, 0x1010, 8, 0, 8)
    data = made.pipe_file([*START, made.sample(5, 0x1010, more=copy)], [counter], arch="riscv64")
    done = run("stackcollapse", stdin=data)
    assert stacks(done.out) == {"app;[truncated];[a.so]": 1} and "riscv64" in done.err


@pytest.mark.parametrize(
    "data, cause",
    [
        (b"2ELIFREP" + struct.pack(">Q", 104) + bytes(200), "big-endian"),
        (b"PERFFILE" + bytes(200), "older"),
        (made.pipe_file(START), "no samples"),
        (made.pipe_file([made.record(80, struct.pack("<Q", 19))]), "perf stat"),
        (made.pipe_file([made.sample(5, 1)], attrs=[]), "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(data, cause):
    assert cause in run("stackcollapse", stdin=data, status=1).err
