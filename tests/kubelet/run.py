"""Runs the chart's pod under a real kubelet and containerd, in the guest: `make test-kubelet`."""

import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import yaml

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import node  # noqa: E402
from node import DAEMON_SET, PATIENCE, say  # noqa: E402

from support import paths, servers  # noqa: E402
from support.agent import TOKEN, Client, rule  # noqa: E402
from support.process import wait_until  # noqa: E402
from support.rig import Rig  # noqa: E402

RELEASE = ("braid", servers.CHART, "--namespace=braid", "--set=tokenSecret=own-token")


def check_agent(rig, agent: Client) -> None:
    def throttled_snapshot():
        for artifact in agent.get("/artifacts"):
            summary = artifact["summary"]
            if summary["pod"] and summary["cause"]["pause"]["verdict"] == "throttled":
                return artifact
        time.sleep(2)

    artifact = wait_until(throttled_snapshot, "a snapshot of a throttled pause", PATIENCE)
    say(f"the rule fired: {artifact['summary']['cause']['explanation']}")
    assert artifact["summary"]["pod"]["name"] == "cart"
    assert "0.2-CPU limit" in artifact["summary"]["cause"]["explanation"]
    explained = rig.braid.run("gc", Path("/var/lib/braid") / artifact["name"]).stdout
    assert "throttled" in explained and "cart" in explained, explained
    wait_until(lambda: agent.metric("braid_gc_pause_seconds_count", container="app"), "metrics")

    trace = rig.scratch / "trace.nettrace"
    trace.write_bytes(agent.request("/trace?profile=Cpu&durationSeconds=15").body)
    frames = {f["module"] for event in rig.braid.events(trace) for f in event["stack"] if f["name"]}
    assert {"vmlinux", "Workload"} <= frames, frames
    assert b"Workloads.Gcs" in agent.request("/gcdump").body
    say("traces have kernel and managed names, and a heap dump has types")

    (log,) = Path("/var/log/containers").glob("braid_*.log")
    in_pod = [servers.program("ctr"), "-n", "k8s.io", "tasks", "exec", "--exec-id", "ps"]
    in_pod += [log.stem.rpartition("-")[2], "braid", "ps"]
    for listing in (rig.braid.run("ps").stdout, rig.processes.run(*in_pod).stdout):
        assert "shop/cart/app" in listing, listing
    say("`braid ps` names the pod, on the node and in the agent's pod")

    wait_until(
        lambda: time.sleep(2) or "added" in agent.get("/collectionrules"), "a rule", PATIENCE
    )
    assert agent.get("/healthz") == {"status": "ok"}
    say("the agent has the rule that `helm upgrade` added")


def check_event_and_upgrade(cluster, guest: subprocess.Popen) -> None:
    def throttled_event():
        time.sleep(2)
        events = cluster.call("GET", "/api/v1/namespaces/shop/events?fieldSelector=source=braid")
        return guest.poll() is not None or any("0.2-CPU" in e["message"] for e in events["items"])

    wait_until(throttled_event, "an Event", 2 * PATIENCE)
    described = cluster.kubectl("describe", "pod", "--namespace=shop", "cart").stdout
    line = re.search(r"Warning +RuleFired .* braid +Rule long-pause .*0.2-CPU limit.*", described)
    assert line, described
    say(f"`kubectl describe pod` shows: {line[0]}")

    template = cluster.call("GET", DAEMON_SET)["spec"]["template"]
    rules = yaml.safe_load((servers.CHART / "values.yaml").read_text())["config"]["rules"]
    rules.append(rule("added", {"gc_pause": {"longer_than": "1h"}}, "snapshot"))
    cluster.helm("upgrade", *RELEASE, values={"config": {"rules": rules}})
    assert cluster.call("GET", DAEMON_SET)["spec"]["template"] == template


def run_in_guest(rig, share: Path, port: int) -> None:
    kubelet = node.start_in_guest(rig, share, port)
    try:
        agent = Client(52323)
        servers.wait_for_server(kubelet, lambda: time.sleep(2) or agent.get("/healthz"), PATIENCE)
        say("the agent's pod is healthy")
        check_agent(rig, agent)
    finally:
        for log in Path("/var/log/containers").glob("*.log"):
            print(f"== {log.name}\n{log.read_text()}")


def run_on_host(rig) -> None:
    share = node.make_share(rig)
    shutil.copy(os.environ["BRAID_IMAGE"], share / "braid.tar")

    cluster = servers.Cluster(rig)
    cluster.helm("install", *RELEASE, "--create-namespace")
    secret = {"metadata": {"name": "own-token"}, "stringData": {"token": TOKEN}}
    cluster.call("POST", "/api/v1/namespaces/braid/secrets", secret)
    node.start_agent(cluster)
    node.start_service(rig, cluster)
    running = node.boot(rig, cluster, share)
    check_event_and_upgrade(cluster, running)
    assert running.wait() == 0, (share / "kubelet.log").read_text()[-8000:]
    pod = cluster.call("GET", "/api/v1/namespaces/braid/pods/braid")
    (status,) = pod["status"]["containerStatuses"]
    assert status["ready"] and status["restartCount"] == 0, status
    print("1 passed, 0 failed")


def main() -> None:
    with Rig() as rig:
        if paths.IN_GUEST:
            run_in_guest(rig, Path(sys.argv[1]), int(sys.argv[2]))
        else:
            run_on_host(rig)


main()
