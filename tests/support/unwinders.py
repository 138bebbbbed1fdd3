"""What must hold, on every kernel, of stacks that several threads unwind."""

from pathlib import Path

from support import paths, stacks
from support.isolation import on_cpus
from support.process import wait_until

TWO = {"BRAID_UNWINDERS": 2}
CALLERS = ["shape_leaf", *["shape_deep"] * 30, "main"]


def count(pid: int) -> int:
    names = Path(f"/proc/{pid}/task").glob("*/comm")
    return [name.read_text() for name in names].count("braid-stacks\n")


def check_one_process_on_both_cpus(rig, *, frequency=999, **options) -> None:
    """Each CPU has a thread of its own, and both need the mappings from the same exec."""
    command = [*on_cpus(0), paths.native("stack_shapes"), "deep", 600, 30]
    sampling = ["--profile", "cpu-sampling", "--frequency", frequency]
    group = rig.cgroups.create()
    recorder = rig.braid.start_recording(*sampling, "--cgroup", group.path, env=TWO, **options)
    program = rig.workloads.start_program(*command, wrap=group.wrap)
    wait_until(lambda: rig.braid.events(recorder.path, event="cpu", code=None), "a sample")
    for cpu in (1, 0, 1):
        rig.processes.run("taskset", "--pid", "--cpu-list", cpu, program.pid)
        stacks.let_run(program.pid, 0.25)
    assert count(recorder.pid) == 2
    program.close()
    trace = recorder.stop()

    assert rig.braid.info(trace)["lost"] == 0
    samples = [s for s in stacks.samples(rig.braid, trace) if "shape_leaf" in stacks.names(s)]
    for cpu in (0, 1):
        assert sum(sample["cpu"] == cpu for sample in samples) > 0.15 * frequency
    assert stacks.whole_share(samples) >= 0.99, stacks.cut_at(samples)
    for sample in filter(stacks.is_whole, samples):
        assert [name for name in stacks.names(sample) if name in CALLERS] == CALLERS
