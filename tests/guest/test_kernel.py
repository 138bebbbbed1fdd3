"""The kernel source on Linux 6.12 with cgroup v2, and what only a machine of our own allows."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from support import kernel, paths
from support.isolation import container, namespaces, on_cpus
from support.kernel import MS, SCHED, Timeline


@kernel.EITHER_WAY
def test_all_stays_within_its_pid_namespace(braid, processes, workloads, denied):
    options = ["--all", "--profile", "cpu-sampling,thread-time", "--frequency", 49]
    options += ["--perf-events", "sched:sched_process_exec"]
    recorder = braid.start_recording(*options, wrap=namespaces(pid=True) + kernel.without(*denied))
    outside = workloads.native("spin", wrap=on_cpus(1))
    enter = ["nsenter", "--target", recorder.pid, "--pid", "--"]
    processes.run(*enter, *on_cpus(1), paths.native("burn"), 100, input="go\n")
    outside.close()
    trace = recorder.stop()
    timeline = Timeline(braid, trace)

    assert ("comes from perf" in recorder.stderr) == bool(denied)
    assert {p["name"] for p in timeline.processes} == {"braid", "braid-files", "burn"}
    assert {e["Name"] for e in timeline.of("Process", Bystander=1)} == {"(outside)"}
    inside = {p["pid"] for p in timeline.processes}
    assert {e["pid"] for e in timeline.events} == inside | {0, kernel.STRANGER}
    assert [word for word in (b"/spin", b"python") if word in trace.read_bytes()] == []
    of_stranger = {e["event"] for e in timeline.events if e["pid"] == kernel.STRANGER}
    assert of_stranger <= {"Switch", "Process", "ExistingProcess", "ThreadName"}
    assert timeline.of("cswitch", PreviousThreadId=kernel.STRANGER)
    assert timeline.of("cpu")
    assert timeline.of("sched_process_exec")


@pytest.fixture(scope="module")
def seen(module_rig):
    """One recording of several workloads, which run in turn: a start takes seconds here."""
    workloads, cgroups = module_rig.workloads, module_rig.cgroups
    tight = cgroups.create("memory")
    compact = (
        'echo "ready {}"; read x; echo 1 > /proc/sys/vm/compact_memory; echo "done {}"; read x'
    )
    programs = {
        "ping_pong": workloads.native("ping_pong", 40, 3000, wrap=on_cpus(1)),
        "own": kernel.Throttled(workloads, cgroups, on_parent=False),
        "parent": kernel.Throttled(workloads, cgroups, on_parent=True),
        "napping": kernel.Throttled(workloads, cgroups, on_parent=True, nap_us=300),
        "swapped": workloads.native("touch_pages", "swapped", 8, wrap=tight.wrap),
        "reclaim": workloads.native("touch_pages", "fresh", 8, wrap=tight.wrap),
        "compaction": workloads.start_program("sh", "-c", compact),
        "user_event": workloads.native("user_event", wrap=container()),
    }
    tight.limit_memory(4 << 20)
    targets = [word for program in programs.values() for word in ("-p", program.pid)]
    braid = module_rig.braid
    recorder = braid.start_recording(*targets, *SCHED, "--perf-events", "user_events:parcel")
    results = {name: program.run() for name, program in programs.items()}
    timeline = Timeline(braid, recorder.stop())
    return SimpleNamespace(programs=programs, results=results, timeline=timeline)


def test_switches_and_wakers(seen):
    kernel.check_ping_pong(seen.timeline, seen.results["ping_pong"], rounds=40)


@pytest.mark.parametrize("case", ["own", "parent", "napping"])
def test_throttling_agrees_with_cpu_stat(seen, case):
    seen.programs[case].check(seen.timeline)


def test_swapping_in_is_timed(seen):
    timeline, result, pid = seen.timeline, seen.results["swapped"], seen.programs["swapped"].pid
    majors = timeline.during(result, "Stall", Kind=kernel.MAJOR_FAULT, pid=pid)
    assert result["major"] > 50
    assert abs(sum(e["Count"] for e in majors) - result["major"]) <= 10
    wall_ns = result["end_ns"] - result["start_ns"]
    waited_ns = sum(e["ReadyNs"] for e in timeline.during(result, "cswitch", pid=pid))
    stalled_ns = timeline.stalled_ns(result, *range(4))
    assert 0.5 * (wall_ns - waited_ns) < stalled_ns < wall_ns + 5 * MS


def test_reclaim_under_a_memory_limit_is_timed(seen):
    timeline, result = seen.timeline, seen.results["reclaim"]
    assert timeline.stalled_ns(result, kernel.RECLAIM) > 0.2 * result["cpu_ns"]
    assert timeline.stalled_ns(result, *range(4)) < result["end_ns"] - result["start_ns"] + 5 * MS


def test_compaction_is_timed(seen):
    assert seen.timeline.of("Stall", Kind=kernel.COMPACTION, pid=seen.programs["compaction"].pid)


def test_the_user_events_of_another_program_have_typed_fields(seen):
    (event,) = seen.timeline.of("parcel", pid=seen.programs["user_event"].pid)
    assert event["fields"] == {"count": 7, "change": -2, "code": "AB", "note": "fragile"}


def test_a_cpu_may_go_offline_and_come_back(braid, workloads, processes):
    workload = workloads.native("touch_pages", "fresh", 1)
    options = [*SCHED, "--perf-events", "syscalls:sys_enter_munmap"]
    recorder = braid.start_recording("-p", workload.pid, *options)
    online = Path("/sys/devices/system/cpu/cpu1/online")
    try:
        online.write_text("0")
        away = workload.run()
    finally:
        online.write_text("1")
    recorder.expect("a CPU came online", stderr=True)
    processes.run("taskset", "--cpu-list", "--pid", 1, workload.pid)
    # Each reader looks for CPUs every 200 ms.
    runs = [workload.run()]
    while runs[-1]["start_ns"] < runs[0]["start_ns"] + 600 * MS:
        runs.append(workload.run())
    timeline = Timeline(braid, recorder.stop())

    assert timeline.during(away, "Stall")
    assert timeline.during(runs[-1], "Stall")
    assert len(timeline.of("sys_enter_munmap", cpu=1)) == len(runs)
    assert timeline.of("cswitch", cpu=1)


def test_name_takes_those_that_start_later(braid, workloads, processes):
    first = workloads.native("plug_in", "libz.so.1")
    recorder = braid.start_recording("-n", "plug_in", *SCHED)
    later = processes.run(paths.native("plug_in"), "libz.so.1")
    processes.run("true")
    first.quit()
    assert recorder.wait() == 0
    assert {p["pid"] for p in braid.info(recorder.path)["processes"]} == {first.pid, later.pid}
