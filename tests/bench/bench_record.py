"""What `record` costs with its default profile, beside dotnet-trace and perf."""

import json
import random
import re
import signal
import statistics
import time
import urllib.request

from support import paths
from support.isolation import with_tracefs
from support.measure import cpu_seconds, interleave, peak_rss_mib, table, target
from support.process import wait_until

WRK_SECONDS = 1
CPU, ADDED = "CPU us a request", "% more CPU a request"
UNITS_IN_MS = {"us": 1e-3, "ms": 1, "s": 1e3}


def start_dotnet_trace(rig, workload):
    """Its default profiles: the runtime's common events, and its sampler."""
    output = rig.scratch / "peer.nettrace"
    output.unlink(missing_ok=True)
    command = [*paths.tool("dotnet-trace"), "collect", "-p", workload.pid, "-o", output]
    peer = rig.processes.start(*command, env={"TMPDIR": workload.tmpdir})
    while not output.exists():  # It is created once the session has started.
        assert peer.alive, peer.describe()
        time.sleep(0.002)
    return peer


def start_perf(rig, workload, call_graph):
    """Samples with stacks, and the target's switches and wake-ups."""
    output = rig.scratch / "perf.data"
    output.unlink(missing_ok=True)
    events = ["-e", f"cpu-clock/freq=999,call-graph={call_graph}/"]
    events += ["-e", "sched:sched_switch", "-e", "sched:sched_waking"]
    command = ["perf", "record", "--no-buildid", *events, "-p", workload.pid, "-o", output]
    peer = rig.processes.start(*command, wrap=with_tracefs())
    wait_until(lambda: not peer.alive or (output.exists() and output.stat().st_size), "perf")
    assert peer.alive, peer.describe()
    return peer


def collectors(rig, workload):
    return {
        "braid": lambda: rig.braid.start_recording("-p", workload.pid, output=rig.scratch / "b"),
        "dotnet-trace": lambda: start_dotnet_trace(rig, workload),
        "perf fp": lambda: start_perf(rig, workload, "fp"),
        "perf dwarf": lambda: start_perf(rig, workload, "dwarf"),
    }


def stop(collector):
    collector.signal(signal.SIGINT)
    collector.wait()


def load(rig, service, seconds):
    url = f"{service.ready['url']}/orders/7"
    report = rig.processes.run("wrk", "-t1", "-c16", f"-d{seconds}s", "--latency", url).stdout
    number, unit = re.search(r"99%\s+([\d.]+)(\w+)", report).groups()
    return int(re.search(r"(\d+) requests in", report)[1]), float(number) * UNITS_IN_MS[unit]


def statistics_of(service):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"{service.ready['url']}/stats") as response:
        return json.load(response)


def serve(rig, service, collector=None) -> dict:
    pids = [service.pid] + ([collector.pid] if collector else [])
    before, cpu_before = statistics_of(service), [cpu_seconds(pid) for pid in pids]
    requests, p99_ms = load(rig, service, WRK_SECONDS)
    cpu = [cpu_seconds(pid) - earlier for pid, earlier in zip(pids, cpu_before, strict=True)]
    after = statistics_of(service)
    metrics = {
        CPU: sum(cpu) / requests * 1e6,
        "requests a second": requests / WRK_SECONDS,
        "p99 ms": p99_ms,
        "GC pause ms": (after["pauseMs"] - before["pauseMs"]) / (after["gcs"] - before["gcs"]),
    }
    if collector:
        metrics["collector's CPU, % of the service's"] = cpu[1] / cpu[0] * 100
        metrics["collector's peak MiB"] = peak_rss_mib(collector.pid)
    return metrics


def added_cost(rig, service, starts, rounds) -> dict:
    """A shared machine drifts within seconds, so each traced run lies between two untraced."""
    untraced = [serve(rig, service)]

    def under(start):
        def run():
            collector = start()
            load(rig, service, 1)
            metrics = serve(rig, service, collector)
            stop(collector)
            untraced.append(serve(rig, service))
            around = statistics.mean(run[CPU] for run in untraced[-2:])
            return metrics | {ADDED: metrics[CPU] / around * 100 - 100}

        return run

    results = interleave({name: under(start) for name, start in starts.items()}, rounds)
    for metrics in untraced:
        results.add("untraced", metrics)
    results.show(peer="untraced")
    added, rows = {}, [[ADDED, "median of rounds", "quartiles"]]
    for name in starts:
        low, added[name], high = statistics.quantiles(results.samples[name][ADDED])
        rows.append([name, f"{added[name]:.1f}", f"{low:.1f} to {high:.1f}"])
    table(rows)
    return added


def bench_service(rig):
    """An ASP.NET Core service under wrk: CPU a request, collector included."""
    service = rig.workloads.web()
    load(rig, service, 10)
    added = added_cost(rig, service, collectors(rig, service), rounds=15)
    ours = added.pop("braid")
    target(ADDED, ours, at_most=5)
    for peer, theirs in added.items():
        target(f"the same, against {peer}", ours, at_most=theirs)


def bench_service_by_profile(rig):
    """What each part of the default profile adds to the same service."""
    service = rig.workloads.web()
    load(rig, service, 10)

    def recording(profile):
        options = ["-p", service.pid, "--profile", profile]
        return lambda: rig.braid.start_recording(*options, output=rig.scratch / "b")

    profiles = ("dotnet-common", "cpu-sampling", "sched")
    added_cost(rig, service, {name: recording(name) for name in profiles}, rounds=15)


def bench_start_and_stop(rig):
    """From start to recording, and from Ctrl-C to a closed file, on a busy process."""
    chance = random.Random(1)

    def timed(start):
        def run():
            began = time.monotonic()
            collector = start()
            recording = time.monotonic()
            # A runtime looks at its sessions every 100 ms; a fixed wait would lock on to that.
            time.sleep(chance.uniform(0.5, 0.6))
            interrupted = time.monotonic()
            collector.signal(signal.SIGINT)
            collector.err.wait_for_end(60)
            ended = time.monotonic()
            return {"start ms": (recording - began) * 1e3, "stop ms": (ended - interrupted) * 1e3}

        return run

    for runtime in (10, 8):
        print(f"  .NET {runtime}")
        workload = rig.workloads.start("CpuSplit", runtime=runtime)
        workload.go(seconds=3600)
        starts = collectors(rig, workload)
        contenders = {name: timed(starts[name]) for name in ("braid", "dotnet-trace")}
        results = interleave(contenders, rounds=15)
        results.show(peer="dotnet-trace")
        for metric in ("start ms", "stop ms"):
            target(metric, results.median("braid", metric), at_most=300)
            target(f"{metric}, ratio", results.ratio("braid", "dotnet-trace", metric), at_most=1)
        workload.quit()


def bench_memory(rig):
    """Peak memory beside a loaded service, at one duration and at ten times that."""
    service = rig.workloads.web()
    load(rig, service, 5)
    starts = collectors(rig, service)

    def peak(name, seconds):
        def run():
            collector = starts[name]()
            load(rig, service, seconds)
            mib = peak_rss_mib(collector.pid)
            stop(collector)
            return {"peak MiB": mib}

        return run

    runs = [("perf dwarf", 6), ("braid", 6), ("braid", 60)]
    results = interleave({f"{name}, {s} s": peak(name, s) for name, s in runs}, rounds=1)
    results.show(peer="perf dwarf, 6 s")
    target("peak MiB at 60 s", results.median("braid, 60 s", "peak MiB"), at_most=64)
