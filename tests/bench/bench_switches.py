"""What recording adds to a context switch and to a page fault."""

import os
import signal
import statistics

from support import measure
from support.agent import Agent
from support.isolation import on_cpus, with_tracefs

ROUNDS, RUNS = 1000, 30
TIME, ADDED, SHARE = "ns a switch", "ns added", "% added"


def switch_once(workload) -> dict:
    """The lowest tenth of many short runs: a shared machine disturbs every long one."""
    runs = [workload.run() for _ in range(RUNS)]
    ns = statistics.quantiles((run["ns"] / run["switches"] for run in runs), n=10)[0]
    return {TIME: ns, "switches": sum(run["switches"] for run in runs)}


def under_empty_programs(workload) -> dict:
    with measure.empty_programs():
        return {TIME: switch_once(workload)[TIME]}


def under_braid(rig, workload, target, *options) -> dict:
    recorder = rig.braid.start_recording("-p", target.pid, *options, wrap=on_cpus(0))
    run = switch_once(workload)
    trace = recorder.stop()
    figures = {TIME: run[TIME], "lost": rig.braid.info(trace)["lost"]}
    if target is workload:
        figures["bytes a switch"] = trace.stat().st_size / run["switches"]
    trace.unlink()
    return figures


def under_thinning_braid(rig, workload) -> dict:
    options = ["-p", workload.pid, "--profile", "sched", "--budget", "1"]
    recorder = rig.braid.start_recording(*options, wrap=on_cpus(0))
    for _ in range(5 * RUNS):
        workload.run()
    run = switch_once(workload)
    assert rig.braid.info(recorder.stop())["left_out"]
    return {TIME: run[TIME]}


def under_perf(rig, workload, *options) -> dict:
    output, control, answer = (rig.scratch / name for name in ("perf.data", "control", "answer"))
    for fifo in (control, answer):
        fifo.unlink(missing_ok=True)
        os.mkfifo(fifo)
    command = ["perf", "record", "-q", "-B", "-N", "--no-bpf-event", "-o", output, *options]
    command += ["-e", "sched:sched_switch", "-e", "sched:sched_waking", "-p", workload.pid]
    command += ["-D", "-1", "--control", f"fifo:{control},{answer}"]
    perf = rig.processes.start(*command, wrap=with_tracefs() + on_cpus(0))
    control.write_text("enable\n")
    with answer.open() as acknowledgement:
        acknowledgement.readline()
    run = switch_once(workload)
    perf.signal(signal.SIGINT)
    perf.wait()
    size = output.stat().st_size
    output.unlink()
    return {TIME: run[TIME], "bytes a switch": size / run["switches"]}


def bench_switches(rig):
    """Two threads pass a byte through pipes on CPU 1; the recorder runs on CPU 0.

    The machine's speed drifts by more than a switch's cost. So each figure is a share of the bare
    switch just before and after it, and contenders are compared within a round.
    """
    workload = rig.workloads.native("ping_pong", ROUNDS, wrap=on_cpus(1))
    sleeper = rig.workloads.native("burn", 1)
    sched, waits = (["--profile", name, "--budget", "off"] for name in ("sched", "thread-time"))

    def between_bare_runs(contender, *arguments):
        def run() -> dict:
            before = switch_once(workload)[TIME]
            figures = contender(*arguments)
            bare = (before + switch_once(workload)[TIME]) / 2
            return figures | {ADDED: figures[TIME] - bare, SHARE: 100 * (figures[TIME] / bare - 1)}

        return run

    contenders = {
        "sched": (under_braid, rig, workload, workload, *sched),
        "perf": (under_perf, rig, workload),
        "thread-time": (under_braid, rig, workload, workload, *waits),
        "perf -g": (under_perf, rig, workload, "-g"),
        "only in pauses": (under_thinning_braid, rig, workload),
        "untraced": (under_braid, rig, workload, sleeper, *sched),
        "empty programs": (under_empty_programs, workload),
        "min-wait 0": (under_braid, rig, workload, workload, *waits, "--min-wait", "0"),
    }
    results = measure.interleave(
        {name: between_bare_runs(*how) for name, how in contenders.items()}, rounds=11
    )
    results.show()
    for ours, peer in (("sched", "perf"), ("thread-time", "perf -g")):
        pairs = zip(results.samples[ours][SHARE], results.samples[peer][SHARE], strict=True)
        ratios = [own / other for own, other in pairs]
        low, median, high = statistics.quantiles(ratios, n=4)
        print(f"  {ours} against {peer}: quartiles {low:.2f} and {high:.2f}; ", end="")
        print(f"all rounds from {min(ratios):.2f} to {max(ratios):.2f}")
        measure.target(f"{ours} against {peer}", median, at_most=1 / 4)
    measure.target("ns added to an untraced switch", results.median("untraced", ADDED), at_most=100)
    lost = sum(sum(metrics.get("lost", [])) for metrics in results.samples.values())
    measure.target("events lost", lost, at_most=0)
    measure.target("bytes a switch", results.median("sched", "bytes a switch"), at_most=25)


def bench_faults(rig):
    """A thread touches 8 MiB of fresh memory while faults are timed."""
    workload = rig.workloads.native("touch_pages", "fresh", 8, wrap=on_cpus(1))
    sleeper = rig.workloads.native("burn", 1)

    def fault_once(target=None) -> dict:
        recorder = target and rig.braid.start_recording("-p", target.pid, "--profile", "sched")
        runs = [workload.run() for _ in range(100)]
        if recorder:
            recorder.stop()
        return {"ns a fault": min(run["cpu_ns"] / run["minor"] for run in runs)}

    def beside_the_agent() -> dict:
        agent = Agent(rig, rig.cgroups.create())
        figures = fault_once()
        agent.stop()
        return figures

    contenders = {"bare": fault_once, "traced": lambda: fault_once(workload)}
    contenders |= {"untraced": lambda: fault_once(sleeper), "beside the agent": beside_the_agent}
    measure.interleave(contenders).show(peer="bare")
