"""Runs braid as a user would."""

import itertools
import json
import shutil
import signal
from pathlib import Path

from support.paths import BRAID
from support.process import TIMEOUT, Process, Processes, innermost


class Recorder(Process):
    """A braid that runs in the background. `path` is its output file, if it has one."""

    path: Path | None = None

    def wait_until_recording(self) -> None:
        self.expect("braid: recording", stderr=True)
        if self.alive:
            self.pid = innermost(self.pid)

    def stop(self, code: int | None = 0, timeout: float = TIMEOUT) -> Path | None:
        """Sends SIGINT, checks the exit code and returns the output file."""
        self.signal(signal.SIGINT)
        actual = self.wait(timeout)
        assert code in (None, actual), f"expected exit code {code} from {self.describe()}"
        return self.path


class Braid:
    """Keyword options are those of Processes.run: code, input, timeout, wrap, env, cwd."""

    def __init__(self, processes: Processes, directory: Path):
        assert BRAID.exists(), f"{BRAID} is missing: run make"
        self._processes = processes
        self._directory = directory
        self._numbers = itertools.count(1)
        self.path = BRAID

    def public_path(self) -> Path:
        """A copy that any user can run, wherever the checkout is."""
        copy = self._directory / "bin/braid"
        if not copy.exists():
            copy.parent.mkdir(exist_ok=True)
            shutil.copy(BRAID, copy)
        return copy

    def _program(self, options: dict) -> Path:
        options.setdefault("cwd", self._directory)
        return self.public_path() if "setpriv" in options.get("wrap", ()) else BRAID

    def _new_trace(self) -> Path:
        return self._directory / f"trace{next(self._numbers)}.nettrace"

    def run(self, *arguments, **options) -> Process:
        return self._processes.run(self._program(options), *arguments, **options)

    def json_lines(self, command: str, *arguments, **options) -> list[dict]:
        """Runs `braid COMMAND --json ARGUMENTS`, and parses each line."""
        output = self.run(command, "--json", *arguments, **options).out.data
        return [json.loads(line) for line in output.splitlines()]

    def info(self, trace, *arguments, **options) -> dict:
        return json.loads(self.run("info", "--json", trace, *arguments, **options).stdout)

    def events(self, trace, *arguments, provider=None, event=None, **options) -> list[dict]:
        return [
            found
            for found in self.json_lines("events", trace, *arguments, **options)
            if provider in (None, found["provider"]) and event in (None, found["event"])
        ]

    def record(self, *arguments, output=None, **options) -> Path:
        """Runs `braid record -o FILE ARGUMENTS` to its end, and returns FILE."""
        output = output or self._new_trace()
        self.run("record", "-o", output, *arguments, **options)
        return output

    def start(self, *arguments, wait: bool = True, **options) -> Recorder:
        """Starts any command in the background, and waits for "braid: recording"."""
        command = [self._program(options), *arguments]
        recorder = self._processes.adopt(Recorder(command, **options))
        if wait:
            recorder.wait_until_recording()
        return recorder

    def start_recording(self, *arguments, output=None, **options) -> Recorder:
        output = output or self._new_trace()
        recorder = self.start("record", "-o", output, *arguments, **options)
        recorder.path = output
        return recorder
