"""What 128 and 512 busy CPUs would cost, by a replay: see node/replay.c."""

import json
import os

from support import measure, paths, stacks

TAPE_SECONDS = 30
CPUS_A_PROCESS = 16
SWITCHES = 2000  # A second on each CPU.
MANY_SWITCHES = 20_000


def cases():
    for command in ("record", "agent"):
        for cpus in (128, 512):
            yield f"{command},{cpus},1,{SWITCHES}"
            yield f"{command},{cpus},{cpus // CPUS_A_PROCESS},{SWITCHES}"
        yield f"{command},128,{128 // CPUS_A_PROCESS},{MANY_SWITCHES}"
        yield f"{command},512,{512 // CPUS_A_PROCESS},0"


def bench_large_nodes(rig):
    """A service's samples and switches, played as many CPUs; times are in % of a core."""
    service = rig.workloads.web()
    rig.processes.run(*stacks.wrk_command(service, 15))
    rig.processes.start(*stacks.wrk_command(service, TAPE_SECONDS + 1))
    names = os.environ.get("BENCH_NODES", "").split() or list(cases())
    program = paths.ROOT / "build/bench/replay_node"
    replay = rig.processes.run(program, service.pid, TAPE_SECONDS, *names, timeout=3600)
    tape, *results = map(json.loads, replay.stdout.splitlines())
    print("  the tape:", ", ".join(f"{measure.figure(n)} {what}" for what, n in tape.items()))
    keys = dict.fromkeys(key for result in results for key in result)
    rows = [[key, *(measure.figure(r[key]) if key in r else "" for r in results)] for key in keys]
    heads = zip(*(name.split(",") for name in names), strict=True)
    titles = ["", "CPUs", "processes", "switches/s a CPU"]
    measure.table([[title, *head] for title, head in zip(titles, heads, strict=True)] + rows)
    for thread in ("busiest unwinder", "sched", "pipeline"):
        most = max(result[thread] for result in results)
        measure.target(f"{thread}, % of a core in its worst case", most, at_most=100)
    measure.target("records lost", sum(result["lost"] for result in results), at_most=0)
    measure.target("% of stacks whole", min(result["% whole"] for result in results), at_least=99)
