"""What the agent survives, and what it leaves behind."""

import signal
from pathlib import Path

import pytest

from support import paths
from support.agent import Agent, descriptors, rule
from support.isolation import after, namespaces
from support.process import wait_until

pytestmark = pytest.mark.mostly_waits

ANY_PAUSE = {"gc_pause": {"longer_than": "0s"}}


@pytest.fixture
def group(cgroups):
    return cgroups.create()


def test_a_stop_saves_the_pending_snapshot_and_ends_every_session(rig, group):
    workload = rig.workloads.start("Gcs", wrap=group.wrap)
    workload.run(count=1)
    workload.run("Numbered", count=1)
    before = descriptors(workload.pid)
    rules = [
        rule("late", ANY_PAUSE, {"snapshot": {"after": "110s"}}),
        rule("more", ANY_PAUSE, {"enable": {"providers": "Braid-Numbered", "for": "1h"}}),
    ]
    agent = Agent(rig, group, flight_recorder={"session": "stream"}, rules=rules)
    for restarts in range(2):
        workload.run("Gcs", count=1)
        agent.wait(lambda: workload.run("Numbered", count=0)["enabled"], "the firing")
        agent.stop()
        assert len(agent.artifacts("late")) == restarts + 1
        wait_until(lambda: descriptors(workload.pid) == before, "the sessions to end")
        agent.start()
    assert len(agent.get("/artifacts")) == 2


def test_sigkill_leaves_the_target_running_and_the_next_agent_cleans_up(rig, group):
    workload = rig.workloads.start("Gcs", wrap=group.wrap)
    workload.run(count=1)
    before = descriptors(workload.pid)
    agent = Agent(rig, group, flight_recorder={"session": "stream"})
    with agent.open("/trace?profile=GcCollect&durationSeconds=600"):
        assert list(agent.output.iterdir())
        agent.process.signal(signal.SIGKILL)
        agent.process.wait()
    assert not agent.artifacts()
    # A runtime notices that its reader is gone when it next has something to write.
    wait_until(lambda: workload.run(count=1) and descriptors(workload.pid) == before, "no session")
    agent.start()
    assert not list(agent.output.iterdir())
    workload.run(count=3)
    assert len(rig.braid.events(agent.snapshot(), event="GC/Start")) == 3


def test_two_agents_cannot_share_a_directory(rig, group):
    agent = Agent(rig, group)
    second = rig.braid.run("agent", "--config", agent.config_file, code=1)
    assert "another agent" in second.stderr


def test_a_full_disk_fails_the_snapshot_and_not_the_recording(rig, group):
    workload = rig.workloads.start("Gcs", wrap=group.wrap)
    disk = rig.scratch / "disk"
    disk.mkdir()
    small = namespaces(mount=True) + after(f"mount -t tmpfs -o size=2m tmpfs {disk}")
    rules = [rule("pause", ANY_PAUSE, "snapshot")]
    agent = Agent(rig, group, wrap=small, output={"directory": str(disk)}, rules=rules)
    agent.output = Path(f"/proc/{agent.process.pid}/root{disk}")
    (agent.output / "filler").write_bytes(bytes(2 << 20))

    workload.run(count=1)
    agent.process.expect("snapshot .* failed: .*No space left", stderr=True)
    assert b"No space left" in agent.request("/snapshot", status=500).body
    agent.wait(lambda: [path.name for path in agent.output.iterdir()] == ["filler"], "no drafts")
    (agent.output / "filler").unlink()
    agent.wait(lambda: agent.get("/collectionrules/pause")["state"] == "Running", "the rule")
    workload.run(count=1)
    path, _ = agent.wait_for_artifact("pause")
    assert len(rig.braid.events(path, event="GC/Start")) == 2
    assert (
        ".partial"
        not in rig.processes.run("ls", "-l", f"/proc/{agent.process.pid}/fd", code=None).stdout
    )


def test_1000_short_lived_processes_leave_nothing_behind(rig, group):
    counter = {"counter": {"name": "cpu-usage", "above": 1000}}
    agent = Agent(
        rig,
        group,
        # Samples would fill the caches of symbols, which have bounds of their own, by chance.
        flight_recorder={"max_size": "256KiB", "frequency": 0},
        rules=[rule("start", "process_start", "snapshot"), rule("busy", counter, "snapshot")],
    )
    pid = agent.process.pid

    def churn(count: int) -> None:
        """NativeAOT programs start in milliseconds. Half end at once, half once attached."""
        loop = 'for i in $(seq 25); do "$0" </dev/null >/dev/null & done; wait'
        program = paths.artifact("aot") / "Small"
        for _ in range(count // 50):
            batch = [rig.workloads.small("aot", wrap=group.wrap, wait=False) for _ in range(25)]
            rig.processes.run(
                "sh", "-c", loop, program, wrap=group.wrap, env={"TMPDIR": rig.scratch}
            )
            agent.wait(lambda: len(agent.get("/processes")) == 25, "them to be attached")
            for workload in batch:
                workload.close()
        agent.wait_for_processes(0)

    def held() -> tuple[int, int]:
        return descriptors(pid), len(list(Path(f"/proc/{pid}/task").iterdir()))

    fresh = held()
    churn(200)
    warm = agent.metric("process_heap_bytes")
    churn(800)
    # The namer keeps the few files that the processes had mapped.
    agent.wait(lambda: held()[0] <= fresh[0] + 8 and held()[1] <= fresh[1], f"{fresh} again")
    agent.wait(lambda: agent.metric("process_heap_bytes") < warm + (1 << 20), f"{warm} bytes")
    assert not [name for name, labels, _ in agent.metrics() if "process" in labels]
    assert agent.fired("start") == 5
    agent.stop()


def test_a_stalled_agent_cannot_get_a_target_killed_by_its_buffers(rig, group):
    memory = rig.cgroups.create("memory")
    group = memory if memory.version == 2 else group
    workload = rig.workloads.start(wrap=group.wrap + memory.wrap)
    workload.run("Numbered", count=1)
    memory.limit_memory(memory.memory_used() + (48 << 20))
    more = {"enable": {"providers": "Braid-Numbered", "for": "1h"}}
    agent = Agent(rig, group, rules=[rule("more", ANY_PAUSE, more)])
    workload.run("Gcs", count=1)
    agent.wait(lambda: workload.run("Numbered", count=0)["enabled"], "the firing")
    body = {"providers": [{"name": "Braid-Numbered"}], "bufferSizeInMB": 1024}
    with agent.open("/trace?durationSeconds=600", "POST", body=body):
        agent.process.signal(signal.SIGSTOP)
        workload.run("Numbered", count=500_000)  # About 50 MB in each session.
        agent.process.signal(signal.SIGCONT)
    # A gap shows at the first event that finds room again.
    agent.wait(
        lambda: workload.run("Numbered", count=1) and agent.metric("braid_lost_events_total"),
        "the loss to be counted",
    )
    workload.quit()


@pytest.mark.unsanitized(reason="it caps braid's memory")
def test_a_heap_too_large_for_the_agent_fails_the_dump_and_not_the_agent(rig, group):
    rig.workloads.start("Heap", nodes=2_000_000, wrap=group.wrap)
    own = rig.cgroups.create("memory")
    agent = Agent(rig, group, wrap=own.wrap)
    agent.wait_for_processes(1)
    own.limit_memory(own.memory_used() + (56 << 20))
    assert b"does not fit" in agent.request("/gcdump", status=500).body
    agent.snapshot()
    agent.stop()
