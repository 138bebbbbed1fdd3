"""Context switches, throttling and memory stalls, against the kernel's own accounts."""

import contextlib
import itertools
import os
import re
import signal
from pathlib import Path

import pytest

from support import kernel, paths
from support.isolation import container, namespaces, on_cpus
from support.kernel import EITHER_WAY, MS, SCHED, Timeline, record_run, without
from support.process import wait_until


@EITHER_WAY
def test_each_switch_has_its_wait_and_its_waker(braid, workloads, denied):
    workload = workloads.native("ping_pong", 100, 1000, wrap=on_cpus(1) + container())
    recorder = braid.start_recording("-p", workload.pid, *SCHED, wrap=without(*denied))
    result = workload.run()
    workload.run()  # A thread that was joined may still wait for the CPU, to finish its exit.
    timeline = Timeline(braid, recorder.stop())
    outer = {e["LocalThreadId"]: e["tid"] for e in timeline.of("ThreadStart", pid=workload.pid)}
    result |= {name: outer[result[name]] for name in ("ping", "pong")}
    kernel.check_ping_pong(timeline, result, rounds=100)


@EITHER_WAY
def test_whoever_holds_the_cpu_is_named_before_use(braid, workloads, denied):
    rivals = {workloads.native("spin", wrap=on_cpus(1)).pid for _ in range(2)}
    workload = workloads.native("burn", 60, wrap=on_cpus(1))
    timeline, result = record_run(braid, workload, wrap=without(*denied))

    assert [p["pid"] for p in timeline.processes] == [workload.pid]
    assert rivals <= {e["pid"] for e in timeline.of("Process", Name="spin", Bystander=1)}
    named = {0, workload.pid}
    for event in timeline.events:
        if event["event"] == "ThreadName":
            named.add(event["tid"])
        elif event["event"] in ("Switch", "cswitch"):
            assert {event["tid"], event["PreviousThreadId"]} <= named
    # It was runnable throughout, so no switch on its CPU is missing.
    chain = [e for e in timeline.switches() if result["start_ns"] < e["time_ns"] < result["end_ns"]]
    assert rivals <= {e["tid"] for e in chain}
    gaps = [a for a, b in itertools.pairwise(chain) if b["PreviousThreadId"] != a["tid"]]
    # The kernels of some hosted machines run no tracing program while their pid 1 has the CPU.
    assert [a for a in gaps if a["pid"] != 1] == []


def test_a_sleeping_target_brings_no_switches_of_others(braid, workloads):
    sleeper = workloads.native("burn", 1)
    other = workloads.native("ping_pong", 1000)
    recorder = braid.start_recording("-p", sleeper.pid, *SCHED)
    other.run()
    assert Timeline(braid, recorder.stop()).switches() == []


@EITHER_WAY
def test_a_collector_in_a_pid_namespace_uses_its_ids(braid, workloads, denied):
    workloads.native("spin", wrap=on_cpus(1))
    command = [*on_cpus(1), paths.native("burn"), 40]
    wrap = namespaces(pid=True) + without(*denied)
    timeline = Timeline(braid, braid.record(*SCHED, "--", *command, input="go\n", wrap=wrap))
    (target,) = timeline.processes
    assert target["pid"] < 20
    assert timeline.of("cswitch", tid=target["pid"], PreviousThreadId=kernel.STRANGER)
    assert all(e["pid"] < 100 or e["pid"] == kernel.STRANGER for e in timeline.events)
    assert kernel.DEAD in {
        e["PreviousState"] for e in timeline.switches() if e["PreviousThreadId"] == target["pid"]
    }


def test_with_tiny_rings_each_switch_is_recorded_or_counted(braid, workloads):
    workload = workloads.native("ping_pong", 10_000, wrap=on_cpus(1))
    timeline, result = record_run(braid, workload, "--ring-size", "4KiB")
    lost = sum(e["Count"] for e in timeline.of("Loss", Source="sched"))
    assert lost > 1000
    # The rest are switches to others, and their names.
    assert result["switches"] <= len(timeline.switches()) + lost < result["switches"] * 1.5


@pytest.mark.parametrize("on_parent", [False, True], ids=["own", "parent"])
def test_throttling_agrees_with_cpu_stat(braid, workloads, cgroups, on_parent):
    throttled = kernel.Throttled(workloads, cgroups, on_parent=on_parent)
    throttled.check(record_run(braid, throttled)[0])


def test_waiting_for_a_cpu_under_an_ample_quota_is_not_throttling(braid, workloads, cgroups):
    group = cgroups.create("cpu")
    group.limit_cpu(200_000)
    workloads.native("spin", wrap=on_cpus(1))
    timeline, _ = record_run(braid, workloads.native("burn", 40, wrap=group.wrap + on_cpus(1)))
    assert sum(e["ReadyNs"] for e in timeline.of("cswitch")) > 5 * MS
    assert timeline.of("Throttle") == []


def test_minor_faults_are_counted_and_timed(braid, workloads):
    timeline, result = record_run(braid, workloads.native("touch_pages", "fresh", 64))
    stalls = timeline.during(result, "Stall", Kind=kernel.MINOR_FAULT)
    assert 0.98 < sum(e["Count"] for e in stalls) / result["minor"] < 1.01
    assert timeline.stalled_ns(result, kernel.MINOR_FAULT) > 0.4 * result["cpu_ns"]
    waited = sum(
        e["ReadyNs"] for e in timeline.during(result, "cswitch") if e["time_ns"] < result["end_ns"]
    )
    assert (
        timeline.stalled_ns(result, *range(4)) < result["end_ns"] - result["start_ns"] - waited + MS
    )
    assert all(e["DurationNs"] <= e["SpanNs"] for e in stalls)


def test_a_fault_that_ends_in_a_signal_is_no_lasting_stall(braid, workloads):
    timeline, result = record_run(braid, workloads.native("touch_pages", "signal", 100))
    assert timeline.stalled_ns(result, *range(4)) < 20 * MS


def test_a_stopped_or_frozen_thread_is_told_from_a_sleeping_one(braid, workloads, cgroups):
    group = cgroups.create()
    stopped, frozen = workloads.native("spin"), workloads.native("spin", wrap=group.wrap)
    recorder = braid.start_recording("-p", stopped.pid, "-p", frozen.pid, *SCHED)
    stopped.signal(signal.SIGSTOP)
    group.freeze()
    wait_until(lambda: "frozen 1" in group.read("cgroup.events"))
    wait_until(lambda: "T (stopped)" in Path(f"/proc/{stopped.pid}/status").read_text())
    switches = Timeline(braid, recorder.stop()).switches()
    left_stopped = {e["PreviousThreadId"] for e in switches if e["PreviousState"] == kernel.STOPPED}
    assert {stopped.pid, frozen.pid} <= left_stopped


def test_a_full_table_of_threads_is_a_counted_loss_and_empties_again(braid, workloads):
    table = max(16384, 2048 * (os.cpu_count() or 1))
    crowd = workloads.native("many_threads", table + 500)
    after = workloads.native("ping_pong", 100, 1000, wrap=on_cpus(1))
    targets = ["-p", crowd.pid, "-p", after.pid]
    recorder = braid.start_recording(*targets, *SCHED, "--ring-size", "32MiB")
    crowd.run()
    crowd.quit()
    result = after.run()
    trace = recorder.stop()

    losses = [event["fields"] for event in braid.events(trace, "--event", "Loss")]
    assert {(loss["Source"], loss["Reason"]) for loss in losses} == {("sched", "too_many_threads")}
    assert sum(loss["Count"] for loss in losses) >= 500
    switches = [e for e in braid.events(trace, "-p", after.pid) if e["tid"] == result["pong"]]
    assert sum(e["fields"].get("WakerThreadId") == result["ping"] for e in switches) >= 70


def test_no_map_allocates_while_a_program_runs(braid, workloads):
    """An allocation under the run queue's lock freezes some kernels, but only now and then."""
    hash_map, array, per_cpu_array, ring, no_prealloc = 1, 2, 6, 27, 1
    target = workloads.native("burn", 1)
    recorder = braid.start_recording("-p", target.pid, "--profile", "cpu-sampling,thread-time")
    maps = []
    for path in Path(f"/proc/{recorder.pid}/fdinfo").iterdir():
        with contextlib.suppress(FileNotFoundError):
            maps += re.findall(r"map_type:\s+(\d+).*map_flags:\s+(\w+)", path.read_text(), re.S)
    recorder.stop()
    array_of_rings = 12  # Only where several threads unwind.
    assert {int(kind) for kind, _ in maps} - {array_of_rings} == {
        hash_map,
        array,
        per_cpu_array,
        ring,
    }
    assert not any(int(flags, 16) & no_prealloc for _, flags in maps)
