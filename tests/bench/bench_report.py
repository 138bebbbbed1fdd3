"""How long a report takes, beside the peers' reports of their own recordings of one service."""

import signal

from support import paths, stacks
from support.diagnostics import NUMBERED
from support.measure import Meter, figure, interleave, table

SECONDS = 10


def measured(rig, *command) -> dict:
    meter = Meter(rig.scratch)
    rig.processes.run(*command, wrap=meter.wrap, timeout=600)
    return meter.read()


def bench_report(rig):
    service = rig.workloads.web()
    ours, perf_data, theirs = (rig.scratch / name for name in ("a.nettrace", "data", "b.nettrace"))
    recorder = rig.braid.start_recording(
        "--profile", "cpu-sampling", "-p", service.pid, output=ours
    )
    options = ["-e", "cpu-clock", "-F", 999, "-g", "--no-buildid-cache"]
    perf = rig.processes.start("perf", "record", *options, "-o", perf_data, "-p", service.pid)
    rig.processes.run(*stacks.wrk_command(service, SECONDS))
    perf.signal(signal.SIGINT)
    perf.wait()
    recorder.stop()

    load = rig.processes.start(*stacks.wrk_command(service, 10 * SECONDS))
    dotnet_trace = paths.tool("dotnet-trace")
    options = ["-p", service.pid, "--duration", f"00:00:{SECONDS}", "-o", theirs]
    rig.processes.run(*dotnet_trace, "collect", *options, env={"TMPDIR": service.tmpdir})
    load.close()

    report, page = [rig.braid.path, "report"], rig.scratch / "page.html"
    commands = {
        "braid": [*report, ours],
        "braid --html": [*report, ours, "--html", page],
        "perf": ["perf", "report", "-i", perf_data, "--stdio", "-g", "none"],
    }
    interleave({n: lambda c=c: measured(rig, *c) for n, c in commands.items()}).show(peer="perf")
    commands = {
        "braid": [*report, theirs],
        "dotnet-trace": [*dotnet_trace, "report", theirs, "topN"],
    }
    contenders = {n: lambda c=c: measured(rig, *c) for n, c in commands.items()}
    interleave(contenders, rounds=3).show(peer="dotnet-trace")


def bench_exports(rig):
    """The memory of each export, for a recording and for one with ten times the events."""
    workload = rig.workloads.start("Numbered")
    traces = {}
    for size in (1, 10):
        profiles = ["--profile", "gc-collect,cpu-sampling,thread-time"]
        recorder = rig.braid.start_recording("-p", workload.pid, *profiles, *NUMBERED)
        for _ in range(size):
            workload.run(count=100_000)
            workload.run("CpuSplit", seconds=0.5)
            workload.run("Gcs", count=20)
        trace = recorder.stop()
        traces[rig.braid.info(trace)["events"]] = trace
    rows = [["format", "events", "wall s", "peak MiB"]]
    for format in ("folded", "speedscope", "pprof", "perfetto"):
        for events, trace in traces.items():
            output = ["--format", format, "-o", rig.scratch / "export"]
            used = measured(rig, rig.braid.path, "convert", trace, *output)
            rows.append([format, *map(figure, (events, used["wall s"], used["peak MiB"]))])
    table(rows)
