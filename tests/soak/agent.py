"""The agent of a soak: its rules, and what is done to it."""

import re
import signal
import threading
import time
from pathlib import Path

from soak.chaos import Chaos, shuffled_for_ever
from support.agent import Agent, rule

MIB = 1 << 20
RING_SIZE = 32 * MIB
# As docs/agent.md states it, with one trace or dump at a time.
MEMORY_BOUND = 2 * RING_SIZE + 96 * MIB + 64 * MIB
CLR = "Microsoft-Windows-DotNETRuntime"


def rules(variant: int) -> list[dict]:
    """Every condition and every action. The ledgers get none that adds events."""
    exception = {"provider": f"{CLR}:0x8000:4", "name": "Exception/Start"}
    counter = {"name": "working-set", "above": 100 + variant % 2, "for": "1s"}
    verbose = {"profile": "gc-verbose", "for": "3s"}
    table = [
        ("pause", {"gc_pause": {"longer_than": f"{50 + variant % 3}ms"}}, "snapshot"),
        ("gen2", {"gen2_gcs": {"more_than": 2, "within": "30s"}}, {"enable": verbose}, "snapshot"),
        ("gcs", {"gc_count": {"after": 200}}, "snapshot", {"disable": {"for": "2s"}}),
        ("counter", {"counter": counter}, {"snapshot": {"after": "1s"}}, "gcdump"),
        ("exception", {"event": exception}, "snapshot"),
        ("start", "process_start", "snapshot", {"coredump": {"type": "mini"}}),
        ("routine", {"schedule": {"every": "7s", "for": "2s"}}, "trace"),
    ]
    common = {"filter": {"process": "Workload"}, "limit": {"count": 1, "per": "20s"}}
    return [rule(name, when, *do, **common) for name, when, *do in table]


class TroubledAgent:
    def __init__(self, rig, group, chaos: Chaos):
        self.chaos = chaos
        self.agent = Agent(
            rig,
            group,
            flight_recorder={"max_size": f"{RING_SIZE}", "providers": "Braid-Numbered"},
            max_operations=1,
            allow_memory_dumps=True,
            rules=rules(0),
        )
        self.peak_memory = 0
        # Held while the agent is replaced, and by whoever needs it to stay.
        self.lock = threading.Lock()
        self.generation = 0

    def check(self) -> None:
        process = self.agent.process
        assert process.alive, f"the agent has died: {process.describe()}"
        status = Path(f"/proc/{process.pid}/status").read_text()
        found = re.search(r"VmHWM:\s+(\d+)", status)
        assert found, f"the agent has died: {process.describe()}"
        self.peak_memory = max(self.peak_memory, int(found[1]) << 10)
        assert self.peak_memory <= MEMORY_BOUND, f"the agent took {self.peak_memory // MIB} MiB"

    def stall(self, rng) -> None:
        self.agent.process.signal(signal.SIGSTOP)
        time.sleep(rng.uniform(0.5, 5))
        self.agent.process.signal(signal.SIGCONT)

    def reload(self, rng) -> None:
        self.agent.reload(*rules(rng.randrange(6)))

    def kill(self, rng) -> None:
        with self.lock:
            self.check()
            self.generation += 1
            self.agent.process.close()
            time.sleep(rng.uniform(0, 2))
            self.agent.start()

    def act(self, rng) -> None:
        troubles = shuffled_for_ever(rng, [self.stall, self.reload])
        while self.chaos.running:
            for _ in range(rng.randint(2, 3) if not self.generation else rng.randint(2, 20)):
                self.trouble(next(troubles), rng)
            self.trouble(self.kill, rng)

    def trouble(self, what, rng) -> None:
        self.chaos.sleep(rng.uniform(3, 9))
        self.check()
        if self.chaos.running:
            what(rng)
            self.chaos.count(f"agent: {what.__name__}")
