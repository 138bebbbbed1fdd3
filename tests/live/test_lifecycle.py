"""Processes, threads and mappings as they come and go, and which of them are targets."""

import json
import signal
import time
from pathlib import Path

import pytest

from support import paths
from support.isolation import container
from support.kernel import EITHER_WAY, SCHED, Timeline, record_run, without

pytestmark = pytest.mark.mostly_waits

CONTAINER_ID = "0123456789abcdef" * 4


@EITHER_WAY
def test_a_launched_command_is_traced_from_its_exec_with_its_descendants(braid, denied):
    script = "(sleep 0.2; exit); exec sleep 0.25"
    trace = braid.record(*SCHED, "--", "sh", "-c", script, wrap=without(*denied))
    timeline = Timeline(braid, trace)
    root, subshell, grandchild = sorted(timeline.processes, key=lambda p: p["start_ns"])

    assert [p["name"] for p in (root, subshell, grandchild)] == ["sleep", "sh", "sleep"]
    assert (root["command_line"], grandchild["command_line"]) == ("sleep 0.25", "sleep 0.2")
    assert (subshell["parent_pid"], grandchild["parent_pid"]) == (root["pid"], subshell["pid"])
    assert grandchild["exit_ns"] <= subshell["exit_ns"] < root["exit_ns"]
    assert {e["Name"] for e in timeline.of("Process", pid=root["pid"])} - {""} == {"sh", "sleep"}


@EITHER_WAY
def test_only_a_program_that_ran_itself_again_takes_the_name_it_gives_itself(braid, denied):
    rename = "printf worker > /proc/self/comm; printf later > /proc/self/comm"
    script = f"sh -c '{rename}'; exec /proc/self/exe -c '{rename}'"
    trace = braid.record(*SCHED, "--", "sh", "-c", script, wrap=without(*denied))
    processes = sorted(Timeline(braid, trace).processes, key=lambda p: p["start_ns"])
    assert [p["name"] for p in processes] == ["worker", "sh"]


@pytest.mark.parametrize("controller", [None, "cpu"], ids=["unified", "cpu"])
def test_short_lived_processes_in_a_cgroup_keep_their_details(
    braid, processes, cgroups, controller
):
    group = cgroups.create(controller)
    inner = group.child(f"cri-containerd-{CONTAINER_ID}.scope")
    recorder = braid.start_recording("--cgroup", group.path, *SCHED)
    processes.run("/bin/true", "outside")
    long_word = "x" * 3000
    script = f"for i in $(seq 100); do /bin/true $i; done; /bin/true {long_word}"
    processes.run("sh", "-c", script, wrap=inner.wrap)
    timeline = Timeline(braid, recorder.stop())

    trues = [p for p in timeline.processes if p["name"] == "true"]
    expected = [f"/bin/true {word}" for word in [*range(1, 101), long_word]]
    assert sorted(p["command_line"] for p in trues) == sorted(expected)
    assert all(p["exit_ns"] and p["container_id"] == CONTAINER_ID for p in trues)
    assert all(p["cgroup"].endswith(f"{group.path.name}/{inner.path.name}") for p in trues)
    assert timeline.info["lost"] == 0


def test_a_process_is_a_target_only_while_it_is_in_the_cgroup(braid, workloads, cgroups):
    group, elsewhere = cgroups.create(), cgroups.create()
    workload = workloads.native("burn", 3, 100)
    recorder = braid.start_recording("--cgroup", group.path, *SCHED)
    before = workload.run()
    group.add(workload.pid)
    within = workload.run()
    elsewhere.add(workload.pid)
    after = workload.run()
    timeline = Timeline(braid, recorder.stop())
    times = [e["time_ns"] for e in timeline.of("cswitch", pid=workload.pid)]
    assert any(within["start_ns"] < t < within["end_ns"] for t in times)
    assert all(before["end_ns"] < t < after["start_ns"] for t in times)


def test_an_empty_cgroup_is_recorded_until_it_is_removed(braid, processes, cgroups):
    path = cgroups.create().path / "pod"
    path.mkdir()
    recorder = braid.start_recording("--cgroup", path, *SCHED)
    processes.run("sh", "-c", f"echo $$ >{path}/cgroup.procs; exec sleep 0.1")
    time.sleep(1.5)  # Longer than between two looks at the cgroup.
    assert recorder.alive
    path.rmdir()
    assert recorder.wait() == 0
    assert "sleep" in [process["name"] for process in braid.info(recorder.path)["processes"]]


def test_threads_have_names_local_ids_starts_and_exits(braid, workloads):
    workload = workloads.native("ping_pong", 1, wrap=container())
    timeline, result = record_run(braid, workload)
    assert timeline.processes[0]["local_pid"] == 1
    for name in ("ping", "pong"):
        (start,) = timeline.of("ThreadStart", LocalThreadId=result[name])
        assert timeline.of("ThreadName", tid=start["tid"], Name=name)
        assert len(timeline.of("ThreadExit", tid=start["tid"])) == 1


def test_a_library_is_mapped_and_unloaded(braid, workloads):
    workload = workloads.native("plug_in", "libz.so.1")
    watcher = braid.start("events", "--json", "-p", workload.pid, *SCHED)
    workload.run()
    unloading = workload.run()
    unload = json.loads(watcher.expect('"ModuleUnload"'))
    watcher.stop()
    assert "libz.so" in unload["fields"]["FileName"]
    assert unload["time_ns"] > unloading["start_ns"] - 10_000_000
    assert watcher.stdout.count('"ModuleUnload"') == 1


def test_the_children_of_a_pid_are_left_out_and_its_exit_ends_the_recording(braid, workloads):
    workload = workloads.start_program("sh", "-c", 'echo "ready {}"; read cue; /bin/true; exit')
    recorder = braid.start_recording("-p", workload.pid, *SCHED)
    workload.go()
    assert recorder.wait() == 0
    (target,) = Timeline(braid, recorder.path).processes
    assert target["pid"] == workload.pid
    assert target["exit_ns"]


def test_a_process_that_ran_before_has_its_true_start(braid, workloads):
    before_ns = time.monotonic_ns()
    workload = workloads.native("burn", 1)
    after_ns = time.monotonic_ns()
    (target,) = record_run(braid, workload)[0].processes
    assert before_ns - 20_000_000 <= target["start_ns"] <= after_ns
    assert target["command_line"] == f"{paths.native('burn')} 1"


def test_a_flood_of_processes_over_tiny_rings_is_counted(braid):
    script = "for i in $(seq 100); do /bin/true & done; wait"
    recorder = braid.start_recording(
        *SCHED, "--ring-size", "4KiB", "--", "sh", "-c", f"read cue; {script}; echo over; read cue"
    )
    recorder.signal(signal.SIGSTOP)
    recorder.send("go")
    recorder.expect("over")
    recorder.signal(signal.SIGCONT)
    recorder.send("go")
    assert recorder.wait() == 0
    timeline = Timeline(braid, recorder.path)
    lost = sum(e["Count"] for e in timeline.of("Loss", Source="lifecycle"))
    # Each process makes a fork, an exec, its details, an exit and four mappings.
    assert lost > 700
    assert "lost by lifecycle" in recorder.stderr


def test_wrong_targets_are_refused(braid, workloads, scratch):
    workload = workloads.start("Idle")
    thread = max(int(task.name) for task in Path(f"/proc/{workload.pid}/task").iterdir())
    for arguments, message in [
        (["-p", 4194303], "no process with pid"),
        (["-p", thread], f"its process is {workload.pid}"),
        (["--cgroup", scratch], "is not a cgroup"),
        (["--cgroup", scratch / "none"], "No such file"),
    ]:
        assert message in braid.run("record", *arguments, code=1).stderr
