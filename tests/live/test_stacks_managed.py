"""Stacks of .NET processes."""

import itertools
import os
import signal
import time
from pathlib import Path

import pytest

from support import paths, stacks, unwinders
from support.isolation import after, container
from support.measure import cpu_seconds
from support.process import wait_until
from support.shapes import check_shapes

SAMPLING = ["--profile", "cpu-sampling"]


@pytest.mark.parametrize("runtime", paths.RUNTIMES)
def test_no_managed_caller_is_skipped_or_invented(braid, workloads, runtime):
    workload = workloads.start("StackShapes", runtime=runtime, seconds=0.2)
    recorder = braid.start_recording(*SAMPLING, "-p", workload.pid)
    workload.run()
    check_shapes(stacks.samples(braid, recorder.stop()))


def test_on_musl_too_no_caller_is_skipped_or_invented(braid, workloads):
    workload = workloads.on_musl("Workload", "--controlled", "StackShapes", "seconds=0.2")
    assert "musl" in Path(f"/proc/{workload.pid}/maps").read_text()
    recorder = braid.start_recording(*SAMPLING, "-p", workload.pid)
    workload.run()
    check_shapes(stacks.samples(braid, recorder.stop()))


def test_two_unwinders_agree_on_the_jit_code_of_one_process(braid, workloads):
    workload = workloads.start("StackShapes", seconds=0.2)
    recorder = braid.start_recording(*SAMPLING, "-p", workload.pid, env=unwinders.TWO)
    workload.go()
    for cpu in itertools.cycle((0, 1)):
        if "done " in workload.stdout or not workload.alive:
            break
        os.sched_setaffinity(workload.pid, {cpu})
        time.sleep(0.02)
    samples = stacks.samples(braid, recorder.stop())
    assert min(sum(sample["cpu"] == cpu for sample in samples) for cpu in (0, 1)) > 100
    check_shapes(samples)


def test_code_compiled_while_the_collector_was_held_up_has_its_callers(braid, workloads):
    workload = workloads.start("StackShapes", seconds=0.2)
    # The ring must hold the whole run, as the default one does for a tenth of a second.
    recorder = braid.start_recording(*SAMPLING, "--ring-size", "64MiB", "-p", workload.pid)
    recorder.signal(signal.SIGSTOP)
    workload.run()
    recorder.signal(signal.SIGCONT)
    check_shapes(stacks.samples(braid, recorder.stop()))


@pytest.mark.parametrize("libc", ["glibc", "musl"])
def test_a_service_under_load_reaches_its_roots_with_names(braid, workloads, processes, libc):
    service = workloads.on_musl("Web") if libc == "musl" else workloads.web()
    processes.run(*stacks.wrk_command(service, 2))
    load = processes.start(*stacks.wrk_command(service, 60))
    recorder = braid.start_recording("-p", service.pid)
    stacks.let_run(service.pid, 2)
    trace = recorder.stop()
    load.close()
    samples = stacks.samples(braid, trace)
    assert len(samples) > 1500
    assert stacks.whole_share(samples) >= 0.99, stacks.cut_at(samples)
    assert stacks.named_managed_share(samples) >= 0.99
    assert 1 <= len(stacks.roots(samples)) <= 3


@pytest.mark.parametrize("kind", ["aot", "single-file"])
def test_self_contained_programs_reach_their_root(braid, workloads, kind):
    program = workloads.small(kind)
    recorder = braid.start_recording(*SAMPLING, "-p", program.pid)
    goal = cpu_seconds(program.pid) + 0.4
    while cpu_seconds(program.pid) < goal:
        program.run()
    samples = stacks.samples(braid, recorder.stop())
    assert len(samples) > 200
    assert stacks.whole_share(samples) >= 0.99, stacks.cut_at(samples)


def test_a_blocked_managed_thread_has_its_stack_in_traceevent(braid, workloads, traceevent):
    workload = workloads.start("StackShapes", seconds=0.01)
    recorder = braid.start_recording("--profile", "thread-time", "-p", workload.pid)
    workload.run("Idle", seconds=0.3)
    times = traceevent.read(recorder.stop(), thread_time=True)["thread_time"]
    idle = [t for t in times if t["kind"] == "BLOCKED_TIME" and "Idle" in " ".join(t["frames"])]
    assert sum(time["ms"] for time in idle) > 200


@pytest.fixture(scope="module")
def splits(module_rig, traceevent):
    """One recording of the 70/30 workload on each runtime, and in a container of its own."""
    workloads = module_rig.workloads
    started = {str(n): workloads.start("CpuSplit", runtime=n) for n in paths.RUNTIMES}
    copy, program = stacks.private_dotnet(10)
    started["container"] = workloads.start_program(
        *program, "--controlled", "CpuSplit", wrap=container() + after(copy)
    )
    targets = [word for workload in started.values() for word in ("-p", workload.pid)]
    recorder = module_rig.braid.start_recording(*SAMPLING, *targets)
    goals = {workload: cpu_seconds(workload.pid) + 2 for workload in started.values()}
    for workload in goals:
        workload.go(seconds=600)
    for workload, goal in goals.items():
        wait_until(lambda w=workload, g=goal: cpu_seconds(w.pid) > g, "enough samples")
    for workload in goals:
        workload.stop()
        workload.quit()
    trace = recorder.stop()
    return trace, {name: w.pid for name, w in started.items()}, traceevent.read(trace)


@pytest.mark.at_full_speed
@pytest.mark.parametrize("where", [*map(str, paths.RUNTIMES), "container"])
def test_a_known_split_is_recovered(braid, splits, where):
    trace, pids, outside = splits
    (report,) = braid.json_lines("report", trace, "-p", pids[where])
    ours = {method["name"]: method["self_ns"] for method in report["cpu"]["methods"]}
    theirs = {}
    for stack in outside["cpu_stacks"]:
        if stack["pid"] == pids[where]:
            theirs[stack["frames"][0]] = theirs.get(stack["frames"][0], 0) + stack["count"]
    for weights in (ours, theirs):
        seventy, thirty = (
            sum(weight for name, weight in weights.items() if method in name)
            for method in ("Seventy", "Thirty")
        )
        assert seventy + thirty > 0.9 * sum(weights.values())
        assert seventy / (seventy + thirty) == pytest.approx(0.7, abs=0.03)
    samples = stacks.samples(braid, trace, "-p", pids[where])
    assert stacks.whole_share(samples) >= 0.99, stacks.cut_at(samples)
