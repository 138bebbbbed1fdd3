"""The agent where its standing session is by user_events, each of which leaks a descriptor."""

from support.agent import Agent, descriptors, rule
from support.process import wait_until


def test_only_the_standing_session_costs_the_target_a_descriptor(rig):
    group = rig.cgroups.create()
    workload = rig.workloads.start("Gcs", wrap=group.wrap)
    workload.run(count=1)
    workload.run("Numbered", count=1)
    before = descriptors(workload.pid)
    actions = [
        {"enable": {"providers": "Braid-Numbered", "profile": "gc-verbose", "for": "10ms"}},
        {"trace": {"profile": "gc-collect", "for": "10ms"}},
        "snapshot",
        {"disable": {"for": "10ms"}},
    ]
    once = rule("all", {"gc_pause": {"longer_than": "0s"}}, *actions, limit={"count": 1})
    agent = Agent(rig, group, flight_recorder={"frequency": 0}, rules=[once])
    assert "user_events" in agent.get("/process")["session"]
    workload.run("Gcs", count=1)
    agent.wait(lambda: agent.metric("braid_operations_total") == len(actions), "the actions")
    assert agent.metric("braid_operations_total", result="succeeded") == len(actions)
    agent.wait(lambda: agent.get("/process")["session"] == "stream", "recording to resume")
    agent.stop()
    assert rig.braid.events(agent.artifacts()[-1], event="GC/Start")
    wait_until(lambda: descriptors(workload.pid) == before + 1, "one more descriptor, no more")
