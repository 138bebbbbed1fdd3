"""Names of managed code. ReadyToRun's are held against what the runtime calls the same code."""

import bisect
import re
from collections import defaultdict

import pytest

from support import names, paths, rundown, stacks
from support.measure import cpu_seconds

pytestmark = pytest.mark.mostly_waits


def start(workloads, kind, env):
    if kind == "web":
        return workloads.web(env=env)
    if kind in ("single-file", "composite"):
        return workloads.small(kind, env=env)
    workload = workloads.start("Demo", runtime=int(kind), seconds=0.01, env=env)
    workload.run()
    return workload


@pytest.mark.parametrize("kind", [*map(str, paths.RUNTIMES), "web", "single-file", "composite"])
def test_every_precompiled_method_is_named_as_in_the_rundown(braid, workloads, scratch, kind):
    methods, places = rundown.check_names(braid, scratch, lambda env: start(workloads, kind, env))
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
