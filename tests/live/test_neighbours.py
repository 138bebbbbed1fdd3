"""What rules and actions ask of one process costs neither it nor any other."""

import signal
import time

import pytest

from support.agent import Agent, rule
from support.diagnostics import NUMBERED as NUMBERED_OPTIONS
from support.process import wait_until

pytestmark = pytest.mark.mostly_waits

NUMBERED = {"event": {"provider": "Braid-Numbered", "name": "Number"}}
ONCE = {"count": 1}


@pytest.fixture
def group(cgroups):
    return cgroups.create()


def is_listened_to(workload) -> bool:
    return workload.run("Numbered", count=0)["enabled"]


@pytest.mark.alone
def test_frozen_processes_delay_neither_a_new_rule_nor_the_stop(rig, group):
    ice = group.child("ice")
    started = [rig.workloads.start("Numbered", wrap=ice.wrap, wait=False) for _ in range(6)]
    started += [rig.workloads.start("Numbered", wrap=group.wrap, wait=False) for _ in range(2)]
    for workload in started:
        workload.wait_until_ready()
    frozen, healthy = started[:6], started[6:]
    agent = Agent(rig, group)
    agent.wait_for_processes(8)
    ice.freeze()
    time.sleep(2.5)  # Until the agent has stopped waiting for their last events.
    assert agent.metric("braid_lag_seconds") < 1.2

    more = {"enable": {"providers": "Other", "for": "1h"}}
    often = {"schedule": {"every": "100ms"}}
    agent.reload(
        rule("event", NUMBERED, more, limit=ONCE | {"scope": "process"}),
        rule("waiting", often, more, limit=ONCE | {"scope": "process"}),
    )
    wait_until(lambda: all(map(is_listened_to, healthy)), "the healthy ones' sessions", timeout=2)
    for workload in healthy:
        workload.run(count=1)
    wait_until(lambda: agent.fired("event") == 2, "the rule to fire", timeout=2)
    for route in ("gcdump", "livemetrics"):
        assert b"frozen" in agent.request(f"/{route}?pid={frozen[0].pid}", status=500).body
    agent.wait(lambda: agent.fired("waiting") == 8, "an action in each process")

    ice.freeze(False)
    agent.wait(lambda: all(map(is_listened_to, frozen)), "the others' sessions")
    ice.freeze()
    agent.reload(rule("again", often, {"enable": {"providers": "Third", "for": "1h"}}))
    agent.wait(lambda: agent.fired("again") == 8, "more actions")
    agent.process.signal(signal.SIGTERM)
    assert agent.process.wait(timeout=3) == 0
    ice.freeze(False)


def test_a_dump_gives_its_turn_up_when_its_target_freezes(rig, group):
    ice = group.child("ice")
    large = rig.workloads.start("Heap", nodes=3_000_000, wrap=ice.wrap)
    small = rig.workloads.start(wrap=group.wrap)
    agent = Agent(rig, group)
    agent.wait_for_processes(2)
    reply = agent.request(f"/gcdump?pid={large.pid}&egressProvider=artifacts", status=202)
    location = reply.headers["Location"]
    agent.wait(lambda: agent.get(location)["status"] == "Running", "the dump to begin")
    ice.freeze()
    began = time.monotonic()
    agent.request(f"/gcdump?pid={small.pid}")
    assert time.monotonic() - began < 5
    assert "frozen" in agent.get(location)["error"]["message"]
    ice.freeze(False)
    large.quit()


@pytest.mark.parametrize("named", [False, True], ids=["all", "named"])
def test_a_second_disable_leaves_the_first_in_force(rig, group, named):
    workload = rig.workloads.start("Numbered", wrap=group.wrap)
    first = {"providers": "Braid-Numbered"} if named else {}
    second = {"providers": "Other"} if named else {}
    agent = Agent(rig, group, flight_recorder={"providers": "Braid-Numbered"})
    workload.run(count=1)
    soon = {"schedule": {"every": "100ms"}}
    actions = [{"disable": first}, {"disable": second | {"for": "200ms"}}]
    agent.reload(rule("less", soon, *actions, limit=ONCE))
    agent.wait(lambda: agent.get("/collectionrules/less")["state"] == "Finished", "both actions")
    agent.snapshot()  # Time enough for a session to start again.
    assert workload.run(count=1)["enabled"] == named
    events = rig.braid.events(agent.snapshot(), event="Number")
    assert [event["fields"]["number"] for event in events] == [0]


def test_processes_with_endless_types_leave_room_for_another(braid, workloads):
    greedy = [workloads.start("ManyTypes", count=8300, wait=False) for _ in range(9)]
    modest = workloads.start("Numbered", count=3)
    for workload in greedy:
        workload.wait_until_ready()
    targets = [word for workload in [*greedy, modest] for word in ("-p", workload.pid)]
    options = [*NUMBERED_OPTIONS, "--providers", "Braid-Types:*:5", "--clrevents", "gc"]
    recorder = braid.start_recording(*targets, *options)
    for workload in greedy:
        workload.go()
    for workload in greedy:
        assert workload.result()["enabled"]
        workload.quit()
    modest.run()
    counted = modest.run("Gcs", count=1)
    trace = recorder.stop()
    events = braid.events(trace, "-p", modest.pid)
    assert [e["fields"]["number"] for e in events if e["event"] == "Number"] == [0, 1, 2]
    assert counted["last"] in [e["fields"]["Count"] for e in events if e["event"] == "GC/Start"]
    assert "refused_type" in braid.run("info", "--json", trace).stdout
