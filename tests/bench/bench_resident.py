"""What `braid memory` costs the process that it watches."""

import functools
import json
import os
import statistics

from support import memory
from support.isolation import on_cpus
from support.measure import collector_seconds, interleave, target

SLICES, SLICE_SECONDS = 5, 0.4
PAGE = "ns a page"


def bench_memory_growth(rig):
    """`memory --duration` on a .NET process that only maps, touches and unmaps 64 MiB."""
    workload = memory.start_leaker(rig, "hglobal", mb=1, churn_mb=64, wrap=on_cpus(1))

    def churn() -> float:
        runs = [workload.run(seconds=SLICE_SECONDS, free=1) for _ in range(SLICES)]
        return statistics.mean(run["ns_a_churned_page"] for run in runs)

    def watched() -> dict:
        command = ["memory", "-p", workload.pid, "--duration", "1h", "--json"]
        watcher = rig.braid.start(*command, wrap=on_cpus(0))
        workload.run(seconds=1, free=1)  # The runtime lists its methods meanwhile.
        used = collector_seconds(watcher.pid)
        ns = churn()
        used = collector_seconds(watcher.pid) - used
        watcher.stop()
        assert json.loads(watcher.stdout)["growth"]["methods"] is not None, "it took no samples"
        return {PAGE: ns, "braid, % of a core": 100 * used / (SLICES * SLICE_SECONDS)}

    churn()
    results = interleave({"nothing": lambda: {PAGE: churn()}, "braid": watched}, 21)
    results.show(peer="nothing")
    # Each round against its own neighbour, since the machine drifts by more than is measured.
    pairs = zip(results.samples["braid"][PAGE], results.samples["nothing"][PAGE], strict=True)
    added = statistics.median(100 * (watched / alone - 1) for watched, alone in pairs)
    target("% added to the target", added, at_most=3)


def bench_memory_look(rig):
    """The longest that a thread waits to map memory, while a process of each size is watched."""

    def longest_wait(workload, watch: bool) -> dict:
        command = ["memory", "-p", workload.pid, "--duration", "1h", "--profile", "memory"]
        watcher = rig.braid.start(*command, wrap=on_cpus(0)) if watch else None
        result = workload.run("Mapping", seconds=3)
        if watcher:
            watcher.stop()
        return {"longest ms": result["longest_ms"]}

    for mb in (900, 8000):
        workload = memory.start_leaker(rig, "hglobal", mb=mb, wrap=on_cpus(0))
        workload.run()
        os.sched_setaffinity(workload.pid, {1})
        contenders = {f"{mb} MiB, alone": False, f"{mb} MiB, watched": True}
        run = functools.partial(longest_wait, workload)
        interleave({name: functools.partial(run, on) for name, on in contenders.items()}).show()
        workload.quit()
