"""A changed configuration in a running agent. test_agent_rules.py has the reload of rules."""

import json
import os
import shutil
import signal
import socket
import time

import pytest
import yaml

from support.agent import Agent, rule
from support.mock_aws import ROLE, MockAws

pytestmark = pytest.mark.mostly_waits

ANY_GC = {"gc_count": {"after": 1}}


class ConfigMap:
    """Moves the agent's file into a volume, and changes it with the kubelet's steps."""

    def __init__(self, agent):
        self.directory = agent.directory
        self.version = 0
        agent.stop()
        self.write(agent.config_file.read_text())
        agent.config_file.unlink()
        agent.config_file.symlink_to("..data/agent.yaml")
        agent.start()

    def write(self, text: str, key: str = "agent.yaml") -> None:
        self.version += 1
        new = self.directory / f"..{self.version}"
        new.mkdir()
        (new / key).write_text(text)
        (self.directory / "..data_tmp").symlink_to(new.name)
        os.rename(self.directory / "..data_tmp", self.directory / "..data")
        shutil.rmtree(self.directory / f"..{self.version - 1}", ignore_errors=True)


def problems(agent) -> set[str]:
    return {got["problem"] for name, got, on in agent.metrics() if name == "braid_problem" and on}


def test_a_changed_config_map_takes_effect_and_a_bad_one_does_not(rig):
    group = rig.cgroups.create()
    workload = rig.workloads.start("Gcs", wrap=group.wrap)
    agent = Agent(rig, group)
    config_map = ConfigMap(agent)
    agent.wait_for_processes(1)
    earlier = workload.run(count=1)["first"]
    good = agent.config | {"rules": [rule("new", ANY_GC, "snapshot")]}
    config_map.write(yaml.safe_dump(good))
    agent.process.expect("reloaded .*1 rule", stderr=True)

    config_map.write(yaml.safe_dump(good | {"rulez": []}))
    agent.process.expect("old rules stay.*line .*rulez", stderr=True)
    config_map.write(yaml.safe_dump(good), key="misnamed.yaml")
    agent.process.expect("old rules stay.*No such file", stderr=True)
    assert problems(agent) == {"config_refused"} and agent.get("/healthz")["status"] == "degraded"
    later = workload.run(count=1)["first"]
    agent.wait(lambda: agent.artifacts("new"), "the new rule's snapshot")
    assert {earlier, later} <= {
        line.get("gc") for line in rig.braid.json_lines("gc", agent.snapshot())
    }

    config_map.write(yaml.safe_dump(good | {"flight_recorder": {"frequency": 7, "window": "1m"}}))
    agent.process.expect(
        "change of flight_recorder.frequency takes effect at the next", stderr=True
    )
    agent.process.expect("reloaded", stderr=True)
    assert problems(agent) == {"restart_needed"}
    found = rig.braid.events(agent.snapshot(), provider="Braid", event="Configuration")
    in_force = json.loads(found[-1]["fields"]["Json"])["change"]["agent"]
    assert in_force["flight_recorder"] == {"window": "1m"}

    config_map.write(yaml.safe_dump(good))
    agent.process.expect("reloaded", stderr=True)
    assert not problems(agent) and agent.metric("braid_config_reload_failures_total") == 2


def test_a_plain_file_is_read_only_on_sighup(rig):
    agent = Agent(rig, rig.cgroups.create())
    agent.config_file.unlink()
    agent.config_file.write_text("half written")
    time.sleep(1.5)
    assert not problems(agent)


def test_the_output_the_ring_and_the_limit_on_captures_change(rig):
    group = rig.cgroups.create()
    workload = rig.workloads.start("Numbered", wrap=group.wrap)
    recorded = {"providers": "Braid-Numbered"}
    agent = Agent(rig, group, flight_recorder=recorded)
    agent.wait(lambda: workload.run(count=0)["enabled"], "the session")
    workload.run(count=20_000)
    agent.request("/snapshot", "POST", status=201)
    (plain,) = agent.artifacts()
    assert plain.stat().st_size > 256 << 10

    key = rig.scratch / "key"
    recipient = rig.processes.run("age-keygen", "-o", key).stderr.split()[-1]
    wrapped = {"compress": True, "recipients": [recipient], "max_size": "256KiB"}
    agent.change(
        output=agent.config["output"] | wrapped,
        flight_recorder=recorded | {"max_size": "128KiB"},
        max_operations=1,
    )
    agent.request("/snapshot", "POST", status=201)
    (sealed,) = agent.artifacts()
    assert sealed.name.endswith(".nettrace.zst.age")
    rig.braid.run("info", "--identity", key, sealed)
    assert agent.metric("braid_flight_recorder_bytes") <= 128 << 10

    trace = "/trace?durationSeconds=60&egressProvider=artifacts"
    agent.request(trace, status=202)
    agent.request(trace, status=429)
    assert not problems(agent)


def test_uploads_are_turned_on_moved_and_turned_off(rig):
    aws = MockAws(rig)
    (rig.scratch / "identity").write_text(aws.identity)
    env = {"AWS_WEB_IDENTITY_TOKEN_FILE": rig.scratch / "identity", "AWS_ROLE_ARN": ROLE}
    agent = Agent(rig, rig.cgroups.create(), env=env)
    agent.request("/snapshot", "POST", status=201)

    def uploads() -> bool:
        return {"name": "upload", "enabled": True} in agent.get("/info")["capabilities"]

    silent = rig.enter_context(socket.create_server(("127.0.0.1", 0)))
    hanging = f"http://127.0.0.1:{silent.getsockname()[1]}"
    agent.change(upload={"endpoint": hanging, "sts_endpoint": aws.url})
    rig.enter_context(silent.accept()[0])
    agent.change(upload={"endpoint": aws.url, "sts_endpoint": aws.url, "prefix": "moved/"})
    agent.wait(lambda: not agent.artifacts(), "the upload")
    assert [path.split("/")[1] for path in aws.objects] == ["moved"] * 2
    assert uploads() and agent.metric("braid_upload_failures_total") == 0

    agent.config_file.write_text(yaml.safe_dump(agent.config | {"upload": {"endpoint": aws.url}}))
    agent.process.signal(signal.SIGHUP)
    agent.process.expect("old rules stay.*sts_endpoint", stderr=True)

    agent.change(upload=None)
    agent.request("/snapshot", "POST", status=201)
    assert not uploads() and agent.metric("braid_uploads_total") == 1
    agent.stop()
    assert len(agent.artifacts()) == 1
