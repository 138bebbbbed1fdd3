"""What recording adds to a context switch and to a page fault."""

import os
import signal
import statistics

from support import measure
from support.isolation import on_cpus, with_tracefs

ROUNDS, RUNS = 1000, 100
TIME = "ns a switch"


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
    """Two threads pass a byte through pipes on CPU 1; the recorder runs on CPU 0."""
    workload = rig.workloads.native("ping_pong", ROUNDS, wrap=on_cpus(1))
    sleeper = rig.workloads.native("burn", 1)
    waits = ["--profile", "thread-time"]
    results = measure.interleave(
        {
            "bare": lambda: {TIME: switch_once(workload)[TIME]},
            "sched": lambda: under_braid(rig, workload, workload, "--profile", "sched"),
            "thread-time": lambda: under_braid(rig, workload, workload, *waits),
            "min-wait 0": lambda: under_braid(rig, workload, workload, *waits, "--min-wait", "0"),
            "untraced": lambda: under_braid(rig, workload, sleeper, "--profile", "sched"),
            "empty programs": lambda: under_empty_programs(workload),
            "perf": lambda: under_perf(rig, workload),
            "perf -g": lambda: under_perf(rig, workload, "-g"),
        }
    )
    results.show(peer="perf")
    added = {
        name: results.best(name, TIME) - results.best("bare", TIME) for name in results.samples
    }
    measure.table(
        [["ns added, best round", name, measure.figure(ns)] for name, ns in added.items()]
    )
    measure.target("sched against perf", added["sched"] / added["perf"], at_most=1 / 3)
    measure.target(
        "thread-time against perf -g", added["thread-time"] / added["perf -g"], at_most=1 / 3
    )
    measure.target("ns added to an untraced switch", added["untraced"], at_most=100)
    lost = sum(sum(metrics.get("lost", [])) for metrics in results.samples.values())
    measure.target("events lost", lost, at_most=0)
    measure.target("bytes a switch", results.median("sched", "bytes a switch"), at_most=25)


def bench_faults(rig):
    """A thread touches 8 MiB of fresh memory while faults are timed."""
    workload = rig.workloads.native("touch_pages", "fresh", 8, wrap=on_cpus(1))
    sleeper = rig.workloads.native("burn", 1)

    def fault_once(target=None) -> dict:
        recorder = target and rig.braid.start_recording("-p", target.pid, "--profile", "sched")
        runs = [workload.run() for _ in range(RUNS)]
        if recorder:
            recorder.stop()
        return {"ns a fault": min(run["cpu_ns"] / run["minor"] for run in runs)}

    contenders = {"bare": fault_once, "traced": lambda: fault_once(workload)}
    measure.interleave(contenders | {"untraced": lambda: fault_once(sleeper)}).show(peer="bare")
