"""What the tests of tests/arm64 share."""

import math
import os
import shutil
from pathlib import Path

from support import bridge, paths, stacks, traceevent
from support.process import wait_until

READINGS = (["info", "--json"], ["events", "--json"], ["gc"], ["report", "--json"])
# Samples come by the real clock, and the emulated collector falls seconds behind at its start.
ROOMY_RING = ("--ring-size", "64MiB")
# Under emulation the background compiler would keep a CPU busy throughout.
NO_TIERS = {"DOTNET_TieredCompilation": 0}


def _by_the_other_braid(rig, *arguments) -> str:
    """The host's braid for a test in the guest, and arm64's for a test on the host."""
    if paths.IN_GUEST:
        return bridge.call("braid", *map(str, arguments))
    emulator = ["qemu-aarch64", "-L", paths.artifact("arm64-root")]
    return rig.processes.run(*emulator, paths.ARM64_BRAID, *arguments).stdout


def assert_reads_the_same(rig, trace, *readings: list[str]) -> None:
    if paths.IN_GUEST:
        trace = shutil.copyfile(trace, bridge.new_path(".nettrace"))
    for reading in readings or READINGS:
        ours = rig.braid.run(*reading, trace).stdout.splitlines()
        theirs = _by_the_other_braid(rig, *reading, trace).splitlines()
        assert ours, reading
        for our_line, their_line in zip(ours, theirs, strict=True):
            assert our_line == their_line, reading


def named_share(samples: list[dict]) -> float:
    """Of the stacks: those whose frames outside ELF files all have names."""
    return sum(
        all(
            frame["name"] or stacks.ELF_MODULE.search(frame["module"] or "")
            for frame in stacks.user_frames(sample)
        )
        for sample in samples
    ) / len(samples)


def first_threads_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/task/{pid}/stat").read_text().rpartition(")")[2].split()
    return int(fields[11]) / os.sysconf("SC_CLK_TCK")


def check_cpu_split(rig, runtime: int) -> None:
    workload = rig.workloads.start("CpuSplit", runtime=runtime, env=NO_TIERS, seconds=600)
    workload.run(seconds=0.1)
    options = ["--profile", "cpu-sampling", "--frequency", 199, *ROOMY_RING]
    recorder = rig.braid.start_recording("-p", workload.pid, *options)
    workload.go()
    # Not the whole process's time: under emulation its rundown takes seconds.
    goal = first_threads_seconds(workload.pid) + 4
    wait_until(lambda: first_threads_seconds(workload.pid) > goal, "the target to use CPU time")
    workload.stop()
    trace = recorder.stop()

    samples = stacks.samples(rig.braid, trace)
    seventy, thirty = (
        sum(any(f"CpuSplit.{method}(" in name for name in stacks.names(s)) for s in samples)
        for method in ("Seventy", "Thirty")
    )
    print(f"{len(samples)} samples, {seventy} to {thirty}, {stacks.whole_share(samples):.2%} whole")
    # A busy host makes the guest's timer skip, so the bound is 4.5 standard deviations.
    count = seventy + thirty
    assert count >= 200
    assert abs(seventy / count - 0.7) < 4.5 * math.sqrt(0.7 * 0.3 / count)
    assert stacks.whole_share(samples) >= 0.99, stacks.cut_at(samples)
    assert stacks.named_managed_share(samples) >= 0.99
    # The other threads run the session's start once, where the emulator dwells on nameless stubs.
    assert named_share([sample for sample in samples if sample["tid"] == workload.pid]) >= 0.99

    info = rig.braid.info(trace)
    assert (info["architecture"], info["page_size"]) == ("aarch64", os.sysconf("SC_PAGE_SIZE"))
    theirs = traceevent.read(trace)["cpu_stacks"]
    assert seventy == sum(s["count"] for s in theirs if "Seventy(" in " ".join(s["frames"]))
    assert_reads_the_same(rig, trace)
