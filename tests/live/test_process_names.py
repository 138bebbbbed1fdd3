"""Assemblies whose names have spaces, and end in the same word."""

import shutil

import pytest

from support import paths
from support.agent import Agent, rule

pytestmark = pytest.mark.mostly_waits

NAMES = ("Order Service", "Billing Service")


def start_as(rig, name: str, group):
    """The first is given by a bare file name, as a Dockerfile's ENTRYPOINT does."""
    directory = shutil.copytree(paths.artifact("workload"), rig.scratch / f"{name} files")
    (directory / "Workload.deps.json").unlink(missing_ok=True)
    for ending in ("dll", "runtimeconfig.json"):
        (directory / f"Workload.{ending}").rename(directory / f"{name}.{ending}")
    assembly = f"{name}.dll" if name == NAMES[0] else directory / f"{name}.dll"
    wrap = [*group.wrap, "env", f"--chdir={directory}"]
    command = [paths.dotnet(), assembly, "--controlled", "Gcs", "count=1"]
    return rig.workloads.start_program(*command, wrap=wrap)


def test_the_agent_names_and_tells_apart_assemblies_with_spaces(rig, cgroups):
    group = cgroups.create()
    order, billing = (start_as(rig, name, group) for name in NAMES)
    when = {"gc_pause": {"longer_than": "0s"}}
    filters = {"order": NAMES[0], "billing": f"{NAMES[1]}.dll", "neither": "Service"}
    rules = [rule(k, when, "snapshot", filter={"process": v}) for k, v in filters.items()]
    agent = Agent(rig, group, rules=rules)
    agent.wait_for_processes(2)

    listed = {process["pid"]: process["name"] for process in agent.get("/processes")}
    assert listed == {order.pid: NAMES[0], billing.pid: NAMES[1]}
    assert agent.get("/process?name=Billing%20Service")["pid"] == billing.pid
    for label, workload, name in zip(("order", "billing"), (order, billing), NAMES, strict=True):
        assert set(agent.get(f"/collectionrules?pid={workload.pid}")) == {label}
        workload.run()
        process = agent.wait_for_artifact(label)[1]["process"]
        assert (process["pid"], process["name"]) == (workload.pid, name)
    labelled = {labels["process"] for _, labels, _ in agent.metrics() if "process" in labels}
    assert labelled == set(NAMES)
    agent.stop()
