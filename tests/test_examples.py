"""The C++ and Rust examples show what their comments promise. Other tests run the C ones."""

import re
import shutil

from kit import EXAMPLES, compile_program, need, run


def heaviest(summary):
    return re.search(r"self +total +function\n.*?  ([a-z]\w+::\w+)", summary)[1]


def test_cpp(tmp_path):
    program = compile_program(EXAMPLES / "median.cpp", tmp_path / "median", "-g")
    done = run("flamegraph", "--", program, cwd=tmp_path)
    assert heaviest(done.err) == "stats::median_by_sorting"


def test_rust(tmp_path):
    need("cargo")
    project = shutil.copytree(EXAMPLES / "wordcount", tmp_path / "wordcount")
    done = run("cargo-flamegraph", "flamegraph", "--offline", cwd=project)
    assert heaviest(done.err) == "wordcount::count_by_searching"
