"""Control groups of a test's own, below the ones that it runs in."""

import contextlib
import itertools
import os
import shlex
import signal
from pathlib import Path

from support.isolation import after
from support.paths import IN_GUEST
from support.process import wait_until

_numbers = itertools.count()


def _current(controller: str | None) -> tuple[Path, int]:
    """Our cgroup, and its version, in the hierarchy that has `controller` (None: cgroup v2)."""
    mounts = [line.split() for line in Path("/proc/self/mounts").read_text().splitlines()]
    own = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    for _, controllers, path in own:
        if controller in controllers.split(","):
            mount = next(m for m in mounts if m[2] == "cgroup" and controller in m[3].split(","))
            return Path(mount[1] + path), 1
    mount = next(m for m in mounts if m[2] == "cgroup2")
    return Path(mount[1] + next(path for number, _, path in own if number == "0")), 2


class Cgroup:
    def __init__(self, path: Path, version: int):
        path.mkdir(parents=True)
        self.path = path
        self.version = version
        self.wrap = after(f"echo $$ > {shlex.quote(str(path / 'cgroup.procs'))}")

    def child(self, name: str) -> "Cgroup":
        return Cgroup(self.path / name, self.version)

    def read(self, name: str) -> str:
        return (self.path / name).read_text()

    def write(self, name: str, value: object) -> None:
        (self.path / name).write_text(str(value))

    def add(self, pid: int) -> None:
        self.write("cgroup.procs", pid)

    def limit_cpu(self, quota_us: int, period_us: int = 100_000) -> None:
        if self.version == 1:
            self.write("cpu.cfs_period_us", period_us)
            self.write("cpu.cfs_quota_us", quota_us)
        else:
            self.write("cpu.max", f"{quota_us} {period_us}")

    def limit_memory(self, size: int) -> None:
        self.write("memory.limit_in_bytes" if self.version == 1 else "memory.max", size)

    def memory_used(self) -> int:
        return int(self.read("memory.usage_in_bytes" if self.version == 1 else "memory.current"))

    def throttled_ns(self) -> int:
        stat = dict(line.split() for line in self.read("cpu.stat").splitlines())
        if self.version == 1:
            return int(stat["throttled_time"])
        return int(stat["throttled_usec"]) * 1000

    def freeze(self, frozen: bool = True) -> None:
        if self.version == 1:
            self.write("freezer.state", "FROZEN" if frozen else "THAWED")
        else:
            self.write("cgroup.freeze", int(frozen))


def _remove_empty(directory: Path) -> bool:
    """Kills the members, which the test started, and tells whether the group is gone."""
    members = []
    with contextlib.suppress(OSError):  # A container runtime may be removing it too.
        if (directory / "freezer.state").exists():
            (directory / "freezer.state").write_text("THAWED")
        members = (directory / "cgroup.procs").read_text().split()
    for pid in map(int, members):
        with contextlib.suppress(ProcessLookupError):
            if pid > 0:  # 0 stands for a process outside our PID namespace.
                os.kill(pid, signal.SIGKILL)
    with contextlib.suppress(OSError):
        directory.rmdir()
    return not directory.exists()


class Cgroups:
    def __init__(self):
        self._made: list[Path] = []

    def create(self, controller: str | None = None) -> Cgroup:
        """A new group: in cgroup v2 by default, else in whichever version has `controller`."""
        parent, version = _current(controller)
        if controller not in (None, "freezer") and version == 2 and not IN_GUEST:
            delegated = (parent / "cgroup.subtree_control").read_text().split()
            assert controller in delegated, f"{parent} does not delegate {controller}"
        group = Cgroup(parent / f"braid-test-{os.getpid()}-{next(_numbers)}", version)
        self._made.append(group.path)
        return group

    def adopt_namesakes(self, group: Cgroup) -> None:
        """Also removes the groups of that name that a container runtime makes elsewhere."""
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            parent, _ = _current(line.split(":")[1].split(",")[0] or None)
            self._made.append(parent / group.path.name)

    def close(self) -> None:
        while self._made:
            for directory, _, _ in os.walk(self._made.pop(), topdown=False):
                wait_until(lambda d=directory: _remove_empty(Path(d)), f"{directory} to empty")
