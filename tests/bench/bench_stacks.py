"""What whole stacks cost, beside perf's two ways of taking them."""

import re
import signal
import time

from support import measure, paths, stacks
from support.diagnostics import CLR
from support.measure import collector_seconds, cpu_seconds, interleave, peak_rss_mib, target

SECONDS = 10
PERF_MODES = {"perf fp": "fp", "perf dwarf": "dwarf"}
# perf's output has no mark for a cut stack. One counts as whole if it ends in libc or the program
# and holds the function that starts a thread or the process.
PERF_ROOT = re.compile(r"start_thread|__libc_start|clone|\b_start\b")


def compressed_size(rig, file) -> int:
    return len(rig.processes.run("zstd", "--stdout", file).out.data)


def read_clocks(collector_pid: int, pid: int) -> tuple[float, float, float]:
    return collector_seconds(collector_pid), measure.bpf_totals(collector_pid)[0], cpu_seconds(pid)


def watch(collector, pid: int) -> dict:
    """Lets a recording run, and measures it from after its first two seconds."""
    time.sleep(2)
    before = read_clocks(collector.pid, pid)
    time.sleep(SECONDS - 2)
    after = read_clocks(collector.pid, pid)
    own, bpf, busy = (end - start for start, end in zip(before, after, strict=True))
    return {
        "collector % per busy CPU": 100 * own / busy,
        "BPF % per busy CPU": 100 * bpf / busy,
        "peak MiB": peak_rss_mib(collector.pid),
    }


def sizes(rig, file, count: int) -> dict:
    return {
        "bytes a sample": file.stat().st_size / count,
        "after zstd": compressed_size(rig, file) / count,
    }


def with_braid(rig, pid: int) -> dict:
    recorder = rig.braid.start_recording("--profile", "cpu-sampling", "-p", pid)
    cost = watch(recorder, pid)
    trace = recorder.stop()
    samples = stacks.samples(rig.braid, trace)
    shares = {"% whole": 100 * stacks.whole_share(samples)}
    if rig.braid.info(trace)["processes"][0]["name"] == "dotnet":
        shares["% of managed frames named"] = 100 * stacks.named_managed_share(samples)
    return cost | sizes(rig, trace, len(samples)) | shares


def with_perf(rig, pid: int, mode: str) -> dict:
    data = rig.scratch / "perf.data"
    options = ["-e", "cpu-clock", "-F", 999, "--call-graph", mode, "--no-buildid-cache"]
    perf = rig.processes.start("perf", "record", *options, "-o", data, "-p", pid)
    # Its CPU time says little: it spins once any thread of the target has ended.
    cost = {"peak MiB": watch(perf, pid)["peak MiB"]}
    perf.signal(signal.SIGINT)
    perf.wait()
    script = ["perf", "script", "-i", data, "-F", "tid,ip,sym", "--no-inline"]
    samples = rig.processes.run(*script, timeout=600).stdout.strip().split("\n\n")
    whole = sum(bool(PERF_ROOT.search(" ".join(sample.splitlines()[-3:]))) for sample in samples)
    return cost | sizes(rig, data, len(samples)) | {"% whole": 100 * whole / len(samples)}


def compare(rig, pid: int):
    measure.count_bpf_time(rig)
    contenders = {"braid": lambda: with_braid(rig, pid)}
    for name, mode in PERF_MODES.items():
        contenders[name] = lambda mode=mode: with_perf(rig, pid, mode)
    results = interleave(contenders, rounds=3)
    results.show(peer="perf fp")
    target("% of samples that reach the root", results.median("braid", "% whole"), at_least=99)
    cost = results.median("braid", "collector % per busy CPU")
    target("% of a core for each busy CPU", cost, at_most=2)
    cost += results.median("braid", "BPF % per busy CPU")
    target("the same with BPF, which runs in the target's time", cost, at_most=2)
    return results


def bench_stacks_two_methods(rig):
    """Sampling the 70/30 workload at 999 Hz."""
    workload = rig.workloads.start("CpuSplit")
    workload.go(seconds=3600)
    results = compare(rig, workload.pid)
    target("bytes a sample", results.median("braid", "bytes a sample"), at_most=20)


def bench_stacks_service(rig):
    """Sampling an ASP.NET Core service under wrk, after warm-up."""
    service = rig.workloads.web()
    rig.processes.run(*stacks.wrk_command(service, 15))
    rig.processes.start(*stacks.wrk_command(service, 600))
    results = compare(rig, service.pid)
    named = results.median("braid", "% of managed frames named")
    target("% of managed frames with names", named, at_least=99)
    ours = results.median("braid", "after zstd")
    for metric, what in [("bytes a sample", "as it writes them"), ("after zstd", "after zstd too")]:
        ratio = ours / results.median("perf fp", metric)
        target(f"bytes a sample after zstd, over perf's {what}", ratio, at_most=0.25)


def bench_stacks_python(rig):
    """Sampling Debian's python3."""
    compare(rig, rig.workloads.start_program(*stacks.PYTHON).pid)


def bench_stacks_xz(rig):
    """Sampling Debian's xz."""
    compare(rig, rig.workloads.start_program(*stacks.xz_command()).pid)


def compare_stalls(rig, workload):
    output = ["-p", workload.pid, "-o", rig.scratch / "attach.nettrace", "--duration", "00:00:03"]
    dotnet_trace = [*paths.tool("dotnet-trace"), "collect"]
    commands = {
        "untraced": ["sleep", 3],
        "braid": [rig.braid.path, "record", *output, "--profile", "cpu-sampling"],
        "dotnet-trace": [*dotnet_trace, *output, "--providers", f"{CLR}:1"],
    }

    def stalls(command) -> dict:
        workload.go(seconds=600)
        said = rig.processes.run(*command, env={"TMPDIR": workload.tmpdir}).stderr
        assert "lack their names" not in said, said
        held = workload.stop()
        return {"longest GC ms": held["longest_gc_ms"], "longest JIT ms": held["longest_jit_ms"]}

    # A process's first rundown may cost more, whoever asks for it.
    print(f"  the first rundown, by dotnet-trace: {stalls(commands['dotnet-trace'])}")
    results = interleave({name: lambda c=c: stalls(c) for name, c in commands.items()}, rounds=3)
    results.show(peer="dotnet-trace")
    ours, theirs = (
        max(results.median(tool, metric) for metric in results.samples[tool])
        for tool in ("braid", "dotnet-trace")
    )
    target("the longest stall, over dotnet-trace's", ours / theirs, at_most=1)


def bench_stacks_attach(rig):
    """How long the rundown of 100,000 methods holds up the target's collections and compiler."""
    for runtime in (8, 10):
        print(f"  .NET {runtime}", flush=True)
        workload = rig.workloads.start("ManyMethods", runtime=runtime, methods=100_000)
        workload.run(seconds=0.5)
        compare_stalls(rig, workload)
        workload.quit()
