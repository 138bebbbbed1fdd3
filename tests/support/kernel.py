"""What the tests of the kernel source share, on the host and in the guest."""

import bisect
import contextlib
import itertools
import re
from collections import defaultdict
from pathlib import Path

import pytest

from support import paths
from support.isolation import after, namespaces, on_cpus
from support.process import wait_until

SCHED = ("--profile", "sched")
STRANGER = 4 * 1024 * 1024
RUNNABLE, SLEEPING, UNINTERRUPTIBLE, IO_WAIT, STOPPED, DEAD = range(6)
MINOR_FAULT, MAJOR_FAULT, RECLAIM, COMPACTION = range(4)
MS = 1_000_000

EITHER_WAY = pytest.mark.parametrize("denied", [(), ("bpf",)], ids=["bpf", "perf"])

_X86_64_CALLS = {"bpf": 321, "perf_event_open": 298, "io_uring_setup": 425}


def without(*calls: str) -> list:
    """A command prefix under which those system calls are denied."""
    if not calls:
        return []
    return [paths.native("without_calls"), ",".join(str(_X86_64_CALLS[call]) for call in calls)]


def without_btf() -> list:
    return namespaces(mount=True) + after("mount -t tmpfs tmpfs /sys/kernel/btf")


def switches_of_pid_1() -> int:
    """A running total. Some hosted kernels report no switch away from a thread of their pid 1, so
    its growth is the most that a trace may lack."""
    total = 0
    for status in Path("/proc/1/task").glob("*/status"):
        with contextlib.suppress(OSError):
            total += sum(map(int, re.findall(r"ctxt_switches:\s+(\d+)", status.read_text())))
    return total


class Timeline:
    """A trace's events by name, each with its fields merged in, and its processes."""

    def __init__(self, braid, trace):
        self.info = braid.info(trace)
        self.processes = self.info["processes"]
        self.events = [e["fields"] | e for e in braid.events(trace, "--no-stacks")]
        self._by_name = defaultdict(list)
        for event in self.events:
            self._by_name[event["event"]].append(event)

    def of(self, name: str, **wanted) -> list[dict]:
        return [e for e in self._by_name[name] if all(e.get(k) == v for k, v in wanted.items())]

    def during(self, result: dict, name: str, **wanted) -> list[dict]:
        """A stall counts by its span, since the last one is reported only at the next switch."""
        return [
            e
            for e in self.of(name, **wanted)
            if result["start_ns"] <= e["time_ns"] <= result["end_ns"] + e.get("SpanNs", 5 * MS)
        ]

    def switches(self) -> list[dict]:
        return [e for e in self.events if e["event"] in ("cswitch", "Switch")]

    def _changes(self) -> dict[int, list[tuple[int, bool]]]:
        """By thread: when it got or left a CPU, and whether it then had one."""
        changes = defaultdict(list)
        for switch in self.switches():
            changes[switch["PreviousThreadId"]].append((switch["time_ns"], False))
            changes[switch["tid"]].append((switch["time_ns"], True))
        return changes

    def unseen_returns(self, tid: int, since_ns: int = 0) -> int:
        """How often a thread left a CPU twice with no switch to it between."""
        states = [has_cpu for time_ns, has_cpu in self._changes()[tid] if time_ns >= since_ns]
        return list(itertools.pairwise(states)).count((False, False))

    def off_cpu(self, events: list[dict], withheld: int = 0) -> list[dict]:
        """Those of the events that do not lie between a switch to their thread and one away.

        Only the first of the two may be missing, and only `withheld` times: see switches_of_pid_1.
        """
        changes = self._changes()
        forgiven: set[tuple[int, int]] = set()

        def is_running(event: dict) -> bool:
            own = changes[event["tid"]]
            at = bisect.bisect(own, (event["time_ns"], True))
            if not own or (at < len(own) and own[at][1]):
                return False
            if at == 0 or own[at - 1][1]:
                return True
            if len(forgiven) < withheld:
                forgiven.add((event["tid"], at))
            return (event["tid"], at) in forgiven

        return [event for event in events if not is_running(event)]

    def stalled_ns(self, result: dict, *kinds: int) -> int:
        return sum(e["DurationNs"] for e in self.during(result, "Stall") if e["Kind"] in kinds)


def record_run(braid, workload, *options, **braid_options) -> tuple[Timeline, dict]:
    """Records one run of a workload, with scheduling."""
    recorder = braid.start_recording("-p", workload.pid, *SCHED, *options, **braid_options)
    result = workload.run()
    return Timeline(braid, recorder.stop()), result


def check_ping_pong(timeline: Timeline, result: dict, rounds: int) -> None:
    """For a ping_pong that pauses for a millisecond or more."""
    assert timeline.info["lost"] == 0
    ping, pong = (timeline.of("cswitch", tid=result[name]) for name in ("ping", "pong"))
    # Each thread counted its switches out, and had still to exit.
    assert 0 < len(ping) + len(pong) - result["switches"] < 40
    assert all(e["ReadyNs"] <= e["Value"] for e in ping + pong)
    assert sum(e["WakerThreadId"] == result["ping"] for e in pong) >= rounds * 0.7
    # A timer ends each pause, and is no thread, whichever one it interrupts.
    pauses = [e for e in ping if e["Value"] - e["ReadyNs"] > 0.9 * MS and not e["WakerThreadId"]]
    assert len(pauses) >= rounds * 0.7

    left = {}
    for event in timeline.switches():
        if event["tid"] in (result["ping"], result["pong"]) and event["tid"] in left:
            assert abs(event["time_ns"] - left.pop(event["tid"]) - event["Value"]) < 1000
        left[event["PreviousThreadId"]] = event["time_ns"]
    assert (
        len(timeline.of("Switch", PreviousThreadId=result["pong"], PreviousState=DEAD))
        + len(timeline.of("cswitch", PreviousThreadId=result["pong"], PreviousState=DEAD))
        == 1
    )


class Throttled:
    """A workload that gets a tenth of CPU 1, from the moment that it runs."""

    def __init__(self, workloads, cgroups, *, on_parent: bool, nap_us: int = 0):
        self.limited = inner = cgroups.create("cpu")
        # On a busy machine it must still get enough to use its quota up.
        self.limited.write("cpu.shares" if inner.version == 1 else "cpu.weight", 10_000)
        if on_parent:
            if self.limited.version == 2:
                self.limited.write("cgroup.subtree_control", "+cpu")
            inner = self.limited.child("inner")
        # cpu.stat also counts a spell in which nobody waits, so one must be a small share.
        self.workload = workloads.native("burn", 150, nap_us, wrap=inner.wrap + on_cpus(1))
        self.pid = self.workload.pid

    def run(self) -> None:
        self.limited.limit_cpu(5_000, 50_000)
        self.workload.run()
        # Its answer may be followed by one more spell, which is reported when it ends.
        wait_until(lambda: "S (sleeping)" in Path(f"/proc/{self.pid}/status").read_text())

    def check(self, timeline: Timeline) -> None:
        throttles = timeline.of("Throttle", tid=self.pid)
        measured = sum(e["DurationNs"] for e in throttles)
        assert measured > 100 * MS
        assert abs(measured - self.limited.throttled_ns()) < 0.1 * measured
        waits = {e["time_ns"]: e["ReadyNs"] for e in timeline.of("cswitch", tid=self.pid)}
        assert all(e["EndedAgoNs"] + e["DurationNs"] <= waits[e["time_ns"]] for e in throttles)
        identity = self.limited.path.stat().st_ino
        assert {e["CgroupId"] for e in throttles} == {identity}
        named = timeline.of("Cgroup", CgroupId=identity)[0]
        assert named["time_ns"] <= throttles[0]["time_ns"]
        assert named["Path"].endswith("/" + self.limited.path.name)
        assert (named["QuotaUs"], named["PeriodUs"]) == (5_000, 50_000)
