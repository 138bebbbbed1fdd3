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
