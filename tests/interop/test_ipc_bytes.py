"""Our CollectTracing commands against those of Microsoft.Diagnostics.NETCore.Client."""

import pytest

from support import fake_runtime, paths
from support.diagnostics import CLR

SHOP = "Shop-\U0001f6d2"
PROVIDERS = ["--providers", f"{SHOP}:0x8000000000000001:5:k=v;größe=2,{CLR}:0x18:5"]
FILTERED = ["--rundown", "end", "--event-ids", f"{SHOP}=3,300"]

# The sessions of tests/interop/client, by the n of CollectTracing<n>.
OPTIONS = {
    2: ["--rundown", "end"],
    3: ["--runtime-stacks", "false"],
    4: ["--rundown", "end"],
    5: FILTERED,
    6: [*FILTERED, "--buffering-mode", "Block"],
}


def first_payloads(fake) -> dict[int, str]:
    return {c["id"] - 0x201: c["hex"] for c in reversed(fake_runtime.commands(fake))}


@pytest.fixture(scope="module")
def theirs(module_rig) -> dict[int, str]:
    fake = fake_runtime.start(module_rig.workloads, "accepting", 6)
    client = [paths.dotnet(), paths.artifact("client") / "Client.dll", fake.pid]
    module_rig.processes.run(*client, env={"TMPDIR": fake.tmpdir})
    fake.expect('"id": 519')
    return first_payloads(fake)


@pytest.mark.parametrize("version", OPTIONS)
def test_the_newest_known_command_has_the_same_bytes(braid, workloads, theirs, version):
    fake = fake_runtime.start(workloads, "accepting", version)
    options = [*PROVIDERS, *OPTIONS[version], "--buffersize", 7, "--session", "stream"]
    braid.record("-p", fake.pid, *options, "--duration", "10ms")
    fake.expect(f'"id": {0x201 + version}')
    assert first_payloads(fake)[version] == theirs[version]
