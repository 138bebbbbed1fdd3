"""Asks for names: of places in files, and of the samples in a trace."""

import functools
import json
import subprocess
from pathlib import Path

from support import paths

SAMPLING = ("--profile", "cpu-sampling")


@functools.cache
def _tool() -> Path:
    if paths.IN_ARM64_GUEST:
        return paths.ARM64_BRAID.with_name("name_offsets")
    subprocess.run(["make", "-s", "build/tools/name_offsets"], cwd=paths.ROOT, check=True)
    return paths.ROOT / "build/tools/name_offsets"


def at_offsets(places: list[tuple[int, Path | str]], *options) -> list[tuple[int, int, str] | None]:
    """For each (offset, file): the start, size and "assembly!name" of the function there."""
    questions = "".join(f"{offset} {path}\n" for offset, path in places)
    answers = subprocess.check_output([_tool(), *options], input=questions, text=True).splitlines()
    rows = [answer.split(" ", 2) for answer in answers]
    return [(int(row[0]), int(row[1]), row[2]) if len(row) == 3 else None for row in rows]


def report(braid, trace, *options, **run_options) -> dict:
    return json.loads(braid.run("report", "--json", trace, *options, **run_options).stdout)


def hot_methods(braid, trace) -> list[dict]:
    """The methods that were running in some sample."""
    return [method for method in report(braid, trace)["cpu"]["methods"] if method["self_ns"]]


def tell(workload, *lines: str) -> None:
    """Has the workload run_code carry out each line."""
    for line in lines:
        workload.send(line)
        workload.result()
