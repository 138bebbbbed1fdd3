"""A node with a real kubelet and containerd, in the guest.

The API server runs on the host, since emulation would make it time out.
The guest has no network but loopback, so pods use the host's. Nothing schedules them: the pod is
made from the DaemonSet's template as the API server stored it, and bound to the node.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import tunnel
import yaml

from support import paths, servers

NODE = "guest"
SANDBOX_IMAGE = "localhost/sandbox:1"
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
        "authentication": {"anonymous": {"enabled": True}},
        "authorization": {"mode": "AlwaysAllow"},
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


def start_agent(cluster) -> None:
    """Does what the controllers would, once the chart is installed."""
    authority = {"ca.crt": cluster.certificate.read_text()}
    config_map = {"metadata": {"name": "kube-root-ca.crt"}, "data": authority}
    cluster.call("POST", "/api/v1/namespaces/braid/configmaps", config_map)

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
    """A .NET process of another user under CPU and memory limits, which keeps collecting.

    Its heap is large enough that a GC outlasts the quota even on a fast host.
    """
    command = rig.workloads.command("Gcs", live_mb=48, count=100_000, sleep_ms=5000)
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


def make_share(rig) -> Path:
    """The folder that the guest sees. Its containerd imports each *.tar there."""
    share = Path(rig.enter_context(tempfile.TemporaryDirectory(dir="/var/tmp")))
    say(f"the kubelet's log is {share}/kubelet.log")
    sandbox = rig.scratch / "sandbox"
    sandbox.mkdir()
    shutil.copy("/bin/busybox", sandbox)
    pack = paths.ROOT / "scripts/kubernetes/image-archive"
    rig.processes.run(
        pack, sandbox, SANDBOX_IMAGE, share / "sandbox.tar", "/busybox", "sleep", "1d"
    )
    return share


def boot(rig, cluster, share: Path) -> subprocess.Popen:
    """Runs this same script in the guest, with the share and the API server's port."""
    for file in (cluster.certificate, cluster.key, cluster.kubeconfig):
        shutil.copy(file, share)
    tunnel.forward(share, cluster.port)
    guest = [paths.ROOT / "scripts/guest", "--share", share, "env", f"BRAID={paths.BRAID}"]
    guest += [sys.executable, Path(sys.argv[0]).resolve(), share, str(cluster.port)]
    running = subprocess.Popen(guest, env={"BRAID_GUEST_TIMEOUT": "3600"} | os.environ)
    rig.callback(running.terminate)
    return running


def start_in_guest(rig, share: Path, port: int):
    """Returns the kubelet."""
    for directory in ("/var/lib", "/var/log"):
        subprocess.run(["mount", "-t", "tmpfs", "tmpfs", directory], check=True)
    subprocess.run(["mount", "--make-rshared", "/"], check=True)
    tunnel.listen(share, port)
    socket = start_containerd(rig, share)
    say("containerd has the images")
    return start_kubelet(rig, share, socket)
