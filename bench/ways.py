"""The ways in which a user may come to record: as root, as an ordinary user, and with perf events
denied. Run as root, the last two are `nobody`."""

import os
import shutil
import subprocess
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness import BIN, ROOT, Command, ours, run_once, scratch

NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
PROGRAMS = ROOT / "tests" / "programs"


@dataclass(frozen=True)
class Workshop:
    """A folder that any user can write in, with a copy of our programs."""

    folder: Path

    def build(self, name: str, *flags: str, compiler: str = "cc") -> Path:
        """From tests/programs/NAME.c."""
        source, program = PROGRAMS / f"{name}.c", self.folder / name
        run_once([compiler, "-O2", "-g", "-pthread", *flags, source, "-o", program])
        return program

    def ways(self) -> dict[str, Command]:
        """What to put before a command."""
        user: Command = NOBODY if os.geteuid() == 0 else []
        denied: Command = [self.folder / "sandbox", "perf_event_open", *user]
        root: dict[str, Command] = {"root": []} if user else {}
        return {**root, "user": user, "denied": denied}

    def recorder(self, way: str, *flags: str) -> Command:
        """What to put before a command to record it."""
        output = self.folder / f"{way}.svg"
        program = self.folder / "bin" / "flamegraph"
        return [*self.ways()[way], program, "-q", *flags, "-o", output, "--"]

    def stacks(self, way: str) -> Counter[str]:
        """Of the last recording in that way."""
        command: Command = [ours("stackcollapse"), "-q", self.folder / f"{way}.svg"]
        lines = subprocess.check_output(command, text=True, errors="replace").splitlines()
        return Counter({line.rsplit(" ", 1)[0]: int(line.rsplit(" ", 1)[1]) for line in lines})


def weight_with(stacks: Counter[str], word: str) -> int:
    return sum(weight for stack, weight in stacks.items() if word in stack)


@contextmanager
def workshop() -> Iterator[Workshop]:
    with scratch() as folder:
        folder.chmod(0o777)
        for part in [BIN, *BIN.parent.glob("lib*/")]:
            shutil.copytree(part, folder / part.name, symlinks=True)
        made = Workshop(folder)
        made.build("sandbox")
        yield made
