"""Lets tests in the guest have slow work done on the host, through files in the shared folder."""

import itertools
import json
import os
import time
from collections.abc import Callable
from pathlib import Path

_numbers = itertools.count()


def connected() -> bool:
    return "BRAID_BRIDGE" in os.environ


def new_path(suffix: str) -> Path:
    """An unused path that is the same in the guest and on the host."""
    return Path(os.environ["BRAID_BRIDGE"]) / f"{os.getpid()}-{next(_numbers)}{suffix}"


def _publish(path: Path, message: object) -> None:
    draft = path.with_suffix(".draft")
    draft.write_text(json.dumps(message))
    draft.rename(path)


def call(function: str, *arguments: object):
    request = new_path(".request")
    reply = request.with_suffix(".reply")
    _publish(request, [function, arguments])
    while not reply.exists():
        time.sleep(0.05)
    failure, result = json.loads(reply.read_text())
    if failure:
        raise RuntimeError(f"{function} failed on the host: {failure}")
    return result


def serve(directory: Path, functions: dict[str, Callable]) -> None:
    """Answers the requests that wait in `directory`."""
    for request in directory.glob("*.request"):
        function, arguments = json.loads(request.read_text())
        request.unlink()
        try:
            reply = [None, functions[function](*arguments)]
        except Exception as failure:  # The guest waits for an answer, whatever went wrong.
            reply = [repr(failure), None]
        _publish(request.with_suffix(".reply"), reply)
