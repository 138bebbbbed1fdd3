"""What a process keeps of its throughput in a storm, and what the budget takes events to cost."""

import json
import os
import statistics

from support import measure
from support.agent import Agent
from support.isolation import on_cpus

CLR = "Microsoft-Windows-DotNETRuntime"
SECONDS, BARE_SECONDS = 10, 2
KINDS = os.environ.get("BENCH_STORMS", "exceptions,contention,allocations,switches").split(",")
RUNTIME = int(os.environ.get("BENCH_RUNTIME", 10))
KEPT, TOTAL = "% of the throughput", "% of the true total"
# The measure of the report, its total, and the same of the workload.
TOTALS = {
    "exceptions": ("total_count", "count"),
    "contention": ("total_ns", "waited_ns"),
    "allocations": ("total_bytes", "bytes"),
}


def rate(result: dict) -> float:
    return result["count"] / result["seconds"]


def start_storm(rig, kind: str, wrap=()):
    """On one CPU, since a wake-up across two takes many times as long, and varies as much."""
    workload = rig.workloads.start("Storm", kind=kind, runtime=RUNTIME, wrap=[*wrap, *on_cpus(1)])
    workload.run(seconds=BARE_SECONDS)
    return workload


def under(rig, kind: str, start) -> dict:
    """`start` begins to record, and gives a function that ends that and returns the trace."""
    group = rig.cgroups.create()
    workload = start_storm(rig, kind, group.wrap)
    before = workload.run(seconds=BARE_SECONDS)
    finish = start(workload, group)
    storm = workload.run(seconds=SECONDS)
    trace = finish()
    bare = (rate(before) + rate(workload.run(seconds=BARE_SECONDS))) / 2
    workload.quit()
    report = json.loads(rig.braid.run("report", "--json", trace).stdout)
    trace.unlink()
    figures = {KEPT: 100 * rate(storm) / bare}
    figures["the same in its last half"] = 100 * statistics.mean(storm["rates"][50:]) / bare
    figures["findings with its site"] = len(
        named := [
            finding["id"]
            for finding in report["findings"]
            if "Workloads.Storm." in finding["sentence"] and finding["severity"] != "info"
        ]
    )
    print(f"    {kind}: {', '.join(named) or 'nothing found'}")
    if report.get(kind, {}).get("count"):
        estimated, true = TOTALS[kind]
        figures[TOTAL] = 100 * report[kind][estimated] / storm[true]
    return figures


def by_record(rig, *options):
    def start(workload, group):
        return rig.braid.start_recording("-p", workload.pid, *options, wrap=on_cpus(0)).stop

    return start


def by_agent(rig, **config):
    def start(workload, group):
        agent = Agent(rig, group, wrap=on_cpus(0), **config)
        agent.wait_for_processes(1)

        def finish():
            trace = agent.snapshot()
            agent.stop()
            return trace

        return finish

    return start


def bench_storms(rig):
    """Ten seconds of a storm, from its first moment, against two before and two after."""
    for kind in KINDS:
        preset = "thread-time" if kind == "switches" else kind
        ways = {
            "record": by_record(rig),
            "record, budget off": by_record(rig, "--budget", "off", "--profile", f"+{preset}"),
            "agent": by_agent(rig),
        }
        if kind == "allocations":
            ways["record, +allocations"] = by_record(rig, "--profile", "+allocations")
        if kind != "switches":
            ways[f"agent, {kind}"] = by_agent(rig, flight_recorder={"profile": [kind]})
        results = measure.interleave(
            {name: lambda k=kind, s=start: under(rig, k, s) for name, start in ways.items()}, 3
        )
        print(f" {kind}")
        results.show()
        for name in ways.keys() - {"record, budget off"}:
            least = 85 if name.startswith("record") else 95
            measure.target(f"{KEPT}: {name}", results.median(name, KEPT), at_least=least)


def bench_prices(rig):
    """What sending one event takes in a runtime: the figures of clr/frequent_events.h."""
    rows = [["", "ns without a stack", "ns for each frame"]]
    for kind, keyword, event in (
        ("exceptions", 0x8000, "Exception/Start"),
        ("contention", 0x4000, "Contention/Start"),
        ("allocations", 0x80000000000, "AllocationSampling/AllocationSampled"),
    ):
        workload = start_storm(rig, kind)
        bare = rate(workload.run(seconds=BARE_SECONDS))
        added = {}
        for stacks in ("false", "true"):
            options = ["--providers", f"{CLR}:{keyword:#x}:4", "--runtime-stacks", stacks]
            recorder = rig.braid.start_recording("-p", workload.pid, *options, wrap=on_cpus(0))
            result = workload.run(seconds=1)
            events = rig.braid.events(recorder.stop(), "--event", event)
            added[stacks] = 1e9 * (result["seconds"] - result["count"] / bare) / len(events)
        frames = statistics.mean(len(found["stack"]) for found in events)
        each_frame = (added["true"] - added["false"]) / frames
        rows.append([kind, measure.figure(added["false"]), measure.figure(each_frame)])
        workload.quit()
    measure.table(rows)
