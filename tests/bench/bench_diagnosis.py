"""What `stacks`, `report TARGET` and the default profiles cost the process that they look at."""

import functools
import itertools
import os
import time

from bench_record import ADDED, SHARE, SLICE_SECONDS, SLICES, added_cost

from support import paths, pauses
from support.isolation import on_cpus
from support.measure import collector_seconds, cpu_seconds, interleave, target
from support.shop import Shop

THREADS = 1000
WITHOUT_WAITS = "dotnet-common,gc-collect,cpu-sampling,sched"


def bench_thread_stacks(rig):
    """`stacks` and dotnet-stack on 1,000 threads, while one more has a CPU to spin on."""
    wrap = pauses.favoured(rig).wrap + on_cpus(0)
    workload = rig.workloads.start("Sleepers", threads=THREADS, wrap=wrap)
    # Only the main thread: the runtime's work for either tool must not count as a stall.
    os.sched_setaffinity(workload.pid, {1})

    def beside_the_heartbeat(*command):
        workload.go("Heartbeat")
        workload.hear("beating")
        began = time.monotonic()
        run = rig.processes.run(*command, env={"TMPDIR": workload.tmpdir}, wrap=on_cpus(0))
        seconds = time.monotonic() - began
        gaps = workload.stop()
        assert command[0] == "sleep" or "Sleepers.Answer" in run.stdout
        return {
            "wall s": seconds,
            "stalled ms": gaps["stalled_ms"],
            "longest stall ms": gaps["longest_ms"],
        }

    commands = {
        "nothing": ["sleep", 1],
        "braid": [rig.braid.path, "stacks", "-p", workload.pid],
        "dotnet-stack": [*paths.tool("dotnet-stack"), "report", "-p", workload.pid],
    }
    results = interleave(
        {name: functools.partial(beside_the_heartbeat, *c) for name, c in commands.items()}, 9
    )
    results.show(peer="dotnet-stack")
    target("seconds", results.median("braid", "wall s"), at_most=2)
    for metric in ("stalled ms", "longest stall ms"):
        target(f"{metric}, ratio", results.ratio("braid", "dotnet-stack", metric), at_most=1)


def serve(shop, collector, slices: list[float]) -> dict:
    """Adds the service's CPU time a request in each slice of the run to `slices`."""
    time.sleep(1)
    looks = []
    for _ in range(SLICES + 1):
        time.sleep(SLICE_SECONDS)
        used = collector_seconds(collector.pid) if collector else 0
        looks.append((shop.stats()["requests"], cpu_seconds(shop.pid), used, time.monotonic()))
    for before, after in itertools.pairwise(looks):
        slices.append((after[1] - before[1]) / (after[0] - before[0]))
    requests, cpu, used, seconds = (b - a for a, b in zip(looks[0], looks[-1], strict=True))
    return {"requests a second": requests / seconds, SHARE: used / cpu * 100}


def bench_one_query(rig):
    """A route that runs one query, under wrk: CPU a request, collector included."""
    shop = Shop(rig)
    shop.load("/products/7", 16)
    time.sleep(20)

    def recording(*options):
        output = rig.scratch / "trace"
        return lambda: rig.braid.start_recording("-p", shop.pid, *options, output=output)

    starts = {
        "record, no waits": recording("--profile", WITHOUT_WAITS),
        "record": recording(),
        "report": lambda: rig.braid.start("report", "-p", shop.pid, "--duration", "1m"),
    }
    added = added_cost(starts, functools.partial(serve, shop), rounds=15)
    target(f"report, {ADDED}", added["report"], at_most=10)
    more = added["record"] - added["record, no waits"]
    target(f"contention, long-waits and thread-stacks, {ADDED}", more, at_most=1)
