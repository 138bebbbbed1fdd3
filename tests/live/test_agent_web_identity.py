"""Uploads with keys that are given in exchange for a pod's token. Both services are mocks."""

import socket
import time

import pytest

from support.agent import Agent
from support.mock_aws import ROLE, MockAws

pytestmark = pytest.mark.mostly_waits


@pytest.fixture
def aws(rig):
    aws = MockAws(rig)
    aws.token_file = rig.scratch / "identity"
    aws.token_file.write_text(aws.identity)
    aws.env = {"AWS_WEB_IDENTITY_TOKEN_FILE": aws.token_file, "AWS_ROLE_ARN": ROLE}
    return aws


def upload_one(agent) -> None:
    agent.request("/snapshot", "POST", status=201)
    agent.wait(lambda: not agent.artifacts(), "the upload")


def test_keys_are_kept_until_the_store_says_that_they_have_expired(rig, aws):
    upload = {"endpoint": aws.url, "bucket": "traces", "sts_endpoint": aws.url}
    agent = Agent(rig, rig.cgroups.create(), env=aws.env | {"BRAID_DEBUG": 1}, upload=upload)
    assert not aws.sessions  # Nobody is asked before there is a file.
    upload_one(agent)
    upload_one(agent)
    assert aws.puts == [("KEY0", 200)] * 4
    assert aws.sessions[0]["name"] == f"braid-{socket.gethostname()}"[:64]
    assert sum(body.startswith(b"Nettrace") for body in aws.objects.values()) == 2

    aws.identity = "second.identity"
    aws.token_file.write_text(aws.identity)
    aws.expire_all()
    upload_one(agent)
    assert aws.puts[4:] == [("KEY0", 400), ("KEY1", 200), ("KEY1", 200)]
    assert agent.metric("braid_upload_failures_total") == 0

    aws.identity = "third.identity"  # Which the kubelet has not yet written.
    aws.expire_all()
    agent.request("/snapshot", "POST", status=201)
    agent.process.expect(f"warning.*{ROLE}.*400: InvalidIdentityToken", stderr=True)
    assert agent.artifacts()
    aws.token_file.write_text(aws.identity)
    agent.wait(lambda: not agent.artifacts(), "the upload")
    assert "ExpiredToken" in agent.process.stderr
    for secret in ("session/token", "secret/", ".identity"):
        assert secret not in agent.process.stderr


def test_keys_are_renewed_early_and_serve_on_while_that_fails(rig, aws):
    aws.lifetime = 10
    env = aws.env | {"AWS_ENDPOINT_URL_STS": aws.url, "AWS_ROLE_SESSION_NAME": "mine"}
    agent = Agent(rig, rig.cgroups.create(), env=env, upload={"endpoint": aws.url})
    upload_one(agent)
    (first,) = aws.sessions
    assert first["name"] == "mine"
    time.sleep(max(0, first["expires"] - 4.4 - time.time()))  # Past half of their life.
    aws.sts_is_down = True
    upload_one(agent)
    assert "going on with keys that expire in" in agent.process.stderr
    aws.sts_is_down = False
    time.sleep(max(0, first["expires"] - time.time()))
    upload_one(agent)
    assert aws.puts == [("KEY0", 200)] * 4 + [("KEY1", 200)] * 2


def test_an_expired_token_in_the_environment_is_tried_on_one_file_a_round(rig, aws):
    agent = Agent(rig, rig.cgroups.create(), env=aws.env)
    for _ in range(3):
        agent.request("/snapshot", "POST", status=201)
    agent.stop()
    aws.sessions.append({"secret": "s", "token": "session/token", "expires": 0})
    env = {"AWS_ACCESS_KEY_ID": "KEY0", "AWS_SECRET_ACCESS_KEY": "s"}
    env |= aws.env | {"AWS_SESSION_TOKEN": "session/token"}
    output = {"directory": str(agent.output)}
    agent = Agent(rig, rig.cgroups.create(), env=env, upload={"endpoint": aws.url}, output=output)
    agent.wait(lambda: agent.process.stderr.count("400: ExpiredToken") >= 2, "two tries")
    oldest, *others = agent.artifacts()
    assert oldest.name in agent.process.stderr and len(others) == 2
    for absent in ("session/token", *(path.name for path in others)):
        assert absent not in agent.process.stderr


@pytest.mark.parametrize(
    "changes, complaint",
    [
        ({"AWS_ENDPOINT_URL_STS": ""}, "needs upload.sts_endpoint"),
        ({"AWS_ENDPOINT_URL_STS": "127.0.0.1"}, "must begin with https://"),
        ({"AWS_ROLE_ARN": ""}, "needs $AWS_ROLE_ARN"),
        ({"AWS_WEB_IDENTITY_TOKEN_FILE": "missing"}, "opening missing"),
    ],
)
def test_half_a_web_identity_is_refused_at_the_start(rig, aws, changes, complaint):
    config = rig.scratch / "agent.yaml"
    config.write_text(
        f"targets: {{cgroup: {rig.cgroups.create().path}}}\n"
        f"output: {{directory: {rig.scratch}/out}}\nupload: {{endpoint: '{aws.url}'}}\n"
    )
    env = aws.env | {"AWS_ENDPOINT_URL_STS": aws.url} | changes
    assert complaint in rig.braid.run("agent", "-c", config, env=env, code=None).stderr
    assert not aws.sessions
