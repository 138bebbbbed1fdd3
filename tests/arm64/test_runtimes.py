"""What users come for, on each runtime for arm64."""

import time

import pytest

from support import arm64, gcdump, pauses, stacks, store
from support.isolation import on_cpus
from support.measure import cpu_seconds
from support.process import wait_until
from support.store import Store

pytestmark = pytest.mark.parametrize("runtime", [8, 10])


def wait_until_idle(pid: int) -> None:
    """Under emulation the start of a session keeps both sides busy for seconds."""

    def is_idle() -> bool:
        before = cpu_seconds(pid)
        time.sleep(1)
        return cpu_seconds(pid) - before < 0.2

    wait_until(is_idle, "the rundown to end")


def test_a_cpu_split_is_recovered(rig, runtime):
    arm64.check_cpu_split(rig, runtime)


def test_a_throttled_pause_has_its_cause(rig, runtime):
    pauses.check_throttled(rig, "--rundown", "none", runtime=runtime, env=arm64.NO_TIERS)


def test_a_late_thread_is_named_with_its_method(rig, runtime):
    # It has a CPU to itself, or it would truly be waiting for that.
    wrap = pauses.favoured(rig).wrap + on_cpus(pauses.SECOND_CPU)
    # Emulated, the first traced GC works for 50 ms, which the late thread must far outlast.
    late = {"late_cpu": pauses.FIRST_CPU, "megabytes": 1024}
    workload = rig.workloads.start(
        "Straggler", runtime=runtime, env=arm64.NO_TIERS, wrap=wrap, **late
    )
    workload.run(count=1)
    options = ["--profile", "gc-collect,sched,cpu-sampling", "--frequency", 99, *arm64.ROOMY_RING]
    recorder = rig.braid.start_recording("-p", workload.pid, *options)
    wait_until_idle(workload.pid)
    workload.run()
    found, _ = pauses.split(rig.braid.json_lines("gc", recorder.stop()))
    for pause in pauses.assert_verdict(found, "straggler"):
        assert "(late) in Workloads.Straggler.FillMemory" in pause["sentence"]


def test_slow_requests_have_their_causes(rig, runtime):
    wrap = pauses.favoured(rig).wrap
    service = Store(rig, runtime, arguments=("--threads", "8"), env=arm64.NO_TIERS, wrap=wrap)
    options = ["--profile", "requests", "--frequency", 49, *arm64.ROOMY_RING]
    recorder = rig.braid.start_recording("-p", service.pid, *options)
    # The first requests that are traced wait for the compiler, and the collector falls behind.
    for path in ("/sleep/300", "/compute/1"):
        service.call(path, 5, 5)
    wait_until_idle(service.pid)
    wait_until_idle(recorder.pid)
    warm_ns = time.monotonic_ns()
    service.call("/sleep/3000", 10, 5)
    service.call("/compute/1000", 10)
    service.get("/empty")
    trace = recorder.stop()
    requests = [each for each in store.read(rig, trace)[0] if each["start_ns"] > warm_ns]
    store.assert_explained(requests, "/sleep/{id}", "blocked", "Store.Timers.Nap")
    store.assert_explained(requests, "/compute/{id}", "cpu", "Store.Prices.Compute")
    samples = [each for each in stacks.samples(rig.braid, trace) if each["time_ns"] > warm_ns]
    assert stacks.whole_share(samples) >= 0.99, stacks.cut_at(samples)
    arm64.assert_reads_the_same(rig, trace, ["requests", "--json"], ["gc"])


def test_a_heap_dump_has_every_object(rig, runtime):
    workload = rig.workloads.start("Heap", runtime=runtime, nodes=5000)
    # An emulated runtime takes longer over its first session than `gcdump` waits.
    rig.braid.start_recording("-p", workload.pid, "--profile", "gc-collect").stop()
    file = rig.scratch / "heap.gcdump"
    rig.braid.run("gcdump", "-p", workload.pid, "-o", file)
    graph = gcdump.Graph(file)
    nodes = graph.nodes_named("Workloads.HeapNode")
    assert len(nodes) == 5000
    assert set(nodes) <= graph.reachable()
