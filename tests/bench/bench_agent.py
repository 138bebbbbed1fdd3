"""What the agent costs a node."""

import ctypes
import os
import re
import struct
import time
from pathlib import Path

from support import measure
from support.agent import Agent, rule

SECONDS = float(os.environ.get("BENCH_AGENT_SECONDS", 3600))
REQUESTS_PER_SECOND = 2000
CONNECTIONS = 40
SCRAPE_INTERVAL = 15
# wrk has no rate of its own. Each request gets its turn on the clock, so delays do not add up.
PACING = f"""
local ffi = require("ffi")
ffi.cdef("int clock_gettime(int, long *);")
local clock, due = ffi.new("long[2]"), 0
function delay()
  ffi.C.clock_gettime(1, clock)
  local now = tonumber(clock[0]) * 1e3 + tonumber(clock[1]) / 1e6
  due = math.max(due + {1000 / REQUESTS_PER_SECOND}, now - 1000)
  return math.max(0, due - now)
end
"""


def count_bpf_time(rig) -> None:
    """The kernel times BPF programs for as long as this descriptor is open."""
    sys_bpf, enable_stats = 321, 32
    fd = ctypes.CDLL(None).syscall(sys_bpf, enable_stats, struct.pack("I", 0), 4)
    assert fd >= 0, "BPF_ENABLE_STATS was refused"
    rig.callback(os.close, fd)


def bpf_seconds(pid: int) -> float:
    by_program = {}
    for info in Path(f"/proc/{pid}/fdinfo").iterdir():
        try:
            found = re.search(r"prog_id:\s*(\d+)\nrun_time_ns:\s*(\d+)", info.read_text())
        except OSError:
            continue
        if found:
            by_program[found[1]] = int(found[2])
    return sum(by_program.values()) / 1e9


def bench_agent(rig):
    """20 .NET processes, one of which serves 2,000 requests a second, under the default agent."""
    group = rig.cgroups.create()
    web = rig.workloads.web(wrap=group.wrap)
    for _ in range(19):
        rig.workloads.start(wrap=group.wrap)
    script = rig.scratch / "pacing.lua"
    script.write_text(PACING)

    def load(seconds: float):
        options = ["-t1", f"-c{CONNECTIONS}", f"-d{seconds:.0f}", "-s", script]
        return rig.processes.start("wrk", *options, f"{web.ready['url']}/orders/7")

    long_pause = rule("long-pause", {"gc_pause": {"longer_than": "1s"}}, "snapshot")
    agent = Agent(rig, group, rules=[long_pause])
    agent.wait_for_processes(20)
    load(min(30, SECONDS / 4)).wait()
    count_bpf_time(rig)
    pid = agent.process.pid
    started, own, bpf = time.monotonic(), measure.cpu_seconds(pid), bpf_seconds(pid)
    wrk = load(SECONDS)
    beside_ring = []
    while wrk.alive:
        time.sleep(min(SCRAPE_INTERVAL, SECONDS / 8))
        values = {name: value for name, _, value in agent.metrics()}
        ring = values["braid_flight_recorder_bytes"]
        beside_ring.append((values["process_resident_memory_bytes"] - ring) / measure.MIB)
    elapsed = time.monotonic() - started
    own = (measure.cpu_seconds(pid) - own) / elapsed * 100
    bpf = (bpf_seconds(pid) - bpf) / elapsed * 100

    quarter = len(beside_ring) // 4
    measure.table(
        [
            ["seconds", f"{elapsed:.0f}"],
            ["requests a second", re.findall(r"Requests/sec:\s*(\S+)", wrk.stdout)[0]],
            ["% of a core, agent and BPF", f"{own:.2f} + {bpf:.2f}"],
            [
                "ring",
                f"{ring / measure.MIB:.1f} MiB, {values['braid_flight_recorder_seconds']:.0f} s",
            ],
            [
                "MiB beside it, by quarter",
                " ".join(f"{mib:.1f}" for mib in beside_ring[quarter - 1 :: quarter]),
            ],
            ["events lost", f"{agent.metric('braid_lost_events_total'):.0f}"],
        ]
    )
    measure.target("% of one core, BPF included", own + bpf, at_most=1)
    measure.target("MiB beside the ring", max(beside_ring), at_most=64)
    growth = max(beside_ring[-quarter:]) - max(beside_ring[quarter : 2 * quarter])
    measure.target("MiB gained from the second quarter to the last", growth, at_most=2)
    agent.stop()
