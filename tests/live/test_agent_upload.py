"""Uploads to a real S3 gateway. test_agent_web_identity.py has those with temporary keys."""

import json
import socket

import pytest

from support.agent import Agent
from support.servers import ObjectStore, make_certificate

pytestmark = pytest.mark.mostly_waits


def test_a_file_stays_until_the_store_has_taken_it(rig):
    group = rig.cgroups.create()
    workload = rig.workloads.start("Gcs", wrap=group.wrap)
    store = ObjectStore(rig)
    credentials = rig.scratch / "credentials"
    credentials.write_text(f"aws_access_key_id={store.KEY_ID}\naws_secret_access_key=wrong\n")
    upload = {"endpoint": store.url, "bucket": "traces", "prefix": "node 1/{host}/"}
    agent = Agent(rig, group, upload=upload | {"credentials_file": str(credentials)})
    workload.run(count=2)
    folder = f"node 1/{socket.gethostname()}"

    def save() -> tuple[str, bytes]:
        agent.request("/snapshot", "POST", status=201)
        path = agent.artifacts()[-1]
        return path.name, path.read_bytes()

    name, contents = save()
    agent.process.expect("uploading .*connect", stderr=True)
    store.start("traces")
    second, _ = save()  # Which also ends the wait before the next try.
    agent.process.expect("uploading .*403", stderr=True)
    assert [path.name for path in agent.artifacts()] == [name, second]

    profile = f"[default]\r\naws_access_key_id = {store.KEY_ID}\r\n"
    credentials.write_text(f"{profile}aws_secret_access_key = {store.SECRET}\r\n[other]\r\n")
    agent.request("/snapshot", "POST", status=201)  # A new file cuts the wait short.
    agent.wait(lambda: agent.metric("braid_uploads_total") == 3, "all uploads")
    assert not list(agent.output.iterdir())
    assert store.read("traces", f"{folder}/{name}") == contents
    summary = json.loads(store.read("traces", f"{folder}/{name.replace('.nettrace', '.json')}"))
    assert summary["artifact"] == name

    # What an earlier agent left is uploaded too; this one has its keys in the environment.
    agent.stop()
    (agent.output / name).write_bytes(b"left over")
    env = {"AWS_ACCESS_KEY_ID": store.KEY_ID, "AWS_SECRET_ACCESS_KEY": store.SECRET}
    output = {"directory": str(agent.output)}
    successor = Agent(rig, group, env=env, upload=upload, output=output)
    successor.wait(lambda: not successor.artifacts(), "the upload")
    assert store.read("traces", f"{folder}/{name}") == b"left over"


def test_over_https_only_a_trusted_store_gets_the_file(rig):
    group = rig.cgroups.create()
    store = ObjectStore(rig, tls=True)
    store.start("traces")
    env = {"AWS_ACCESS_KEY_ID": store.KEY_ID, "AWS_SECRET_ACCESS_KEY": store.SECRET}
    upload = {"endpoint": store.url, "bucket": "traces"}
    agent = Agent(rig, group, env=env, upload=upload)
    agent.request("/snapshot", "POST", status=201)
    (path,) = agent.artifacts()
    contents = path.read_bytes()

    def restart(**changes) -> None:
        agent.stop()
        agent.config["upload"] = upload | changes
        agent.start()

    def check_refused(reason: str) -> None:
        agent.process.expect(f"uploading {path.name}: .*{reason}", stderr=True)
        assert path.read_bytes() == contents
        store.filer.request(f"/buckets/traces/{path.name}", token=None, status=404)

    check_refused("not trusted.*ca_file.*self.signed certificate")
    stranger, _ = make_certificate(rig, agent.directory)
    restart(ca_file=str(stranger))
    check_refused("not trusted.*ca_file.*self.signed certificate")
    restart(ca_file=f"{stranger}.missing")
    check_refused(f"{stranger}.missing")

    restart(ca_file=str(store.certificate))
    agent.wait(lambda: not agent.artifacts(), "the upload")
    assert store.read("traces", path.name) == contents


def test_uploads_without_credentials_are_refused_at_the_start(rig):
    config = rig.scratch / "agent.yaml"
    config.write_text(
        f"targets: {{cgroup: {rig.cgroups.create().path}}}\n"
        f"output: {{directory: {rig.scratch}/out}}\n"
        f"upload: {{endpoint: '{ObjectStore(rig).url}'}}\n"
    )
    refused = rig.braid.run("agent", "-c", config, code=1)
    assert "credentials_file" in refused.stderr
