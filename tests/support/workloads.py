"""Starts the programs of tests/workloads."""

import json
import tempfile
from pathlib import Path

from support import paths
from support.process import TIMEOUT, Process, Processes, innermost

SERVER_GC = {"DOTNET_gcServer": "1", "DOTNET_GCDynamicAdaptationMode": "0"}


def _words(options: dict) -> list[str]:
    return [f"{name}={value}" for name, value in options.items()]


def result_in(output: str) -> dict:
    """The last result in the output of a workload that braid launched."""
    lines = [line for line in output.splitlines() if line.startswith("done {")]
    assert lines, f"the workload did not finish:\n{output}"
    return json.loads(lines[-1].removeprefix("done "))


class Workload(Process):
    """`pid` is the program's own as the test sees it, also when `wrap` gave it a PID namespace."""

    ready: dict
    tmpdir: Path

    def hear(self, word: str, timeout: float = TIMEOUT) -> dict:
        """Waits for a line "WORD JSON"."""
        return json.loads(self.expect(f"^{word} ", timeout=timeout).partition(" ")[2])

    def wait_until_ready(self) -> None:
        self.ready = self.hear("ready")
        self.pid = innermost(self.pid)

    def go(self, scenario: str = "", **options) -> None:
        """Starts the first scenario, or another, and does not wait."""
        self.send(" ".join(["go", scenario, *_words(options)]))

    def result(self, timeout: float = TIMEOUT) -> dict:
        return self.hear("done", timeout)

    def run(self, scenario: str = "", **options) -> dict:
        self.go(scenario, **options)
        return self.result()

    def stop(self) -> dict:
        """Ends the scenario that runs."""
        self.send("stop")
        return self.result()

    def quit(self) -> None:
        """Ends the process, and checks that it was still healthy."""
        self.send("quit")
        assert self.wait() == 0, self.describe()


class Workloads:
    def __init__(self, processes: Processes, directory: Path):
        self._processes = processes
        self._directory = directory

    def command(self, scenario: str, *, runtime: int = 10, controlled=False, **options) -> list:
        """The command that runs a scenario once, for `braid record -- COMMAND`."""
        program = [paths.dotnet(runtime), paths.artifact("workload") / "Workload.dll"]
        return [*program, *(["--controlled"] if controlled else []), scenario, *_words(options)]

    def start(self, scenario="Idle", *, runtime=10, env=None, wrap=(), wait=True, **options):
        """Starts a scenario, which then waits for go() or run()."""
        command = self.command(scenario, runtime=runtime, controlled=True, **options)
        return self.start_program(*command, env=env, wrap=wrap, wait=wait)

    def web(self, **options) -> Workload:
        """The ASP.NET Core service; its address is ready["url"]."""
        return self.start_program(paths.dotnet(), paths.artifact("web") / "Web.dll", **options)

    def shop(self, *arguments, runtime: int = 10, **options) -> Workload:
        """The service with problems; its address is ready["url"]."""
        program = [paths.dotnet(runtime), paths.artifact("shop") / "Shop.dll"]
        return self.start_program(*program, *arguments, **options)

    def small(self, kind: str, **options) -> Workload:
        """`kind` is "aot", "single-file" or "composite"."""
        return self.start_program(paths.artifact(kind) / "Small", **options)

    def on_musl(self, program: str, *arguments, **options) -> Workload:
        """`program` is "Workload" or "Web", with the .NET 10 that Alpine has."""
        built = paths.artifact("musl")
        env = {"LD_LIBRARY_PATH": built / "lib"}
        return self.start_program(built / program.lower() / program, *arguments, env=env, **options)

    def native(self, name: str, *arguments, **options) -> Workload:
        return self.start_program(paths.native(name), *arguments, **options)

    def start_program(self, *command, env=None, wrap=(), wait=True) -> Workload:
        """Starts a program with a TMPDIR of its own, and waits for its "ready JSON"."""
        tmpdir = Path(tempfile.mkdtemp(prefix="t", dir=self._directory))
        tmpdir.chmod(0o1777)
        env = {"TMPDIR": tmpdir} | (env or {})
        workload = self._processes.adopt(Workload(command, env=env, wrap=wrap, cwd=tmpdir))
        workload.tmpdir = Path(env["TMPDIR"])
        if wait:
            workload.wait_until_ready()
        return workload
