"""What benchmarks share: interleaved rounds, tables of medians, and CPU and memory readings."""

import contextlib
import ctypes
import os
import re
import statistics
import struct
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

MIB = 1 << 20
SYS_BPF = 321
BPF_PROG_LOAD, BPF_RAW_TRACEPOINT_OPEN, BPF_ENABLE_STATS = 5, 17, 32
RAW_TRACEPOINT = 17  # A type of program.


class Results:
    """samples[contender][metric] holds a value for each round."""

    def __init__(self):
        self.samples: dict[str, dict[str, list[float]]] = {}

    def add(self, contender: str, metrics: dict[str, float]) -> None:
        for metric, value in metrics.items():
            self.samples.setdefault(contender, {}).setdefault(metric, []).append(value)

    def median(self, contender: str, metric: str) -> float:
        return statistics.median(self.samples[contender][metric])

    def best(self, contender: str, metric: str) -> float:
        return min(self.samples[contender][metric])

    def ratio(self, contender: str, peer: str, metric: str) -> float:
        return self.median(contender, metric) / self.median(peer, metric)

    def show(self, peer: str | None = None) -> None:
        """Prints the median and the range of each metric, and its ratio to that of `peer`."""
        rows = [["", "", "median", "range", f"ratio to {peer}" if peer else ""]]
        for metric in dict.fromkeys(m for metrics in self.samples.values() for m in metrics):
            comparable = metric in self.samples.get(peer, {}) and self.median(peer, metric)
            for contender, metrics in self.samples.items():
                if values := metrics.get(metric):
                    spread = f"{figure(min(values))} to {figure(max(values))}"
                    ratio = figure(self.ratio(contender, peer, metric)) if comparable else ""
                    median = figure(statistics.median(values))
                    rows.append([metric, contender, median, spread, ratio])
        table(rows)


def figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def table(rows: list[list]) -> None:
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (str(cell).ljust(width) for cell, width in zip(row, widths, strict=True))
        print("  " + "  ".join(cells).rstrip(), flush=True)


def interleave(contenders: dict[str, Callable[[], dict]], rounds: int = 5) -> Results:
    """Runs each contender once a round, so that the machine's drift falls on all alike.

    A contender returns {metric: value}. BENCH_ROUNDS overrides the number of rounds.
    """
    results = Results()
    names = list(contenders)
    for number in range(int(os.environ.get("BENCH_ROUNDS", rounds))):
        first = number % len(names)
        for name in names[first:] + names[:first]:
            results.add(name, contenders[name]())
    return results


def target(what: str, value: float, *, at_most=None, at_least=None) -> None:
    """Prints a figure beside its target. A miss is news, not a failure of the run."""
    met = value <= at_most if at_least is None else value >= at_least
    bound = f"at most {figure(at_most)}" if at_least is None else f"at least {figure(at_least)}"
    print(f"  {'met' if met else 'MISSED'}: {what}: {figure(value)} ({bound})", flush=True)


def cpu_seconds(pid: int) -> float:
    """The CPU time that a running process has used, in all of its threads."""
    return time.clock_gettime((~pid << 3) | 2)  # What clock_getcpuclockid(3) would give.


def collector_seconds(pid: int) -> float:
    """The same, with the processes that braid has reading targets' files and memory."""
    seconds = cpu_seconds(pid)
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            for child in children.read_text().split():
                if b"--file-proxy" in Path(f"/proc/{child}/cmdline").read_bytes():
                    seconds += cpu_seconds(int(child))
    return seconds


def _bpf(command: int, attributes: bytes) -> int:
    fd = ctypes.CDLL(None).syscall(SYS_BPF, command, attributes, len(attributes))
    assert fd >= 0, f"the BPF command {command} was refused"
    return fd


def count_bpf_time(rig) -> None:
    """The kernel times BPF programs for as long as this descriptor is open."""
    rig.callback(os.close, _bpf(BPF_ENABLE_STATS, struct.pack("I", 0)))


@contextlib.contextmanager
def empty_programs():
    """Programs that return at once on switches and wake-ups: the least that any watcher costs."""
    return_zero = ctypes.create_string_buffer(struct.pack("QQ", 0xB7, 0x95))
    licence = ctypes.create_string_buffer(b"GPL")
    addresses = ctypes.addressof(return_zero), ctypes.addressof(licence)
    with contextlib.ExitStack() as stack:
        for tracepoint in (b"sched_switch", b"sched_waking"):
            program = _bpf(BPF_PROG_LOAD, struct.pack("IIQQ", RAW_TRACEPOINT, 2, *addresses))
            stack.callback(os.close, program)
            name = ctypes.create_string_buffer(tracepoint)
            link = _bpf(BPF_RAW_TRACEPOINT_OPEN, struct.pack("QI", ctypes.addressof(name), program))
            stack.callback(os.close, link)
        yield


def bpf_totals(pid: int) -> tuple[float, int]:
    """The seconds that a process's BPF programs have run, and how often they ran."""
    by_program = {}
    for info in Path(f"/proc/{pid}/fdinfo").iterdir():
        with contextlib.suppress(OSError):
            pattern = r"prog_id:\s*(\d+)\nrun_time_ns:\s*(\d+)\nrun_cnt:\s*(\d+)"
            if found := re.search(pattern, info.read_text()):
                by_program[found[1]] = int(found[2]), int(found[3])
    return sum(ns for ns, _ in by_program.values()) / 1e9, sum(n for _, n in by_program.values())


def peak_rss_mib(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024


class Meter:
    """Measures a whole command, with the children that it waits for: pass `wrap=meter.wrap`.

    GNU time starts the command, because a child of Python would inherit Python's peak memory.
    """

    def __init__(self, directory: Path):
        self._report = Path(tempfile.mkdtemp(dir=directory)) / "usage"
        self.wrap = ["/usr/bin/time", "--quiet", "-f", "%e %U %S %M", "-o", str(self._report)]

    def read(self) -> dict[str, float]:
        wall, user, system, peak_kib = map(float, self._report.read_text().split())
        return {"wall s": wall, "CPU s": user + system, "peak MiB": peak_kib / 1024}
