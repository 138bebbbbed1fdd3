"""Runs the chart's pod under a real kubelet and containerd, in the guest: `make test-kubelet`.

The API server runs on the host, since emulation would make it time out.
The guest has no network but loopback, so pods use the host's. Nothing schedules them: the pod is
made from the DaemonSet's template as the API server stored it, and bound to the node.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import tunnel
import yaml

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from support import paths, servers  # noqa: E402
from support.agent import TOKEN, Client, rule  # noqa: E402
from support.process import wait_until  # noqa: E402
from support.rig import Rig  # noqa: E402

NODE = "guest"
SANDBOX_IMAGE = "localhost/sandbox:1"
RELEASE = ("braid", servers.CHART, "--namespace=braid", "--set=tokenSecret=own-token")
DAEMON_SET = "/apis/apps/v1/namespaces/braid/daemonsets/braid"
PATIENCE = 1200
started = time.monotonic()


def say(text: str) -> None:
    print(f"[{time.monotonic() - started:4.0f} s] {text}", flush=True)


def start_containerd(rig, share: Path) -> Path:
    socket = Path("/run/containerd/containerd.sock")
    config = rig.scratch / "containerd.toml"
    config.write_text(
        f"""version = 2
        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "{SANDBOX_IMAGE}"
        cni.conf_dir = "{rig.scratch}/cni"
        [plugins."io.containerd.internal.v1.opt"]
        path = "{rig.scratch}/opt"
        """
    )
    path = {"PATH": f"{servers.program('containerd').parent}:{os.environ['PATH']}"}
    containerd = rig.processes.start(servers.program("containerd"), "-c", config, env=path)
    servers.wait_for_server(containerd, socket.exists)

    for image in share.glob("*.tar"):
        rig.processes.run(servers.program("ctr"), "-n", "k8s.io", "images", "import", image)
    return socket


def start_kubelet(rig, share: Path, socket: Path):
    config = rig.scratch / "kubelet.yaml"
    settings = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "address": "127.0.0.1",
        "containerRuntimeEndpoint": f"unix://{socket}",
        "cgroupDriver": "cgroupfs",
        "failSwapOn": False,
        "localStorageCapacityIsolation": False,
        "makeIPTablesUtilChains": False,
        "evictionHard": {"memory.available": "1Mi"},
        "resolvConf": "",
        "runtimeRequestTimeout": "10m",
        "tlsCertFile": str(share / "certificate.pem"),
        "tlsPrivateKeyFile": str(share / "key.pem"),
    }
    config.write_text(yaml.safe_dump(settings))
    return rig.processes.start(
        *(servers.program("kubelet"), f"--config={config}", f"--kubeconfig={share}/kubeconfig"),
        *(f"--hostname-override={NODE}", f"--volume-plugin-dir={rig.scratch}/plugins"),
        stderr=(share / "kubelet.log").open("w"),
    )


def install_agent(cluster) -> None:
    cluster.helm("install", *RELEASE, "--create-namespace")
    authority = {"ca.crt": cluster.certificate.read_text()}
    config_map = {"metadata": {"name": "kube-root-ca.crt"}, "data": authority}
    cluster.call("POST", "/api/v1/namespaces/braid/configmaps", config_map)
    secret = {"metadata": {"name": "own-token"}, "stringData": {"token": TOKEN}}
    cluster.call("POST", "/api/v1/namespaces/braid/secrets", secret)

    pod = cluster.call("GET", DAEMON_SET)["spec"]["template"]
    pod["metadata"]["name"] = "braid"
    pod["spec"] |= {"nodeName": NODE, "hostNetwork": True}
    (container,) = pod["spec"]["containers"]
    # No proxy serves the cluster's address for the API server, and the node has no address.
    container["env"] += [
        {"name": "KUBERNETES_SERVICE_HOST", "value": "127.0.0.1"},
        {"name": "KUBERNETES_SERVICE_PORT", "value": str(cluster.port)},
    ]
    for probe in ("startupProbe", "livenessProbe"):
        container[probe]["httpGet"]["host"] = "127.0.0.1"
    cluster.call("POST", "/api/v1/namespaces/braid/pods", pod)


def start_service(rig, cluster) -> None:
    """A .NET process of another user under CPU and memory limits, which keeps collecting."""
    command = rig.workloads.command("Gcs", live_mb=10, count=100_000, sleep_ms=5000)
    shared = ["/usr", "/lib", "/lib64", str(paths.dotnet().parent), str(paths.artifact("workload"))]
    container = {
        "name": "app",
        "image": SANDBOX_IMAGE,
        "command": [str(word) for word in command],
        "securityContext": {"runAsUser": 1654},
        "resources": {"limits": {"cpu": "200m", "memory": "256Mi"}},
        "volumeMounts": [{"name": "tmp", "mountPath": "/tmp"}]
        + [{"name": f"v{n}", "mountPath": path} for n, path in enumerate(shared)],
    }
    volumes = [{"name": "tmp", "emptyDir": {}}]
    volumes += [{"name": f"v{n}", "hostPath": {"path": path}} for n, path in enumerate(shared)]
    spec = {"nodeName": NODE, "hostNetwork": True, "containers": [container], "volumes": volumes}
    cluster.add_namespace("shop")
    metadata = {"name": "cart", "labels": {"app": "cart"}}
    cluster.call("POST", "/api/v1/namespaces/shop/pods", {"metadata": metadata, "spec": spec})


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
    for directory in ("/var/lib", "/var/log"):
        subprocess.run(["mount", "-t", "tmpfs", "tmpfs", directory], check=True)
    subprocess.run(["mount", "--make-rshared", "/"], check=True)
    tunnel.listen(share, port)
    socket = start_containerd(rig, share)
    say("containerd has the images")
    kubelet = start_kubelet(rig, share, socket)
    try:
        agent = Client(52323)
        servers.wait_for_server(kubelet, lambda: time.sleep(2) or agent.get("/healthz"), PATIENCE)
        say("the agent's pod is healthy")
        check_agent(rig, agent)
    finally:
        for log in Path("/var/log/containers").glob("*.log"):
            print(f"== {log.name}\n{log.read_text()}")


def run_on_host(rig) -> None:
    share = Path(rig.enter_context(tempfile.TemporaryDirectory(dir="/var/tmp")))
    say(f"the kubelet's log is {share}/kubelet.log")
    sandbox = rig.scratch / "sandbox"
    sandbox.mkdir()
    shutil.copy("/bin/busybox", sandbox)
    pack = paths.ROOT / "scripts/kubernetes/image-archive"
    rig.processes.run(
        pack, sandbox, SANDBOX_IMAGE, share / "sandbox.tar", "/busybox", "sleep", "1d"
    )
    shutil.copy(os.environ["BRAID_IMAGE"], share / "braid.tar")

    cluster = servers.Cluster(rig)
    install_agent(cluster)
    start_service(rig, cluster)
    for file in (cluster.certificate, cluster.key, cluster.kubeconfig):
        shutil.copy(file, share)
    tunnel.forward(share, cluster.port)
    guest = [paths.ROOT / "scripts/guest", "--share", share, "env", f"BRAID={paths.BRAID}"]
    guest += [sys.executable, Path(__file__).resolve(), share, str(cluster.port)]
    running = subprocess.Popen(guest, env={"BRAID_GUEST_TIMEOUT": "3600"} | os.environ)
    rig.callback(running.terminate)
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
