"""The C++ and Rust examples show what their comments promise. Other tests run the C ones."""

import re
import shutil
import subprocess

import pytest
from kit import EXAMPLES, ROOT, compile_program, need, run


def heaviest(summary):
    return re.search(r"self +total +function\n.*?  ([a-z]\w+::\w+)", summary)[1]


@pytest.mark.parametrize(
    "name", sorted(path.name for path in EXAMPLES.glob("*.c*") if path.suffix in (".c", ".cpp"))
)
def test_builds_as_its_comment_says(name, tmp_path):
    command = re.search(r"\t((cc|c\+\+) .*)", (EXAMPLES / name).read_text())[1].split()
    need(command[0])
    folder = tmp_path / "examples"
    folder.mkdir()
    shutil.copy(EXAMPLES / name, folder)
    (tmp_path / "causal").symlink_to(ROOT / "causal")
    subprocess.run(command, cwd=folder, check=True)


def test_cpp(tmp_path):
    program = compile_program(EXAMPLES / "median.cpp", tmp_path / "median", "-g")
    done = run("flamegraph", "--", program, cwd=tmp_path)
    assert heaviest(done.err) == "stats::median_by_sorting"


def test_rust(tmp_path):
    need("cargo")
    project = shutil.copytree(EXAMPLES / "wordcount", tmp_path / "wordcount")
    done = run("cargo-flamegraph", "flamegraph", "--offline", cwd=project)
    assert heaviest(done.err) == "wordcount::count_by_searching"
