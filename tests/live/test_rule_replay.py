"""`braid agent --replay`: rules over a stored trace."""

import pytest
import yaml

from support.agent import Agent, rule

pytestmark = pytest.mark.mostly_waits

THROWN = {"provider": "Microsoft-Windows-DotNETRuntime:0x8000:4", "name": "Exception/Start"}
ANY_PAUSE = {"gc_pause": {"longer_than": "0s"}}


def replay(braid, scratch, trace, *rules) -> list[dict]:
    config = scratch / "replayed.yaml"
    config.write_text(yaml.safe_dump({"targets": {"all": True}, "rules": list(rules)}))
    return braid.json_lines("agent", "-c", config, "--replay", trace, "--json")


def test_a_snapshot_fires_the_rule_that_saved_it_again(rig):
    group = rig.cgroups.create()
    workload = rig.workloads.start("Gcs", wrap=group.wrap)
    third = rule("third", {"gc_count": {"after": 3}}, "snapshot")
    agent = Agent(rig, group, rules=[third])
    agent.wait_for_processes(1)
    workload.run(count=3)
    snapshot, summary = agent.wait_for_artifact("third")
    (firing,) = replay(rig.braid, rig.scratch, snapshot, third)
    assert (firing["pid"], firing["time_ns"]) == (workload.pid, summary["time_ns"])
    assert firing["cause"]["pause"]["gc"] == summary["cause"]["pause"]["gc"]


def test_limits_filters_and_running_actions_count_as_they_do_live(braid, workloads, scratch):
    workload = workloads.start("Throwing")
    recorder = braid.start_recording("-p", workload.pid)
    workload.run(seconds=0.2)
    gcs = workload.run("Gcs", count=8, sleep_ms=150)["gcs"]
    many = {"count": 1000}
    firings = replay(
        braid,
        scratch,
        recorder.stop(),
        rule("each", ANY_PAUSE, "snapshot", limit=many),
        rule("busy", ANY_PAUSE, {"trace": {"for": "1h"}}, limit=many),
        rule("other", ANY_PAUSE, "snapshot", filter={"process": "Other"}),
        rule("thrown", {"event": THROWN}, "snapshot", limit={"count": 2}),
        rule("timed", {"schedule": {"every": "1s"}}, "snapshot"),
    )
    names = [firing["rule"] for firing in firings]
    assert [names.count(name) for name in ("each", "busy", "other", "thrown")] == [gcs, 1, 0, 2]
    assert "timed" in names


def test_another_tools_file_will_do(braid, scratch, public_traces):
    trace = public_traces / "eventpipe-dotnetcore3.0-win-x64-objver4.nettrace"
    pauses = [line for line in braid.json_lines("gc", trace, "--json") if line["type"] == "pause"]
    firings = replay(braid, scratch, trace, rule("a", ANY_PAUSE, "gcdump", limit={"count": 1000}))
    assert len(firings) == len(pauses) > 0
