"""The Helm chart, rendered. test_agent_kubernetes.py installs it."""

import re
import shutil
from pathlib import Path

import pytest
import yaml

from support.agent import Agent
from support.servers import CHART, MANIFEST, helm, program, render_chart

pytestmark = pytest.mark.mostly_waits

FILES = Path(__file__).parent / "chart"
ALL_VALUES = yaml.safe_load((FILES / "all_values.yaml").read_text())
MONITORED = {"podMonitor": {"enabled": True}, "alerts": {"enabled": True}}


def config_of(objects: dict) -> dict:
    return yaml.safe_load(objects["ConfigMap"]["data"]["agent.yaml"])


def alerts_of(objects: dict) -> dict[str, str]:
    (group,) = objects["PrometheusRule"]["spec"]["groups"]
    return {one["alert"]: one["expr"] for one in group["rules"]}


def test_helm_lint_passes_and_the_chart_has_the_programs_version(rig):
    for values in ({}, ALL_VALUES):
        helm(rig, "lint", "--strict", CHART, values=values)
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == rig.braid.run("--version").stdout.split()[1]


def test_the_manifest_is_the_chart_with_its_defaults(rig):
    manifest = {one["kind"]: one for one in yaml.safe_load_all(MANIFEST.read_text())}
    chart = render_chart(rig, tokenSecret="braid-token")
    del manifest["Namespace"]
    del chart["DaemonSet"]["spec"]["template"]["metadata"]["annotations"]["braid/fixed-keys"]
    for one in chart.values():
        del one["metadata"]["labels"]
    for objects in (manifest, chart):
        objects["ConfigMap"]["data"]["agent.yaml"] = config_of(objects)
    assert chart == manifest


def test_values_reach_the_pod_and_a_configuration_that_the_agent_takes(rig):
    assert {*ALL_VALUES, "tokenSecret"} == {*yaml.safe_load((CHART / "values.yaml").read_text())}
    objects = render_chart(rig, **ALL_VALUES)
    (rig.scratch / "agent.yaml").write_text(objects["ConfigMap"]["data"]["agent.yaml"])
    checked = rig.braid.run("agent", "--check", "--config", "agent.yaml").stdout
    assert "64.0 MiB" in checked and "started: process_start" in checked
    config = config_of(objects)
    assert config["targets"] == {"pods": {"namespace": "shop"}}
    assert config["http"]["address"] == "[::]:9443"

    pod = objects["DaemonSet"]["spec"]["template"]
    (container,) = pod["spec"]["containers"]
    assert container["image"] == "localhost/other:2"
    assert container["ports"] == [{"name": "http", "containerPort": 9443}]
    assert container["livenessProbe"]["httpGet"]["scheme"] == "HTTPS"
    assert "SYS_ADMIN" not in container["securityContext"]["capabilities"]["add"]
    mounts = {mount["name"]: Path(mount["mountPath"]) for mount in container["volumeMounts"]}
    assert [*mounts] == [volume["name"] for volume in pod["spec"]["volumes"]] and "keys" in mounts
    assert Path(config["http"]["tls"]["key_file"]).parent == mounts["tls"]
    for key in ("tolerations", "affinity", "priorityClassName", "imagePullSecrets"):
        assert pod["spec"][key] == ALL_VALUES[key]
    assert [one["resources"] for one in objects["ClusterRole"]["rules"]] == [["pods"]]

    monitor = objects["PodMonitor"]["spec"]
    assert monitor["selector"]["matchLabels"].items() < pod["metadata"]["labels"].items()
    assert monitor["podMetricsEndpoints"][0]["scheme"] == "https"
    assert "prometheus.io/scrape" not in pod["metadata"]["annotations"]
    alerts = alerts_of(objects)
    assert "BraidLosingEvents" not in alerts and alerts["DotnetGcPaused"].endswith("> 0.25")


@pytest.mark.parametrize(
    "values, complaint",
    [
        ({"podmonitor": {"enabled": True}}, "podmonitor"),
        ({"config": {"http": {"address": "0.0.0.0:1"}}}, "use the value port"),
        ({"config": {"output": {"directory": "/data"}}}, "use the value hostDirectory"),
        ({"alerts": {"enabled": True, "disabled": ["Misspelt"]}}, "no alert Misspelt"),
    ],
)
def test_values_that_would_do_nothing_are_refused(rig, values, complaint):
    assert complaint in helm(rig, "template", CHART, values=values, code=1).stderr


def test_an_upgrade_replaces_the_pods_just_when_the_agent_would_need_a_restart(rig):
    def pod_with(config: dict) -> dict:
        return render_chart(rig, config=config)["DaemonSet"]["spec"]["template"]

    agent = Agent(rig, rig.cgroups.create())
    at_start, pod = agent.config, pod_with({})
    live = {
        "flight_recorder": {"window": "1m", "max_size": "1MiB"},
        "output": {"max_size": "1GiB", "compress": False},
        "max_operations": 1,
        "budget": 3,
        "allow_memory_dumps": True,
        "requests": {"max_routes": 1},
        "rules": [],
    }
    fixed = [
        {"budget": False},  # As Helm reads `off`.
        {"targets": {"pods": {}}},
        {"http": {"timeout": "1s"}},
        {"flight_recorder": {"frequency": 1}},
        {"diagnostic_port": {"path": str(rig.scratch / "port")}},
        {"kubernetes": {"node_name": "other"}},
    ]
    for change in (live, *fixed):
        agent.config = at_start
        agent.change(**{k: at_start[k] | v if k in at_start else v for k, v in change.items()})
        needs_restart = agent.metric("braid_problem", problem="restart_needed") == 1
        assert needs_restart == (pod_with(change) != pod) == (change is not live), change
        if "budget" in change:  # Turning it off leaves the last one in force.
            assert agent.metric("braid_budget_cores") == 0.03


def test_promtool_takes_the_alerts_and_each_fires_when_it_should(rig):
    objects = render_chart(rig, **MONITORED)
    (rig.scratch / "rules.yaml").write_text(yaml.safe_dump(objects["PrometheusRule"]["spec"]))
    cases = Path(shutil.copy(FILES / "alerts_test.yaml", rig.scratch))
    rig.processes.run(program("promtool"), "check", "rules", rig.scratch / "rules.yaml")
    rig.processes.run(program("promtool"), "test", "rules", cases)
    assert {*re.findall(r"alertname: (\w+)", cases.read_text())} == {*alerts_of(objects)}


def test_the_alerts_use_only_series_that_the_agent_serves(rig):
    group = rig.cgroups.create()
    workload = rig.workloads.start("Gcs", wrap=group.wrap)
    agent = Agent(rig, group)
    agent.wait_for_processes(1)
    workload.run(count=1)
    agent.wait(lambda: agent.metric("braid_gc_pause_seconds_count"), "a pause")
    served = agent.metrics()
    # Losses have labels only once there are any, so their reasons are held against the manual.
    reasons = (CHART.parents[2] / "docs/recording.md").read_text()
    alerts = alerts_of(render_chart(rig, alerts={"enabled": True}))
    assert len(alerts) == 7
    for expression in alerts.values():
        ((name, matchers),) = re.findall(r"(\w+)\{(.*?)\}", expression)
        series = [labels for served_name, labels, _ in served if served_name == name]
        assert series, name
        for label, choices in re.findall(r', (\w+)[=!~]+"(.*?)"', matchers):
            for value in choices.split("|"):
                known = label == "reason" and f"| `{value}` |" in reasons
                assert known or any(one[label] == value for one in series), (name, value)
