import os
import re
import signal
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from kit import NOBODY, ROOT, compile_program, need, public_folder, public_programs

os.environ.pop("DEBUGINFOD_URLS", None)
# OpenSSL, below libdebuginfod, keeps a block for the thread of a download. The list of what was
# overlooked would pass for a message of ours.
(public_folder() / "leaks").write_text("leak:libcrypto\n")
os.environ.setdefault("LSAN_OPTIONS", f"print_suppressions=0:suppressions={public_folder()}/leaks")

# nohup and a shell's `&` start us with signals ignored, and the tested programs would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
for number in (signal.SIGHUP, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2):
    signal.signal(number, signal.SIG_DFL)
signal.pthread_sigmask(signal.SIG_SETMASK, [])


def pytest_addoption(parser):
    parser.addoption(
        "--listed-skips", action="store_true", help="fail on skips not in allowed-skips.txt"
    )


def refuse_unlisted_skip(report, config):
    if not report.skipped or not config.getoption("--listed-skips"):
        return
    reason = report.longrepr[2].removeprefix("Skipped: ")
    lines = (ROOT / "tests" / "allowed-skips.txt").read_text().splitlines()
    if not any(re.fullmatch(line, reason) for line in lines if line and line[0] != "#"):
        report.outcome = "failed"
        report.longrepr = f"skipped for a reason that allowed-skips.txt does not list: {reason}"


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    refuse_unlisted_skip((yield).get_result(), item.config)


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report(collector):
    refuse_unlisted_skip((yield).get_result(), collector.config)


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
