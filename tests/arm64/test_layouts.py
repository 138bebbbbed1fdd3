"""What lies differently in a process on arm64."""

import re
from pathlib import Path

import pytest

from support import arm64, memory, paths, stacks
from support.memory import MIB
from support.process import wait_until


def stack_pointers(pid: int) -> list[int] | None:
    """None while a thread runs, since the kernel then does not show its registers."""
    calls = [path.read_text().split() for path in Path(f"/proc/{pid}/task").glob("*/syscall")]
    return None if ["running"] in calls else [int(call[-2], 16) for call in calls]


def resident_around_stack_pointers(pid: int) -> int:
    pointers = wait_until(lambda: stack_pointers(pid), "all threads to sleep")
    smaps = Path(f"/proc/{pid}/smaps").read_text()
    return sum(
        int(kib) << 10
        for start, end, kib in re.findall(r"^(\w+)-(\w+) .*?^Rss: +(\d+)", smaps, re.M | re.S)
        if any(int(start, 16) <= pointer < int(end, 16) for pointer in pointers)
    )


def test_the_heap_and_the_stacks_have_their_owners(rig):
    workload = rig.workloads.start("Heap", ballast_mb=100, env=arm64.NO_TIERS)
    in_use = resident_around_stack_pointers(workload.pid)
    owners = memory.look(rig, workload.pid)["owners_bytes"]
    assert 100 * MIB < owners["gc_heap"] < 110 * MIB
    # The threads' stacks for signals count too.
    assert in_use <= owners["stacks"] < 2 * in_use


@pytest.mark.parametrize("shape", ["signal", "alternate"])
def test_a_stack_goes_on_below_a_signal_handler(braid, shape):
    options = ["--profile", "cpu-sampling", "--frequency", 99, *arm64.ROOMY_RING]
    trace = braid.record(*options, "--", paths.native("stack_shapes"), shape, 1)
    samples = [s for s in stacks.samples(braid, trace) if "shape_leaf" in stacks.names(s)]
    assert stacks.whole_share(samples) == 1, stacks.cut_at(samples)
    own = {tuple(n for n in stacks.names(s) if n.startswith(("shape_", "main"))) for s in samples}
    assert own == {("shape_leaf", "shape_handler", "shape_signal", "main")}
