"""Beside `dotnet-trace collect-linux`, which needs user_events and so runs in the guest.

The guest is emulated, so only memory, size and completeness are compared. Emulation also slows the
readers of the rings: the peer's overflow there at 500 events a second, which says little of real
hardware. So one load is slow enough for both, and a burst shows whether a loss is reported.
"""

import json
import os
import signal
import sys
import tempfile
import time
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))

from support import paths, traceevent  # noqa: E402
from support.measure import MIB, Meter, Results  # noqa: E402
from support.process import innermost, wait_until  # noqa: E402
from support.rig import Rig  # noqa: E402

PROVIDERS = ["--providers", "Braid-Numbered:0xffffffffffffffff:5"]
PROFILES = ["--profile", "dotnet-common,cpu-sampling"]
STEADY, PER_SECOND, BURST = 500, 25, 20_000
GCS = 10


def record_in_guest(name: str, share: Path) -> dict:
    output = share / f"{name}.nettrace"
    with Rig() as rig:
        workload = rig.workloads.start("Numbered", env={"TMPDIR": "/tmp"})
        meter = Meter(rig.scratch)
        command = [paths.BRAID, "record", "--session", "user-events"]
        if name != "braid":
            command = [*paths.tool("dotnet-trace"), "collect-linux"]
        command += ["-p", workload.pid, *PROVIDERS, *PROFILES, "-o", output]
        collector = rig.processes.start(*command, wrap=meter.wrap)
        wait_until(lambda: not collector.alive or workload.run(count=0)["enabled"], name)
        assert collector.alive, collector.describe()
        time.sleep(5)  # The peer turns its rings on after its session.
        workload.run(count=STEADY, per_second=PER_SECOND)
        workload.run("Gcs", count=GCS)
        workload.run("CpuSplit", seconds=5)
        workload.run(count=BURST)
        time.sleep(5)  # For whoever is behind to catch up.
        os.kill(innermost(collector.pid), signal.SIGINT)
        collector.wait()
        return {"peak MiB": meter.read()["peak MiB"], "file MiB": output.stat().st_size / MIB}


def completeness(trace: Path) -> dict:
    seen = traceevent.read(trace, select=["Braid-Numbered/Num"])
    numbers = {event["fields"]["number"] for event in seen["selected"]}
    steady = sum(number < STEADY for number in numbers)
    return {
        "file bytes for each event kept": trace.stat().st_size / seen["events"],
        "% of steady events": steady / STEADY * 100,
        "% of the burst": (len(numbers) - steady) / BURST * 100,
        "events missing": STEADY + BURST - len(numbers),
        "events reported lost": seen["lost"],
        f"GCs, of {GCS}": sum(gc["reason"].startswith("Induced") for gc in seen["gcs"]),
    }


def bench_collect_linux(rig):
    """The same events, GCs and samples by user_events, read back by TraceEvent."""
    paths.artifact("workload")
    share = Path(rig.enter_context(tempfile.TemporaryDirectory(dir="/var/tmp")))
    results = Results()
    for name in ("braid", "collect-linux"):
        guest = [paths.ROOT / "scripts/guest", "--share", share, "env", f"BRAID={paths.BRAID}"]
        run = rig.processes.run(*guest, sys.executable, __file__, name, share, timeout=900)
        results.add(name, json.loads(run.stdout.splitlines()[-1]))
        results.add(name, completeness(share / f"{name}.nettrace"))
    results.show(peer="collect-linux")


if __name__ == "__main__":
    print(json.dumps(record_in_guest(sys.argv[1], Path(sys.argv[2]))))
