"""Reading, slicing, merging and compressing traces."""

import subprocess
import time

from support import measure, paths, traceevent
from support.process import wait_until

GIGABYTE = 10**9


def record_numbers(rig, name: str, count: int, per_second: int, *options):
    """Returns the file, and the CPU time that the collector took."""
    workload = rig.workloads.start("Numbered")
    meter = measure.Meter(rig.scratch)
    recorder = rig.braid.start_recording(
        "-p", workload.pid, *options, output=rig.scratch / name, wrap=meter.wrap
    )
    workload.run(count=count, per_second=per_second)
    trace = recorder.stop()
    workload.quit()
    return trace, meter.read()["CPU s"]


def timed(rig, *arguments) -> dict[str, float]:
    meter = measure.Meter(rig.scratch)
    command = [str(word) for word in (*meter.wrap, paths.BRAID, *arguments)]
    start = time.perf_counter()
    # Without a timeout, with which Python would poll in steps of up to 50 ms.
    subprocess.run(command, check=True, capture_output=True)
    return {"seconds": time.perf_counter() - start, "peak MiB": meter.read()["peak MiB"]}


def by_dotnet_trace(rig, count: int):
    workload = rig.workloads.start("Numbered")
    trace = rig.scratch / "foreign.nettrace"
    (socket,) = rig.scratch.glob(f"**/dotnet-diagnostic-{workload.pid}-*")
    tool = rig.processes.start(
        *paths.tool("dotnet-trace"),
        *("collect", "--diagnostic-port", f"{socket},connect", "-o", trace),
        *("--providers", "Braid-Numbered"),
    )
    wait_until(lambda: workload.run(count=1)["enabled"], "dotnet-trace's session")
    workload.run(count=count, per_second=1_000_000)
    workload.quit()
    tool.wait()
    return trace


def compare_reading(rig, trace):
    events = rig.braid.info(trace)["events"]

    def with_traceevent():
        result = traceevent.read(trace, speed=True)
        return {"events/s": result["events"] / result["seconds"]}

    results = measure.interleave(
        {
            "braid": lambda: {"events/s": events / timed(rig, "info", trace)["seconds"]},
            "TraceEvent": with_traceevent,
        },
        rounds=3,
    )
    results.show(peer="TraceEvent")
    measure.target("speed", results.ratio("braid", "TraceEvent", "events/s"), at_least=20)


def bench_reading_ours(rig):
    """`braid info` on 5 million events of ours, start-up included; TraceEvent's is not."""
    trace, _ = record_numbers(rig, "t.nettrace", 5_000_000, 0, "--providers", "Braid-Numbered")
    compare_reading(rig, trace)


def record_mixture(rig):
    """Three threads that write events and wake each other, with GCs, samples and scheduling."""
    workload = rig.workloads.start("Chatter")
    options = ("--providers", "Braid-Chatter", "--profile", "dotnet-common,cpu-sampling,sched")
    recorder = rig.braid.start_recording("-p", workload.pid, *options)
    workload.run(gcs=1500)
    return recorder.stop()


def bench_reading_mixed(rig):
    """The same on a recording whose threads and types of events change all the time."""
    compare_reading(rig, record_mixture(rig))


def bench_reading_dotnet_trace(rig):
    """The same on a file of dotnet-trace, which has to be checked for gaps."""
    compare_reading(rig, by_dotnet_trace(rig, 5_000_000))


def bench_compression(rig):
    """The collector's CPU with and without zstd, at 500,000 events a second with CPU samples."""

    def recording(name):
        options = ("--providers", "Braid-Numbered", "--profile", "dotnet-common,cpu-sampling,sched")
        trace, seconds = record_numbers(rig, name, 1_500_000, 500_000, *options)
        return {"CPU s": seconds, "MB": trace.stat().st_size / 1e6}

    results = measure.interleave(
        {"plain": lambda: recording("t.nettrace"), "zstd": lambda: recording("t.nettrace.zst")}
    )
    results.show(peer="plain")
    measure.target("added CPU, %", 100 * (results.ratio("zstd", "plain", "CPU s") - 1), at_most=25)
    print(f"  compression ratio: {measure.figure(results.ratio('plain', 'zstd', 'MB'))}")


def bench_slice_and_merge(rig):
    """One second out of 1 GB, made of copies of a real recording end to end; and memory."""
    options = ("--providers", "Braid-Numbered", "--profile", "cpu-sampling,sched")
    seed, _ = record_numbers(rig, "seed.nettrace", 500_000, 100_000, *options)
    length_ms = rig.braid.info(seed)["duration_ns"] // 10**6 + 1
    copies = GIGABYTE // seed.stat().st_size + 1
    tenth, large, part = (rig.scratch / f"{name}.nettrace" for name in ("tenth", "large", "part"))

    def repeat(trace, count, step_ms, output):
        later = [w for n in range(1, count) for w in (trace, "--offset", f"{n * step_ms}ms")]
        return timed(rig, "merge", trace, *later, "-o", output)

    per_tenth = copies // 10 + 1
    small = repeat(seed, per_tenth, length_ms, tenth)
    merged = repeat(tenth, 10, per_tenth * length_ms, large)
    middle_s = 5 * per_tenth * length_ms // 1000 + 2
    second = ("--from", f"{middle_s}s", "--to", f"{middle_s + 1}s")
    results = measure.interleave(
        {
            "full read": lambda: timed(rig, "info", large),
            "one second": lambda: timed(rig, "slice", large, *second, "-o", part),
            "start-up": lambda: timed(rig, "--version"),
        }
    )
    results.add("merge to 0.1 GB", small)
    results.add("merge to 1 GB", merged)
    results.add("slice of all", timed(rig, "slice", large, "-o", "/dev/null"))
    print(f"  {large.stat().st_size / GIGABYTE:.2f} GB, {10 * per_tenth * length_ms // 1000} s")
    results.show(peer="full read")
    share = 100 * results.ratio("one second", "full read", "seconds")
    measure.target("one second, % of a full read", share, at_most=2)
    for name in ("merge to 1 GB", "slice of all"):
        measure.target(f"{name}, MiB", results.median(name, "peak MiB"), at_most=64)
