"""Every condition and every action of the agent, on real runtimes."""

import json
import signal
import stat
import time

import pytest

from support import paths
from support.agent import Agent, descriptors, rule

pytestmark = pytest.mark.mostly_waits

CLR = "Microsoft-Windows-DotNETRuntime"
NUMBERED = {"event": {"provider": "Braid-Numbered", "name": "Number"}}
ANY_PAUSE = {"gc_pause": {"longer_than": "0s"}}
ONCE = {"count": 1}


@pytest.fixture
def group(cgroups):
    return cgroups.create()


def listening(agent, workload) -> None:
    """Waits until a session has the workload's own events on."""
    agent.wait(lambda: workload.run("Numbered", count=0)["enabled"], "the provider to be on")


def test_a_long_pause_saves_what_came_before_it(rig, group, traceevent):
    workload = rig.workloads.start("Gcs", live_mb=150, wrap=group.wrap)
    workload.run("CpuSplit", seconds=0.2)  # Compiled before there is an agent.
    workload.run("Gcs", count=2)  # Else the next small GC has some of that heap to promote.
    long_pause = {"gc_pause": {"longer_than": "15ms"}}
    agent = Agent(
        rig,
        group,
        flight_recorder={"window": "3s", "frequency": 199},
        rules=[
            rule("long", long_pause, {"snapshot": {"after": "300ms"}}, limit=ONCE),
            rule("never", {"gc_pause": {"longer_than": "1h"}}, "snapshot"),
            rule(
                "wrong-verdict",
                {"gc_pause": {"longer_than": "0s", "verdict": "throttled"}},
                "snapshot",
            ),
            rule("wrong-process", ANY_PAUSE, "snapshot", filter={"process": "Other"}),
        ],
    )
    # Long enough for the segments in which the agent learnt the names to have left the ring.
    workload.run("CpuSplit", seconds=4.5)
    counted = workload.run("Gcs", count=2)
    path, summary = agent.wait_for_artifact("long")

    pause = summary["cause"]["pause"]
    assert (summary["rule"], summary["process"]["pid"]) == ("long", workload.pid)
    assert (pause["gc"], pause["generation"]) == (counted["first"], 2)
    assert pause["verdict"] == max(pause["causes_ns"], key=pause["causes_ns"].get)
    assert 1e9 < pause["start_ns"] - summary["from_ns"] < 4e9
    assert summary["to_ns"] >= pause["start_ns"] + pause["duration_ns"] + 300e6
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert stat.S_IMODE(agent.output.stat().st_mode) == 0o700
    read = traceevent.read(path)
    assert counted["first"] in [gc["number"] for gc in read["gcs"]]
    assert any("CpuSplit" in frame for stack in read["cpu_stacks"] for frame in stack["frames"])

    agent.wait(lambda: len(agent.get("/pauses")) >= 2, "both pauses")
    assert agent.artifacts() == [path]
    assert agent.get("/collectionrules/long")["state"] == "Finished"
    assert "wrong-process" not in agent.get(f"/collectionrules?pid={workload.pid}")
    agent.stop()


def test_snapshots_do_not_interrupt_the_recording(rig, group):
    workload = rig.workloads.start("Numbered", wrap=group.wrap)
    agent = Agent(rig, group, flight_recorder={"providers": "Braid-Numbered"})
    workload.go(count=10**9, per_second=5000)
    for _ in range(4):
        agent.snapshot()
    count = workload.stop()["count"]
    events = rig.braid.events(agent.snapshot(), provider="Braid-Numbered", event="Number")
    assert [event["fields"]["number"] for event in events] == list(range(count))


def test_the_ring_keeps_to_its_size_and_the_directory_to_its_quota(rig, group):
    workload = rig.workloads.start("Numbered", wrap=group.wrap)
    agent = Agent(
        rig,
        group,
        flight_recorder={"providers": "Braid-Numbered", "max_size": "256KiB"},
        output={"max_size": "1MiB"},
    )
    (agent.output / "notes.txt").write_text("not the agent's")
    workload.run(count=100_000, per_second=200_000)
    names = [agent.request("/snapshot", "POST", status=201).headers["Location"] for _ in range(7)]
    assert 128 << 10 < agent.metric("braid_flight_recorder_bytes") <= 256 << 10
    kept = [f"http://127.0.0.1:{agent.port}/artifacts/{path.name}" for path in agent.artifacts()]
    assert 1 < len(kept) < len(names) and kept == names[-len(kept) :]
    assert sum(path.stat().st_size for path in agent.output.glob("*Z_*")) <= 1 << 20
    assert len(list(agent.output.iterdir())) == 2 * len(kept) + 1
    events = rig.braid.events(agent.artifacts()[-1], event="Number")
    assert events[0]["fields"]["number"] > 0 and events[-1]["fields"]["number"] == 99_999


def test_conditions_on_collections(rig, group):
    workload = rig.workloads.start("Gcs", runtime=8, wrap=group.wrap)
    agent = Agent(
        rig,
        group,
        rules=[
            rule("gen2", {"gen2_gcs": {"more_than": 2, "within": "1m"}}, "snapshot", limit=ONCE),
            rule(
                "count",
                {"gc_count": {"after": 4}},
                "snapshot",
                limit=ONCE,
                filter={"process": "Workload"},
            ),
            rule(
                "named",
                {"event": {"provider": f"{CLR}:0x1:4", "name": "GC/Start"}},
                "snapshot",
                limit=ONCE,
            ),
        ],
    )
    first = workload.run(count=5, generation=0)["first"]
    last = workload.run(count=3, generation=2)["last"]
    assert agent.wait_for_artifact("count")[1]["cause"]["pause"]["gc"] == first + 3
    assert agent.wait_for_artifact("gen2")[1]["cause"]["pause"]["gc"] == last
    assert agent.wait_for_artifact("named")[1]["cause"]["name"] == "GC/Start"
    starts = rig.braid.events(agent.snapshot(), event="GC/Start")
    assert [start["fields"]["Count"] for start in starts] == list(range(first, last + 1))


def test_conditions_on_events_counters_starts_and_time(rig, group):
    level = {"provider": "Braid-Counters", "name": "level"}
    old = rig.workloads.start(wrap=group.wrap)
    agent = Agent(
        rig,
        group,
        rules=[
            rule("start", "process_start", "snapshot"),
            rule("event", NUMBERED, "snapshot"),
            rule("above", {"counter": level | {"above": 41, "for": "500ms"}}, "snapshot"),
            rule("not-above", {"counter": level | {"above": 42}}, "snapshot"),
            rule(
                "meter",
                {"counter": {"provider": "Braid.Meter", "name": "depth", "below": 8}},
                "snapshot",
            ),
            rule(
                "timed",
                {"schedule": {"every": "1s", "for": "200ms"}},
                {"trace": {"profile": "gc-collect"}},
                limit=ONCE,
            ),
        ],
    )
    started_ns = time.monotonic_ns()
    new = rig.workloads.start("Counters", wrap=group.wrap)
    assert agent.wait_for_artifact("start")[1]["process"]["pid"] == new.pid
    listening(agent, old)
    assert agent.fired("event") == 0
    old.run("Numbered", count=1)
    path, summary = agent.wait_for_artifact("event")
    assert summary["process"]["pid"] == old.pid
    assert len(rig.braid.events(path, event="Number")) == 1
    assert agent.wait_for_artifact("above")[1]["cause"]["value"] == 42
    _, summary = agent.wait_for_artifact("meter")
    assert summary["cause"]["value"] == 7.5
    # Asking a program for counters while it starts can deadlock it.
    assert summary["time_ns"] > started_ns + 5 * 10**9
    assert agent.wait_for_artifact("timed")[1]["action"] == "trace"
    assert (agent.fired("start"), agent.fired("not-above")) == (1, 0)
    agent.stop()


def changes(rig, trace) -> list[str]:
    """The keys of each change of configuration in a trace."""
    found = rig.braid.events(trace, provider="Braid", event="Configuration")
    settings = [json.loads(event["fields"]["Json"]) for event in found]
    return [key for one in settings for key in one.get("change", {}) if key not in ("rule", "pid")]


def test_events_are_turned_on_for_a_while(rig, group):
    workload = rig.workloads.start(wrap=group.wrap)
    more = {"enable": {"providers": "Braid-Numbered", "profile": "gc-verbose", "for": "2s"}}
    agent = Agent(rig, group, rules=[rule("more", ANY_PAUSE, more, "snapshot", limit=ONCE)])
    assert not workload.run("Numbered", count=5)["enabled"]
    first = workload.run("Gcs", count=1)["first"]
    listening(agent, workload)
    workload.run("Numbered", count=5)
    workload.run("Gcs", count=1)
    path, _ = agent.wait_for_artifact("more")
    agent.wait(lambda: not workload.run("Numbered", count=0)["enabled"], "the provider to be off")

    events = rig.braid.events(path)
    assert [e["fields"]["number"] for e in events if e["event"] == "Number"] == [5, 6, 7, 8, 9]
    assert [e["fields"]["Count"] for e in events if e["event"] == "GC/Start"] == [first, first + 1]
    assert list(dict.fromkeys(changes(rig, path))) == ["agent", "enabled", "no_longer_enabled"]


@pytest.mark.parametrize("which", [{}, {"providers": "Braid-Numbered"}], ids=["all", "named"])
def test_events_are_turned_off_for_a_while(rig, group, which):
    workload = rig.workloads.start("Numbered", wrap=group.wrap)
    agent = Agent(
        rig,
        group,
        flight_recorder={"providers": "Braid-Numbered"},
        rules=[rule("less", ANY_PAUSE, {"disable": which | {"for": "1h"}}, limit=ONCE)],
    )
    workload.run(count=1)
    workload.run("Gcs", count=1)
    (operation,) = agent.wait(
        lambda: [found for found in agent.get("/operations") if found["status"] == "Running"],
        "the action",
    )
    if not which:
        agent.wait(lambda: not workload.run("Numbered", count=0)["enabled"], "the session's end")
    workload.run("Numbered", count=1)
    agent.snapshot()  # Once that is whole, the event has come and been dropped.
    agent.request(f"/operations/{operation['operationId']}?stop=true", "DELETE", status=202)
    agent.wait(lambda: agent.get("/collectionrules/less")["state"] == "Finished", "its end")
    listening(agent, workload)
    workload.run("Numbered", count=1)
    trace = agent.snapshot()
    assert [event["fields"]["number"] for event in rig.braid.events(trace, event="Number")] == [
        0,
        2,
    ]
    assert list(dict.fromkeys(changes(rig, trace))) == ["agent", "disabled", "no_longer_disabled"]


def test_traces_and_dumps_are_compressed_and_encrypted(rig, group, traceevent):
    identity = rig.scratch / "identity"
    rig.processes.run("age-keygen", "-o", identity)
    recipient = rig.processes.run("age-keygen", "-y", identity).stdout.strip()
    workload = rig.workloads.start(wrap=group.wrap)
    actions = ["snapshot", {"trace": {"for": "700ms"}}, "gcdump", {"coredump": {"type": "mini"}}]
    agent = Agent(
        rig,
        group,
        allow_memory_dumps=True,
        output={"compress": True, "recipients": [recipient]},
        rules=[rule("all", ANY_PAUSE, *actions)],
    )
    workload.run("Gcs", count=1)
    workload.go("CpuSplit", seconds=60)
    agent.wait(lambda: len(agent.artifacts()) == 4, "four files")
    workload.stop()
    plain = []
    for path in agent.artifacts():
        plain.append(rig.scratch / path.stem)
        rig.processes.run("age", "--decrypt", "-i", identity, "-o", plain[-1], path)
    snapshot, trace, gcdump, dump = plain
    rig.processes.run("zstd", "-d", snapshot, trace)
    before, during = traceevent.read_all([snapshot.with_suffix(""), trace.with_suffix("")])
    assert len(before["gcs"]) == 1
    assert any("CpuSplit" in frame for stack in during["cpu_stacks"] for frame in stack["frames"])
    report = rig.processes.run(*paths.tool("dotnet-gcdump"), "report", gcdump).stdout
    assert "System.String" in report
    assert "CORE" in rig.processes.run("readelf", "--file-header", dump).stdout
    # The heap dump's own GC must not fire the rule that asked for it.
    agent.wait(lambda: len(agent.get("/pauses")) > 1, "the pause of the heap dump")
    assert agent.fired("all") == 1
    agent.stop()


def test_200_firings_leave_no_descriptor_in_the_target(rig, group):
    workload = rig.workloads.start(wrap=group.wrap)
    agent = Agent(rig, group)
    workload.run("Numbered", count=1)
    agent.snapshot()
    before = descriptors(workload.pid)
    often = {"schedule": {"every": "50ms", "for": "20ms"}}
    enabling = [
        rule(
            f"on{n}",
            often,
            {"enable": {"providers": f"Braid-Numbered,Other{n}"}},
            limit={"count": 20},
        )
        for n in range(10)
    ]
    agent.reload(
        *enabling, rule("trace", often, {"trace": {"profile": "gc-collect"}}, limit={"count": 5})
    )
    agent.wait(lambda: agent.metric("braid_operations_total") >= 206, "205 actions and a snapshot")
    assert agent.metric("braid_operations_total", result="succeeded") == 206
    agent.wait(lambda: descriptors(workload.pid) == before, f"{before} descriptors")
    workload.quit()


def test_a_reload_turns_on_what_its_new_conditions_need(rig, group):
    workload = rig.workloads.start(wrap=group.wrap)
    agent = Agent(rig, group)
    agent.wait_for_processes(1)
    memory = {"counter": {"name": "working-set", "above": 1}}
    agent.reload(rule("memory", memory, "snapshot", limit=ONCE), rule("own", NUMBERED, "snapshot"))
    listening(agent, workload)
    workload.run("Numbered", count=1)
    assert agent.wait_for_artifact("own")[1]["cause"]["name"] == "Number"
    assert agent.wait_for_artifact("memory")[1]["cause"]["provider"] == "System.Runtime"
    agent.reload()
    agent.wait(lambda: not workload.run("Numbered", count=0)["enabled"], "the provider to be off")


def test_a_bad_file_leaves_the_old_rules_running(rig, group):
    workload = rig.workloads.start("Gcs", wrap=group.wrap)
    agent = Agent(rig, group, rules=[rule("old", ANY_PAUSE, "snapshot", limit=ONCE)])
    agent.config_file.write_text("targets: {all: false}\nrulez: []\n")
    agent.process.signal(signal.SIGHUP)
    assert "line 2" in agent.process.expect("old rules stay", stderr=True)
    workload.run(count=1)
    agent.wait_for_artifact("old")

    agent.reload(*agent.config["rules"], rule("new", ANY_PAUSE, "snapshot"))
    workload.run(count=1)
    path, _ = agent.wait_for_artifact("new")
    assert agent.fired("old") == 1
    found = rig.braid.events(path, provider="Braid", event="Configuration")
    in_force = json.loads(found[-1]["fields"]["Json"])["change"]["agent"]["rules"]
    assert [one["name"] for one in in_force] == ["old", "new"]
