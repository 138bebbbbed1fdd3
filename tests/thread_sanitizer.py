"""A pytest plugin for `make test-tsan`: any report of ThreadSanitizer fails the run.

Reports go to files, since a test may kill braid, expect it to fail, or never read its messages.
"""

import os
import shutil
import tempfile
from pathlib import Path

import pytest

_directory = Path(tempfile.mkdtemp(prefix="braid-tsan-", dir="/tmp"))


def _take_reports() -> str:
    reports = ""
    for path in sorted(_directory.iterdir()):
        reports += path.read_text(errors="replace")
        path.unlink()
    return reports


def pytest_configure():
    _directory.chmod(0o1777)  # Tests change user.
    # By default it sleeps for a second at exit, which tests would take for a slow stop.
    options = f"log_path={_directory}/report atexit_sleep_ms=0 second_deadlock_stack=1"
    os.environ["TSAN_OPTIONS"] = f"{options} {os.environ.get('TSAN_OPTIONS', '')}"


def pytest_collection_modifyitems(items):
    """A report is no AssertionError, so it still fails such a test."""
    slow = pytest.mark.xfail(raises=AssertionError, reason="the sanitizer slows braid down")
    for item in items:
        if item.get_closest_marker("at_full_speed"):
            item.add_marker(slow)


def pytest_runtest_setup(item):
    if marker := item.get_closest_marker("unsanitized"):
        pytest.skip(marker.kwargs["reason"])


@pytest.fixture(autouse=True)
def _no_reports():
    yield
    if reports := _take_reports():
        pytest.fail(reports, pytrace=False)


def pytest_sessionfinish(session):
    """For what the last fixtures of a wider scope have left."""
    if reports := _take_reports():
        print(f"\n{reports}")
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
    shutil.rmtree(_directory)
