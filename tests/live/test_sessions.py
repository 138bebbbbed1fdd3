"""Streaming sessions in real runtimes: what arrives, when, and from whom."""

import os
import signal
import statistics
import time
from pathlib import Path

import pytest

from support import diagnostics
from support.diagnostics import CLR, NUMBERED, counted_gcs, gc_numbers, numbers_by_pid, warnings
from support.isolation import as_user, container, namespaces
from support.kernel import Timeline, switches_of_pid_1
from support.paths import RUNTIMES
from support.process import wait_until
from support.workloads import SERVER_GC

pytestmark = pytest.mark.mostly_waits


def pids(*workloads) -> list:
    return [word for workload in workloads for word in ("-p", workload.pid)]


def frame_names(event: dict) -> list[str]:
    return [f"{frame['module']}!{frame['name']}" for frame in event["stack"]]


def test_every_runtime_gives_its_events_with_names(braid, workloads):
    started = {version: workloads.start("Throwing", runtime=version) for version in RUNTIMES}
    recorder = braid.start_recording(*pids(*started.values()), "--clrevents", "gc+exception")
    counted = {version: workload.run("Gcs", count=3) for version, workload in started.items()}
    for workload in started.values():
        workload.run("EventShapes")
    trace = recorder.stop()

    assert warnings(recorder) == []
    events = braid.events(trace, provider=CLR)
    # Method and loader events were on for the names alone.
    assert not [event for event in events if 140 <= event["id"] <= 160]
    for version, workload in started.items():
        assert gc_numbers(braid, trace, workload.pid)[:3] == counted_gcs(counted[version])
        (thrown,) = [e for e in events if e["pid"] == workload.pid and e["id"] == 80]
        names = frame_names(thrown)
        assert "Workload!Workloads.Throwing.ThrowAndCatch(class System.String)" in names
        assert "Workload!Workloads.EventShapes.Run(class Workloads.Options)" in names
    assert diagnostics.session_threads(started[10].pid) == 0


def test_ids_are_filtered_whether_or_not_the_runtime_can(braid, workloads):
    started = [workloads.start("Gcs", runtime=version, count=2) for version in (8, 10)]
    filters = [
        "--clrevents",
        "gc",
        "--event-ids",
        f"{CLR}=1,2,4",
        "--exclude-event-ids",
        f"{CLR}=4",
    ]
    recorder = braid.start_recording(*pids(*started), *filters)
    for workload in started:
        workload.run()
    events = braid.events(recorder.stop(), provider=CLR)
    for workload in started:
        assert [event["id"] for event in events if event["pid"] == workload.pid] == [1, 2, 1, 2]


def test_scheduling_adds_gc_joins_and_nothing_else_verbose(braid, workloads):
    old, new = (workloads.start("Gcs", runtime=v, env=SERVER_GC, count=2) for v in (8, 10))
    recorder = braid.start_recording(*pids(old, new), "--profile", "dotnet-common,sched")
    for workload in (old, new):
        workload.run("Gcs", count=2, live_mb=1)
        workload.run("EventShapes", text_chars=200_000)
    events = braid.events(recorder.stop(), provider=CLR)
    assert {event["pid"] for event in events if event["id"] == 203} == {new.pid}
    assert not [event for event in events if event["id"] in (10, 145, 190)]


@pytest.mark.unsanitized(reason="braid must read at full speed to be done by the stop")
@pytest.mark.alone
def test_a_million_events_arrive_once_each_and_in_order(braid, workloads):
    workload = workloads.start("Numbered", count=1_000_000)
    recorder = braid.start_recording("-p", workload.pid, *NUMBERED)
    workload.run()
    trace = recorder.stop()
    assert numbers_by_pid(braid, trace) == {workload.pid: list(range(1_000_000))}
    assert braid.info(trace)["lost"] == 0


@pytest.mark.parametrize("runtime", [8, 10])
def test_with_a_tiny_buffer_recorded_and_lost_add_up(braid, workloads, runtime):
    workload = workloads.start("Numbered", runtime=runtime, count=200_000)
    options = ["--providers", "Braid-Numbered", "--buffersize", 1]
    recorder = braid.start_recording("-p", workload.pid, *options)
    workload.run()
    trace = recorder.stop()
    numbers = numbers_by_pid(braid, trace)[workload.pid]
    lost = braid.info(trace)["lost"]
    assert lost > 0
    assert len(numbers) + lost == 200_000
    assert numbers == sorted(set(numbers))
    assert "lost" in recorder.stderr


def test_targets_that_cannot_flush_for_five_seconds_lose_nothing(braid, workloads, cgroups):
    frozen_group, throttled_group = cgroups.create(), cgroups.create("cpu")
    busy, stopped, frozen = (workloads.start("Numbered", runtime=v) for v in (10, 6, 10))
    throttled = workloads.start("Numbered", runtime=8)
    everyone = [busy, stopped, frozen, throttled]
    recorder = braid.start_recording(*pids(*everyone), *NUMBERED)
    for workload in everyone:
        workload.go(count=10**9, per_second=5000)
    time.sleep(0.5)
    frozen_group.add(frozen.pid)
    frozen_group.freeze()
    stopped.signal(signal.SIGSTOP)
    throttled_group.add(throttled.pid)
    throttled_group.limit_cpu(1000, 1_000_000)
    time.sleep(5)
    frozen_group.freeze(False)
    stopped.signal(signal.SIGCONT)
    throttled_group.limit_cpu(1_000_000, 1_000_000)
    produced = {workload.pid: workload.stop()["count"] for workload in everyone}
    trace = recorder.stop()

    assert braid.info(trace)["lost"] == 0
    assert numbers_by_pid(braid, trace) == {pid: list(range(n)) for pid, n in produced.items()}


def test_a_quiet_target_does_not_hold_back_the_file(braid, workloads):
    quiet, busy = workloads.start("Numbered", runtime=6), workloads.start("Numbered", count=10)
    recorder = braid.start_recording(*pids(quiet, busy), *NUMBERED)
    busy.run()
    wait_until(
        lambda: len(numbers_by_pid(braid, recorder.path, code=None).get(busy.pid, [])) == 10,
        "the events to reach the file",
        timeout=5,
    )


@pytest.mark.alone
def test_times_and_ids_from_other_namespaces_agree_with_the_scheduler(braid, workloads):
    day = 86_400
    wraps = {
        "plain": [],
        "container": container(),
        "other user": container() + as_user(),
        "time": container(time_offset=day),
        "user": namespaces(user=True, mount=True),
    }
    started = {
        name: workloads.start("Numbered", wrap=wrap, env=SERVER_GC, count=200, per_second=2000)
        for name, wrap in wraps.items()
    }
    assert started["container"].ready["pid"] == started["other user"].ready["pid"] == 1
    options = [*pids(*started.values()), *NUMBERED, "--clrevents", "gc", "--profile", "sched"]
    withheld = -switches_of_pid_1()
    # The second collector has a time namespace of its own.
    recorders = [braid.start_recording(*options, wrap=w) for w in ([], namespaces(time_offset=777))]
    for workload in started.values():
        workload.run()
        workload.run("Gcs", count=2)

    withheld += switches_of_pid_1()
    for trace in [recorder.stop() for recorder in recorders]:
        timeline = Timeline(braid, trace)
        assert timeline.info["lost"] == 0
        for name, workload in started.items():
            own = timeline.of("Number", pid=workload.pid)
            assert [event["number"] for event in own] == list(range(200)), name
            assert {event["tid"] for event in own} == {workload.pid}, name
            offset_ns = day * 10**9 * (name == "time")
            errors = [abs(e["time_ns"] + offset_ns - e["timestamp"]) for e in own]
            assert statistics.median(errors) < 1_000_000, name
            of_gc = [e for e in timeline.events if (e["provider"], e["pid"]) == (CLR, workload.pid)]
            assert len({event["tid"] for event in of_gc}) > 1, name
            assert timeline.off_cpu(own + of_gc, withheld) == [], name


def test_an_ordinary_user_gets_the_tids_of_a_pid_namespace(braid, workloads):
    wrap = as_user() + namespaces(user=True, pid=True)
    workload = workloads.start("Gcs", wrap=wrap, env=SERVER_GC, count=2)
    recorder = braid.start_recording("-p", workload.pid, "--clrevents", "gc", wrap=as_user())
    workload.run()
    tids = {event["tid"] for event in braid.events(recorder.stop(), provider=CLR)}
    assert len(tids) > 1
    assert tids <= {int(tid) for tid in os.listdir(f"/proc/{workload.pid}/task")}


def test_unusual_runtimes_that_start_later_are_found(braid, workloads, cgroups):
    group = cgroups.create()
    recorder = braid.start_recording("--cgroup", group.path, "--clrevents", "gc")
    started = [
        workloads.small("aot", wrap=group.wrap),
        workloads.small("single-file", wrap=group.wrap),
        workloads.start("Gcs", env={"DOTNET_EnableWriteXorExecute": 0}, wrap=group.wrap, count=5),
        workloads.start("Gcs", runtime=8, wrap=group.wrap + container() + as_user(), count=5),
    ]

    def collections_seen(workload) -> bool:
        workload.run()
        events = braid.events(recorder.path, event="GC/Start", code=None)
        return workload.pid in {event["pid"] for event in events}

    wait_until(lambda: all([collections_seen(w) for w in started]), "events of all", timeout=20)
    recorder.stop()
    assert warnings(recorder) == []


def test_every_attach_to_a_throwing_process_gives_the_exception_type(braid, workloads):
    workload = workloads.start("Throwing", seconds=60)
    workload.go()
    descriptors = Path(f"/proc/{workload.pid}/fd")
    counts = []
    for _ in range(5):
        trace = braid.record("-p", workload.pid, "--clrevents", "exception", "--duration", "50ms")
        thrown = [event for event in braid.events(trace, provider=CLR) if event["id"] == 80]
        assert {event["fields"]["ExceptionType"] for event in thrown} == {"System.TimeoutException"}
        assert all(any("ThrowAndCatch" in n for n in frame_names(event)) for event in thrown)
        counts.append(len(list(descriptors.iterdir())))
    wait_until(lambda: len(list(descriptors.iterdir())) <= counts[0], "no leak", timeout=5)


@pytest.mark.parametrize("when", ["start", "end"])
def test_a_rundown_names_generated_code(braid, workloads, when):
    workload = workloads.start("ManyMethods", methods=2000)
    options = ["--clrevents", "exception", "--rundown", when]
    recorder = braid.start_recording("-p", workload.pid, *options)
    last = workload.run()["last"]
    (thrown,) = [e for e in braid.events(recorder.stop(), provider=CLR) if e["id"] == 80]
    name = f"Generated!Generated.Services.Type1900.{last}(class System.Action)"
    assert name in frame_names(thrown)


def test_two_recordings_at_once_each_get_everything(braid, workloads):
    workload = workloads.start("Numbered", count=1000)
    recorders = [braid.start_recording("-p", workload.pid, *NUMBERED) for _ in range(2)]
    workload.run()
    for recorder in recorders:
        assert numbers_by_pid(braid, recorder.stop()) == {workload.pid: list(range(1000))}


def test_ps_describes_a_process(braid, workloads):
    server = workloads.start(runtime=8, env=SERVER_GC, wrap=container())
    plain = workloads.start()
    first, second = braid.json_lines("ps", *pids(server, plain))
    by_pid = {row["pid"]: row for row in (first, second)}
    assert by_pid[server.pid]["runtime_version"] == server.ready["runtime"]
    assert by_pid[server.pid]["local_pid"] == 1
    assert by_pid[server.pid]["session"] == "stream"
    assert [by_pid[w.pid]["gc_mode"] for w in (server, plain)] == ["server", "workstation"]
    assert by_pid[plain.pid]["entry_assembly"] == "Workload"
    assert "Workload.dll --controlled Idle" in braid.run("ps", "-p", plain.pid).stdout
    assert "not a .NET process" in braid.run("ps", "-p", os.getpid(), code=1).stderr


def test_level_zero_means_every_level(braid, workloads):
    started = [workloads.start("Gcs", runtime=version, count=2) for version in (8, 10)]
    recorder = braid.start_recording(*pids(*started), "--providers", f"{CLR}:1:LogAlways")
    counted = {workload.pid: counted_gcs(workload.run()) for workload in started}
    trace = recorder.stop()
    assert {pid: gc_numbers(braid, trace, pid) for pid in counted} == counted
