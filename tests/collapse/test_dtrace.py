import pytest
from kit import run

BANNER = "CPU     ID                    FUNCTION:NAME\n  1  70211      :tick-10s \n\n\n"
STACK = """\
              unix`trap+0x2c7

              mill`Bin<Grain>::pour(int, void (*)(int))+0x21
              mill`_ZN4mill4main17h0123456789abcdefE+0x5
              0x104d08831
                3

"""


@pytest.mark.parametrize("program", ["stackcollapse", "stackcollapse-dtrace"])
@pytest.mark.parametrize("banner", [BANNER, ""])
def test_kernel_and_user_parts_are_one_stack(program, banner):
    done = run(program, stdin=banner + STACK * 2)
    assert done.out == "0x104d08831;mill`mill::main;mill`Bin<Grain>::pour;unix`trap 6\n"
    assert done.err == ""


def test_offsets_stay_in_all_but_the_innermost_frame():
    text = "  m`f+0x1\n  m`f+0x1\n  m`main+0x2\n  1\n" * 2
    done = run("stackcollapse-dtrace", "--includeoffset", stdin=text)
    assert done.out == "m`main+0x2;m`f+0x1;m`f 2\n"


def test_a_count_without_frames_is_kept():
    assert run("stackcollapse-dtrace", stdin=BANNER + "   40\n").out == "[unknown] 40\n"


def test_messages_and_a_stack_without_its_count_are_reported():
    done = run("stackcollapse", stdin="dtrace: 14 drops on CPU 2\n  m`f\n  2\n  m`g\n  m`main\n")
    assert done.out == "m`f 2\n"
    assert "stdin:1: skipped 3 lines" in done.err and "14 drops" in done.err
