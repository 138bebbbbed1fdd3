"""Leaks memory in a workload, and checks what `braid memory` says."""

import json
import re
import shutil
from pathlib import Path

from support import paths

MIB = 1 << 20
OWNERS = {"gc_heap", "native_heap", "runtime", "stacks", "files", "other"}
WORKSTATION, SERVER = {"DOTNET_gcServer": "0"}, {"DOTNET_gcServer": "1"}
GCS = [(10, WORKSTATION), (8, SERVER), (10, SERVER), (8, WORKSTATION)]
# By the option `how` of the scenario Growth: the owner, and the method.
LEAKS = {
    "hglobal": ("native_heap", "Workloads.Growth.LeakHGlobal"),
    "library": ("native_heap", "Workloads.Growth.LeakThroughLibrary"),
    "file": ("files", "Workloads.Growth.LeakFileView"),
    "managed": ("gc_heap", "Workloads.Growth.LeakObjects"),
}


def resident(pid: int) -> int:
    found = re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    assert found
    return int(found[1]) * 1024


def start_leaker(rig, how: str, *, mb: int = 200, runtime: int = 10, **options):
    library = shutil.copy(paths.native("picture"), rig.scratch / "libpicture.so")
    file_mb = mb if how == "file" else 0
    return rig.workloads.start(
        "Growth", runtime=runtime, how=how, mb=mb, file_mb=file_mb, library=library, **options
    )


def watch(rig, workload, command: str = "memory", **options) -> dict:
    """What the command says of one run of the workload's scenario."""
    watcher = rig.braid.start(command, "-p", workload.pid, "--duration", "1h", "--json")
    workload.run(**options)
    watcher.stop()
    return json.loads(watcher.stdout)


def look(rig, pid: int) -> dict:
    """What `braid memory` says, which must agree with the kernel's own count."""
    before = resident(pid)
    (told,) = rig.braid.json_lines("memory", "-p", pid)
    after = resident(pid)
    owners = told["owners_bytes"]
    assert set(owners) == OWNERS
    assert sum(owners.values()) == told["resident_bytes"]
    assert 0.98 * min(before, after) <= told["resident_bytes"] <= 1.02 * max(before, after)
    assert owners["other"] <= 0.1 * told["resident_bytes"]
    assert told["growth"] is None
    return told


def assert_leaked(told: dict, how: str, size: int = 200 * MIB) -> None:
    owner, method = LEAKS[how]
    growth = told["growth"]
    shown = json.dumps(growth, indent=1)
    assert 0.95 * size <= growth["owners_bytes"][owner] <= 1.1 * size, shown
    assert all(growth["owners_bytes"][other] < size / 10 for other in OWNERS - {owner}), shown
    first = growth["methods"][0]
    assert (first["name"], first["owner"]) == (method, owner), shown
    assert 0.75 * size <= first["bytes"] <= 1.1 * size, shown
