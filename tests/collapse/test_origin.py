"""Telling the user's code from the rest, as stackreport and stackfilter show it."""

import json
import re

import pytest
from kit import ROOT, compile_program, run, stacks

RUST = """\
my-app;_start;__libc_start_main;main;std::rt::lang_start;my_app::main;my_app::load;malloc 1
my-app;clone3;start_thread;rayon_core::join;my_app::work::{{closure}};obscure::hash;memcpy 2
my-app;clone3;start_thread;tokio::run;my_app_core::step;alloc::vec::Vec<T>::push 4
my-app;clone3;start_thread;tokio::run;tokio::park;syscall;do_syscall_64;futex_wait 8
my-app;[truncated];core::ptr::drop_in_place<my_app::T>;<my_app::T as core::ops::Drop>::drop 16
"""


def origins(text, *flags):
    rows = json.loads(run("stackreport", "--json", "--top=0", *flags, stdin=text).stdout)
    return {row["name"]: row["origin"] for row in rows["functions"]}


def test_rust_from_names_alone():
    expected = {
        "my_app::load": "own",
        "my_app_core::step": "own",
        "<my_app::T as core::ops::Drop>::drop": "own",
        "obscure::hash": "dependency",
        "tokio::park": "dependency",
        "core::ptr::drop_in_place": "standard",
        "main": "system",
        "memcpy": "system",
        "futex_wait": "kernel",
        "[truncated]": "unknown",
    }
    found = origins(RUST)
    assert {name: found[name] for name in expected} == expected
    assert "my-app" not in found


@pytest.mark.parametrize(
    "stack, expected",
    [
        ("main;core::Engine::run;std::sort<int*>;boost::hash", "own own standard dependency"),
        ("main;void ns::f<int>;qsort;compare;strcmp;helper", "own own system own system system"),
        ("runtime.main;main.run;github.com/a/b.F;sort.Slice", "standard own dependency standard"),
        ("java/lang/Thread.run;com/shop/Cart.add;org/apache/Log.info", "standard own dependency"),
        ("app`main;libc.so.1`stat;unix`syscall;zfs`lookup", "own system kernel kernel"),
        ("work;[libz.so.1];[unknown];vfs_read_[k]", "own system unknown kernel"),
    ],
)
def test_other_languages(stack, expected):
    found = origins(f"{stack} 1\n")
    names = [frame.split("<")[0] for frame in stack.split(";")]
    assert [found[name] for name in names] == expected.split()


def test_modules_outweigh_names():
    text = (
        "app 7 1.0: 5 cycles:\n\t1 schedule ([kernel.kallsyms])\n"
        "\t2 inflate (/usr/lib/x86_64-linux-gnu/libz.so.1)\n"
        "\t3 plugin (/home/me/libplugin.so)\n\t4 main (/home/me/app)\n\n"
    )
    assert origins(text) == {
        "schedule": "kernel",
        "inflate": "system",
        "plugin": "own",
        "main": "own",
    }
    assert origins(text, "--own=z")["inflate"] == "own"


@pytest.mark.parametrize("frame", ["[kernel.kallsyms]", "[[kernel.kallsyms]]"])
def test_unnamed_kernel_code_is_the_kernels(frame):
    assert origins(f"app::main;{frame} 1\n")[frame] == "kernel"


def test_a_static_program_holds_the_c_library():
    frames = ["alloc_perturb", "_int_malloc", "malloc", "work", "main", "__libc_start_main"]
    text = "app 7 1.0: 5 cycles:\n" + "".join(f"\t1 {name} (/opt/app)\n" for name in frames)
    assert [name for name, origin in origins(text).items() if origin == "own"] == ["main", "work"]


def test_own_code_hides_scaffolding():
    assert stacks(run("stackfilter", "--own-code", stdin=RUST).out) == {
        "my-app;my_app::main;my_app::load;malloc": 1,
        "my-app;my_app::work::{{closure}};obscure::hash;memcpy": 2,
        "my-app;my_app_core::step": 4,
        "my-app;syscall;do_syscall_64;futex_wait": 8,
        "my-app;[truncated];<my_app::T as core::ops::Drop>::drop": 16,
    }
    assert stacks(run("stackfilter", "--only-own-code", "--merge-threads", stdin=RUST).out) == {
        "my_app::main;my_app::load": 1,
        "my_app::work::{{closure}}": 2,
        "my_app_core::step": 4,
        "[hidden]": 8,
        "[truncated];<my_app::T as core::ops::Drop>::drop": 16,
    }


def test_the_users_rules_come_first(tmp_path):
    rules = tmp_path / "rules"
    rules.write_bytes(b"\xef\xbb\xbfown crate tok* # ours\r\n\r\nruntime name my_app::load\r\n")
    found = origins(RUST, "--rules", rules, "--own", "obscure")
    assert found["tokio::park"] == found["obscure::hash"] == "own"
    hidden = run("stackfilter", "--own-code", "--rules", rules, stdin=RUST).out
    assert "my_app::load" not in hidden and "tokio::run" in hidden


def test_the_built_in_rules_are_well_formed():
    assert origins("main 1\n", "--rules", ROOT / "collapse/analysis/origin.rules") == {
        "main": "own"
    }


@pytest.mark.parametrize(
    "text, cause",
    [
        ("\nmine name x\n", "rules:2: 'mine' is not a class"),
        ("own symbol x\n", "'symbol' is not a field"),
        ("own name\n", "no pattern"),
        ("# flamekit rules 2\n", "newer flamekit"),
    ],
)
def test_bad_rules(tmp_path, text, cause):
    (tmp_path / "rules").write_text(text)
    assert cause in run("stackfilter", "--rules", tmp_path / "rules", stdin="a 1\n", status=1).err


def test_a_recorded_cpp_program(tmp_path):
    program = compile_program("own_code.cpp", tmp_path / "app", "-g")
    done = run("flamegraph", "-o", tmp_path / "out.svg", "--", program)
    rows = done.err.split("Your heaviest functions")[1].split("The hottest line")[0]
    named = set(re.findall(r"%.*% +\S+ \w+  (.*?)  own_code.cpp:", rows))
    assert named >= {"core::Index::add", "(anonymous namespace)::order", "main"}
    assert "std::" not in rows
    found = origins((tmp_path / "out.svg").read_bytes())
    assert {found[name] for name in found if name.startswith("std::")} == {"standard"}
