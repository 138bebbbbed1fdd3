"""Reads the stacks of a trace, and makes the load whose stacks are wanted."""

import json
import re
from collections import Counter

from support import paths
from support.measure import cpu_seconds
from support.process import wait_until

KERNEL_START = 0xFFFF_8000_0000_0000
ELF_MODULE = re.compile(r"\.so\b|vdso|^dotnet$|^Web$")

# This and xz run until they are ended.
PYTHON = [
    "/usr/bin/python3",
    "-c",
    "import hashlib, json, re, zlib\n"
    "print('ready {}', flush=True)\n"
    "def nest(n): return sorted(range(3), key=lambda _: nest(n - 1)) and n if n else 0\n"
    "while True:\n"
    "    text = json.dumps([{'key': i, 'value': i / 7} for i in range(2000)])\n"
    "    json.loads(re.sub(r'\\d+\\.', lambda found: found[0], text))\n"
    "    hashlib.sha256(zlib.compress(text.encode()) * 50), nest(6)\n",
]


def xz_command() -> list[str]:
    return ["sh", "-c", "echo 'ready {}'; exec xz --threads=2 -1 </dev/urandom >/dev/null"]


def wrk_command(service, seconds: int) -> list[str]:
    return ["wrk", "-t1", "-c8", f"-d{seconds}s", f"{service.ready['url']}/orders/7"]


def let_run(pid: int, seconds: float) -> None:
    goal = cpu_seconds(pid) + seconds
    wait_until(lambda: cpu_seconds(pid) >= goal, "the target to use CPU time")


def samples(braid, trace, *filters) -> list[dict]:
    return braid.events(trace, *filters, provider="Universal.Events", event="cpu")


def is_whole(event: dict) -> bool:
    return bool(event["stack"]) and not event.get("stack_cut")


def whole_share(events: list[dict]) -> float:
    return sum(map(is_whole, events)) / len(events)


def user_frames(event: dict) -> list[dict]:
    return [frame for frame in event["stack"] if int(frame["address"], 16) < KERNEL_START]


def roots(events: list[dict]) -> set[str]:
    """The addresses at which whole stacks begin. A thread that is exiting has no user frames."""
    return {frame["address"] for e in events if is_whole(e) for frame in user_frames(e)[-1:]}


def names(event: dict) -> list[str]:
    return [frame["name"] or f"{frame['module']}?" for frame in user_frames(event)]


def named_managed_share(events: list[dict]) -> float:
    """Counts every frame as managed that is not in an ELF file, so stubs count as unnamed."""
    frames = [
        frame
        for event in events
        for frame in user_frames(event)
        if not ELF_MODULE.search(frame["module"] or "")
    ]
    return sum(frame["name"] is not None for frame in frames) / len(frames)


def cut_at(events: list[dict]) -> str:
    """For a failure's message: the frames at which stacks most often end early."""
    ends = Counter(json.dumps(event["stack"][-2:]) for event in events if not is_whole(event))
    return "\n".join(f"{count} {frames}" for frames, count in ends.most_common(5))


def private_dotnet(runtime: int) -> tuple[str, list[str]]:
    """Shell commands that copy a runtime and the workload into /tmp, and the program there."""
    home = paths.dotnet(runtime).parent
    copy = (
        f"mkdir -p /tmp/own/shared; cp -rL {home}/dotnet {home}/host /tmp/own; "
        f"cp -rL {home}/shared/Microsoft.NETCore.App /tmp/own/shared; "
        f"cp -r {paths.artifact('workload')} /tmp/own/app"
    )
    return copy, ["/tmp/own/dotnet", "/tmp/own/app/Workload.dll"]
