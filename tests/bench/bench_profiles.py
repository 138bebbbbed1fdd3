"""What continuous profiles cost the agent."""

import time
from concurrent.futures import ThreadPoolExecutor

from bench_agent import PACING, WARM_UP_SECONDS, request_rate

from support import measure
from support.agent import Agent

INTERVAL = 10  # Parca's; Alloy's is 15.
ROUNDS = 15


def bench_scrapes(rig):
    """A service at 2,000 requests a second, scraped every 10 s as by Parca."""
    group = rig.cgroups.create()
    web = rig.workloads.web(wrap=group.wrap)
    script = rig.scratch / "pacing.lua"
    script.write_text(PACING)
    # The difference is less than the drift between runs, so all agents watch the same run.
    # Without a token, an agent makes no profiles.
    events = {"flight_recorder": {"profile": ["allocations", "contention"]}}
    cpu = [f"profile?seconds={INTERVAL}"]
    agents = {
        "default": (Agent(rig, group, http={"token_file": None}), []),
        "default, scraped": (Agent(rig, group), cpu),
        "with events": (Agent(rig, group, http={"token_file": None}, **events), []),
        "with events, scraped": (Agent(rig, group, **events), [*cpu, "allocs", "mutex"]),
    }
    seconds = WARM_UP_SECONDS + (INTERVAL + 1) * ROUNDS
    options = ["-t1", "-c40", f"-d{seconds}", "-s", script]
    wrk = rig.processes.start("wrk", *options, f"{web.ready['url']}/orders/7")
    time.sleep(WARM_UP_SECONDS)

    def used() -> dict[str, float]:
        return {
            name: measure.collector_seconds(agent.process.pid)
            for name, (agent, _) in agents.items()
        }

    results = measure.Results()
    for _ in range(ROUNDS):
        started, before = time.monotonic(), used()
        with ThreadPoolExecutor(len(agents)) as pool:
            replies = {
                name: pool.map(agent.request, [f"/debug/pprof/{path}" for path in paths])
                for name, (agent, paths) in agents.items()
            }
        elapsed = time.monotonic() - started
        percent = {name: (now - before[name]) / elapsed * 100 for name, now in used().items()}
        for name in agents:
            results.add(
                name,
                {
                    "% of a core": percent[name],
                    "more than default": percent[name] - percent["default"],
                    "more than unscraped": percent[name] - percent[name.partition(",")[0]],
                    "KiB sent": sum(len(reply.body) for reply in replies[name]) / 1024,
                },
            )
    results.show()
    wrk.wait()
    measure.target("requests/s", request_rate(wrk)["requests/s"], at_least=1990)
