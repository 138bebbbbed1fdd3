"""What continuous profiles cost the agent."""

import time
from concurrent.futures import ThreadPoolExecutor

from bench_agent import PACING, WARM_UP_SECONDS, request_rate

from support import measure
from support.agent import Agent

INTERVAL = 10  # Parca's; Alloy's is 15.
SCRAPES = 3
EVENTS = ["allocations", "contention"]


def cpu_seconds(pid: int) -> float:
    """To the nanosecond, and with the threads that have ended."""
    return time.clock_gettime((~pid << 3) | 2)


def bench_scrapes(rig):
    """A service at 2,000 requests a second, scraped every 10 s as by Parca."""
    group = rig.cgroups.create()
    web = rig.workloads.web(wrap=group.wrap)
    script = rig.scratch / "pacing.lua"
    script.write_text(PACING)

    def load(seconds: int):
        options = ["-t1", "-c40", f"-d{seconds}", "-s", script]
        return rig.processes.start("wrk", *options, f"{web.ready['url']}/orders/7")

    def run(profiles: list[str], paths: list[str]) -> dict[str, float]:
        agent = Agent(rig, group, flight_recorder={"profile": profiles} if profiles else {})
        pid = agent.process.pid
        load(WARM_UP_SECONDS // 2).wait()
        wrk = load(INTERVAL * SCRAPES)
        started, before, served = time.monotonic(), cpu_seconds(pid), cpu_seconds(web.pid)
        size = 0
        with ThreadPoolExecutor() as pool:
            for _ in range(SCRAPES if paths else 0):
                replies = pool.map(agent.request, [f"/debug/pprof/{path}" for path in paths])
                size = sum(len(reply.body) for reply in replies)
        wrk.wait()
        percent = 100 / (time.monotonic() - started)
        cost = {
            "agent %": (cpu_seconds(pid) - before) * percent,
            "service %": (cpu_seconds(web.pid) - served) * percent,
            "agent MiB": agent.metric("process_resident_memory_bytes") / measure.MIB,
            "KiB a round": size / 1024,
        }
        agent.stop()
        return cost | request_rate(wrk)

    load(WARM_UP_SECONDS).wait()
    cpu = f"profile?seconds={INTERVAL}"
    contenders = {
        "default": lambda: run([], []),
        "default, scraped": lambda: run([], [cpu]),
        "all three": lambda: run(EVENTS, []),
        "all three, scraped": lambda: run(EVENTS, [cpu, "allocs", "mutex"]),
    }
    measure.interleave(contenders, rounds=3).show()
