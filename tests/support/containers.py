"""Real containers, started by runc in the cgroups that a kubelet would give them."""

import json
import secrets
from pathlib import Path

from support import paths
from support.process import wait_until
from support.workloads import Workload

HOST_DIRECTORIES = ("/usr", "/lib", "/lib64", "/bin", "/etc")


class Containers:
    """`group` holds them all, and so serves as an agent's target."""

    def __init__(self, rig):
        self.rig = rig
        self.group = rig.cgroups.create("cpu")
        self._runc = ["runc", "--root", rig.scratch / "runc"]
        # runc makes the same groups in every hierarchy of cgroup v1.
        rig.cgroups.adopt_namesakes(self.group)

    def start(self, pod_uid: str, scenario: str, **options):
        """Returns the workload and the container's id."""
        command = self.rig.workloads.command(scenario, controlled=True, **options)
        return self.start_program(pod_uid, command, paths.artifact("workload"))

    def start_program(self, pod_uid: str, command: list, directory: Path, memory: int = 0):
        """`directory` has the program, and `memory` is its limit, with no swap beside it."""
        container_id = secrets.token_hex(32)
        bundle = self.rig.scratch / container_id[:12]
        (bundle / "rootfs").mkdir(parents=True)
        shared = [*HOST_DIRECTORIES, paths.dotnet().parent, directory]
        parent = self.group.path.name
        if self.group.version == 2:
            parent = str(self.group.path).removeprefix("/sys/fs/cgroup")
        spec = {
            "ociVersion": "1.0.2",
            "root": {"path": "rootfs", "readonly": True},
            "process": {
                "args": [str(word) for word in command],
                "cwd": "/",
                "user": {"uid": 1654, "gid": 1654},
            },
            "mounts": [
                {"destination": "/proc", "type": "proc", "source": "proc"},
                {"destination": "/dev", "type": "tmpfs", "source": "tmpfs"},
                {"destination": "/tmp", "type": "tmpfs", "source": "tmpfs"},
                *(
                    {"destination": str(path), "source": str(path), "options": ["rbind", "ro"]}
                    for path in shared
                ),
            ],
            "linux": {
                "namespaces": [
                    {"type": kind} for kind in ("pid", "mount", "ipc", "uts", "network")
                ],
                "cgroupsPath": f"{parent}/kubepods/burstable/pod{pod_uid}/{container_id}",
                "resources": {"memory": {"limit": memory, "swap": memory}} if memory else {},
            },
        }
        (bundle / "config.json").write_text(json.dumps(spec))
        pid_file: Path = bundle / "pid"
        run = [*self._runc, "run", "--bundle", bundle, "--pid-file", pid_file, container_id]
        workload = self.rig.processes.adopt(Workload(run))
        workload.ready = workload.hear("ready")
        workload.pid = int(wait_until(lambda: pid_file.exists() and pid_file.read_text()))
        return workload, container_id

    def limit_cpu(self, container_id: str, cpus: float) -> None:
        """Apart from the start, which a tight limit would only make slow."""
        limit = ["--cpu-period", 100_000, "--cpu-quota", int(cpus * 100_000)]
        self.rig.processes.run(*self._runc, "update", *limit, container_id)
