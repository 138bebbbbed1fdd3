"""What the agent costs while its processes do nothing."""

import time
from pathlib import Path

from bench_agent import SCRAPE_INTERVAL, Node

from support import measure

# The owners of memory are looked at each minute, and the first look is at processes that start.
WARM_UP_SECONDS = 70
SECONDS = 120


def children(pid: int) -> list[int]:
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for each in lists for child in each.read_text().split()]


def percentages(parts: dict[str, list[int]], wait) -> dict[str, float]:
    """Of a core, for each group of pids, while `wait()` runs."""

    def used():
        return {name: sum(map(measure.cpu_seconds, pids)) for name, pids in parts.items()}

    started, before = time.monotonic(), used()
    wait()
    elapsed = time.monotonic() - started
    return {name: (now - before[name]) / elapsed * 100 for name, now in used().items()}


def bench_idle(rig):
    """19 idle .NET processes: the agent with its helpers and BPF, and the processes themselves."""
    node = Node(rig)
    agent = node.agent.process.pid
    targets = [int(pid) for pid in (node.group.path / "cgroup.procs").read_text().split()]
    time.sleep(WARM_UP_SECONDS)
    cost: dict[str, float] = {}
    others = percentages(
        {"helpers": children(agent), "targets": targets},
        lambda: cost.update(node.cost_until(rig.processes.start("sleep", SECONDS))),
    )
    node.agent.stop()
    time.sleep(SCRAPE_INTERVAL)
    alone = percentages({"targets": targets}, lambda: time.sleep(SECONDS / 2))
    rows = {
        "the agent": cost["agent %"],
        "its helper processes": others["helpers"],
        f"BPF, {cost['BPF runs/s']:.0f} runs a second": cost["BPF %"],
        "the targets, with sessions": others["targets"],
        "the targets, without": alone["targets"],
    }
    measure.table([["", "% of a core"], *([k, measure.figure(v)] for k, v in rows.items())])
    measure.target("% of one core, BPF included", cost["%"] + others["helpers"], at_most=0.2)
