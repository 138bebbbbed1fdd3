"""What `record` costs with its default profile, beside dotnet-trace and perf."""

import functools
import itertools
import json
import random
import re
import signal
import statistics
import time
import urllib.request

from support import paths
from support.isolation import with_tracefs
from support.measure import collector_seconds, cpu_seconds, interleave, peak_rss_mib, table, target
from support.process import wait_until

WRK_SECONDS = 2
SLICE_SECONDS, SLICES = 0.1, 16
SHARE, ADDED = "collector's CPU, % of the service's", "% more CPU a request"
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


def start_load(rig, service, seconds):
    url = f"{service.ready['url']}/orders/7"
    return rig.processes.start("wrk", "-t1", "-c16", f"-d{seconds}s", "--latency", url)


def finish_load(wrk):
    """The number of requests, and their 99th percentile in ms."""
    wrk.wait()
    number, unit = re.search(r"99%\s+([\d.]+)(\w+)", wrk.stdout).groups()
    return int(re.search(r"(\d+) requests in", wrk.stdout)[1]), float(number) * UNITS_IN_MS[unit]


def load(rig, service, seconds):
    return finish_load(start_load(rig, service, seconds))


def statistics_of(service):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"{service.ready['url']}/stats") as response:
        return json.load(response)


def serve(rig, service, collector, slices: list[float]) -> dict:
    """Adds the service's CPU time a request in each slice of the run to `slices`."""
    load(rig, service, 1)
    wrk = start_load(rig, service, WRK_SECONDS)
    looks = []
    for _ in range(SLICES + 1):
        time.sleep(SLICE_SECONDS)
        look = statistics_of(service) | {"cpu": cpu_seconds(service.pid)}
        looks.append(look | {"collector": collector_seconds(collector.pid) if collector else 0})
    requests, p99_ms = finish_load(wrk)
    for before, after in itertools.pairwise(looks):
        if after["orders"] > before["orders"]:
            slices.append((after["cpu"] - before["cpu"]) / (after["orders"] - before["orders"]))
    grown = {key: looks[-1][key] - looks[0][key] for key in looks[0]}
    metrics = {
        "requests a second": requests / WRK_SECONDS,
        "p99 ms": p99_ms,
        "GC pause ms": grown["pauseMs"] / grown["gcs"],
        SHARE: grown["collector"] / grown["cpu"] * 100,
    }
    return metrics | ({"collector's peak MiB": peak_rss_mib(collector.pid)} if collector else {})


def added_cost(starts, serving, rounds) -> dict:
    """A shared machine only ever slows a run, and for seconds at a time. So the figure is that of
    the lower quartile of many short slices, and a second untraced contender shows its error."""
    starts = {"untraced": lambda: None, **starts, "untraced again": lambda: None}
    slices = {name: [] for name in starts}

    def run(name):
        collector = starts[name]()
        metrics = serving(collector, slices[name])
        if collector:
            stop(collector)
        return metrics

    results = interleave({name: functools.partial(run, name) for name in starts}, rounds)
    results.show(peer="untraced")

    def added(name, percentile):
        ours, bare = (statistics.quantiles(slices[n], n=100) for n in (name, "untraced"))
        with_collector = ours[percentile - 1] * (1 + results.median(name, SHARE) / 100)
        return with_collector / bare[percentile - 1] * 100 - 100

    rows = [[name, *(f"{added(name, at):.1f}" for at in (10, 25, 50))] for name in starts]
    table([[ADDED, "lowest tenth", "lower quartile", "median"], *rows[1:]])
    return {name: added(name, 25) for name in starts if "untraced" not in name}


def bench_service(rig):
    """An ASP.NET Core service under wrk: CPU a request, collector included."""
    service = rig.workloads.web()
    load(rig, service, 10)
    added = added_cost(collectors(rig, service), functools.partial(serve, rig, service), rounds=15)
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

    profiles = ("dotnet-common", "contention", "cpu-sampling", "sched", "long-waits")
    starts = {name: recording(name) for name in profiles}
    added_cost(starts, functools.partial(serve, rig, service), rounds=10)


def bench_start_and_stop(rig):
    """From start to recording, and from Ctrl-C to a closed file."""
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

    def compare(title, workload):
        print(f"  {title}")
        starts = collectors(rig, workload)
        contenders = {name: timed(starts[name]) for name in ("braid", "dotnet-trace")}
        results = interleave(contenders, rounds=15)
        results.show(peer="dotnet-trace")
        for metric in ("start ms", "stop ms"):
            target(metric, results.median("braid", metric), at_most=300)
            target(f"{metric}, ratio", results.ratio("braid", "dotnet-trace", metric), at_most=1)
        workload.quit()

    for runtime in (10, 8):
        workload = rig.workloads.start("CpuSplit", runtime=runtime)
        workload.go(seconds=3600)
        compare(f".NET {runtime}, computing without runtime events", workload)
    service = rig.workloads.web()
    load(rig, service, 10)
    start_load(rig, service, 3600)
    compare("the service under load", service)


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
    results = interleave({f"{name}, {s} s": peak(name, s) for name, s in runs}, rounds=3)
    results.show(peer="perf dwarf, 6 s")
    target("peak MiB at 60 s", results.median("braid, 60 s", "peak MiB"), at_most=64)
    growth = results.ratio("braid, 60 s", "braid, 6 s", "peak MiB")
    target("peak at 60 s against 6 s", growth, at_most=1.1)
