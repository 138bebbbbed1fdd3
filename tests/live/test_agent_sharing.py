"""One process never costs another its history or its snapshot."""

import re
import signal
import time
from pathlib import Path

import pytest

from support.agent import Agent, rule, summary_of

ANY_PAUSE = {"gc_pause": {"longer_than": "0s"}}
ONCE_EACH = {"count": 1, "scope": "process"}
FOR_EVER = 2_000_000_000
MIB = 1 << 20
RUNTIME = "Microsoft-Windows-DotNETRuntime"


@pytest.fixture
def group(cgroups):
    return cgroups.create()


def start_storm(rig, group):
    storm = rig.workloads.start("Gcs", wrap=group.wrap)
    storm.go(count=FOR_EVER, generation=0)
    return storm


def wait_for_overflow(agent, size: int, times: int) -> None:
    """Until GCs have filled a ring of that size so many times. Each takes over 600 bytes."""
    wanted = times * size / 600
    agent.wait(lambda: agent.metric("braid_gc_collections_total") > wanted, "the ring to overflow")


def gc_numbers(rig, path, pid: int) -> list[int]:
    starts = rig.braid.events(path, "-p", pid, "--event", "GC/Start")
    return [start["fields"]["Count"] for start in starts]


def test_a_pause_keeps_its_history_beside_a_storm_and_a_stopped_process(rig, group, traceevent):
    quiet = rig.workloads.start("Gcs", live_mb=100, wrap=group.wrap)
    stopped = rig.workloads.start(wrap=group.wrap)
    agent = Agent(rig, group, flight_recorder={"max_size": "4MiB"})
    agent.wait_for_processes(2)
    history = quiet.run(count=3)
    start_storm(rig, group)
    stopped.signal(signal.SIGSTOP)
    wait_for_overflow(agent, 4 * MIB, 3)
    agent.reload(rule("long", {"gc_pause": {"longer_than": "10ms"}}, "snapshot", limit=ONCE_EACH))

    cause = quiet.run(count=1)
    paused = time.monotonic()
    path, summary = agent.wait_for_artifact(f"long_{quiet.pid}")
    assert time.monotonic() - paused < 6
    assert gc_numbers(rig, path, quiet.pid) == list(range(history["first"], cause["last"] + 1))
    assert summary["holds_cause"]
    assert not [gap for gap in summary["missing"] if gap["source"].startswith("flight_recorder")]
    assert f"snapshot of pid {quiet.pid}" not in agent.process.stderr
    pauses = rig.braid.json_lines("gc", path, "-p", quiet.pid)
    (pause,) = [pause for pause in pauses if pause.get("gc") == cause["last"]]
    assert pause["verdict"] != "unknown"
    assert agent.metric("braid_flight_recorder_bytes") <= 4 * MIB + MIB // 2
    assert len([gc for gc in traceevent.read(path)["gcs"] if gc["pid"] == quiet.pid]) >= 4


def test_a_flood_keeps_its_own_cause_and_says_what_it_lacks(rig, group):
    flood = rig.workloads.start("Numbered", wrap=group.wrap)
    recorder = {"max_size": "2MiB", "providers": "Braid-Numbered"}
    rules = [rule("pause", ANY_PAUSE, {"snapshot": {"after": "100s"}}, limit={"count": 1})]
    agent = Agent(rig, group, flight_recorder=recorder, rules=rules)
    agent.wait(lambda: flood.run(count=0)["enabled"], "the session")
    # The runtime adds events of its own, as whenever its finalizer thread wakes.
    witness = rig.braid.start_recording("-p", flood.pid, "--providers", f"{RUNTIME}:0x1:4")
    before = flood.run(count=5000)["count"]
    cause = flood.run("Gcs", count=1)
    produced = before + flood.run(count=300_000, per_second=100_000)["count"]
    agent.wait(lambda: agent.fired("pause"), "the firing")
    agent.snapshot()  # It waits for the recording to catch up.
    counted = agent.metric("braid_lost_events_total", source="flight_recorder")
    assert agent.metric("braid_flight_recorder_bytes") > 1.5 * MIB, "alone, it has the whole ring"
    agent.stop()

    (path,) = agent.artifacts("pause")
    summary = summary_of(path)
    assert cause["last"] in gc_numbers(rig, path, flood.pid) and summary["holds_cause"]
    numbers = [e["fields"]["number"] for e in rig.braid.events(path, event="Number")]
    assert numbers[:before] == list(range(before)) and numbers[-1] == produced - 1
    (gap,) = [gap for gap in summary["missing"] if gap["source"] == "flight_recorder"]
    assert gap["reason"] == "over_share" and 0 < counted <= gap["events"]

    def runtime_events_in_the_gap(trace) -> int:
        events = rig.braid.events(trace, "--provider", RUNTIME)
        return sum(gap["from_ns"] <= event["time_ns"] <= gap["to_ns"] for event in events)

    recorded = len(numbers) + runtime_events_in_the_gap(path)
    assert recorded + gap["events"] == produced + runtime_events_in_the_gap(witness.stop())
    assert re.search(f"warning: the snapshot of pid {flood.pid} .* lacks", agent.process.stderr)


@pytest.mark.unsanitized(reason="it measures braid's memory")
def test_24_snapshots_under_a_storm_stay_within_the_bound(rig, group):
    size = 32 * MIB
    agent = Agent(rig, group, output={"compress": True})
    storm = start_storm(rig, group)
    wait_for_overflow(agent, size, 1)
    agent.reload(
        *(
            rule(f"r{n}", ANY_PAUSE, {"snapshot": {"after": f"{n * 200}ms"}}, limit={"count": 1})
            for n in range(24)
        )
    )
    agent.wait(lambda: len(agent.artifacts()) == 24, "the snapshots")
    status = Path(f"/proc/{agent.process.pid}/status").read_text()
    peak = int(status.partition("VmHWM:")[2].split()[0]) << 10
    print(f"peak: {peak / MIB:.1f} MiB")
    # 32 MiB below the documented bound, which is also for an agent that has fallen behind.
    assert peak <= 2 * size + 64 * MIB
    storm.close()
    assert all(summary_of(path)["holds_cause"] for path in agent.artifacts())
    last = agent.artifacts("r23")[0]
    assert summary_of(last)["cause"]["pause"]["gc"] in gc_numbers(rig, last, storm.pid)


def test_a_slow_action_for_one_process_delays_no_snapshot_of_another(rig, group):
    first, second = (rig.workloads.start("Gcs", wrap=group.wrap) for _ in range(2))
    trace = {"trace": {"profile": "gc-collect", "for": "10m"}}
    agent = Agent(rig, group, max_operations=1, rules=[rule("both", ANY_PAUSE, trace, "snapshot")])
    agent.wait_for_processes(2)
    first.run(count=1)
    agent.wait(lambda: "Running" in [o["status"] for o in agent.get("/operations")], "the trace")
    cause = second.run(count=1)
    path, summary = agent.wait_for_artifact(f"both_{second.pid}")
    assert summary["action"] == "snapshot" and cause["last"] in gc_numbers(rig, path, second.pid)
    with agent.open(f"/trace?pid={first.pid}&profile=GcCollect&durationSeconds=600"):
        agent.request(f"/gcdump?pid={first.pid}", status=429)
        agent.snapshot()
