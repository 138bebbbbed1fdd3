"""Our buffers inside targets: they fit under its limit, and the GC's events have their own."""

import signal

import pytest

from support.agent import Agent, rule
from support.diagnostics import CLR, counted_gcs, gc_numbers, session_threads

MIB = 1 << 20
SMALL_GEN0 = {"DOTNET_GCgen0size": "400000"}
EXCEPTION = {"event": {"provider": f"{CLR}:0x8000:4", "name": "Exception/Start"}}


def test_a_target_that_has_grown_lives_through_a_flood(rig):
    memory = rig.cgroups.create("memory")
    group = memory if memory.version == 2 else rig.cgroups.create()
    memory.limit_memory(512 * MIB)
    workload = rig.workloads.start("Overflow", env=SMALL_GEN0, wrap=group.wrap + memory.wrap)
    agent = Agent(rig, group, rules=[rule("exceptions", EXCEPTION, "snapshot")])
    agent.wait(lambda: workload.run("Throwing", seconds=0.01) and agent.fired("exceptions"), "it")

    agent.process.signal(signal.SIGSTOP)
    workload.run(grow_mb=400, seconds=3)
    agent.process.signal(signal.SIGCONT)
    workload.run(seconds=2)
    agent.wait(lambda: agent.metric("braid_lost_events_total", reason="buffer_full"), "the loss")
    workload.quit()


def test_targets_share_the_limit_of_an_ancestor_whatever_is_asked_for(braid, workloads, cgroups):
    pod = cgroups.create("memory")
    pod.limit_memory(512 * MIB)
    started = [
        workloads.start("Overflow", runtime=version, env=SMALL_GEN0, wrap=pod.child(name).wrap)
        for name, version in [("a", 10), ("b", 8), ("c", 10), ("d", 8)]
    ]
    targets = [word for workload in started for word in ("-p", workload.pid)]
    recorder = braid.start_recording(*targets, "--clrevents", "gc+exception", "--buffersize", 256)
    recorder.signal(signal.SIGSTOP)
    grow_mb = (512 - 80 - pod.memory_used() // MIB) // len(started)
    for workload in started:
        workload.go(grow_mb=grow_mb, threads=4, seconds=3)
    for workload in started:
        workload.result()
    recorder.signal(signal.SIGCONT)
    assert braid.info(recorder.stop())["lost"] > 0
    assert "leaves no safe room" in recorder.stderr
    for workload in started:
        workload.quit()


@pytest.mark.parametrize(("runtime", "level"), [(8, 4), (8, 5), (10, 5)])
def test_every_gc_survives_a_flood_that_overflows_its_buffer(braid, workloads, runtime, level):
    workload = workloads.start("Overflow", runtime=runtime)
    options = ["--providers", f"{CLR}:0x8001:{level}", "--session", "stream", "--buffersize", 1]
    recorder = braid.start_recording("-p", workload.pid, *options)
    counted = workload.run(threads=4, seconds=1.5, gcs=20)
    trace = recorder.stop()
    assert braid.info(trace)["lost"] > 0
    assert gc_numbers(braid, trace) == counted_gcs(counted)
    assert len(braid.events(trace, event="GC/Stop")) == len(counted_gcs(counted))
    assert session_threads(workload.pid) == 0
