"""A process in trouble keeps its events, and does not hold up the rules of others."""

import signal
import statistics
import time

import pytest

from support.agent import Agent, rule
from support.shop import EVERY_CASE

SMALL_GENERATION = {"DOTNET_GCgen0size": "400000"}
LONG_PAUSE = rule("pause", {"gc_pause": {"longer_than": "30ms"}}, "snapshot")


def gc_numbers(braid, trace, pid: int) -> set[int]:
    rows = braid.json_lines("gc", trace)
    pauses = [row for row in rows if row["type"] == "pause" and row["pid"] == pid]
    return {row.get(key) for row in pauses for key in ("gc", "ephemeral_gc")}


def late(info: dict) -> list[dict]:
    return [loss for loss in info["losses"] if loss["reason"] == "late"]


@pytest.mark.parametrize("runtime", [8, 10] if EVERY_CASE else [10])
def test_nothing_of_many_threads_on_full_cpus_is_late(braid, workloads, runtime):
    workload = workloads.start("Overflow", runtime=runtime, env=SMALL_GENERATION)
    recorder = braid.start_recording("-p", workload.pid)
    result = workload.run(threads=64, seconds=4)
    trace = recorder.stop()

    assert late(braid.info(trace)) == []
    gcs = set(range(result["first"], result["last"] + 1))
    assert gcs and gcs <= gc_numbers(braid, trace, workload.pid)


def test_nothing_is_late_in_a_storm_that_began_before_the_recording(braid, workloads):
    workload = workloads.start("Overflow", env=SMALL_GENERATION)
    workload.go(threads=128, seconds=4)
    workload.hear("grown")
    recorder = braid.start_recording("-p", workload.pid)
    workload.result()
    info = braid.info(recorder.stop())
    assert info["events"] > 1000 and late(info) == []


@pytest.mark.mostly_waits
def test_the_agent_waits_for_a_starved_process_while_no_other_needs_it(rig):
    group, quota = rig.cgroups.create(), rig.cgroups.create("cpu")
    agent = Agent(rig, group, rules=[LONG_PAUSE])
    starved = rig.workloads.start("Gcs", wrap=group.wrap)
    rig.workloads.start("Idle", wrap=group.wrap)
    agent.wait_for_processes(2)
    starved.go(count=10**9, generation=0, sleep_ms=1)
    quota.add(starved.pid)
    quota.limit_cpu(1000, 1_000_000)
    time.sleep(4)
    quota.limit_cpu(1_000_000, 1_000_000)
    count = starved.stop()["gcs"]

    agent.wait(lambda: agent.metric("braid_gc_collections_total") >= count, "every GC")
    assert agent.metric("braid_lost_events_total", reason="late") == 0


TROUBLES = [("frozen",), ("throttled", "flooding", "flooding")]
if EVERY_CASE:
    TROUBLES += [("stopped",), ("throttled",)]


@pytest.mark.at_full_speed
@pytest.mark.parametrize("troubles", TROUBLES, ids="+".join)
def test_processes_in_trouble_delay_no_rule_of_another_by_two_seconds(rig, troubles):
    group, quota = rig.cgroups.create(), rig.cgroups.create("cpu")
    own = group.child("troubled")
    troubled = [rig.workloads.start("Gcs", wrap=own.wrap) for _ in troubles]
    others = [rig.workloads.start("Gcs", live_mb=200, count=1, wrap=group.wrap) for _ in range(3)]
    agent = Agent(rig, group, rules=[LONG_PAUSE | {"limit": {"count": 2, "scope": "process"}}])
    agent.wait_for_processes(len(troubled) + len(others))

    def seconds_to_snapshot(healthy) -> float:
        before = len(agent.artifacts(f"pause_{healthy.pid}"))
        healthy.run()
        start = time.monotonic()
        agent.wait(lambda: len(agent.artifacts(f"pause_{healthy.pid}")) > before, "a snapshot")
        return time.monotonic() - start

    # Each depends on where its pause falls between two rounds of a quiet agent.
    undisturbed = statistics.median(map(seconds_to_snapshot, others))
    for workload, trouble in zip(troubled, troubles, strict=True):
        workload.go(count=10**9, generation=0, sleep_ms=0 if trouble == "flooding" else 1)
        time.sleep(0.3)
        if trouble == "stopped":
            workload.signal(signal.SIGSTOP)
        elif trouble == "frozen":
            own.freeze()
        elif trouble == "throttled":
            quota.add(workload.pid)
            quota.limit_cpu(1000, 1_000_000)
    time.sleep(3)
    disturbed = seconds_to_snapshot(others[0])
    quota.limit_cpu(1_000_000, 1_000_000)
    print(f"{undisturbed:.2f} s undisturbed, and {disturbed:.2f} s beside {troubles}")
    assert disturbed < undisturbed + 2
