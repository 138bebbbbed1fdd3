"""Sessions by user_events, which only the guest's kernel has."""

import signal
import statistics
from pathlib import Path

import pytest

from support import fake_runtime
from support.diagnostics import CLR, NUMBERED, counted_gcs, gc_numbers, numbers_by_pid, warnings
from support.isolation import container, namespaces

SHAPES = ("--providers", "Braid-Shapes,Braid-Described::5", "--clrevents", "gc+exception")
BY_USER_EVENTS = ("--session", "user-events")
WRITTEN = ("--providers", "Braid-Written::5")


@pytest.fixture(scope="module")
def workload(module_rig):
    started = module_rig.workloads.start("EventShapes", wrap=container(time_offset=1000))
    started.run("Numbered", count=0)
    return started


def sessions(braid, trace, pid: int) -> dict:
    (process,) = [p for p in braid.info(trace)["processes"] if p["pid"] == pid]
    return {kind: count for kind, count in process["sessions"].items() if count}


def test_either_kind_of_session_gives_the_same_events(braid, workload):
    recorders = {
        kind: braid.start_recording("-p", workload.pid, *SHAPES, "--session", kind)
        for kind in ("stream", "user-events", "auto")
    }
    workload.run()
    traces = {kind: recorder.stop() for kind, recorder in recorders.items()}

    def described(trace) -> list:
        events = [e for e in braid.events(trace) if e["provider"].startswith(("Braid-", CLR))]
        keys = ("tid", "provider", "event", "fields", "activity_id")
        # The finalizer's events race with the end of the recordings.
        main = [e for e in events if e["tid"] == workload.pid]
        return [{key: event.get(key) for key in keys} for event in main]

    streamed = described(traces["stream"])
    assert {"Text", "Mixed", "Order", "GC/Start"} <= {event["event"] for event in streamed}
    assert described(traces["user-events"]) == streamed
    assert described(traces["auto"]) == streamed
    assert {kind: set(sessions(braid, t, workload.pid)) for kind, t in traces.items()} == {
        "stream": {"stream"},
        "user-events": {"user_events"},
        "auto": {"user_events", "stream"},
    }
    (thrown,) = [e for e in braid.events(traces["user-events"], provider=CLR) if e["id"] == 80]
    assert any("EventShapes.Run" in (frame["name"] or "") for frame in thrown["stack"])


def test_misdescribed_types_are_read_right_by_user_events(braid, workload):
    recorder = braid.start_recording("-p", workload.pid, *BY_USER_EVENTS, *WRITTEN)
    workload.run("Payloads")
    events = {e["event"]: e for e in braid.events(recorder.stop(), provider="Braid-Written")}
    assert {event["origin"] for event in events.values()} == {"user_events"}
    assert events["Flag"]["fields"] == {"ok": False, "text": "hello"}
    assert events["Money"]["fields"] == {"amount": 12.5, "x": 1, "y": 2}


def test_a_40_kb_event_arrives_under_auto(braid, workload):
    recorder = braid.start_recording("-p", workload.pid, *SHAPES)
    workload.run(text_chars=20_000)
    events = braid.events(recorder.stop())
    assert [e["fields"]["text"] for e in events if e["event"] == "Text"] == ["x" * 20_000]
    assert [len(e["fields"]["ExceptionMessage"]) for e in events if e["id"] == 80] == [20_000]
    assert Path("/proc/sys/kernel/tainted").read_text() == "0\n"


def test_a_flood_is_counted_and_spares_the_collections(braid, workload):
    options = [*NUMBERED, "--clrevents", "gc", "--ring-size", "32KiB"]
    recorder = braid.start_recording("-p", workload.pid, *BY_USER_EVENTS, *options)
    workload.run("Numbered", count=20, per_second=100)
    recorder.signal(signal.SIGSTOP)
    workload.run("Numbered", count=2000)
    collected = workload.run("Gcs", count=2)
    recorder.signal(signal.SIGCONT)
    trace = recorder.stop()

    lost = braid.info(trace)["lost"]
    assert lost > 0
    assert len(numbers_by_pid(braid, trace)[workload.pid]) + lost == 2020
    assert gc_numbers(braid, trace) == counted_gcs(collected)
    numbered = braid.events(trace, event="Number")
    errors = [abs(e["time_ns"] + 1000 * 10**9 - e["fields"]["timestamp"]) for e in numbered]
    assert statistics.median(errors) < 1_000_000


def test_a_suspended_runtime_is_traced_from_its_first_event(braid, workloads, scratch):
    port = scratch / "port"
    options = ["--diagnostic-port", port, *BY_USER_EVENTS, "--clrevents", "loader"]
    recorder = braid.start_recording(*options)
    started = workloads.start(env={"DOTNET_DiagnosticPorts": port})
    trace = recorder.stop()
    first = next(event for event in braid.events(trace, provider=CLR) if event["id"] == 152)
    assert "System.Private.CoreLib" in first["fields"]["ModuleILPath"]
    assert set(sessions(braid, trace, started.pid)) == {"user_events"}
    (warning,) = warnings(recorder)
    assert "8 KB vanishes" in warning
    assert not list(Path("/sys/kernel/tracing/events").glob("user_events/braid_*"))


def test_ps_tells_who_would_get_user_events(braid, workload):
    rows = {row["pid"]: row for row in braid.json_lines("ps")}
    assert rows[workload.pid]["session"] == "user_events"
    assert "Workload" in braid.run("ps").stdout


def test_ps_and_all_connect_to_no_socket_outside_their_namespaces(braid, workloads):
    outer = fake_runtime.start(workloads, "rejecting")
    # Both sockets are in one directory, so only the process that is out of sight sets them apart.
    env = {"TMPDIR": outer.tmpdir}
    inner = workloads.start(wrap=namespaces(pid=True, mount=True), env=env)
    inside = {"wrap": ["nsenter", "--target", inner.pid, "--pid", "--mount", "--"], "env": env}
    assert [row["pid"] for row in braid.json_lines("ps", **inside)] == [1]
    trace = braid.record("--all", "--clrevents", "gc", "--duration", "1s", **inside)
    assert [p["pid"] for p in braid.info(trace)["processes"] if p.get("runtime_version")] == [1]
    assert fake_runtime.commands(outer) == []
    assert {outer.pid, inner.pid} <= {row["pid"] for row in braid.json_lines("ps")}
    assert fake_runtime.commands(outer)
