"""A user's machine, on which a page's commands run as they are written.

It has namespaces of its own: its service has the pid 1234, every port is free, `braid ps` and
--all find nothing else, and /usr/local, /var/lib and /run start empty.
"""

import contextlib
import os
import re
import shutil
import signal
import time
from pathlib import Path

from support import guide, paths
from support.isolation import NOBODY, after, as_user, namespaces
from support.process import Process, children, innermost, wait_until

SERVICE_PID = 1234
OWN_LOOPBACK = namespaces(net=True) + after("busybox ip link set lo up")
STARTED = r"braid: recording|Forwarding from"
TIMEOUT = 300
GLANCE = 0.3  # Seconds, for a recording of which the page shows nothing.


class Machine:
    """A recording gets Ctrl-C after `seconds`; without them, only one that would never end."""

    def __init__(self, rig, archive: Path, seconds: float | None, own_network: bool = True):
        self.rig = rig
        self.seconds = seconds
        self.before = {}  # What to call before the first command that has the key in it.
        self.aliases = {}  # What the page shows in the place of a name that the test made up.
        self.others = []  # The programs that are not the service.
        self.home = rig.scratch / "home"
        self.home.mkdir()
        os.chown(self.home, NOBODY, NOBODY)
        shutil.copy(archive, self.home)
        self.env = {"HOME": self.home, "no_proxy": "*", "COLUMNS": 100}
        self.env["PATH"] = f"/usr/local/bin:/usr/bin:/bin:{paths.cache()}/tools"
        self.env["DOTNET_ROOT"] = paths.dotnet().parent
        self.user = as_user()
        setup = "for d in /usr/local /var/lib /run; do mount -t tmpfs -o mode=755 tmpfs $d; done"
        wrap = OWN_LOOPBACK * own_network + namespaces(pid=True, mount=True)
        wrap += after(f"{setup}; echo up")
        first = rig.processes.start("sleep", "infinity", wrap=wrap)
        first.expect("up")
        self.wrap = ["nsenter", "--target", innermost(first.pid), "--pid", "--mount", "--net"]

    def start_program(self, *command, wrap=(), is_the_service: bool = True):
        wrap = [*wrap, *self.wrap, *after('cd "$TMPDIR"')]
        if not is_the_service:
            self.others.append(self.rig.workloads.start_program(*command, wrap=wrap))
            return self.others[-1]
        # A new thread of theirs would take the pid.
        for other in self.others:
            os.kill(other.pid, signal.SIGSTOP)
        last = f"echo {SERVICE_PID - 1} > /proc/sys/kernel/ns_last_pid"  # Of this namespace.
        self.rig.processes.run("sh", "-c", last, wrap=self.wrap)
        service = self.rig.workloads.start_program(*command, wrap=wrap)
        for other in self.others:
            # nsenter stops itself with its child, and continues it in turn.
            os.kill(other.popen.pid, signal.SIGCONT)
            os.kill(other.pid, signal.SIGCONT)
        return service

    def get(self, url: str) -> None:
        self.rig.processes.run("curl", "-fsS", url, wrap=self.wrap, env=self.env)

    def load(self, url: str, connections: int = 1, pause_ms: int = 0) -> None:
        script = self.rig.scratch / f"pause{pause_ms}.lua"
        script.write_text(f"function delay() return {pause_ms} end")
        command = ["wrk", "-t1", f"-c{connections}", "-d1h", "-s", script, url]
        self.rig.processes.start(*command, wrap=self.wrap)

    def follow(self, steps: list[guide.Command]) -> None:
        for step in steps:
            for words in [words for words in self.before if words in step.line]:
                self.before.pop(words)()
            output = self._run(step)
            for pattern, alias in self.aliases.items():
                output = re.sub(pattern, alias, output)
            guide.check(step, output)

    def wait_for_output(self, line: str, pattern: str) -> None:
        wait_until(lambda: re.search(pattern, self._run(guide.Command(line)), re.S), pattern)

    def _run(self, step: guide.Command) -> str:
        """Returns all that it printed."""
        if assignment := re.match(r"([A-Z]+)=", step.line):
            process = self._start(f'set -e; {step.line}; printf %s "${assignment[1]}"')
            assert process.wait(TIMEOUT) == 0, process.describe()
            self.env[assignment[1]] = process.stdout
            return process.stderr
        process = self._start(step.line)
        wait_until(
            lambda: re.search(STARTED, process.stderr + process.stdout) or not process.alive,
            step.line,
            TIMEOUT,
        )
        if step.line.endswith(" &"):
            assert process.alive, process.describe()
            return process.stderr
        if "braid counters" in step.line:  # They come only once the process has settled.
            wait_until(lambda: not guide.missing_lines(step, process.stdout), step.line)
        if process.alive and (seconds := self._patience(step)):
            interrupt(process, seconds)
        assert process.wait(TIMEOUT) == 0, process.describe()
        return process.stderr + process.stdout

    def _start(self, line: str) -> Process:
        """As root after `sudo`, and else as an ordinary user."""
        user = [] if line.startswith("sudo ") else self.user
        script = line.removeprefix("sudo ").removesuffix(" &")
        script = f"exec {script}" if script.startswith("braid ") else script  # It gets Ctrl-C.
        shell = ["env", "-C", self.home, "bash", "-o", "pipefail", "-c", script]
        process = self.rig.processes.start(*shell, wrap=self.wrap + user, env=self.env)
        process.close_input()
        return process

    def _patience(self, step: guide.Command) -> float | None:
        if not self.seconds:
            return None if re.search("--duration|braid report", step.line) else 10
        is_read = step.shown or re.search(r"(-o|--save) app\.nettrace", step.line)
        return self.seconds if is_read and "braid counters" not in step.line else GLANCE


def interrupt(process: Process, seconds: float) -> None:
    """Presses Ctrl-C after so long."""
    end = time.monotonic() + seconds
    wait_until(lambda: time.monotonic() > end or not process.alive)
    with contextlib.suppress(ProcessLookupError, FileNotFoundError):
        for pid in children(process.pid) if process.alive else []:
            os.kill(pid, signal.SIGINT)
