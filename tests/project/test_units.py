"""Runs the C unit tests, and each fuzz target on its corpus."""

import pytest
from kit import BUILD, ROOT, run

UNITS = sorted(f"{path.parent.name}_{path.stem[5:]}" for path in ROOT.glob("tests/*/unit_*.c"))
FUZZ_TARGETS = sorted(path.stem for path in ROOT.glob("tests/fuzz/*_*.c"))


@pytest.mark.threaded
@pytest.mark.parametrize("name", UNITS)
def test_unit(name, tmp_path):
    run(f"unit_{name}", bin_dir=BUILD / "tests", cwd=tmp_path)


@pytest.mark.parametrize("name", FUZZ_TARGETS)
def test_fuzz_corpus(name, tmp_path):
    corpus = sorted((ROOT / "tests" / "fuzz" / "corpus" / name).iterdir())
    run(f"fuzz_{name}", *corpus, bin_dir=BUILD / "tests", cwd=tmp_path)
