"""Runs the C unit tests, and each fuzz target on its corpus."""

import pytest
from kit import BUILD, ROOT, run


def names(kind):
    return sorted(source.stem for source in (ROOT / "tests" / kind).glob("*_*.c"))


@pytest.mark.threaded
@pytest.mark.parametrize("name", names("unit"))
def test_unit(name, tmp_path):
    run(f"unit_{name}", bin_dir=BUILD / "tests", cwd=tmp_path)


@pytest.mark.parametrize("name", names("fuzz"))
def test_fuzz_corpus(name, tmp_path):
    corpus = sorted((ROOT / "tests" / "fuzz" / "corpus" / name).iterdir())
    run(f"fuzz_{name}", *corpus, bin_dir=BUILD / "tests", cwd=tmp_path)
