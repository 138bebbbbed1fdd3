"""What sampling does on a kernel that the test may disturb, and that has kprobes."""

from pathlib import Path

import pytest

from support import paths, stacks
from support.isolation import after, namespaces, on_cpus

SLOW_SAMPLING = ["--profile", "cpu-sampling", "--frequency", "99"]


@pytest.mark.parametrize("at_start", ["1", "0"], ids=["comes back", "is new"])
def test_a_cpu_that_comes_online_is_sampled(braid, processes, at_start):
    online = Path("/sys/devices/system/cpu/cpu1/online")
    waiter = ["sh", "-c", 'read _; exec "$@"', "sh"]
    target = processes.start(*waiter, *on_cpus(1), paths.native("stack_shapes"), "deep", "600")
    try:
        online.write_text(at_start)
        recorder = braid.start_recording(*SLOW_SAMPLING, "-p", target.pid)
        online.write_text("0")
    finally:
        online.write_text("1")
    target.send("")
    target.expect("^ready")
    stacks.let_run(target.pid, 1.2)
    samples = stacks.samples(braid, recorder.stop())
    assert sum("shape_leaf" in stacks.names(sample) for sample in samples) > 20


def test_a_kprobe_gives_waits_their_stacks(braid):
    program = [paths.native("stack_shapes"), "naps", "0", "10"]
    trace = braid.record("--profile", "thread-time", "--min-wait", "10ms", "--", *program)
    switches = braid.events(trace, provider="Universal.Events", event="cswitch")
    naps = [switch for switch in switches if "shape_long_nap" in stacks.names(switch)]
    assert len(naps) >= 10
    assert stacks.whole_share(naps) == 1
    assert all("schedule" in nap["stack"][0]["name"] for nap in naps)


def test_programs_on_overlayfs_have_stacks_and_names(braid, scratch):
    overlay = after(
        f"cd {scratch}; mkdir lower top merged; mount -t tmpfs tmpfs top; mkdir top/upper top/work;"
        f"cp {paths.native('stack_shapes')} lower/plain; cp lower/plain lower/copied;"
        "mount -t overlay overlay -o lowerdir=lower,upperdir=top/upper,workdir=top/work merged;"
        "touch merged/copied; cd merged"
    )
    loop = "./plain deep 0.3 3; ./copied deep 0.3 3"
    command = [*namespaces(mount=True), *overlay, "sh", "-c", loop]
    samples = stacks.samples(braid, braid.record(*SLOW_SAMPLING, "--", *command))
    leaves = [sample for sample in samples if "shape_leaf" in stacks.names(sample)]
    assert len({sample["pid"] for sample in leaves}) == 2
    assert stacks.whole_share(leaves) == 1
