"""How fast `braid gc` reads, in how much memory, and what recording does to the pauses."""

from support import measure
from support.pauses import FAVOURED
from support.workloads import SERVER_GC

PROFILES = ["gc-collect", "gc-verbose", "dotnet-common", "cpu-sampling", "sched", "thread-time"]


def record_service(rig, gcs: int):
    """Server GC with its joins, threads that switch all the time, and a stream of other events."""
    workload = rig.workloads.start("Chatter", env=SERVER_GC, gcs=gcs)
    options = ["--profile", "dotnet-common,cpu-sampling,sched", "--providers", "Braid-Chatter"]
    recorder = rig.braid.start_recording("-p", workload.pid, *options)
    workload.run()
    trace = recorder.stop()
    workload.quit()
    return trace


def bench_gc_reading(rig):
    meter = measure.Meter(rig.scratch)
    traces = {"short": record_service(rig, 80), "ten times as long": record_service(rig, 800)}
    counts = {name: rig.braid.info(trace)["events"] for name, trace in traces.items()}

    def read(name):
        rig.braid.run("gc", "--json", traces[name], wrap=meter.wrap)
        used = meter.read()
        rate = counts[name] / 1e6 / max(used["wall s"], 0.01)
        return {"million events/s": rate, "peak MiB": used["peak MiB"], "events": counts[name]}

    results = measure.interleave({name: lambda name=name: read(name) for name in traces})
    results.show(peer="short")
    rate = results.median("ten times as long", "million events/s")
    measure.target("million events a second through braid gc", rate, at_least=5)


def bench_pauses_under_each_profile(rig):
    """The runtime times its own pauses, so that the untraced ones have a figure too."""
    workload = rig.workloads.start("TimedGcs", live_mb=128, wrap=FAVOURED)
    workload.run()

    def pauses_under(*options):
        recorder = rig.braid.start_recording("-p", workload.pid, *options) if options else None
        timed = workload.run()
        if recorder:
            recorder.stop().unlink()
        return {"gen2 pause ms": timed["gen2_ms"], "gen0 pause us": timed["gen0_ms"] * 1000}

    contenders = {"untraced": pauses_under, "default": lambda: pauses_under("--session", "auto")}
    contenders |= {name: lambda name=name: pauses_under("--profile", name) for name in PROFILES}
    measure.interleave(contenders).show(peer="untraced")
