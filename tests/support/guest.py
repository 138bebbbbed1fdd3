"""A pytest plugin that runs tests/guest, tests/kernels and tests/arm64, in one boot each.

The pytest on the host collects them. A second one in the guest runs them and hands its reports
back through the shared folder, so selection, -x and the summary work as for any other test.
"""

import contextlib
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import pytest

from support import bridge, paths, traceevent
from support.process import Process

TESTS = paths.ROOT / "tests"
ARM64_KERNEL = os.environ.get("BRAID_ARM64_KERNEL", "")  # Moves all three folders to arm64.
KERNEL = f"arm64-{ARM64_KERNEL}" if ARM64_KERNEL else os.environ.get("BRAID_KERNEL", "6.1")
ARM64 = ["--arm64", "--kernel", ARM64_KERNEL or "6.12"]
# The options of scripts/guest, by folder.
MACHINES = {
    "guest": ARM64 if ARM64_KERNEL else [],
    "kernels": ARM64 if ARM64_KERNEL else ["--kernel", KERNEL, "--cpus", "2,maxcpus=128"],
    "arm64": ARM64,
}
HOST_FUNCTIONS = {
    "artifact": lambda name: str(paths.artifact(name)),
    "run_checker": traceevent.run_checker,
    "braid": lambda *words: subprocess.check_output([paths.BRAID, *words], text=True),
}


@contextlib.contextmanager
def share() -> Iterator[Path]:
    """A directory for `command`."""
    with tempfile.TemporaryDirectory(prefix="braid-share.", dir="/var/tmp") as name:
        yield Path(name)


def command(shared: Path, *options: str) -> list:
    return [paths.ROOT / "scripts/guest", "--share", shared, *options]


def assert_no_complaint(log: str) -> None:
    """Fails if a kernel's log reports a bug, a wrong use of locks or a stall."""
    found = re.search(r"WARNING:|BUG:|INFO: |Oops|lock debugging|locking correctness", log)
    if found:
        pytest.fail(log[found.start() :][:12000])


def _machine_of(item) -> str | None:
    folder = item.path.parent.name
    in_guest = item.path.parent.parent == TESTS and not item.get_closest_marker("on_host")
    return folder if in_guest and folder in MACHINES else None


class Guest:
    def __init__(self, session, machine: str):
        self.config = session.config
        self.machine = machine
        self.cleanup = contextlib.ExitStack()
        self.share = self.cleanup.enter_context(share())
        self.reports = open(self.share / "reports", "a+")
        self.reports.seek(0)
        self.unread = ""
        tests = [str(TESTS / item.nodeid) for item in session.items if _machine_of(item) == machine]
        braid = paths.ARM64_BRAID if MACHINES[machine] is ARM64 else paths.BRAID
        environment = [f"BRAID_BRIDGE={self.share}", f"BRAID={braid}"]
        environment += ["PYTEST_DISABLE_PLUGIN_AUTOLOAD=1", f"BRAID_KERNEL={KERNEL}"]
        environment += [f"BRAID_ARM64_KERNEL={ARM64_KERNEL}"]
        words = [*command(self.share, *MACHINES[machine]), "env", *environment]
        words += [sys.executable, "-m", "pytest", "-q", "--no-summary", *tests]
        self.qemu = Process(words, stdin=subprocess.DEVNULL, cwd=paths.ROOT)

    def next_report(self):
        """None once the guest is gone."""
        while True:
            alive = self.qemu.alive
            self.unread += self.reports.readline()
            if self.unread.endswith("\n"):
                data, self.unread = json.loads(self.unread), ""
                if data["outcome"] == "skipped" and isinstance(data["longrepr"], list):
                    data["longrepr"] = tuple(data["longrepr"])
                hook = self.config.hook
                return hook.pytest_report_from_serializable(config=self.config, data=data)
            if not alive:
                return None
            bridge.serve(self.share, HOST_FUNCTIONS)
            time.sleep(0.05)

    def run(self, item) -> None:
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        while report := self.next_report():
            item.ihook.pytest_runtest_logreport(report=report)
            if report.when == "teardown":
                break
        else:
            why = f"the guest ended without running this test:\n{self.qemu.describe()}"
            failure = pytest.TestReport(item.nodeid, item.location, {}, "failed", why, "call")
            item.ihook.pytest_runtest_logreport(report=failure)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)

    def close(self) -> None:
        self.qemu.popen.terminate()  # Lets the script stop QEMU and remove its files.
        self.qemu.wait()
        self.qemu.close()
        self.reports.close()
        self.cleanup.close()


class OnHost:
    guest = None

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item):
        machine = _machine_of(item)
        if not machine:
            return None
        if self.guest and self.guest.machine != machine:
            self.guest.close()
            self.guest = None
        self.guest = self.guest or Guest(item.session, machine)
        self.guest.run(item)
        return True

    def pytest_sessionfinish(self):
        if self.guest:
            self.guest.close()


class InGuest:
    def __init__(self, config):
        self.config = config

    def pytest_runtest_logreport(self, report):
        data = self.config.hook.pytest_report_to_serializable(config=self.config, report=report)
        with open(Path(os.environ["BRAID_BRIDGE"]) / "reports", "a") as reports:
            print(json.dumps(data), file=reports)


def register(config) -> None:
    config.addinivalue_line(
        "markers", "on_host: a test of those folders that is not to run in the guest"
    )
    if not paths.IN_GUEST:
        config.pluginmanager.register(OnHost())
    elif bridge.connected():
        config.pluginmanager.register(InGuest(config))
