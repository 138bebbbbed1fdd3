"""A pytest plugin that runs the tests of tests/guest in one boot of scripts/guest.

The pytest on the host collects them. A second one in the guest runs them and hands its reports
back through the shared folder, so selection, -x and the summary work as for any other test.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from support import bridge, paths, traceevent
from support.process import Process

TESTS = paths.ROOT / "tests"
HOST_FUNCTIONS = {
    "artifact": lambda name: str(paths.artifact(name)),
    "run_checker": traceevent.run_checker,
}


def _belongs_in_guest(item) -> bool:
    return item.path.is_relative_to(TESTS / "guest")


class Guest:
    def __init__(self, session):
        self.config = session.config
        self.share = Path(tempfile.mkdtemp(prefix="braid-share.", dir="/var/tmp"))
        self.reports = open(self.share / "reports", "a+")
        self.reports.seek(0)
        self.unread = ""
        tests = [str(TESTS / item.nodeid) for item in session.items if _belongs_in_guest(item)]
        environment = [f"BRAID_BRIDGE={self.share}", f"BRAID={paths.BRAID}"]
        environment += ["PYTEST_DISABLE_PLUGIN_AUTOLOAD=1"]
        command = [paths.ROOT / "scripts/guest", "--share", self.share, "env", *environment]
        command += [sys.executable, "-m", "pytest", "-q", "--no-summary", *tests]
        self.qemu = Process(command, stdin=subprocess.DEVNULL, cwd=paths.ROOT)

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
        shutil.rmtree(self.share)


class OnHost:
    guest = None

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item):
        if not _belongs_in_guest(item):
            return None
        self.guest = self.guest or Guest(item.session)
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
    if not paths.IN_GUEST:
        config.pluginmanager.register(OnHost())
    elif bridge.connected():
        config.pluginmanager.register(InGuest(config))
