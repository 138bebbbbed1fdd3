"""What the agent costs a node."""

import contextlib
import os
import re
import subprocess
import time

from support import measure
from support.agent import Agent, rule
from support.isolation import on_cpus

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
        self.start_agent()
        self.script = rig.scratch / "pacing.lua"
        self.script.write_text(PACING)
        measure.count_bpf_time(rig)

    def start_agent(self, **config) -> None:
        long_pause = rule("long-pause", {"gc_pause": {"longer_than": "1s"}}, "snapshot")
        self.agent = Agent(self.rig, self.group, rules=[long_pause], **config)

    def load(self, web, seconds: float):
        options = ["-t1", f"-c{CONNECTIONS}", f"-d{seconds:.0f}", "-s", self.script]
        return self.rig.processes.start("wrk", *options, f"{web.ready['url']}/orders/7")

    def cost_until(self, process) -> dict[str, float]:
        """Scrapes the agent until the process ends; `scrapes` then has each one's values."""
        pid = self.agent.process.pid
        told = self.agent.metric("braid_bpf_seconds_total")
        started, own, bpf = (
            time.monotonic(),
            measure.collector_seconds(pid),
            measure.bpf_totals(pid),
        )
        self.scrapes = []
        while process.alive:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.popen.wait(min(SCRAPE_INTERVAL, SECONDS / 8))
            self.scrapes.append({name: value for name, _, value in self.agent.metrics()})
        elapsed = time.monotonic() - started
        own = (measure.collector_seconds(pid) - own) / elapsed * 100
        seconds, runs = (now - then for now, then in zip(measure.bpf_totals(pid), bpf, strict=True))
        in_bpf = seconds / elapsed * 100
        told = (self.scrapes[-1]["braid_bpf_seconds_total"] - told) / elapsed * 100
        cost = {"%": own + in_bpf, "agent %": own, "BPF %": in_bpf, "as it measures": told}
        return cost | {"BPF runs/s": runs / elapsed}

    def serve_beside_empty_programs(self) -> dict[str, float]:
        web = self.rig.workloads.web()
        self.load(web, WARM_UP_SECONDS).wait()
        with measure.empty_programs():
            wrk = self.load(web, CPU_SECONDS)
            wrk.wait()
            seconds, runs = measure.bpf_totals(os.getpid())
        in_bpf = seconds / CPU_SECONDS * 100
        cost = {"%": in_bpf, "agent %": 0, "BPF %": in_bpf, "as it measures": 0}
        return cost | {"BPF runs/s": runs / CPU_SECONDS} | request_rate(wrk)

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
    """What the agent costs beside a service at 2,000 requests a second, and beside none."""
    node = Node(rig)
    time.sleep(WARM_UP_SECONDS)
    idle = node.cost_until(rig.processes.start("sleep", 2 * CPU_SECONDS)) | {"requests/s": 0}
    costs = {"no service": idle, "the service": node.serve(CPU_SECONDS, wrap=node.group.wrap)}
    # The pool's idle threads yield again and again, and with a rival each yield is a switch.
    for name, priority in (("CPUs full", []), ("CPUs full at idle priority", ["chrt", "-i", 0])):
        rivals = [
            rig.workloads.native("spin", wrap=on_cpus(cpu) + priority)
            for cpu in os.sched_getaffinity(0)
        ]
        costs[name] = node.serve(CPU_SECONDS, wrap=node.group.wrap)
        for rival in rivals:
            rival.close()
    bounds = dict.fromkeys(costs, 1) | {"no service": 0.2}
    node.agent.stop()
    node.start_agent(budget="off")
    costs["the service, budget off"] = node.serve(CPU_SECONDS, wrap=node.group.wrap)
    node.agent.stop()
    costs["no agent, empty programs"] = node.serve_beside_empty_programs()
    show(costs)
    for name, bound in bounds.items():
        measure.target(f"% of one core, BPF included: {name}", costs[name]["%"], at_most=bound)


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
