"""The agent's conditions `memory` and `process_exit`, and owners in /metrics."""

import signal

import pytest
import yaml

from support import memory, paths
from support.agent import Agent, rule
from support.containers import Containers
from support.memory import MIB
from support.shop import assert_leads

pytestmark = pytest.mark.mostly_waits

LIMIT = 256 * MIB


def shipped_rules() -> list[dict]:
    rules = yaml.safe_load((paths.ROOT / "scripts/systemd/agent.yaml").read_text())["rules"]
    manifest = yaml.safe_load_all((paths.ROOT / "scripts/kubernetes/braid.yaml").read_text())
    (config_map,) = (each for each in manifest if each["kind"] == "ConfigMap")
    assert yaml.safe_load(config_map["data"]["agent.yaml"])["rules"] == rules
    return rules


def test_a_service_that_is_killed_in_its_container_leaves_one_snapshot(rig):
    containers = Containers(rig)
    web = paths.artifact("web")
    service, container_id = containers.start_program(
        "0" * 32, [paths.dotnet(), web / "Web.dll"], web, memory=LIMIT
    )
    # A pause that the shortage stretches is another rule's business.
    rules = [each for each in shipped_rules() if "process_exit" in each["when"]]
    agent = Agent(rig, containers.group, rules=rules)
    agent.wait(lambda: agent.metric("braid_memory_resident_bytes"), "a look at its memory")
    url = service.ready["url"] + "/thumbnail"
    client = ["nsenter", "--net", "--target", service.pid, "curl", "--silent", "--fail-early"]
    rig.processes.run(*client, "--noproxy", "*", "--rate", "50/s", f"{url}?[1-400]", code=None)

    snapshot, summary = agent.wait_for_artifact("killed")
    assert (summary["cause"]["oom_killed"], summary["cause"]["signal"]) == (True, "SIGKILL")
    assert summary["holds_cause"]
    told = summary["memory"]
    assert told["limit_bytes"] == LIMIT
    assert told["limit"]["cgroup"].endswith(container_id)
    assert max(told["owners_bytes"], key=told["owners_bytes"].get) == "native_heap"
    assert told["growth"]["methods"][0]["name"] == "Thumbnails.Render"
    assert "256 MiB" in assert_leads(told, "memory_limit", "Thumbnails.Render")["sentence"]
    text = " ".join(rig.braid.run("memory", snapshot).stdout.split())
    assert "OOM killer" in text and "Thumbnails.Render" in text
    agent.stop()
    assert agent.artifacts() == [snapshot]


def test_each_way_to_end_fires_its_own_rules(rig):
    group = rig.cgroups.create()
    rules = [
        *shipped_rules(),
        rule("any", "process_exit", "snapshot"),
        rule("oom", {"process_exit": {"oom_killed": True}}, "snapshot"),
        rule("shot", {"process_exit": {"oom_killed": False, "signal": 9}}, "snapshot"),
    ]
    crashing, shot, leaving = (rig.workloads.start(wrap=group.wrap) for _ in range(3))
    agent = Agent(rig, group, rules=rules)
    agent.wait_for_processes(3)
    agent.wait(lambda: agent.metric("braid_memory_resident_bytes"), "a look at their memory")
    crashing.go("Ending", how="fail_fast")
    shot.signal(signal.SIGKILL)
    leaving.quit()
    agent.wait(lambda: len(agent.artifacts("any")) == 3, "three exits")
    _, crash = agent.wait_for_artifact("killed")
    assert (crash["process"]["pid"], crash["cause"]["signal"]) == (crashing.pid, "SIGABRT")
    assert crash["memory"]["exit"] == {"code": None, "signal": "SIGABRT", "oom_killed": False}
    assert agent.wait_for_artifact("shot")[1]["process"]["pid"] == shot.pid
    assert [agent.fired(name) for name in ("killed", "shot", "oom")] == [1, 1, 0]


def test_a_bound_on_memory_fires_once_and_the_owners_are_scraped(rig):
    group = rig.cgroups.create("memory")
    group.limit_memory(LIMIT)
    workload = memory.start_leaker(rig, "hglobal", wrap=group.wrap)
    rules = [
        rule("share", {"memory": {"above": "70%"}}, "snapshot"),
        rule("size", {"memory": {"above": "150MiB"}}, "snapshot"),
        rule("higher", {"memory": {"above": "97%"}}, "snapshot"),
    ]
    agent = Agent(rig, group, rules=rules)
    agent.wait(lambda: agent.metric("braid_memory_resident_bytes"), "a look at its memory")
    workload.run(seconds=3)
    snapshot, summary = agent.wait_for_artifact("share")
    assert summary["cause"]["used_bytes"] > 0.7 * summary["cause"]["limit_bytes"] == 0.7 * LIMIT
    assert summary["memory"]["growth"]["methods"][0]["name"] == memory.LEAKS["hglobal"][1]
    agent.wait_for_artifact("size")
    owner = {"owner": "native_heap", "process": "Workload"}
    agent.wait(lambda: agent.metric("braid_memory_resident_bytes", **owner) > 200 * MIB, "all")
    scraped = agent.metric("braid_memory_resident_bytes")
    assert scraped == pytest.approx(memory.resident(workload.pid), rel=0.02)
    assert [agent.fired(each["name"]) for each in rules] == [1, 1, 0]

    config = rig.scratch / "replayed.yaml"
    config.write_text(yaml.safe_dump({"targets": {"all": True}, "rules": rules[:1]}))
    (firing,) = rig.braid.json_lines("agent", "-c", config, "--replay", snapshot)
    assert firing["cause"] == summary["cause"]


def test_a_share_is_also_one_of_the_gc_s_own_limit(rig):
    group = rig.cgroups.create()
    env = {"DOTNET_GCHeapHardLimit": f"{128 * MIB:x}"}
    workload = rig.workloads.start("Growth", how="managed", mb=105, env=env, wrap=group.wrap)
    agent = Agent(rig, group, rules=[rule("share", {"memory": {"above": "75%"}}, "snapshot")])
    agent.wait(lambda: agent.metric("braid_memory_resident_bytes"), "a look at its memory")
    workload.run()
    _, summary = agent.wait_for_artifact("share")
    assert "of its own limit" in summary["cause"]["explanation"]
