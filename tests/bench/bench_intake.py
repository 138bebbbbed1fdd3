"""What it costs to take in runtime events."""

import signal
import time

from support import measure, paths
from support.diagnostics import CLR, NUMBERED
from support.process import wait_until

EVENTS = 5_000_000


def start_dotnet_trace(rig, workload, *options):
    output = rig.scratch / "peer.nettrace"
    command = [*paths.tool("dotnet-trace"), "collect", "-p", workload.pid, "-o", output, *options]
    return rig.processes.start(*command, env={"TMPDIR": workload.tmpdir})


def await_session(workload) -> None:
    while not workload.run("Numbered", count=0)["enabled"]:
        time.sleep(0.002)


def bench_intake(rig):
    """One thread writes events flat out. dotnet-trace only copies bytes; braid decodes them."""
    workload = rig.workloads.start("Numbered", count=EVENTS)

    def measure_run(tracer, flushed) -> dict:
        before = measure.cpu_seconds(tracer.pid)
        seconds = workload.run()["seconds"]
        wait_until(flushed, "the events to be written")
        used = measure.cpu_seconds(tracer.pid) - before
        return {
            "million events/s written": EVENTS / seconds / 1e6,
            "million events per CPU second": EVENTS / used / 1e6,
            "peak MiB": measure.peak_rss_mib(tracer.pid),
        }

    def is_idle(tracer) -> bool:
        before = measure.cpu_seconds(tracer.pid)
        time.sleep(0.5)
        return measure.cpu_seconds(tracer.pid) - before < 0.01

    def braid() -> dict:
        recorder = rig.braid.start_recording("-p", workload.pid, *NUMBERED)
        metrics = measure_run(recorder, lambda: is_idle(recorder))
        trace = recorder.stop()
        info = rig.braid.info(trace)
        assert info["events"] + info["lost"] >= EVENTS, info
        metrics["lost"] = info["lost"]
        trace.unlink()
        return metrics

    def dotnet_trace() -> dict:
        tracer = start_dotnet_trace(rig, workload, "--providers", "Braid-Numbered")
        await_session(workload)
        metrics = measure_run(tracer, lambda: is_idle(tracer))
        tracer.signal(signal.SIGINT)
        tracer.wait()
        return metrics

    results = measure.interleave({"braid": braid, "dotnet-trace": dotnet_trace}, rounds=3)
    results.show(peer="dotnet-trace")
    rate = results.median("braid", "million events per CPU second")
    measure.target("million events per CPU second", rate, at_least=5)
    written = results.median("braid", "million events/s written")
    measure.target("million events/s written", written, at_least=2.3)
    measure.target("events lost", max(results.samples["braid"]["lost"]), at_most=0)


def bench_rundown(rig):
    """Attaching to many compiled methods: our cost, and how long the target is held up."""
    rows = [["methods", "braid CPU s", "peak MiB", "longest GC ms", "longest JIT ms", "untraced"]]
    for methods in (1000, 10_000, 100_000):
        workload = rig.workloads.start("ManyMethods", methods=methods)
        bare = workload.run(seconds=1)
        meter = measure.Meter(rig.scratch)
        workload.go(seconds=3)
        options = ["-p", workload.pid, "--providers", f"{CLR}:0x8000", "--duration", "2500ms"]
        rig.braid.record(*options, wrap=meter.wrap)
        held, used = workload.result(), meter.read()
        figures = [used["CPU s"], used["peak MiB"], held["longest_gc_ms"], held["longest_jit_ms"]]
        untraced = f"GC {bare['longest_gc_ms']:.1f}, JIT {bare['longest_jit_ms']:.1f}"
        rows.append([methods, *map(measure.figure, figures), untraced])
        workload.quit()
    measure.table(rows)
    measure.target("peak MiB with 100,000 methods", used["peak MiB"], at_most=64)


def bench_idle_runtimes(rig):
    """The cost of keeping sessions in runtimes that do nothing."""
    rows = [["runtimes", "% of a core", "peak MiB", "stop ms"]]
    started = []
    for count in (1, 20, 100):
        started += [rig.workloads.start() for _ in range(count - len(started))]
        targets = [word for workload in started for word in ("-p", workload.pid)]
        recorder = rig.braid.start_recording(*targets, "--profile", "dotnet-common")
        time.sleep(1 + count / 20)  # The rundowns.
        before = measure.cpu_seconds(recorder.pid)
        time.sleep(3)
        percent = (measure.cpu_seconds(recorder.pid) - before) / 3 * 100
        peak, interrupted = measure.peak_rss_mib(recorder.pid), time.monotonic()
        recorder.stop()
        stop_ms = (time.monotonic() - interrupted) * 1000
        rows.append([count, *map(measure.figure, (percent, peak, stop_ms))])
    measure.table(rows)
