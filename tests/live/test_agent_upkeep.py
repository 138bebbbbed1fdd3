"""The agent mends what it can, and says when it cannot do its job."""

import contextlib
import ctypes
import fcntl
import os
import select
import shutil
import signal
from pathlib import Path

import pytest
import yaml

from support.agent import Agent, rule
from support.isolation import WITHOUT_BPF, after, namespaces
from support.process import TIMEOUT, wait_until

pytestmark = pytest.mark.mostly_waits

ANY_PAUSE = {"gc_pause": {"longer_than": "0s"}}
PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT = 17, 0x4206, 0x4207


@pytest.fixture
def group(cgroups):
    return cgroups.create()


def on_small_volume(rig, group, size: str, **config) -> Agent:
    disk = rig.scratch / "disk"
    disk.mkdir()
    small = namespaces(mount=True) + after(f"mount -t tmpfs -o size={size} tmpfs {disk}")
    agent = Agent(rig, group, wrap=small, output={"directory": str(disk)}, **config)
    agent.output = Path(f"/proc/{agent.process.pid}/root{disk}")
    return agent


def wait_for_problem(agent, name: str) -> None:
    agent.wait(lambda: agent.request("/healthz", status=None).status == 503, name)
    assert agent.request("/healthz", token=None, status=503).json()["detail"].startswith(name)
    assert agent.metric("braid_problem", problem=name) == agent.metric("braid_problem") == 1
    assert agent.metric("braid_healthy") == 0
    agent.request("/livez", token=None)


def wait_for_health(agent) -> None:
    agent.wait(lambda: agent.metric("braid_healthy"), "health")
    assert agent.get("/healthz") == {"status": "ok"}


@pytest.mark.parametrize("made_again", [True, False])
def test_saving_goes_on_when_the_directory_is_removed(rig, group, made_again):
    workload = rig.workloads.start("Gcs", wrap=group.wrap)
    agent = Agent(rig, group, rules=[rule("pause", ANY_PAUSE, "snapshot")])
    agent.request("/snapshot", "POST", status=201)
    shutil.rmtree(agent.output)
    assert agent.get("/artifacts") == []
    if made_again:
        agent.output.mkdir()
    workload.run(count=1)
    path, _ = agent.wait_for_artifact("pause")
    assert [found["name"] for found in agent.get("/artifacts")] == [path.name]
    assert "another agent" in rig.braid.run("agent", "--config", agent.config_file, code=1).stderr


def test_old_files_give_way_on_a_volume_smaller_than_the_quota(rig, group):
    workload = rig.workloads.start("Numbered", wrap=group.wrap)
    agent = on_small_volume(rig, group, "2m", flight_recorder={"providers": "Braid-Numbered"})
    agent.wait(lambda: workload.run(count=0)["enabled"], "the session")
    workload.run(count=20_000)  # About 500 KB in each file.
    saved = [
        agent.request("/snapshot", "POST", status=201).json()["resourceLocation"] for _ in range(8)
    ]
    kept = [f"/artifacts/{path.name}" for path in agent.artifacts()]
    assert 2 <= len(kept) < 8 and kept == saved[-len(kept) :]
    assert agent.metric("braid_artifacts_evicted_total") == 8 - len(kept)

    # A trace cannot be made a second time, so room is made while it is written.
    body = {"providers": [{"name": "Braid-Numbered"}]}
    started = agent.request("/trace?egressProvider=artifacts", "POST", body=body, status=202)
    operation = started.headers["Location"]
    agent.wait(lambda: agent.get(operation)["status"] == "Running", "the trace")
    workload.run(count=40_000)
    agent.request(f"{operation}?stop=true", "DELETE", status=202)
    path, _ = agent.wait_for_artifact(f"request_{workload.pid}")
    assert len(rig.braid.events(path, event="Number")) == 40_000
    wait_for_health(agent)


def test_no_file_gives_way_to_a_snapshot_that_cannot_fit(rig, group):
    workload = rig.workloads.start("Numbered", wrap=group.wrap)
    agent = on_small_volume(rig, group, "1m", flight_recorder={"providers": "Braid-Numbered"})
    agent.wait(lambda: workload.run(count=0)["enabled"], "the session")
    agent.request("/snapshot", "POST", status=201)
    saved = agent.artifacts()
    workload.run(count=100_000)
    assert b"which can hold" in agent.request("/snapshot", "POST", status=500).body
    assert saved and agent.artifacts() == saved
    wait_for_problem(agent, "cannot_save")


def test_failures_to_save_are_told_and_do_not_use_up_a_limit(rig, group):
    workload = rig.workloads.start("Gcs", wrap=group.wrap)
    rules = [rule("once", ANY_PAUSE, "snapshot", limit={"count": 1})]
    agent = on_small_volume(rig, group, "2m", rules=rules)
    (agent.output / "filler").write_bytes(bytes(2 << 20))
    workload.run(count=1)
    agent.process.expect("snapshot .* failed: .*No space left", stderr=True)
    wait_for_problem(agent, "cannot_save")
    (agent.output / "filler").unlink()
    wait_for_health(agent)
    agent.wait(lambda: agent.get("/collectionrules/once")["state"] == "Running", "the rule")
    workload.run(count=1)
    agent.wait_for_artifact("once")
    agent.wait(lambda: agent.get("/collectionrules/once")["state"] == "Finished", "its limit")


def test_the_agent_waits_for_a_cgroup_that_is_made_again(rig, group):
    service = group.child("service")
    old = rig.workloads.start("Gcs", wrap=service.wrap)
    agent = Agent(rig, service, rules=[rule("pause", ANY_PAUSE, "snapshot")])
    agent.wait_for_processes(1)
    old.quit()
    service.path.rmdir()
    agent.process.expect("warning: the cgroup .* is gone", stderr=True)
    wait_for_problem(agent, "cgroup_missing")
    agent.wait_for_processes(0)

    service = group.child("service")
    new = rig.workloads.start("Gcs", wrap=service.wrap)
    agent.wait_for_processes(1)
    wait_for_health(agent)
    # Too short-lived for a look at the cgroup: only the kernel can tell of it.
    brief = rig.processes.run("true", wrap=service.wrap)
    new.run(count=1)
    path, summary = agent.wait_for_artifact("pause")
    assert summary["process"]["pid"] == new.pid
    assert summary["cause"]["pause"]["verdict"] != "unknown"
    assert brief.pid in [e["pid"] for e in rig.braid.events(path, event="ProcessExit")]


def test_a_standard_error_that_nobody_reads_stops_nothing(rig, group):
    workload = rig.workloads.start("Gcs", wrap=group.wrap)
    agent = Agent(rig, group, rules=[rule("pause", ANY_PAUSE, "snapshot")])
    agent.stop()
    agent.config["http"]["address"] = f"127.0.0.1:{agent.port}"
    agent.config_file.write_text(yaml.safe_dump(agent.config))
    reader, writer = os.pipe()
    with open(reader, "rb", 0) as messages, open(writer, "wb", 0) as pipe:
        size = fcntl.fcntl(pipe, fcntl.F_GETPIPE_SZ)
        agent.process = rig.braid.start(
            "agent", "--config", agent.config_file, stderr=pipe, wait=False
        )

        def next_line() -> bytes:
            assert select.select([messages], [], [], TIMEOUT)[0], agent.process.describe()
            return messages.readline()

        wait_until(lambda: b"braid: recording" in next_line(), "the start")
        agent.wait_for_processes(1)

        def fire_with_a_full_pipe(times: int) -> None:
            while select.select([messages], [], [], 0)[0]:
                messages.read(size)
            pipe.write(bytes(size))
            workload.run(count=1)
            agent.wait(lambda: len(agent.artifacts("pause")) == times, "the snapshot")
            agent.wait(lambda: agent.get("/collectionrules/pause")["state"] == "Running", "its end")

        fire_with_a_full_pipe(1)
        assert agent.metric("braid_log_messages_dropped_total") == 2  # "fired" and "saved".
        assert messages.read(size) == bytes(size)
        agent.process.signal(signal.SIGHUP)
        assert b"dropped 2 messages" in next_line()
        assert b"reloaded" in next_line()
        fire_with_a_full_pipe(2)
        agent.process.signal(signal.SIGTERM)
        wait_until(lambda: not agent.process.alive, "the stop", timeout=10)
        assert agent.process.returncode == 0


@contextlib.contextmanager
def main_thread_held(pid: int):
    """Stops that thread alone, in a sleep, where it holds none of the locks that others need."""

    def ptrace(request: int) -> None:
        libc = ctypes.CDLL(None, use_errno=True)
        assert libc.ptrace(request, pid, None, None) == 0, os.strerror(ctypes.get_errno())

    def stop_if_asleep() -> bool:
        ptrace(PTRACE_SEIZE)
        ptrace(PTRACE_INTERRUPT)
        os.waitpid(pid, 0)
        asleep = not Path(f"/proc/{pid}/syscall").read_text().startswith("-1")
        if not asleep:
            ptrace(PTRACE_DETACH)
        return asleep

    wait_until(stop_if_asleep, "a sleep")
    try:
        yield
    finally:
        ptrace(PTRACE_DETACH)


def test_a_stuck_recording_fails_both_probes_and_costs_no_snapshot_its_cause(rig, group):
    workload = rig.workloads.start("Gcs", wrap=group.wrap)
    agent = Agent(rig, group, rules=[rule("pause", ANY_PAUSE, {"snapshot": {"after": "2s"}})])
    agent.wait_for_processes(1)
    workload.run(count=1)
    agent.wait(lambda: agent.fired("pause"), "the firing")
    with main_thread_held(agent.process.pid):
        agent.request("/livez", token=None)
        agent.wait(lambda: agent.request("/livez", status=None).status == 503, "a failing probe")
        assert "stuck" in agent.request("/livez", token=None, status=503).json()["detail"]
        detail = agent.request("/healthz", token=None, status=503).json()["detail"]
        assert detail.startswith("stalled")
    wait_for_health(agent)
    agent.request("/livez", token=None)
    _, summary = agent.wait_for_artifact("pause")
    assert summary["holds_cause"], summary


def test_an_agent_without_bpf_says_that_it_is_degraded(rig, group):
    agent = Agent(rig, group, wrap=WITHOUT_BPF)
    health = agent.get("/healthz")
    assert health["status"] == "degraded" and "no_kernel_events" in health["detail"]
    assert agent.metric("braid_problem", problem="no_kernel_events") == 1
    assert agent.metric("braid_healthy") == 1


def test_a_recording_also_ends_with_a_standard_error_that_nobody_reads(rig):
    workload = rig.workloads.start("Gcs")
    trace = rig.scratch / "t.nettrace"
    reader, writer = os.pipe()
    with open(reader, "rb"), open(writer, "wb", 0) as pipe:
        pipe.write(bytes(fcntl.fcntl(pipe, fcntl.F_GETPIPE_SZ)))
        arguments = ["-p", workload.pid, "--duration", "500ms", "-o", trace]
        rig.braid.run("record", *arguments, stderr=pipe, timeout=20)
    assert "the file is complete" in rig.braid.run("info", trace).stdout
