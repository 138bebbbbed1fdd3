"""The part of `make test-arm64` that CI runs. The guest is emulated, so nothing here is timed."""

import pytest

from support import arm64, kernel
from support.isolation import on_cpus
from support.kernel import Timeline


def test_a_cpu_split_is_recovered_and_reads_the_same_on_the_host(rig):
    arm64.check_cpu_split(rig, runtime=10)


def test_wakers_and_faults_are_known(braid, workloads):
    players = workloads.native("ping_pong", 40, 3000, wrap=on_cpus(1))
    toucher = workloads.native("touch_pages", "fresh", 32)
    recorder = braid.start_recording("-p", players.pid, "-p", toucher.pid, *kernel.SCHED)
    played, touched = players.run(), toucher.run()
    players.run()  # A thread that was joined may still wait for the CPU, to finish its exit.
    timeline = Timeline(braid, recorder.stop())
    kernel.check_ping_pong(timeline, played, rounds=40)
    stalls = timeline.during(touched, "Stall", Kind=kernel.MINOR_FAULT, pid=toucher.pid)
    assert 0.95 < sum(stall["Count"] for stall in stalls) / touched["minor"] < 1.01


@pytest.mark.on_host
def test_a_trace_of_the_host_reads_the_same_on_arm64(rig):
    workload = rig.workloads.command("Gcs", count=3, live_mb=8)
    trace = rig.braid.record("--profile", "gc-collect,sched,cpu-sampling", "--", *workload)
    arm64.assert_reads_the_same(rig, trace)
