"""Names of managed code. ReadyToRun's are held against what the runtime calls the same code."""

import bisect
import re
from collections import defaultdict
from pathlib import Path

import pytest

from support import names, paths, stacks
from support.measure import cpu_seconds

pytestmark = pytest.mark.mostly_waits

RUNDOWN = "Microsoft-Windows-DotNETRuntimeRundown"


def file_mappings(pid: int) -> list[tuple[range, int, str]]:
    rows = [line.split(maxsplit=5) for line in Path(f"/proc/{pid}/maps").read_text().splitlines()]
    return [
        (range(*(int(end, 16) for end in row[0].split("-"))), int(row[2], 16), row[5])
        for row in rows
        if "x" in row[1] and len(row) == 6 and Path(row[5]).is_file()
    ]


def start(workloads, kind, env):
    if kind == "web":
        return workloads.web(env=env)
    if kind in ("single-file", "composite"):
        return workloads.small(kind, env=env)
    workload = workloads.start("Demo", runtime=int(kind), seconds=0.01, env=env)
    workload.run()
    return workload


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


@pytest.mark.parametrize("kind", [*map(str, paths.RUNTIMES), "web", "single-file", "composite"])
def test_every_precompiled_method_is_named_as_in_the_rundown(braid, workloads, scratch, kind):
    trace = scratch / "own.nettrace"
    env = {
        "DOTNET_EnableEventPipe": 1,
        "DOTNET_EventPipeOutputPath": trace,
        "DOTNET_EventPipeConfig": "Microsoft-Windows-DotNETRuntime:1:4",
    }
    workload = start(workloads, kind, env)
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

    if kind == "10":  # A token leads to the method's line.
        tokens = [int(ours[2]) for ours in names.at_offsets(places, "--tokens")]
        assert all(ours in (0, m[4]) for ours, m in zip(tokens, methods, strict=True))
        assert tokens.count(0) < 0.1 * len(tokens)


def work(workload, seconds: float) -> None:
    goal = cpu_seconds(workload.pid) + seconds
    while cpu_seconds(workload.pid) < goal:
        workload.run()


def test_precompiled_frames_need_no_rundown(braid, workloads):
    workload = workloads.start("Demo", seconds=0.1, env={"DOTNET_TieredCompilation": 0})
    workload.run(seconds=0.01)
    recorder = braid.start_recording(*names.SAMPLING, "--rundown", "none", "-p", workload.pid)
    work(workload, 2.5)  # The method below takes 0.7% of the time: some 17 samples.
    methods = names.report(braid, recorder.stop())["cpu"]["methods"]
    own = [method for method in methods if method["module"].startswith("System.Private.CoreLib")]
    named = sum(method["total_ns"] for method in own if method["kind"] == "managed")
    assert named >= 0.95 * sum(method["total_ns"] for method in own)
    assert any("DefaultInterpolatedStringHandler" in method["name"] for method in own)


def test_native_aot_methods_have_their_symbols(braid, workloads):
    program = workloads.small("aot")
    recorder = braid.start_recording(*names.SAMPLING, "-p", program.pid)
    work(program, 0.2)
    methods = names.report(braid, recorder.stop())["cpu"]["methods"]
    own = [method for method in methods if method["module"] == "Small"]
    assert any(method["name"].startswith("Small_Program___Main") for method in own)
    assert any(method["name"].startswith("WKS::gc_heap::") for method in own)


@pytest.mark.parametrize(("runtime", "collectible"), [(6, False), (10, False), (10, True)])
def test_unloaded_code_keeps_its_name_and_passes_it_to_no_other(
    braid, workloads, runtime, collectible
):
    workload = workloads.start("Transient", runtime=runtime, collectible=collectible)
    recorder = braid.start_recording(*names.SAMPLING, "-p", workload.pid)
    result = workload.run()
    assert result["unloaded"] >= 10
    samples = stacks.samples(braid, recorder.stop())
    assert stacks.whole_share(samples) >= 0.99, stacks.cut_at(samples)

    rounds_at = defaultdict(list)
    for sample in samples:
        if found := re.search(r"Round(\d+)\(", "".join(stacks.names(sample)[:1])):
            assert int(found[1]) == bisect.bisect(result["ends_ns"], sample["time_ns"])
            assert "Transient.Call(" in stacks.names(sample)[1]
            rounds_at[stacks.user_frames(sample)[0]["address"]].append(found[1])
    called = [s for s in samples if "Transient.Call(" in "".join(stacks.names(s)[1:2])]
    assert sum(map(len, rounds_at.values())) >= 0.97 * len(called) > 50
    assert collectible or any(len(set(rounds)) > 1 for rounds in rounds_at.values())
