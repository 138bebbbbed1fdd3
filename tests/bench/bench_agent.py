"""What the agent costs a node."""

import contextlib
import os
import re
import subprocess
import time

from support import measure
from support.agent import Agent, rule

SECONDS = float(os.environ.get("BENCH_AGENT_SECONDS", 3600))
CPU_SECONDS = 15
WARM_UP_SECONDS = 10
REQUESTS_PER_SECOND = 2000
CONNECTIONS = 40
SCRAPE_INTERVAL = 15
# wrk has no rate of its own. Each request gets its turn on the clock, so delays do not add up.
PACING = f"""
local ffi = require("ffi")
ffi.cdef("int clock_gettime(int, long *);")
local clock, due = ffi.new("long[2]"), nil
function delay()
  ffi.C.clock_gettime(1, clock)
  local now = tonumber(clock[0]) * 1e3 + tonumber(clock[1]) / 1e6
  due = math.max((due or now) + {1000 / REQUESTS_PER_SECOND}, now - 1000)
  return math.max(0, due - now)
end
"""


def request_rate(wrk) -> dict[str, float]:
    return {"requests/s": float(re.findall(r"Requests/sec:\s*(\S+)", wrk.stdout)[0])}


class Node:
    """19 idle .NET processes under the default agent."""

    def __init__(self, rig):
        self.rig = rig
        self.group = rig.cgroups.create()
        for _ in range(19):
            rig.workloads.start(wrap=self.group.wrap)
        long_pause = rule("long-pause", {"gc_pause": {"longer_than": "1s"}}, "snapshot")
        self.agent = Agent(rig, self.group, rules=[long_pause])
        self.script = rig.scratch / "pacing.lua"
        self.script.write_text(PACING)
        measure.count_bpf_time(rig)

    def load(self, web, seconds: float):
        options = ["-t1", f"-c{CONNECTIONS}", f"-d{seconds:.0f}", "-s", self.script]
        return self.rig.processes.start("wrk", *options, f"{web.ready['url']}/orders/7")

    def cost_until(self, process) -> dict[str, float]:
        """Scrapes the agent until the process ends; `scrapes` then has each one's values."""
        pid = self.agent.process.pid
        started, own, bpf = time.monotonic(), measure.cpu_seconds(pid), measure.bpf_totals(pid)
        self.scrapes = []
        while process.alive:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.popen.wait(min(SCRAPE_INTERVAL, SECONDS / 8))
            self.scrapes.append({name: value for name, _, value in self.agent.metrics()})
        elapsed = time.monotonic() - started
        own = (measure.cpu_seconds(pid) - own) / elapsed * 100
        seconds, runs = (now - then for now, then in zip(measure.bpf_totals(pid), bpf, strict=True))
        in_bpf = seconds / elapsed * 100
        return {"%": own + in_bpf, "agent %": own, "BPF %": in_bpf, "BPF runs/s": runs / elapsed}

    def serve_beside_empty_programs(self) -> dict[str, float]:
        web = self.rig.workloads.web()
        self.load(web, WARM_UP_SECONDS).wait()
        with measure.empty_programs():
            wrk = self.load(web, CPU_SECONDS)
            wrk.wait()
            seconds, runs = measure.bpf_totals(os.getpid())
        in_bpf = seconds / CPU_SECONDS * 100
        cost = {"%": in_bpf, "agent %": 0, "BPF %": in_bpf, "BPF runs/s": runs / CPU_SECONDS}
        return cost | request_rate(wrk)

    def serve(self, seconds: float, **options) -> dict[str, float]:
        web = self.rig.workloads.web(**options)
        self.load(web, WARM_UP_SECONDS).wait()
        wrk = self.load(web, seconds)
        cost = self.cost_until(wrk)
        wrk.wait()
        web.quit()
        return cost | request_rate(wrk)


def show(costs: dict[str, dict[str, float]]) -> None:
    rows = [[name, *map(measure.figure, cost.values())] for name, cost in costs.items()]
    measure.table([["", *next(iter(costs.values()))], *rows])


def bench_agent_cpu(rig):
    """What the agent's CPU time depends on, with a service at 2,000 requests a second."""
    node = Node(rig)
    # Idle threads of the pool yield their CPU again and again, and each yield may be a switch.
    no_spinning = {"DOTNET_ThreadPool_UnfairSemaphoreSpinLimit": 0}
    costs = {
        "the service as it comes": node.serve(CPU_SECONDS, wrap=node.group.wrap),
        "its pool not spinning": node.serve(CPU_SECONDS, wrap=node.group.wrap, env=no_spinning),
        "the service not a target": node.serve(CPU_SECONDS),
        "no service": node.cost_until(rig.processes.start("sleep", CPU_SECONDS))
        | {"requests/s": 0},
    }
    node.agent.stop()
    costs["no agent, empty programs"] = node.serve_beside_empty_programs()
    show(costs)
    measure.target("% of one core, BPF included", costs["the service as it comes"]["%"], at_most=1)


def bench_agent_hour(rig):
    """20 .NET processes, one of which serves 2,000 requests a second, for an hour."""
    node = Node(rig)
    cost = node.serve(SECONDS, wrap=node.group.wrap)
    show({f"{SECONDS:.0f} s": cost})
    beside_ring = [
        (values["process_resident_memory_bytes"] - values["braid_flight_recorder_bytes"])
        / measure.MIB
        for values in node.scrapes
    ]
    quarter, last = len(beside_ring) // 4, node.scrapes[-1]
    ring_mib = last["braid_flight_recorder_bytes"] / measure.MIB
    by_quarter = " ".join(f"{mib:.1f}" for mib in beside_ring[quarter - 1 :: quarter])
    measure.table(
        [
            ["ring", f"{ring_mib:.1f} MiB, {last['braid_flight_recorder_seconds']:.0f} s"],
            ["MiB beside it, by quarter", by_quarter],
            ["events lost", f"{node.agent.metric('braid_lost_events_total'):.0f}"],
        ]
    )
    measure.target("% of one core, BPF included", cost["%"], at_most=1)
    measure.target("MiB beside the ring", max(beside_ring), at_most=64)
    growth = max(beside_ring[-quarter:]) - max(beside_ring[quarter : 2 * quarter])
    measure.target("MiB gained from the second quarter to the last", growth, at_most=2)
    node.agent.stop()
