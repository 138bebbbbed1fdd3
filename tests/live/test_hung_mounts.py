"""A mount that stops answering costs its own names: no other's, no rule, and never the stop."""

import os
import shutil
import signal
import sys
import time
from pathlib import Path

import pytest

from support import names, paths
from support.agent import Agent, rule
from support.isolation import after, namespaces
from support.process import children, wait_until

pytestmark = pytest.mark.mostly_waits

STOP_SECONDS = 5
BURN_MS = 400


class Mount:
    """A FUSE mount in a namespace of its own, which programs enter by `wrap`."""

    def __init__(self, rig):
        source, self.path = rig.scratch / "source", rig.scratch / "mount"
        source.mkdir()
        self.path.mkdir()
        shutil.copy(paths.native("spin"), source / "far_spin")
        shutil.copy(paths.native("burn"), source / "far_burn")
        (source / "direct").write_bytes(bytes(4096))
        script = paths.ROOT / "tests/support/fuse_server.py"
        self.server = rig.processes.start(
            sys.executable, "-I", script, source, self.path, wrap=namespaces(mount=True)
        )
        # First of all, since nothing that waits for the server can be killed while it lives.
        rig.callback(self.server.close)
        self.server.expect("ready")
        self.wrap = ["nsenter", f"--mount=/proc/{self.server.pid}/ns/mnt"]

    def tell(self, line: str) -> None:
        self.server.send(line)
        self.server.expect("done")


@pytest.fixture
def group(cgroups):
    return cgroups.create()


@pytest.fixture
def mount(rig):
    return Mount(rig)


def name_of(pid: int) -> str:
    return Path(f"/proc/{pid}/cmdline").read_text().partition("\0")[0]


def functions(braid, trace, pid: int) -> set[str]:
    """Those that are in any stack of the process."""
    found = names.report(braid, trace, "-p", pid, "--top", 1000)["cpu"]["methods"]
    return {method["name"] for method in found}


def assert_whole(braid, trace, near) -> None:
    """The process that has nothing to do with the mount has its samples, and their names."""
    assert {"main", "__libc_start_main"} <= functions(braid, trace, near.pid)
    assert names.report(braid, trace, "-p", near.pid)["cpu"]["total_ns"] > 0.8 * BURN_MS * 1e6


def start_far_burn(rig, mount, wrap=()):
    workload = rig.workloads.start_program(
        mount.path / "far_burn", BURN_MS, wrap=[*wrap, *mount.wrap]
    )
    workload.run()  # Its pages are now in memory, so it runs on without the server.
    return workload


def hold_memory(rig, mount, wrap=()):
    return rig.workloads.native("hold_memory", mount.path / "direct", wrap=[*wrap, *mount.wrap])


def record(rig, *targets):
    pids = [word for target in targets for word in ("-p", target.pid)]
    recorder = rig.braid.start_recording(*pids, *names.SAMPLING, wait=False)
    recorder.expect("braid: recording", stderr=True, timeout=4 * STOP_SECONDS)
    return recorder


@pytest.mark.parametrize("hangs", ["before the start", "while recording"])
def test_a_hung_mount_costs_a_recording_only_its_own_names(rig, mount, hangs):
    far, near = start_far_burn(rig, mount), rig.workloads.native("burn", BURN_MS)
    if hangs == "before the start":
        mount.tell("hang")
    recorder = record(rig, far, near)
    mount.tell("hang")
    far.run()
    near.run()
    trace = recorder.stop(timeout=STOP_SECONDS)

    assert "a file system does not answer" in recorder.stderr
    assert rig.braid.info(trace)["complete"]
    assert_whole(rig.braid, trace, near)
    unnamed = functions(rig.braid, trace, far.pid)
    assert "main" not in unnamed and any(name.startswith("far_burn+0x") for name in unnamed)


def test_a_pdb_on_a_hung_mount_costs_only_its_lines(rig, mount):
    directory = shutil.copytree(paths.artifact("workload"), rig.scratch / "app")
    command = [paths.dotnet(), directory / "Workload.dll", "--controlled", "CpuSplit"]
    workload = rig.workloads.start_program(*command, "seconds=0.2", wrap=mount.wrap)
    (directory / "Workload.pdb").unlink()
    (directory / "Workload.pdb").symlink_to(mount.path / "Workload.pdb")
    mount.tell("hang")
    recorder = record(rig, workload)
    workload.run()
    trace = recorder.stop(timeout=STOP_SECONDS)
    assert "a file system does not answer" in recorder.stderr
    assert any("CpuSplit.Seventy" in name for name in functions(rig.braid, trace, workload.pid))


def test_names_and_whole_stacks_come_back_with_the_mount(rig, mount):
    far = start_far_burn(rig, mount)
    mount.tell("hang")
    recorder = record(rig, far)
    far.run()
    wait_until(lambda: "does not answer" in recorder.stderr, "the warning", 2 * STOP_SECONDS)
    mount.tell("resume")
    for _ in range(4):
        far.run()
    assert {"main", "__libc_start_main"} <= functions(rig.braid, recorder.stop(), far.pid)


def test_a_mount_that_hangs_after_its_files_were_read_does_not_hold_up_the_exit(rig, mount):
    """Closing a file asks the server too."""
    far = start_far_burn(rig, mount)
    recorder = record(rig, far)
    for _ in range(3):
        far.run()
    mount.tell("hang")
    assert "main" in functions(rig.braid, recorder.stop(timeout=STOP_SECONDS), far.pid)


@pytest.mark.parametrize("hangs", ["before the start", "while recording"])
def test_a_process_that_hangs_with_its_memory_locked_costs_no_other(rig, mount, hangs):
    holder, near = hold_memory(rig, mount), rig.workloads.native("burn", BURN_MS)
    mount.tell("hang")
    if hangs == "before the start":
        holder.run()
    recorder = record(rig, holder, near)
    if hangs == "while recording":
        holder.run()
    near.run()
    said = f"the memory of pid {holder.pid} does not answer"
    wait_until(lambda: said in recorder.stderr, "the warning", 2 * STOP_SECONDS)
    trace = recorder.stop(timeout=STOP_SECONDS)
    assert_whole(rig.braid, trace, near)


def test_a_command_line_is_read_once_the_memory_answers(rig, mount):
    holder = hold_memory(rig, mount)
    mount.tell("hang")
    holder.run()
    recorder = record(rig, holder)
    mount.tell("resume")

    def command_lines():
        return [p.get("command_line", "") for p in rig.braid.info(recorder.path)["processes"]]

    wait_until(lambda: any("/mount/direct" in line for line in command_lines()), "its line", 20)
    recorder.stop()


def test_a_killed_file_proxy_is_replaced(rig, mount):
    far = start_far_burn(rig, mount)
    recorder = record(rig, far)
    proxies = [pid for pid in children(recorder.pid) if name_of(pid) == "braid-files"]
    assert proxies
    for pid in proxies:
        os.kill(pid, signal.SIGKILL)
    far.run()
    assert "main" in functions(rig.braid, recorder.stop(), far.pid)
    assert "warning" not in recorder.stderr


def test_a_hung_tmpdir_is_named_as_the_cause(rig, mount):
    workload = rig.workloads.start("Idle", env={"TMPDIR": mount.path}, wrap=mount.wrap)
    mount.tell("hang")
    run = rig.braid.run("gcdump", "-p", workload.pid, code=1, timeout=2 * STOP_SECONDS)
    assert "does not answer" in run.stderr


def test_the_agents_rules_and_its_stop_do_not_wait_for_a_hung_mount(rig, group, mount):
    far = start_far_burn(rig, mount, group.wrap)
    holder = hold_memory(rig, mount, group.wrap)
    rig.workloads.start("Idle", env={"TMPDIR": mount.path}, wrap=group.wrap + mount.wrap)
    pause = rule("pause", {"gc_pause": {"longer_than": "0s"}}, {"snapshot": {"after": "0s"}})
    agent = Agent(rig, group, flight_recorder={"frequency": 199}, rules=[pause])
    mount.tell("hang")
    far.run()
    holder.run()

    healthy = rig.workloads.start("Gcs", count=1, wrap=group.wrap)
    agent.wait_for_processes(1)
    healthy.run()
    paused = time.monotonic()
    _, summary = agent.wait_for_artifact("pause")
    assert time.monotonic() - paused < STOP_SECONDS
    assert summary["process"]["pid"] == healthy.pid
    agent.process.signal(signal.SIGTERM)
    assert agent.process.wait(STOP_SECONDS) == 0


def test_a_mount_that_hangs_over_the_output_directory_is_told_and_left(rig, group):
    at = rig.scratch / "output"
    at.mkdir()
    agent = Agent(rig, group, output={"directory": str(at / "files")}, wrap=namespaces(mount=True))
    script = paths.ROOT / "tests/support/fuse_server.py"
    enter = ["nsenter", f"--mount=/proc/{agent.process.pid}/ns/mnt"]
    server = rig.processes.start(sys.executable, "-I", script, agent.directory, at, wrap=enter)
    rig.callback(server.close)
    server.expect("ready")
    # As with NFS, who waits can still be killed. Not so once a FUSE server has taken the request.
    server.signal(signal.SIGSTOP)

    agent.wait(lambda: agent.metric("braid_problem", problem="cannot_save"), "the problem")
    assert "timed out" in agent.request("/healthz", status=503).json()["detail"]
    agent.process.signal(signal.SIGTERM)
    assert agent.process.wait(2 * STOP_SECONDS) == 1
    assert "the output directory does not answer" in agent.process.stderr


def test_a_runtime_on_an_overlay_is_reached_and_named(rig):
    """A server may be behind any overlay, so this is how every container's files are read."""
    runtime, layers = paths.dotnet().parent, rig.scratch / "layers"
    mounts = [f"mkdir {layers}", f"mount -t tmpfs tmpfs {layers}", f"cd {layers}"]
    mounts += ["mkdir empty upper work"]
    mounts += [f"mount -t overlay overlay -o lowerdir={runtime}:empty {runtime}"]
    mounts += ['mount -t overlay overlay -o lowerdir=empty,upperdir=upper,workdir=work "$TMPDIR"']
    wrap = namespaces(mount=True) + after("; ".join(mounts))
    # It must spend its time in precompiled code, whose names are read from the overlay.
    env = {"DOTNET_TieredCompilation": 0}
    workload = rig.workloads.start("Throwing", nap_ms=0, wrap=wrap, env=env)
    assert "overlay" in Path(f"/proc/{workload.pid}/mounts").read_text()
    recorder = rig.braid.start_recording("-p", workload.pid, *names.SAMPLING, "--rundown", "none")
    workload.run()
    found = functions(rig.braid, recorder.stop(), workload.pid)
    assert {"coreclr_execute_assembly", "__libc_start_main"} <= found
    assert any(name.startswith("System.Runtime.EH.") for name in found), found
    assert "by stream" in recorder.stderr and "warning" not in recorder.stderr
