"""What users come for, on each runtime for arm64."""

import pytest

from support import arm64, gcdump, pauses, stacks, store
from support.store import Store

pytestmark = pytest.mark.parametrize("runtime", [8, 10])


def test_a_cpu_split_is_recovered(rig, runtime):
    arm64.check_cpu_split(rig, runtime)


def test_a_throttled_pause_has_its_cause(rig, runtime):
    pauses.check_throttled(rig, runtime=runtime)


def test_a_late_thread_is_named_with_its_method(rig, runtime):
    pauses.check_straggler(rig, runtime=runtime)


def test_slow_requests_have_their_causes(rig, runtime):
    # Under emulation the background compiler would keep a CPU busy throughout.
    service = Store(rig, runtime, env={"DOTNET_TC_CallCounting": 0})
    for path in ("/sleep/1", "/compute/1"):
        service.call(path, 3)
    options = ["--profile", "requests", "--frequency", 99, *arm64.ROOMY_RING]
    recorder = rig.braid.start_recording("-p", service.pid, *options)
    service.call("/empty", 3)
    for path in ("/sleep/400", "/compute/400"):
        service.call(path, 10)
    service.get("/empty")
    trace = recorder.stop()
    requests, _ = store.read(rig, trace)
    store.assert_explained(requests, "/sleep/{id}", "blocked", "Store.Timers.Nap")
    store.assert_explained(requests, "/compute/{id}", "cpu", "Store.Prices.Compute")
    samples = stacks.samples(rig.braid, trace)
    assert stacks.whole_share(samples) >= 0.99, stacks.cut_at(samples)
    arm64.assert_reads_the_same(rig, trace, ["requests", "--json"])


def test_a_heap_dump_has_every_object(rig, runtime):
    workload = rig.workloads.start("Heap", runtime=runtime, nodes=5000)
    file = rig.scratch / "heap.gcdump"
    rig.braid.run("gcdump", "-p", workload.pid, "-o", file)
    graph = gcdump.Graph(file)
    nodes = graph.nodes_named("Workloads.HeapNode")
    assert len(nodes) == 5000
    assert set(nodes) <= graph.reachable()
