"""Follows docs/guides/cluster.md from the archive: `make test-cluster-guide`.

It runs in a network namespace of its own, with a registry and an API server on its loopback.
"""

import json
import os
import sys
import time
from pathlib import Path

import tunnel

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import node  # noqa: E402

from support import guide, paths, servers  # noqa: E402
from support.machine import Machine  # noqa: E402
from support.process import wait_until  # noqa: E402
from support.rig import Rig  # noqa: E402

REGISTRY_PORT, KUBELET_PORT = 5000, 10250
REGISTRY = f"127.0.0.1:{REGISTRY_PORT}"
AGENT_POD = "/api/v1/namespaces/braid/pods/braid"


def start_registry(rig) -> Path:
    """Returns the file that lets podman use it without TLS."""
    config = rig.scratch / "registry.json"
    storage = {"filesystem": {"rootdirectory": str(rig.scratch / "registry")}}
    config.write_text(json.dumps({"version": 0.1, "storage": storage, "http": {"addr": REGISTRY}}))
    registry = rig.processes.start(servers.program("docker-registry"), "serve", config)
    registry.expect("listening on", stderr=True)
    trust = rig.scratch / "registries.conf"
    trust.write_text(f'[[registry]]\nlocation = "{REGISTRY}"\ninsecure = true\n')
    return trust


def start_node(rig, cluster) -> None:
    share = node.make_share(rig)
    for name in ("registry", "kubelet"):
        (share / name).mkdir()
    tunnel.forward(share / "registry", REGISTRY_PORT)
    tunnel.listen(share / "kubelet", KUBELET_PORT)
    node.start_agent(cluster)
    node.start_service(rig, cluster)
    guest = node.boot(rig, cluster, share)
    rig.callback(guest.wait, node.PATIENCE)
    rig.callback((share / "done").touch)

    def has_fired() -> bool:
        time.sleep(2)
        assert guest.poll() is None, (share / "kubelet.log").read_text()[-8000:]
        events = cluster.call("GET", "/api/v1/namespaces/shop/events?fieldSelector=source=braid")
        return sum("% throttled by" in event["message"] for event in events["items"]) > 1

    wait_until(has_fired, "the rule to fire", 2 * node.PATIENCE)
    # With only loopback, the kubelet tells of no address.
    patch = {"status": {"addresses": [{"type": "InternalIP", "address": "127.0.0.1"}]}}
    cluster.kubectl("patch", "node", node.NODE, "--subresource=status", "-p", json.dumps(patch))


def run_on_host(rig) -> None:
    rig.processes.run("busybox", "ip", "link", "set", "lo", "up")
    cluster = servers.Cluster(rig)
    machine = Machine(rig, Path(os.environ["BRAID_ARCHIVE"]), seconds=None, own_network=False)
    machine.user = []  # podman without root needs a range of user ids.
    for tool in ("kubectl", "helm"):
        machine.env["PATH"] += f":{servers.program(tool).parent}"
    machine.env |= {"KUBECONFIG": cluster.kubeconfig, "STORAGE_DRIVER": "vfs"}
    machine.env["CONTAINERS_REGISTRIES_CONF"] = start_registry(rig)
    machine.before["kubectl get events"] = lambda: start_node(rig, cluster)

    steps = [guide.installing(), *guide.steps(guide.PAGES["cluster"])]
    for step in steps:
        step.line = step.line.replace("registry.example.com", REGISTRY)
    try:
        machine.follow(steps)
    finally:
        for question in (["events"], ["logs", "braid"]):
            print(cluster.kubectl(*question, "--namespace=braid", code=None).stdout)
    (status,) = cluster.call("GET", AGENT_POD)["status"]["containerStatuses"]
    assert status["ready"] and status["restartCount"] == 0, status
    print("1 passed, 0 failed")


def run_in_guest(rig, share: Path, port: int) -> None:
    tunnel.listen(share / "registry", REGISTRY_PORT)
    tunnel.forward(share / "kubelet", KUBELET_PORT)
    kubelet = node.start_in_guest(rig, share, port)
    while kubelet.alive and not (share / "done").exists():
        time.sleep(2)


with Rig() as rig:
    if paths.IN_GUEST:
        run_in_guest(rig, Path(sys.argv[1]), int(sys.argv[2]))
    else:
        run_on_host(rig)
