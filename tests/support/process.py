"""Child processes that a test can talk to, and that never outlive it."""

import contextlib
import os
import re
import signal
import subprocess
import threading
import time
from collections.abc import Callable
from pathlib import Path

from support.paths import IN_GUEST

# Only a test that fails waits this long.
TIMEOUT = 300 if IN_GUEST else 90


def wait_until(condition: Callable, what: str = "a condition", timeout: float = TIMEOUT):
    """Polls `condition` and returns its first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what}")
        time.sleep(0.1 if IN_GUEST else 0.02)
    return value


def children(pid: int) -> list[int]:
    """The children that the main thread of `pid` started."""
    listing = Path(f"/proc/{pid}/task/{pid}/children")
    if listing.exists():
        return [int(child) for child in listing.read_text().split()]
    found = []  # The kernel lacks CONFIG_PROC_CHILDREN.
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            if int(stat.read_bytes().rpartition(b")")[2].split()[1]) == pid:
                found.append(int(stat.parent.name))
    return found


def _inherited() -> dict[str, str]:
    """The environment, without what would lead a program to the cluster or cloud that runs us."""
    outside = ("KUBERNETES_", "KUBECONFIG", "NODE_NAME", "AWS_")
    return {name: value for name, value in os.environ.items() if not name.startswith(outside)}


class Output:
    """Drains one pipe on a thread, so that the child never blocks on it."""

    def __init__(self, pipe):
        self.data = bytearray()
        self._matched_to = 0
        self._ended = pipe is None
        self._changed = threading.Condition()
        if pipe:
            threading.Thread(target=self._drain, args=[pipe], daemon=True).start()

    def _drain(self, pipe) -> None:
        with pipe:
            while not self._ended:
                try:
                    chunk = os.read(pipe.fileno(), 1 << 16)
                except OSError:  # That is how a terminal ends.
                    chunk = b""
                with self._changed:
                    self.data += chunk
                    self._ended = not chunk
                    self._changed.notify_all()

    @property
    def text(self) -> str:
        with self._changed:
            return self.data.decode(errors="replace")

    def next_line(self, pattern: str, timeout: float) -> str | None:
        """The next line that matches, or None at the end of the output or of the time."""
        deadline = time.monotonic() + timeout
        with self._changed:
            while True:
                while (end := self.data.find(b"\n", self._matched_to)) >= 0:
                    line = self.data[self._matched_to : end].decode(errors="replace")
                    self._matched_to = end + 1
                    if re.search(pattern, line):
                        return line
                if self._ended or not self._changed.wait(deadline - time.monotonic()):
                    return None

    def wait_for_end(self, timeout: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._ended, timeout)


class Process:
    """A child in a session of its own. `wrap` is a command prefix: see support.isolation."""

    def __init__(self, command, *, wrap=(), env=None, **popen_options):
        self.command = [str(word) for word in [*wrap, *command]]
        pipes = {name: subprocess.PIPE for name in ("stdin", "stdout", "stderr")}
        self.popen = subprocess.Popen(
            self.command,
            env=_inherited() | {name: str(value) for name, value in (env or {}).items()},
            start_new_session=True,
            **(pipes | popen_options),
        )
        self.pid = self.popen.pid
        self.out = Output(self.popen.stdout)
        self.err = Output(self.popen.stderr)

    @property
    def stdout(self) -> str:
        return self.out.text

    @property
    def stderr(self) -> str:
        return self.err.text

    @property
    def returncode(self) -> int | None:
        return self.popen.poll()

    @property
    def alive(self) -> bool:
        return self.returncode is None

    def describe(self) -> str:
        return (
            f"{' '.join(self.command)}\nexit code: {self.returncode}\n"
            f"standard output:\n{self.stdout[-2000:]}\nstandard error:\n{self.stderr[-4000:]}"
        )

    def send(self, line: str) -> None:
        self.popen.stdin.write(f"{line}\n".encode())
        self.popen.stdin.flush()

    def close_input(self) -> None:
        if self.popen.stdin:
            with contextlib.suppress(BrokenPipeError):
                self.popen.stdin.close()

    def expect(self, pattern: str, *, stderr: bool = False, timeout: float = TIMEOUT) -> str:
        """Waits for a line, after the last one returned, in which the expression is found."""
        line = (self.err if stderr else self.out).next_line(pattern, timeout)
        assert line is not None, f"no line with {pattern!r} came from {self.describe()}"
        return line

    def signal(self, number: int) -> None:
        if self.alive:
            os.kill(self.pid, number)

    def wait(self, timeout: float = TIMEOUT) -> int:
        try:
            code = self.popen.wait(timeout)
        except subprocess.TimeoutExpired:
            raise AssertionError(f"still running after {timeout} s: {self.describe()}") from None
        # A descendant may keep the pipes open.
        self.out.wait_for_end(5)
        self.err.wait_for_end(1)
        return code

    def close(self) -> None:
        """Kills the child and what is left of its process group."""
        # The id of a group is not reused while the group has members, so a process that has
        # it after ours was reaped is a stranger.
        if self.alive or not Path(f"/proc/{self.popen.pid}").exists():
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.popen.pid, signal.SIGKILL)
        self.close_input()
        self.popen.wait()


def innermost(pid: int) -> int:
    """Skips the forking wrappers around a program which is known to be running."""
    while Path(f"/proc/{pid}/comm").read_text() in ("unshare\n", "time\n"):
        (pid,) = children(pid)
    return pid


class Processes:
    """Starts processes, and ends them all when closed."""

    def __init__(self):
        self._started = []

    def adopt(self, process):
        self._started.append(process)
        return process

    def start(self, *command, **options) -> Process:
        return self.adopt(Process(command, **options))

    def run(self, *command, code: int | None = 0, input=b"", timeout=TIMEOUT, **options) -> Process:
        """Runs a command to its end, and checks its exit code unless `code` is None."""
        process = self.start(*command, **options)
        if input:
            with contextlib.suppress(BrokenPipeError):
                process.popen.stdin.write(input.encode() if isinstance(input, str) else input)
        process.close_input()
        actual = process.wait(timeout)
        assert code in (None, actual), f"expected exit code {code} from {process.describe()}"
        return process

    def complaints(self) -> str:
        """What the last few wrote to standard error."""
        noisy = [process for process in self._started if process.stderr][-8:]
        return "\n".join(f"{' '.join(p.command)}\n{p.stderr[-1500:]}" for p in noisy)

    def close(self) -> None:
        while self._started:
            self._started.pop().close()
