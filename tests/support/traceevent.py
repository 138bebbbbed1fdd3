"""Microsoft's TraceEvent as the outside reader. docs/testing.md lists the keys of a result."""

import json
import shutil
import subprocess

from support import bridge, paths


def run_checker(options: list[str], files: list[str]) -> list[dict]:
    if bridge.connected():
        copies = [str(shutil.copyfile(file, bridge.new_path(".nettrace"))) for file in files]
        return bridge.call("run_checker", options, copies)
    command = [paths.dotnet(), paths.artifact("checker") / "Checker.dll", *options, *files]
    output = subprocess.check_output(command, timeout=600)
    return [json.loads(line) for line in output.splitlines()]


def read_all(files, *, select=(), thread_time=False, speed=False, check=True) -> list[dict]:
    """Reads several files for the price of one start of .NET."""
    options = [word for selection in select for word in ("--select", selection)]
    options += ["--thread-time"] * thread_time + ["--speed"] * speed
    results = run_checker(options, [str(file) for file in files])
    for file, result in zip(files, results, strict=True):
        assert not (check and "error" in result), f"TraceEvent refused {file}: {result['error']}"
    return results


def read(file, **options) -> dict:
    return read_all([file], **options)[0]
