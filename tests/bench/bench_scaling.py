"""How the collector's cost grows. Linear growth keeps the cost of each added one flat."""

from support.measure import Meter, interleave, table, target

RECORDED_GCS = 300


def measure(rig, selection, work):
    def run():
        meter = Meter(rig.scratch)
        recorder = rig.braid.start_recording(*selection, wrap=meter.wrap, output=rig.scratch / "t")
        work()
        recorder.stop()
        assert ", 0 lost" in recorder.stderr, recorder.stderr
        usage = meter.read()
        return {"CPU ms": usage["CPU s"] * 1e3, "peak MiB": usage["peak MiB"]}

    return run


def show_growth(unit, contenders):
    results = interleave({f"{size:,}": run for size, run in contenders.items()}, rounds=3)
    results.show()
    sizes = list(contenders)
    rows = [[f"from {unit}", "to", "CPU us for each added", "KiB for each added"]]
    for small, large in zip(sizes, sizes[1:], strict=False):
        cpu_ms, mib = (
            (results.median(f"{large:,}", metric) - results.median(f"{small:,}", metric))
            / (large - small)
            for metric in ("CPU ms", "peak MiB")
        )
        rows.append([small, large, f"{cpu_ms * 1e3:.1f}", f"{mib * 1024:.2f}"])
    table(rows)
    for metric in ("CPU ms", "peak MiB"):
        ratio = results.ratio(f"{sizes[-1]:,}", f"{sizes[-2]:,}", metric)
        target(f"{metric}, the largest against the next", ratio, at_most=sizes[-1] / sizes[-2])


def bench_processes(rig):
    """Attaching to .NET processes, and recording the same number of GCs among them."""
    contenders = {}
    for count in (1, 10, 100):
        group = rig.cgroups.create()
        members = [rig.workloads.start("Gcs", wrap=group.wrap) for _ in range(count)]

        def collect(members=members):
            for member in members:
                member.run(count=RECORDED_GCS // len(members))

        contenders[count] = measure(rig, ["--cgroup", group.path], collect)
    show_growth("processes", contenders)


def bench_threads(rig):
    """20,000 wake-ups, shared among the threads of one process."""
    contenders = {}
    for count in (10, 100, 1000, 10_000):
        workload = rig.workloads.start("Sleepers", threads=count)
        contenders[count] = measure(
            rig, ["-p", workload.pid], lambda w=workload: w.run(wakes=20000)
        )
    show_growth("threads", contenders)


def bench_methods(rig):
    """Attaching to a process that has compiled many methods, and sampling it for a second."""
    contenders = {}
    for count in (1000, 10_000, 100_000):
        workload = rig.workloads.start("ManyMethods", methods=count)
        contenders[count] = measure(rig, ["-p", workload.pid], lambda w=workload: w.run("CpuSplit"))
    show_growth("methods", contenders)
