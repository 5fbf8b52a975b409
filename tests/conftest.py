import os
import shutil
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from kit import BUILD, NOBODY, need

os.environ.pop("DEBUGINFOD_URLS", None)


@pytest.fixture(scope="session")
def public_bin():
    """A copy of the programs and their modules that any user can run."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        for part in [BUILD / "bin", *BUILD.glob("lib*/")]:
            shutil.copytree(part, Path(folder, part.name), symlinks=True)
        yield Path(folder, "bin")


@pytest.fixture
def unprivileged(public_bin):
    """An ordinary user: `.folder` is writable, and `run(..., **unprivileged.how)` acts as them."""
    prefix = []
    if os.geteuid() == 0:
        need("setpriv")
        prefix = NOBODY
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        how = {"prefix": prefix, "bin_dir": public_bin, "cwd": folder}
        yield SimpleNamespace(folder=Path(folder), prefix=prefix, how=how)
