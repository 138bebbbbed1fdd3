"""The real servers that the agent works with, each started on loopback and calling out nowhere."""

import contextlib
import http.client
import json
import os
import random
import signal
import socket
import ssl
import tempfile
import urllib.parse
from pathlib import Path

import yaml

from support import paths
from support.agent import Client
from support.isolation import NOBODY
from support.process import TIMEOUT, Process, wait_until

MANIFEST = paths.ROOT / "scripts/kubernetes/braid.yaml"
CHART = paths.ROOT / "scripts/kubernetes/chart"
DIRECT = {"no_proxy": "*", "NO_PROXY": "*"}


def program(name: str) -> Path:
    for directory in ("cluster/bin", "helm/bin", "servers/usr/bin"):
        if (path := paths.cache() / directory / name).exists():
            return path
    raise FileNotFoundError(f"{name} is missing: run scripts/setup")


def free_ports(count: int) -> list[int]:
    """Below the range of ephemeral ports, where no client's socket takes one meanwhile."""
    ports = []
    while len(ports) < count:
        port = random.randrange(10_000, 20_000)
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            ports += [port] * (port not in ports)
    return ports


def make_certificate(rig, directory: Path, name: str = "") -> tuple[Path, Path]:
    """A self-signed certificate for loopback and for any host name given, and its key."""
    certificate, key = directory / "certificate.pem", directory / "key.pem"
    names = "IP:127.0.0.1,IP:::1" + (name and f",DNS:{name}")
    rig.processes.run(
        *("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"),
        *("-nodes", "-subj", "/CN=test", "-addext", f"subjectAltName={names}"),
        *("-keyout", key, "-out", certificate),
    )
    return certificate, key


def wait_for_server(process: Process, ready, timeout: float = TIMEOUT) -> None:
    def answers() -> bool:
        assert process.alive, process.describe()
        try:
            return ready()
        except (OSError, http.client.HTTPException, ssl.SSLError):
            return False

    wait_until(answers, f"{process.command[0]} to start", timeout)


def helm(rig, *arguments, values: dict | None = None, kubeconfig=None, **options) -> Process:
    """With a home of its own. Only `Cluster.helm` gives it a cluster to talk to."""
    home = rig.scratch / "helm"
    env = DIRECT | {f"HELM_{part}_HOME": home for part in ("CACHE", "CONFIG", "DATA")}
    env |= {"KUBECONFIG": kubeconfig or os.devnull, "KUBECACHEDIR": home}
    if values is not None:
        arguments += ("--values", "-")
        options["input"] = yaml.safe_dump(values)
    return rig.processes.run(program("helm"), *arguments, env=env, **options)


def render_chart(rig, **values) -> dict[str, dict]:
    """The objects of the release `braid` in the namespace `braid`, by kind."""
    text = helm(rig, "template", "braid", CHART, "--namespace=braid", values=values).stdout
    return {one["kind"]: one for one in yaml.safe_load_all(text) if one}


class Cluster(Client):
    """kube-apiserver with etcd and RBAC. It has no controllers: tests play the kubelet."""

    ADMIN = "admin-token"

    def __init__(self, rig):
        self.rig = rig
        self.directory = rig.scratch / "cluster"
        self.directory.mkdir()
        port, client_port, peer_port = free_ports(3)
        certificate, self.key = make_certificate(rig, self.directory)
        super().__init__(port, certificate)
        self.url = f"https://127.0.0.1:{port}"
        self.etcd_url, peer = (f"http://127.0.0.1:{p}" for p in (client_port, peer_port))
        self.etcd = rig.processes.start(
            *(program("etcd"), "--data-dir", self.directory / "etcd", "--logger=zap"),
            *(f"--listen-client-urls={self.etcd_url}", f"--advertise-client-urls={self.etcd_url}"),
            *(f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}"),
            *(f"--initial-cluster=default={peer}", "--log-level=warn"),
            env=DIRECT,
        )
        (self.directory / "tokens").write_text(f"{self.ADMIN},admin,1,system:masters\n")
        audited = {"level": "Metadata", "userGroups": ["system:serviceaccounts"]}
        policy = {"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [audited]}
        (self.directory / "audit.yaml").write_text(yaml.safe_dump(policy))
        self.kubeconfig = self.directory / "kubeconfig"
        cluster = {"server": self.url, "certificate-authority": certificate.name}
        settings = {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": self.ADMIN}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        self.kubeconfig.write_text(yaml.safe_dump(settings))
        wait_for_server(self.etcd, lambda: Client(client_port).get("/health"))
        self.start()

    def start(self) -> None:
        self.server = self.rig.processes.start(
            program("kube-apiserver"),
            *(f"--etcd-servers={self.etcd_url}", f"--secure-port={self.port}"),
            *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1"),
            *("--endpoint-reconciler-type=none", "--service-cluster-ip-range=127.1.0.0/24"),
            *(f"--tls-cert-file={self.certificate}", f"--tls-private-key-file={self.key}"),
            *(f"--token-auth-file={self.directory}/tokens", "--authorization-mode=RBAC"),
            *(
                f"--service-account-issuer={self.url}",
                f"--service-account-key-file={self.certificate}",
            ),
            *(f"--service-account-signing-key-file={self.key}", "--profiling=false"),
            "--enable-priority-and-fairness=false",
            f"--audit-policy-file={self.directory}/audit.yaml",
            f"--audit-log-path={self.directory}/audit.log",
            env=DIRECT,
        )
        wait_for_server(
            self.server,
            lambda: self.request("/readyz", token=self.ADMIN, status=None).status == 200,
        )

    def call(self, method: str, path: str, body=None) -> dict:
        reply = self.request(path, method, token=self.ADMIN, body=body, status=None)
        assert reply.status < 300, f"{method} {path}: {reply.body!r}"
        return reply.json()

    def kubectl(self, *arguments, **options) -> Process:
        command = [program("kubectl"), "--kubeconfig", self.kubeconfig]
        cache = f"--cache-dir={self.directory}/kubectl"
        return self.rig.processes.run(*command, cache, *arguments, env=DIRECT, **options)

    def helm(self, *arguments, **options) -> Process:
        return helm(self.rig, *arguments, kubeconfig=self.kubeconfig, **options)

    def requests_of_accounts(self) -> list[dict]:
        """From the audit log: `verb`, `requestURI` and more."""
        lines = (self.directory / "audit.log").read_text().split("\n")[:-1]
        return [one for one in map(json.loads, lines) if one["stage"] == "RequestReceived"]

    def add_namespace(self, name: str) -> None:
        self.call("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
        account = {"metadata": {"name": "default"}, "automountServiceAccountToken": False}
        self.call("POST", f"/api/v1/namespaces/{name}/serviceaccounts", account)

    def token_of(self, namespace: str, account: str) -> str:
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token"
        return self.call("POST", path, {"spec": {}})["status"]["token"]


class Prometheus(Client):
    def __init__(self, rig, target_port: int, target_labels: dict, honor_labels: bool):
        super().__init__(*free_ports(1))
        target = {"targets": [f"127.0.0.1:{target_port}"], "labels": target_labels}
        job = {"job_name": "braid", "honor_labels": honor_labels, "static_configs": [target]}
        config = rig.scratch / "prometheus.yaml"
        settings = {"global": {"scrape_interval": "250ms"}, "scrape_configs": [job]}
        config.write_text(yaml.safe_dump(settings))
        process = rig.processes.start(
            *(program("prometheus"), f"--config.file={config}"),
            *(
                f"--storage.tsdb.path={rig.scratch}/tsdb",
                f"--web.listen-address=127.0.0.1:{self.port}",
            ),
            env=DIRECT,
        )
        wait_for_server(process, lambda: self.request("/-/ready", status=None).status == 200)

    def query(self, expression: str) -> list[tuple[dict, float]]:
        found = self.get(f"/api/v1/query?query={urllib.parse.quote(expression)}")["data"]["result"]
        return [(series["metric"], float(series["value"][1])) for series in found]


class ObjectStore:
    """SeaweedFS's S3 gateway, which checks signatures. Its address is fixed before it starts."""

    KEY_ID, SECRET = "test-key", "test/secret+with=signs"

    def __init__(self, rig, tls: bool = False):
        self.rig = rig
        names = [
            f"{part}.port{kind}"
            for part in ("master", "volume", "filer", "s3")
            for kind in ("", ".grpc")
        ]
        names += ["s3.port.https"] * tls
        self.ports = dict(zip(names, free_ports(len(names)), strict=True))
        self.url = f"http://127.0.0.1:{self.ports['s3.port']}"
        self.tls_options = []
        if tls:
            self.url = f"https://127.0.0.1:{self.ports['s3.port.https']}"
            self.certificate, key = make_certificate(rig, rig.scratch)
            self.tls_options = [f"-s3.cert.file={self.certificate}", f"-s3.key.file={key}"]

    def start(self, bucket: str) -> None:
        directory = self.rig.scratch / "seaweed"
        directory.mkdir()
        identity = {
            "name": "test",
            "credentials": [{"accessKey": self.KEY_ID, "secretKey": self.SECRET}],
            "actions": ["Admin", "Read", "Write", "List"],
        }
        (directory / "s3.json").write_text(json.dumps({"identities": [identity]}))
        process = self.rig.processes.start(
            *(program("weed"), f"-logdir={directory}", "server", f"-dir={directory}", "-s3"),
            *("-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"),
            *(f"-s3.config={directory}/s3.json", "-s3.port.iceberg=0", "-master.peers=none"),
            *(f"-s3.localSocket={directory}/s3.sock", f"-filer.localSocket={directory}/filer.sock"),
            *("-master.volumeSizeLimitMB=64", "-volume.max=16"),
            *(f"-{name}={port}" for name, port in self.ports.items()),
            *self.tls_options,
            env=DIRECT,
            cwd=directory,
        )
        for port in self.ports.values():  # It has no option to put these elsewhere.
            for part in ("master", "volume", "filer", "s3"):
                leftover = Path(f"/tmp/seaweedfs-{part}-grpc-{port}.sock")
                self.rig.callback(leftover.unlink, missing_ok=True)
        self.filer = Client(self.ports["filer.port"])
        made = f"/buckets/{bucket}/"
        wait_for_server(
            process, lambda: self.filer.request(made, "POST", token=None, status=None).status < 300
        )
        gateway = Client(self.ports["s3.port"])
        if self.tls_options:
            gateway = Client(self.ports["s3.port.https"], self.certificate)
        wait_for_server(process, lambda: gateway.request("/healthz", token=None, status=None))

    def read(self, bucket: str, key: str) -> bytes:
        """Through the filer, which is another way than the object came."""
        return self.filer.request(f"/buckets/{bucket}/{urllib.parse.quote(key)}", token=None).body


class Postgres:
    """Debian's PostgreSQL, on loopback. `connection` is for Npgsql."""

    def __init__(self, rig):
        programs = paths.cache() / "servers/usr/lib/postgresql/15/bin"
        data = Path(tempfile.mkdtemp(prefix="pg", dir=rig.scratch))
        os.chown(data, NOBODY, NOBODY)
        nobody = {"user": NOBODY, "group": NOBODY, "cwd": data}
        rig.processes.run(
            *(programs / "initdb", "--no-sync", "--no-locale", "--auth=trust", "-U", "store", data),
            **nobody,
        )
        (port,) = free_ports(1)
        self.process = rig.processes.start(
            *(programs / "postgres", "-D", data, "-h", "127.0.0.1", "-p", port, "-k", "", "-F"),
            *("-c", "jit=off", "-c", "dynamic_shared_memory_type=mmap"),
            **nobody,
        )
        rig.callback(self._stop)
        self.process.expect("ready to accept connections", stderr=True)
        self.connection = f"Host=127.0.0.1;Port={port};Username=store;Database=postgres"

    def _stop(self) -> None:
        """If killed, it would leave its shared memory behind."""
        self.process.signal(signal.SIGQUIT)
        self.process.wait()
