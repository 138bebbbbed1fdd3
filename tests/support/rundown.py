"""Holds the names in ReadyToRun images against what the runtime calls the same code."""

import re
from pathlib import Path

from support import names

RUNDOWN = "Microsoft-Windows-DotNETRuntimeRundown"


def file_mappings(pid: int) -> list[tuple[range, int, str]]:
    rows = [line.split(maxsplit=5) for line in Path(f"/proc/{pid}/maps").read_text().splitlines()]
    return [
        (range(*(int(end, 16) for end in row[0].split("-"))), int(row[2], 16), row[5])
        for row in rows
        if "x" in row[1] and len(row) == 6 and Path(row[5]).is_file()
    ]


def precompiled_methods(braid, trace, mappings) -> list[tuple[str, int, int, str, int]]:
    """The file, offset, size, "assembly!name" and token of the rundown's methods in files."""
    events = braid.events(trace, "--no-stacks", provider=RUNDOWN)
    of_kind = lambda id: [event["fields"] for event in events if event["id"] == id]  # noqa: E731
    assemblies = {m["ModuleID"]: Path(m["ModuleILPath"]).stem for m in of_kind(154)}
    methods = []
    for method in of_kind(144):
        address = int(method["MethodStartAddress"], 16)
        parameters = method["MethodSignature"].partition("  ")[2]
        name = f"{method['MethodNamespace']}.{method['MethodName']}{parameters}"
        name = f"{assemblies[method['ModuleID']]}!{name}"
        for addresses, offset, path in mappings:
            if address in addresses:
                place = address - addresses.start + offset
                methods.append((path, place, method["MethodSize"], name, method["MethodToken"]))
    return sorted(methods)


def check_names(braid, scratch, start) -> tuple[list, list]:
    """`start` takes an environment and gives a workload. Returns the methods and their ends."""
    trace = scratch / "own.nettrace"
    env = {
        "DOTNET_EnableEventPipe": 1,
        "DOTNET_EventPipeOutputPath": trace,
        "DOTNET_EventPipeConfig": "Microsoft-Windows-DotNETRuntime:1:4",
    }
    workload = start(env)
    mappings = file_mappings(workload.pid)
    workload.quit()
    methods = precompiled_methods(braid, trace, mappings)
    assert len(methods) > 500
    assert sum(bool(re.search(r"`\d\[", name)) for *_, name, _ in methods) > 30

    # The last byte of a method that handles exceptions lies in its last handler.
    places = [(offset + size - 1, path) for path, offset, size, *_ in methods]
    found = names.at_offsets(places)
    wrong = [(ours, m[1:4]) for ours, m in zip(found, methods, strict=True) if ours != m[1:4]]
    assert not wrong, f"{len(wrong)} of {len(methods)}: {wrong[:3]}"
    return methods, places
