"""The capabilities that the systemd unit and the DaemonSet give the agent."""

import re

import yaml

from support import paths


def of_the_manifest() -> set[str]:
    manifest = paths.ROOT / "scripts/kubernetes/braid.yaml"
    *_, daemon_set = yaml.safe_load_all(manifest.read_text())
    (container,) = daemon_set["spec"]["template"]["spec"]["containers"]
    return set(container["securityContext"]["capabilities"]["add"])


def of_the_unit() -> set[str]:
    unit = (paths.ROOT / "scripts/systemd/braid-agent.service").read_text()
    lines = re.findall(r"^CapabilityBoundingSet=(.*)", unit, re.MULTILINE)
    return {name.removeprefix("CAP_") for line in lines for name in line.split()}


def only(capabilities: set[str]) -> list[str]:
    """A command prefix."""
    allowed = "".join(f",+{name.lower()}" for name in sorted(capabilities))
    return ["setpriv", "--no-new-privs", "--inh-caps=-all", f"--bounding-set=-all{allowed}"]
