"""Runtimes that connect to braid: at --diagnostic-port, and as launched commands."""

import re
import shlex
import signal
import sys
from pathlib import Path

import pytest

from support import diagnostics
from support.diagnostics import CLR, NUMBERED, counted_gcs, gc_numbers, numbers_by_pid, warnings
from support.isolation import as_user, container, namespaces
from support.paths import RUNTIMES
from support.process import wait_until

pytestmark = pytest.mark.mostly_waits

LOADER = ("--clrevents", "loader+gc")
# Sends some bytes to a port, and waits until it is hung up on.
CALLER = """
import contextlib, socket, sys
with socket.socket(socket.AF_UNIX) as port, contextlib.suppress(ConnectionResetError):
    port.connect(sys.argv[1])
    port.sendall(bytes.fromhex(sys.argv[2]))
    while port.recv(100):
        pass
"""


def at_port(path: Path, mode: str = "suspend") -> dict:
    return {"DOTNET_DiagnosticPorts": f"{path},{mode}"}


def shell(*commands: list) -> list:
    return ["sh", "-ec", "; ".join(shlex.join(map(str, command)) for command in commands)]


def pids_seen_loading_corelib(braid, trace) -> set[int]:
    """It is loaded before any managed code runs."""
    loads = [event for event in braid.events(trace, provider=CLR) if event["id"] == 152]
    return {e["pid"] for e in loads if "System.Private.CoreLib" in e["fields"]["ModuleILPath"]}


def test_suspended_runtimes_are_traced_from_their_first_event(braid, workloads, scratch):
    port = scratch / "port"
    recorder = braid.start_recording("--diagnostic-port", port, *LOADER)
    started = [
        workloads.start("Gcs", runtime=v, env=at_port(port), count=2) for v in (*RUNTIMES, 11)
    ]
    started.append(workloads.start("Gcs", env=at_port(port), wrap=as_user(), count=2))
    results = [workload.run() for workload in started]
    trace = recorder.stop()

    assert pids_seen_loading_corelib(braid, trace) == {workload.pid for workload in started}
    for workload, result in zip(started, results, strict=True):
        assert gc_numbers(braid, trace, workload.pid) == counted_gcs(result)
    assert warnings(recorder) == []
    assert not port.exists()


@pytest.mark.alone
def test_fifty_runtimes_connect_at_once_and_all_finish(braid, workloads, scratch):
    port = scratch / "port"
    recorder = braid.start_recording("--diagnostic-port", port, *NUMBERED)
    command = workloads.command("Numbered", count=10)
    started = [workloads.start_program(*command, env=at_port(port), wait=False) for _ in range(50)]
    assert [workload.wait() for workload in started] == [0] * 50
    assert numbers_by_pid(braid, recorder.stop()) == {w.pid: list(range(10)) for w in started}


def test_runtimes_over_the_maximum_or_filtered_out_are_resumed(braid, workloads, scratch):
    limited, filtering = scratch / "limited", scratch / "filtering"
    first = braid.start_recording("--diagnostic-port", limited, "--max-connections", 1, *NUMBERED)
    taken, refused = (workloads.start("Numbered", env=at_port(limited)) for _ in range(2))
    assert [workload.run()["enabled"] for workload in (taken, refused)] == [True, False]
    assert "maximum" in first.stderr

    braid.start_recording("--diagnostic-port", filtering, "-p", taken.pid, *NUMBERED)
    assert not workloads.start("Numbered", env=at_port(filtering)).run()["enabled"]

    taken.quit()
    wait_until(lambda: workloads.start("Numbered", env=at_port(limited)).run()["enabled"], "room")


def test_a_runtime_that_does_not_wait_is_traced_by_a_later_listener(braid, workloads, scratch):
    port = scratch / "port"
    workload = workloads.start("Numbered", env=at_port(port, "nosuspend"), count=1)
    recorder = braid.start_recording("--diagnostic-port", port, *NUMBERED)
    seen = wait_until(lambda: (run := workload.run())["enabled"] and run, "the session")
    workload.run()
    assert numbers_by_pid(braid, recorder.stop())[workload.pid][-1] == seen["first"] + 1


def test_a_restarted_listener_resumes_those_that_wait(braid, workloads, scratch):
    port = scratch / "port"
    options = ["--diagnostic-port", port, *NUMBERED]
    keeper = braid.start_recording(*options, "--resume-runtime", "false")
    waiting = [
        workloads.start("Numbered", env=at_port(port), wrap=wrap, wait=False, count=5)
        for wrap in ([], as_user())
    ]

    def declared() -> set[int]:
        return {event["pid"] for event in braid.events(keeper.path, event="Session", code=None)}

    wait_until(lambda: declared() == {workload.pid for workload in waiting}, "both to connect")
    assert not any("ready" in workload.stdout for workload in waiting)
    live = braid.run("record", *options, "-o", scratch / "never.nettrace", code=1)
    assert "another program is listening" in live.stderr
    keeper.signal(signal.SIGKILL)
    keeper.wait()
    assert port.exists()

    recorder = braid.start_recording(*options)
    for workload in waiting:
        workload.wait_until_ready()
        workload.run()
    assert numbers_by_pid(braid, recorder.stop()) == {w.pid: list(range(5)) for w in waiting}


def test_a_file_at_the_port_is_left_alone(braid, scratch):
    precious = scratch / "precious"
    precious.write_text("keep")
    failed = braid.run("record", "--diagnostic-port", precious, *NUMBERED, code=1)
    assert "is not a socket" in failed.stderr
    assert precious.read_text() == "keep"


def test_broken_callers_cost_one_warning_each_and_disturb_nobody(
    braid, workloads, processes, scratch
):
    port = scratch / "port"
    recorder = braid.start_recording("--diagnostic-port", port, *NUMBERED)
    greetings = {
        bytes(range(100)): "not that of a .NET runtime",
        b"ADVR_V1\0half": "whole greeting",
        b"": "whole greeting",
        b"ADVR_V1\0" + bytes(26): "did not answer in time",
    }
    callers = [processes.start(sys.executable, "-c", CALLER, port, g.hex()) for g in greetings]
    workload = workloads.start("Numbered", env=at_port(port), count=5)
    workload.run()
    assert [caller.wait() for caller in callers] == [0] * 4
    recorder.expect("did not answer in time", stderr=True)
    assert numbers_by_pid(braid, recorder.stop()) == {workload.pid: list(range(5))}
    for caller, problem in zip(callers, greetings.values(), strict=True):
        (warning,) = [
            line for line in warnings(recorder) if re.search(rf"pid {caller.pid}\b", line)
        ]
        assert problem in warning


def test_a_sidecar_records_runtimes_that_it_cannot_see(braid, workloads, scratch):
    port = scratch / "port"
    options = ["--diagnostic-port", port, *NUMBERED]
    recorder = braid.start_recording(*options, wrap=namespaces(pid=True))
    for wrap in (namespaces(pid=True), namespaces(pid=True, time_offset=86_400)):
        workloads.start("Numbered", env=at_port(port), wrap=wrap, count=5).run()
    trace = recorder.stop()
    assert list(numbers_by_pid(braid, trace).values()) == [list(range(5))] * 2
    assert len({event["tid"] for event in braid.events(trace, event="Number")}) == 2


def test_a_known_socket_is_dialled(braid, workloads):
    workload = workloads.start("Numbered", count=5)
    port = f"{diagnostics.socket_of(workload)},connect"
    recorder = braid.start_recording("--diagnostic-port", port, *NUMBERED)
    workload.run()
    workload.quit()
    assert recorder.wait() == 0
    assert numbers_by_pid(braid, recorder.path) == {workload.pid: list(range(5))}


def test_launched_descendants_are_traced_from_their_first_event(braid, workloads):
    gcs = workloads.command("Gcs", count=1)
    commands = [gcs, as_user() + gcs, container() + workloads.command("Gcs", runtime=8, count=1)]
    trace = braid.record(*LOADER, "--", *shell(*commands))
    assert len(pids_seen_loading_corelib(braid, trace)) == 3
    assert len(gc_numbers(braid, trace)) == 3


def test_a_launched_command_outlives_a_killed_collector(braid, workloads):
    first = workloads.command("Numbered", controlled=True)
    later = workloads.command("Gcs", count=1)
    command = shell(["printenv", "DOTNET_DiagnosticPorts"], first, later, container() + later)
    recorder = braid.start_recording(*NUMBERED, "--", *command)
    port = Path(recorder.expect("^/"))
    recorder.expect("^ready")
    recorder.signal(signal.SIGKILL)
    recorder.send("go")
    recorder.expect('^done .*"count":1000')
    recorder.send("quit")
    for _ in range(2):
        recorder.expect('^done {"gcs":1')
    wait_until(lambda: not port.exists(), "the guardian to leave")


@pytest.mark.alone
def test_two_hundred_starting_processes_survive_being_attached_to(braid, workloads, cgroups):
    group = cgroups.create()
    recorder = braid.start_recording("--cgroup", group.path, "--profile", "dotnet-common")
    for batch in range(50):
        # They live just long enough for attaches to fall on their starts and their ends.
        command = workloads.command("Idle", runtime=RUNTIMES[batch % 4], seconds=0.02)
        four = [workloads.start_program(*command, wrap=group.wrap, wait=False) for _ in range(4)]
        assert [workload.wait(30) for workload in four] == [0] * 4
    processes = braid.info(recorder.stop())["processes"]
    assert sum(bool(process["sessions"].get("stream")) for process in processes) >= 20
    assert warnings(recorder) == []
