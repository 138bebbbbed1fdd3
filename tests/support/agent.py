"""Runs `braid agent`, and talks to it as a client would."""

import http.client
import itertools
import json
import os
import re
import signal
import ssl
from dataclasses import dataclass
from pathlib import Path

import yaml

from support.process import TIMEOUT, wait_until

TOKEN = "the-token-of-this-test"
_numbers = itertools.count()


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    def json(self):
        return json.loads(self.body)


def parse_metrics(text: str) -> list[tuple[str, dict[str, str], float]]:
    samples = []
    for line in text.split("\n"):
        if found := re.fullmatch(r"(\w+)(?:\{(.*)\})? (\S+)", line):
            pairs = re.findall(r'(\w+)=("(?:[^"\\]|\\.)*")', found[2] or "")
            samples.append((found[1], {k: json.loads(v) for k, v in pairs}, float(found[3])))
        else:
            assert not line or line.startswith("# "), f"not a line of metrics: {line!r}"
    return samples


def rule(name: str, when, *do, **more) -> dict:
    return {"name": name, "when": when, "do": list(do)} | more


def summary_of(artifact: Path) -> dict:
    name = re.sub(r"(Z_[^.]*)\..*", r"\1.json", artifact.name)
    return json.loads(artifact.with_name(name).read_text())


def descriptors(pid: int) -> int:
    return len(os.listdir(f"/proc/{pid}/fd"))


class Client:
    def __init__(self, port: int, certificate: Path | None = None, host: str = "127.0.0.1"):
        self.host = host
        self.port = port
        self.certificate = certificate

    def open(self, path: str, method="GET", *, token=TOKEN, body=None) -> http.client.HTTPResponse:
        """Sends a request, and returns once the headers of the answer have come."""
        connection: http.client.HTTPConnection
        if self.certificate:
            trust = ssl.create_default_context(cafile=self.certificate)
            connection = http.client.HTTPSConnection(
                self.host, self.port, timeout=TIMEOUT, context=trust
            )
        else:
            connection = http.client.HTTPConnection(self.host, self.port, timeout=TIMEOUT)
        headers = {"Connection": "close"} | ({"Authorization": f"Bearer {token}"} if token else {})
        if isinstance(body, dict):
            body = json.dumps(body)
        path = re.sub(rf"^https?://[^/]+:{self.port}", "", path)  # As in a Location.
        connection.request(method, path, body, headers)
        return connection.getresponse()

    def request(self, path: str, method="GET", *, status: int | None = 200, **options) -> Reply:
        with self.open(path, method, **options) as response:
            reply = Reply(response.status, response.headers, response.read())
        assert status in (None, reply.status), f"{path}: {reply.status} {reply.body[:500]!r}"
        return reply

    def get(self, path: str):
        return self.request(path).json()

    def metrics(self) -> list[tuple[str, dict[str, str], float]]:
        return parse_metrics(self.request("/metrics", token=None).body.decode())

    def metric(self, name: str, **labels) -> float:
        """The sum of the samples that have these labels."""
        return sum(v for n, got, v in self.metrics() if n == name and labels.items() <= got.items())


class Agent(Client):
    """`config` is laid over one with a token, a free port and an output directory of its own."""

    def __init__(self, rig, group, *, env=None, wrap=(), **config):
        self.rig = rig
        self._options = {"env": {"no_proxy": "*"} | (env or {}), "wrap": wrap}
        self.directory = rig.scratch / f"agent{next(_numbers)}"
        self.directory.mkdir()
        self.token_file = self.directory / "token"
        self.token_file.write_text(f"{TOKEN}\n")
        self.config_file = self.directory / "agent.yaml"
        self.config = {
            "targets": {"cgroup": str(group.path)} if group else {},
            "http": {"address": "127.0.0.1:0", "token_file": str(self.token_file)},
            "output": {"directory": str(self.directory / "out")},
        }
        for key, value in config.items():
            self.config[key] = self.config[key] | value if key in self.config else value
        self.config["http"] = {k: v for k, v in self.config["http"].items() if v is not None}
        self.output = Path(self.config["output"]["directory"])
        self.start()

    def start(self) -> None:
        self.config_file.write_text(yaml.safe_dump(self.config))
        self.process = self.rig.braid.start("agent", "--config", self.config_file, **self._options)
        found = re.search(r"listening on https?://\[?([\d.:]+)\]?:(\d+)", self.process.stderr)
        assert found, self.process.describe()
        certificate = self.config["http"].get("tls", {}).get("certificate_file")
        super().__init__(int(found[2]), certificate, found[1])

    def stop(self) -> None:
        self.process.signal(signal.SIGTERM)
        assert self.process.wait() == 0, self.process.describe()

    def reload(self, *rules: dict) -> None:
        self.config["rules"] = list(rules)
        self.config_file.write_text(yaml.safe_dump(self.config))
        self.process.signal(signal.SIGHUP)
        self.process.expect("reloaded", stderr=True)

    def change(self, **config) -> None:
        """Reloads with these keys replaced, or with None removed."""
        self.config = {k: v for k, v in (self.config | config).items() if v is not None}
        self.reload(*self.config.get("rules", []))

    def wait(self, condition, what: str):
        """As wait_until, but fails at once if the agent has died, and shows what it said."""

        def checked():
            assert self.process.alive, self.process.describe()
            return condition()

        try:
            return wait_until(checked, what, TIMEOUT / 2)
        except TimeoutError as error:
            raise AssertionError(f"{error}: {self.process.describe()}") from None

    def wait_for_processes(self, count: int) -> None:
        """Until the rules know that many .NET processes."""
        self.wait(lambda: self.metric("braid_dotnet_processes") == count, f"{count} processes")

    def fired(self, name: str) -> int:
        return self.get(f"/collectionrules/{name}")["lifetimeOccurrences"]

    def artifacts(self, label: str = "") -> list[Path]:
        """The files of one rule, or of all, without their summaries; oldest first."""
        files = self.output.glob(f"*Z_{label}[_.]*" if label else "*Z_*")
        return sorted(path for path in files if path.suffix != ".json")

    def wait_for_artifact(self, label: str) -> tuple[Path, dict]:
        """The newest file of a rule, with its summary."""
        path = self.wait(lambda: self.artifacts(label), f"a file of {label}")[-1]
        return path, summary_of(path)

    def download(self, path: str, name: str, method="GET", **options) -> Path:
        file = self.directory / name
        file.write_bytes(self.request(path, method, **options).body)
        return file

    def snapshot(self) -> Path:
        return self.download("/snapshot", f"snapshot{next(_numbers)}.nettrace")
