import os
import signal
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from kit import NOBODY, compile_program, need, public_programs

os.environ.pop("DEBUGINFOD_URLS", None)
# Its list of what it overlooked in fontconfig would pass for a message of ours.
os.environ.setdefault("LSAN_OPTIONS", "print_suppressions=0")

# nohup and a shell's `&` start us with signals ignored, and the tested programs would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
for number in (signal.SIGHUP, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2):
    signal.signal(number, signal.SIG_DFL)
signal.pthread_sigmask(signal.SIG_SETMASK, [])


@pytest.fixture
def unprivileged():
    """An ordinary user: `.folder` is writable, and `run(..., **unprivileged.how)` acts as them."""
    prefix = []
    if os.geteuid() == 0:
        need("setpriv")
        prefix = NOBODY
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        how = {"prefix": prefix, "bin_dir": public_programs(), "cwd": folder}
        yield SimpleNamespace(folder=Path(folder), prefix=prefix, how=how)


@pytest.fixture(scope="module")
def layers(tmp_path_factory):
    return compile_program("layers.c", tmp_path_factory.mktemp("layers") / "layers", "-g")
