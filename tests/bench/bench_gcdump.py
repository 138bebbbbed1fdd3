"""Heap dumps, beside dotnet-gcdump."""

from pathlib import Path

from support import gcdump, measure, paths

# dotnet-gcdump stops at ten million nodes, its own roots among them.
NODES = 10_000_000


def bench_gcdump(rig):
    """A heap of ten million objects, each with two references and one from an array."""
    workload = rig.workloads.start("Heap", nodes=NODES)
    ours, theirs = rig.scratch / "ours.gcdump", rig.scratch / "theirs.gcdump"

    def measured(file, *command):
        meter = measure.Meter(rig.scratch)
        Path(f"/proc/{workload.pid}/clear_refs").write_text("5")  # Resets its peak.
        before = measure.peak_rss_mib(workload.pid)
        arguments = ["-p", workload.pid, "-o", file, "--timeout", 600]
        env = {"TMPDIR": workload.tmpdir}
        rig.processes.run(*command, *arguments, wrap=meter.wrap, env=env, timeout=700)
        return meter.read() | {
            "MiB added to the target": measure.peak_rss_mib(workload.pid) - before,
            "file MiB": file.stat().st_size / measure.MIB,
        }

    contenders = {
        "braid": lambda: measured(ours, rig.braid.path, "gcdump"),
        "--no-suspects": lambda: measured(ours, rig.braid.path, "gcdump", "--no-suspects"),
        "dotnet-gcdump": lambda: measured(theirs, *paths.tool("dotnet-gcdump"), "collect"),
    }
    results = measure.interleave(contenders, rounds=3)
    results.show(peer="dotnet-gcdump")
    for metric in ["CPU s", "peak MiB"]:
        ratio = results.ratio("braid", "dotnet-gcdump", metric)
        measure.target(f"{metric}, as a share of dotnet-gcdump's", ratio, at_most=1 / 3)
    for name, file in [("braid", ours), ("dotnet-gcdump", theirs)]:
        found = gcdump.report(rig.processes, file)["Workloads.HeapNode", "Workload.dll"]
        print(f"  the file of {name} holds {found:,} of the {NODES:,} objects")


def bench_heap_report(rig):
    """What keeps that heap alive, a tenth of it, and a list as long."""
    heaps = {
        "braid": ("Heap", {"nodes": NODES}),
        "braid, a tenth": ("Heap", {"nodes": NODES // 10}),
        "braid, a list": ("Leak", {"kind": "list", "count": NODES}),
    }
    files, objects = {}, {}
    for number, (name, (scenario, options)) in enumerate(heaps.items()):
        workload = rig.workloads.start(scenario, **options)
        workload.run()
        files[name] = rig.scratch / f"{number}.gcdump"
        (summary,) = rig.braid.json_lines("gcdump", "-p", workload.pid, "-o", files[name])
        objects[name] = summary["objects"]
        workload.quit()

    def contender(heap, *program):
        def measured():
            meter = measure.Meter(rig.scratch)
            run = rig.processes.run(*program, "report", files[heap], wrap=meter.wrap, timeout=700)
            assert "Workloads." in run.stdout
            used = meter.read()
            return used | {"bytes an object": used["peak MiB"] * measure.MIB / objects[heap]}

        return measured

    contenders = {name: contender(name, rig.braid.path) for name in heaps}
    contenders["dotnet-gcdump"] = contender("braid", *paths.tool("dotnet-gcdump"))
    results = measure.interleave(contenders)
    results.show(peer="dotnet-gcdump")
    measure.target("CPU s", results.median("braid", "CPU s"), at_most=10)
    measure.target("bytes an object", results.median("braid", "bytes an object"), at_most=64)
    for metric in ["CPU s", "peak MiB"]:
        share = results.ratio("braid, a tenth", "braid", metric)
        measure.target(f"{metric} of a tenth, as a share", share, at_most=0.1)
