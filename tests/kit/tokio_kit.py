"""Builds programs that use tokio, offline, from Debian's copy of its source."""

import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

import pytest
from kit import CACHE, need, public_folder

DEBIAN_CRATES = Path("/usr/share/cargo/registry")


def cargo_settings():
    """Environment and arguments that keep cargo offline, and its work from one run to the next."""
    need("cargo")
    if not list(DEBIAN_CRATES.glob("tokio-1.*")):
        pytest.skip("librust-tokio-dev is not installed")
    settings = [
        'source.crates-io.replace-with="debian"',
        f'source.debian.directory="{DEBIAN_CRATES}"',
    ]
    flags = ["--offline", *(word for setting in settings for word in ("--config", setting))]
    return {**os.environ, "CARGO_TARGET_DIR": str(CACHE / "cargo")}, flags


def copy_of(package):
    """Cargo writes its lock file beside the source."""
    return Path(shutil.copytree(package, CACHE / "crates" / package.name, dirs_exist_ok=True))


@cache
def tokio_program(package):
    """A release build that any user can run."""
    env, flags = cargo_settings()
    command = ["cargo", "build", "--quiet", "--release", *flags]
    subprocess.run(command, cwd=copy_of(package), env=env, check=True)
    return Path(shutil.copy(CACHE / "cargo" / "release" / package.name, public_folder()))
