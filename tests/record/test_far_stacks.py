"""Stacks that do not fit in the kernel's copy, and code whose file is hard to come by."""

import re
import struct

import perf_data_kit as made
import pytest
from kit import compile_program, public_folder, run, share
from record_kit import attach, finish, let_run, ms_in, record, target, workload
from remedy_kit import cured
from symbol_kit import functions, matching, tool

WHOLE = {
    "deep": ";main;deep;(descend;){2000}spin",
    "deep_thread": ";deep;(descend;){2000}spin",
    "huge_frame": ";main;huge_frame;spin",
    "alternate": ";main;alternate;.*raise;.*;handler;spin",
    "segments": ";main;segments;((grow|call_on_stack);){2503}spin",
    "segments_thread": ";segments;((grow|call_on_stack);){2503}spin",
    "moved": ";main;moved;spin",
}


def whole_share(weights, kind):
    """Of the time in spin(), and of that which has no names."""
    counted = {stack: weight for stack, weight in weights.items() if re.search("spin|map]", stack)}
    return matching(counted, r"^(?!.*\[truncated]).*?" + WHOLE[kind])


@pytest.mark.parametrize("kind", WHOLE)
@pytest.mark.parametrize("way", ["events", "timer", "ptrace"])
def test_a_command(way, kind):
    done = record(way, "--", workload("far_stacks"), kind, 300)
    assert whole_share(done.stacks, kind) > 85, done.err
    # The program's clock also counts the copying, which the samples leave out.
    assert 100 < ms_in(done.stacks, "spin") < 450


@pytest.mark.parametrize("kind", ["deep_thread", "huge_frame", "segments", "moved"])
def test_an_attached_process(kind):
    """With perf events, the first samples only show that ptrace is needed."""
    with target(kind, 60000, program=workload("far_stacks")) as process:
        recorder = attach("events", process.pid)
        let_run(process.pid, 1000)
    weights, said = finish(recorder)
    assert whole_share(weights, kind) > 40 and ms_in(weights, "spin") < 1400, said
    assert ("ptrace" in said) == (kind != "moved")


def test_a_static_command_is_stopped_for_its_deep_stacks_unless_perf_is_chosen():
    program = compile_program("far_stacks.c", public_folder() / "far_static", "-static")
    both = record("events", "--", program, "deep", 1000)
    alone = record("events", "--sampler", "perf", "--", program, "deep", 100)
    assert whole_share(both.stacks, "deep") > 40
    cured("SAMPLER_PERF", "read with ptrace", both.err, alone.err)


def test_perf_alone_cuts_them_and_loads_nothing():
    script = 'echo "[$LD_PRELOAD]"; exec "$0" deep 200'
    done = record("events", "--sampler", "perf", "--", "sh", "-c", script, workload("far_stacks"))
    assert "[]" in done.err and share(done.stacks, "[truncated]") > 85


def test_beside_perf_events_the_environment_shows_nothing_of_ours():
    script = f"{workload('far_stacks')} deep 100 >/dev/null; env"
    settings = {"PATH": "/usr/bin:/bin", "PWD": "/"}
    done = record("events", "-q", "--", "sh", "-c", script, env=settings, cwd="/")
    assert sorted(done.err.split()) == ["PATH=/usr/bin:/bin", "PWD=/"]
    assert whole_share(done.stacks, "deep") > 85


@pytest.mark.slow
@pytest.mark.alone
@pytest.mark.parametrize("way", ["events", "user", "timer", "ptrace"])
def test_a_stack_of_2_mb_gets_its_share(way):
    done = record(way, "--", workload("two_parts"), "deep", 9000)
    truth = float(re.search(r"first_part ([\d.]+)", done.err)[1])
    first, second = ms_in(done.stacks, "first_part"), ms_in(done.stacks, "second_part")
    assert 100 * first / (first + second) == pytest.approx(truth, abs=7)
    assert share(done.stacks, "[truncated]") < 1


@pytest.mark.parametrize("way", ["events", "timer"])
def test_programs_that_are_deleted_as_they_start(way):
    """Each deletes itself after the recorder's thread has had its chance, long before a round."""
    folder = public_folder() / f"brief-{way}"
    folder.mkdir()
    folder.chmod(0o777)
    program = compile_program("far_stacks.c", folder / "a", "-Wl,--build-id=none")
    script = 'for i in $(seq 30); do cp "$0" "$0$i"; "$0$i" huge_frame 12; rm "$0$i"; done'
    done = record(way, "--", "sh", "-c", script, program)
    own = {stack: weight for stack, weight in done.stacks.items() if re.match(r"a\d+;", stack)}
    assert share(own, "spin") > 60, done.err


# perf's files from real hardware


def code_at(binary, start):
    """The records that map the whole of a file without a bias."""
    body = struct.pack("<IIQQQ", made.PID, made.PID, start, binary.stat().st_size, 0)
    return [made.comm("app"), made.side_band(1, body + made.padded(str(binary)), 1)]


def instructions(objdump, binary, function):
    listing = tool(objdump, f"--disassemble={function}", "--no-show-raw-insn", binary)
    return [(int(at, 16), text) for at, text in re.findall(r"(?m)^ +(\w+):\t(.*)", listing)]


def after_call(objdump, binary, caller, callee):
    listed = instructions(objdump, binary, caller)
    index = next(i for i, (_, text) in enumerate(listed) if f"<{callee}>" in text)
    return listed[index][0], listed[index + 1][0]


def build_calls(folder, compiler):
    source = folder / "calls.c"
    source.write_text(
        "volatile int sink;\n"
        "__attribute__((noipa)) void leaf(void) { sink = 1; }\n"
        "__attribute__((noipa)) void middle(void) { leaf(); sink = 2; }\n"
        "int main(void) { middle(); return sink; }\n"
    )
    return compile_program(source, folder / "calls", "-no-pie", "-fno-ipa-ra", compiler=compiler)


def test_the_link_register_completes_an_arm64_chain(tmp_path):
    binary = build_calls(tmp_path, "aarch64-linux-gnu-gcc")
    objdump = "aarch64-linux-gnu-objdump"
    _, in_middle = after_call(objdump, binary, "middle", "leaf")
    _, in_main = after_call(objdump, binary, "main", "middle")
    link = struct.pack("<QQ", 2, in_middle)
    records = [
        *code_at(binary, 0x400000),
        made.sample(2, functions(binary)["leaf"].start, in_main, more=link),
        made.sample(3, in_middle, in_main, more=link),
    ]
    attr = made.attr(fields=made.FIELDS | made.REGS_USER, registers=1 << 30)
    data = made.pipe_file(records, [attr], arch="aarch64")
    assert made.fold(stdin=data) == {"app;main;middle;leaf": 1, "app;main;middle": 1}


def x86_sample(time, pc, words, misc, kernel=()):
    """With the stack pointer and the program counter, and a copy of these words."""
    chain = [made.CONTEXT_KERNEL, *kernel] if kernel else []
    body = struct.pack("<QQIIQQ", 1, kernel[0] if kernel else pc, made.PID, made.PID, time, 1)
    body += struct.pack(f"<{len(chain) + 1}Q", len(chain), *chain)
    body += struct.pack("<4Q", 2, 0x7000_0000, pc, 64) + struct.pack(f"<{len(words)}Q", *words)
    return made.record(
        9, body + bytes(64 - 8 * len(words)) + struct.pack("<Q", 8 * len(words)), misc
    )


def x86_file(records):
    attr = made.attr(fields=made.FIELDS | made.REGS_USER | made.STACK_USER, registers=3 << 7)
    return made.pipe_file(records, [attr], arch="x86_64")


def test_precise_samples_have_the_stack_pointer_after_their_instruction(tmp_path):
    binary = build_calls(tmp_path, "x86_64-linux-gnu-gcc")
    objdump = "x86_64-linux-gnu-objdump"
    call, in_middle = after_call(objdump, binary, "middle", "leaf")
    _, in_main = after_call(objdump, binary, "main", "middle")
    grows = next(at for at, text in instructions(objdump, binary, "middle") if "sub" in text)
    ret = next(at for at, text in instructions(objdump, binary, "leaf") if "ret" in text)
    outer, exact = [0, in_main, 0, 0], 2 | 1 << 14
    samples = [(call, [in_middle, *outer]), (grows, outer), (ret, outer)]
    records = [x86_sample(2, pc, words, exact) for pc, words in samples]
    data = x86_file([*code_at(binary, 0x400000), *records])
    assert made.fold(stdin=data) == {"app;main;middle": 2, "app;main;middle;leaf": 1}


def test_time_inside_execve_is_not_a_cut_stack(tmp_path):
    source = tmp_path / "execs.c"
    source.write_text("#include <unistd.h>\nint main(int n, char **v) { execve(*v, v, v); }\n")
    binary = compile_program(source, tmp_path / "a", "-static", compiler="x86_64-linux-gnu-gcc")
    inside = x86_sample(2, functions(binary)["execve"].start + 7, [], 1, [2**64 - 2**30])
    done = run("stackcollapse", stdin=x86_file([*code_at(binary, 0x400000), inside]))
    assert done.out.startswith("app;") and "[truncated]" not in done.out
