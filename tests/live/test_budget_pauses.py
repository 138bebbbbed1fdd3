"""Pauses under the default agent, of a process whose switches it records only within them."""

import json
import os
import statistics
import time

import pytest

from support import pauses
from support.agent import Agent
from support.isolation import container, on_cpus
from support.pauses import BOTH_CPUS, THINNED
from support.workloads import SERVER_GC

EVERY_CASE = bool(os.environ.get("BRAID_EVERY_CASE"))
MS = pauses.MS


def cases(usual: list, further: list) -> list:
    return usual + further if EVERY_CASE else usual


@pytest.mark.parametrize(
    ("check", "options"),
    cases(
        [
            (pauses.check_throttled, {"wrap": container(), "runtime": 8}),
            (pauses.check_run_queue, {"cpus": BOTH_CPUS, "env": SERVER_GC}),
            (pauses.check_straggler, {}),
        ],
        [
            (pauses.check_gc_work, {}),
            (pauses.check_gc_work, {"wrap": on_cpus(BOTH_CPUS), "env": SERVER_GC}),
            (pauses.check_throttled, {"on_parent": True}),
            (pauses.check_run_queue, {"wrap": container()}),
            (pauses.check_run_queue, {"cpus": BOTH_CPUS, "env": SERVER_GC, "runtime": 8}),
            (pauses.check_straggler, {"env": SERVER_GC, "runtime": 8}),
            *((pauses.check_run_queue, {"runtime": version}) for version in (6, 9, 11)),
        ],
    ),
)
def test_verdicts_hold(rig, check, options):
    check(rig, THINNED, **options)


def quantile(found: list[dict], cause: str, percent: int) -> float:
    values = [pause["causes_ns"][cause] for pause in found]
    return statistics.quantiles(values, n=100, method="inclusive")[percent - 1]


@pytest.mark.parametrize("env", cases([{}], [SERVER_GC]))
def test_a_service_s_pauses_agree_with_a_full_recording(rig, env):
    group = rig.cgroups.create()
    web = rig.workloads.web(wrap=group.wrap, env=env | {"DOTNET_GCgen0size": "200000"})
    agent = Agent(rig, group)
    rig.processes.start("wrk", "-t1", "-c8", "-d60", f"{web.ready['url']}/orders/7")
    agent.wait(lambda: agent.metric("braid_reduced_processes", subject="switches"), "thinning")
    options = ["-p", web.pid, "--profile", "gc-collect,sched", "--budget", "off"]
    whole = rig.braid.record(*options, "--duration", "4s")
    thinned = agent.snapshot()
    full, few = (
        {pause["gc"]: pause for pause in pauses.split(rig.braid.json_lines("gc", trace))[0]}
        for trace in (whole, thinned)
    )
    both = sorted(full.keys() & few.keys())
    assert len(both) > 100
    full, few = [full[gc] for gc in both], [few[gc] for gc in both]
    for percent in (50, 99):
        length = statistics.quantiles((pause["duration_ns"] for pause in full), n=100)[percent - 1]
        for cause in full[0]["causes_ns"]:
            wanted = quantile(full, cause, percent)
            assert quantile(few, cause, percent) == pytest.approx(wanted, abs=0.1 * length), cause
    same = sum(one["verdict"] == other["verdict"] for one, other in zip(full, few, strict=True))
    assert same >= 0.95 * len(both)

    def switches(trace) -> int:
        start_ns = rig.braid.info(trace)["start_ns"]
        limits = [f"{(pause['start_ns'] - start_ns) // 1000}us" for pause in (few[0], few[-1])]
        window = ["--event", "cswitch", "--no-stacks", "--from", limits[0], "--to", limits[1]]
        return rig.braid.run("events", trace, *window).stdout.count("\n")

    assert switches(thinned) < switches(whole) / 2


def test_totals_stand_for_the_switches_that_are_left_out(rig):
    workload = rig.workloads.start("Storm", kind="switches", wrap=on_cpus(pauses.FIRST_CPU))
    # The scheduler counts a wait for a CPU from a little after the wake-up. Without a rival, the
    # waits would be so short that this is a seventh of them.
    rig.workloads.native("spin", wrap=on_cpus(pauses.FIRST_CPU))
    workload.go(seconds=60)
    options = ["-p", workload.pid, "--profile", "sched", "--duration", "5s"]
    whole = rig.braid.start_recording(*options, "--budget", "off")
    thinned = rig.braid.record(*options)
    whole.wait()
    assert rig.braid.info(whole.path)["left_out"] == []
    (left,) = rig.braid.info(thinned)["left_out"]
    assert (left["subject"], left["detail"]) == ("switches", "in_pauses")
    assert thinned.stat().st_size < whole.path.stat().st_size / 2

    # What follows a thread's last totals is still in the kernel when the recording ends.
    first = rig.braid.info(thinned)["start_ns"]
    end = sum(rig.braid.info(whole.path)[key] for key in ("start_ns", "duration_ns"))
    times = [event["time_ns"] for event in rig.braid.events(thinned, "--event", "Totals")]
    last = max(time_ns for time_ns in times if time_ns < end) + 1000

    def waits_of_the_storm(trace) -> tuple[dict, dict]:
        start = rig.braid.info(trace)["start_ns"]
        stretch = ["--from", f"{(first - start) / 1e9:f}s", "--to", f"{(last - start) / 1e9:f}s"]
        waits = json.loads(rig.braid.run("report", "--json", *stretch, trace).stdout)["off_cpu"]
        return waits, next(thread for thread in waits["threads"] if thread["name"] == "storm")

    (exact, full), (estimated, few) = waits_of_the_storm(whole.path), waits_of_the_storm(thinned)
    assert estimated["estimated"] and not exact["estimated"]
    assert 0.95 < estimated["count"] / exact["count"] < 1.05
    for key in ("total_ns", "ready_ns"):
        assert 0.85 < few[key] / full[key] < 1.1, key


@pytest.mark.mostly_waits
def test_the_flag_is_found_in_every_image_that_has_it(rig):
    group = rig.cgroups.create()
    programs = {
        kind: rig.workloads.small(kind, wrap=group.wrap)
        for kind in ("aot", "single-file", "composite")
    }
    time.sleep(5)  # Until then a runtime may still be loading its library.
    agent = Agent(rig, group)
    agent.wait_for_processes(3)
    for program in programs.values():
        program.run()
    trace = agent.snapshot()
    for kind, program in programs.items():
        found, _ = pauses.split(rig.braid.json_lines("gc", "-p", program.pid, trace))
        assert len(found) == 5 and pauses.share(found, "unknown") < 0.5, kind
        said = f"pid {program.pid} does not show the kernel when it is paused"
        assert (said in agent.process.stderr) == (kind == "aot")


@pytest.mark.parametrize("budget", [{}, {"budget": "off"}])
def test_faults_are_timed_only_in_pauses_unless_the_budget_is_off(rig, budget):
    group = rig.cgroups.create()
    workload = rig.workloads.start(wrap=group.wrap, env={"DOTNET_gcConcurrent": 0})
    agent = Agent(rig, group, **budget)
    agent.wait_for_processes(1)
    # Its faults put the events for their ends to rest, so that a pause has to ask for them.
    neighbour = rig.workloads.native("touch_pages", "fresh", 64)
    for _ in range(12):
        neighbour.run()
    workload.run("Gcs", live_mb=64, count=1)
    trace = agent.snapshot()
    found, _ = pauses.split(rig.braid.json_lines("gc", trace))
    assert pauses.total(found, "page_faults") > MS
    outside = sum(
        stall["fields"]["DurationNs"]
        for stall in rig.braid.events(trace, "--event", "Stall")
        if not any(
            0 < stall["time_ns"] - pause["start_ns"] < pause["duration_ns"] + 10 * MS
            for pause in found
        )
    )
    assert (outside > 5 * MS) == bool(budget), outside
