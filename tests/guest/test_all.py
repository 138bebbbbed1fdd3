"""One recording of the whole machine, with both kinds of session, and how it ends badly."""

import signal
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from support.diagnostics import counted_gcs, warnings
from support.isolation import container


@pytest.fixture(scope="module")
def seen(module_rig, traceevent):
    braid, workloads = module_rig.braid, module_rig.workloads
    new = workloads.start("Gcs", runtime=10, count=3, wrap=container(), wait=False)
    old = workloads.start("Gcs", runtime=8, count=3, wait=False)
    native = workloads.native("burn", 300)
    for workload in (new, old):
        workload.wait_until_ready()
    recorder = braid.start_recording("--all", "--frequency", 49)
    counted = {workload.pid: counted_gcs(workload.run()) for workload in (new, old)}
    for workload in (new, old):
        workload.run("CpuSplit", seconds=0.5)
    native.run()
    trace = recorder.stop()
    return SimpleNamespace(
        new=new,
        old=old,
        native=native,
        counted=counted,
        recorder=recorder,
        processes={process["pid"]: process for process in braid.info(trace)["processes"]},
        theirs=traceevent.read(trace),
    )


def test_each_runtime_gets_the_kind_of_session_that_it_can_have(seen):
    new, old = seen.processes[seen.new.pid], seen.processes[seen.old.pid]
    assert (new["runtime_version"][:3], new["session"]) == ("10.", "user_events+stream")
    assert new["gc_events"]["user_events"] > 0 == new["gc_events"]["stream"]
    assert (old["runtime_version"][:2], old["session"]) == ("8.", "stream")
    assert old["gc_events"]["stream"] > 0 == old["sessions"]["user_events"]
    assert seen.processes[seen.native.pid]["sessions"] == {"user_events": 0, "stream": 0}
    # Emulated, the first reading of a library's unwind tables can outlast the ring of samples.
    assert [line for line in warnings(seen.recorder) if "lost by samples" not in line] == []
    assert Path("/proc/sys/kernel/tainted").read_text() == "0\n"


def test_traceevent_finds_the_collections_of_both(seen):
    for pid, numbers in seen.counted.items():
        gcs = [gc for gc in seen.theirs["gcs"] if gc["pid"] == pid]
        assert [(gc["number"], gc["per_heap_histories"]) for gc in gcs] == [(n, 1) for n in numbers]


def test_managed_native_and_kernel_code_is_sampled_and_named(seen):
    def frames(pid: int | None = None) -> str:
        stacks = [stack for stack in seen.theirs["cpu_stacks"] if pid in (None, stack["pid"])]
        return "\n".join(frame for stack in stacks for frame in stack["frames"])

    assert "Seventy" in frames(seen.new.pid)
    assert "Seventy" in frames(seen.old.pid)
    assert "burn!main" in frames(seen.native.pid)
    assert "vmlinux!do_syscall_64" in frames()
    assert seen.theirs["counts"]["Universal.Events/cswitch"] > 0
    assert seen.processes[2]["name"] == "kthreadd"


def test_sigkill_with_user_events_spares_the_file_and_the_other_side(seen, braid, traceevent):
    workload = seen.new
    options = ["-p", workload.pid, "--clrevents", "gc", "--rundown", "none"]
    doomed, surviving = (braid.start_recording(*options) for _ in range(2))
    before = counted_gcs(workload.run())
    time.sleep(2)  # The promise that is being tested.
    doomed.signal(signal.SIGKILL)
    doomed.wait()
    after = counted_gcs(workload.run())
    workload.signal(signal.SIGKILL)
    assert surviving.wait() == 0

    results = traceevent.read_all([doomed.path, surviving.path])
    assert [[gc["number"] for gc in r["gcs"]] for r in results] == [before, before + after]
    assert not list(Path("/sys/kernel/tracing/events").glob("user_events/braid_*"))
