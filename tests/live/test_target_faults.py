"""Targets that flood the collector, or put a trap where their code used to be."""

import ctypes
import os
import select
import shutil
from pathlib import Path

import pytest

from support import names, paths
from support.diagnostics import NUMBERED, counted_gcs, gc_numbers
from support.isolation import after, namespaces

IN_OPEN = 0x20
# Without these two, a mapped file can be reached only by its path.
BY_PATH_ONLY = ["setpriv", "--bounding-set=-sys_admin,-checkpoint_restore", "--inh-caps=-all"]


def watch_opens(rig, path) -> int:
    """A descriptor that becomes readable when somebody opens the file."""
    libc = ctypes.CDLL(None)
    watch = libc.inotify_init1(os.O_CLOEXEC)
    assert libc.inotify_add_watch(watch, bytes(path), IN_OPEN) >= 0
    rig.callback(os.close, watch)
    return watch


def was_opened(watch: int) -> bool:
    return bool(select.select([watch], [], [], 0)[0])


def test_a_flood_is_counted_and_crowds_out_neither_samples_nor_other_targets(braid, workloads):
    flooder, bystander = workloads.start("Numbered"), workloads.start("Gcs", count=20, sleep_ms=20)
    targets = ["-p", flooder.pid, "-p", bystander.pid]
    options = [*NUMBERED, "--profile", "gc-collect,cpu-sampling"]
    recorder = braid.start_recording(*targets, *options, "--buffersize", 1)
    flooder.go(count=10**12)
    collected = bystander.run()
    produced = flooder.stop()["count"]
    trace = recorder.stop()

    info = braid.info(trace)
    assert {(loss["source"], loss["pid"]) for loss in info["losses"]} <= {("stream", flooder.pid)}
    assert ("lost by stream" in recorder.stderr) == (info["lost"] > 0)
    (recorded,) = [p["events"] for p in info["providers"] if p["name"] == "Braid-Numbered"]
    # What was lost may include a few of the flooder's other events.
    assert produced <= recorded + info["lost"] <= produced + 100
    assert gc_numbers(braid, trace, bystander.pid) == counted_gcs(collected)
    assert braid.events(trace, "--event", "cpu", "-p", flooder.pid, "--no-stacks")
    flooder.quit()


@pytest.mark.parametrize("trap", ["FIFO", "link out of the root"])
def test_a_trap_at_the_path_of_a_module_is_not_opened(rig, braid, workloads, scratch, trap):
    home, hidden = scratch / "home", scratch / "hidden"
    for directory in (home, hidden):
        directory.mkdir()
        shutil.copy(paths.native("run_code"), directory / "app")
    wrap = namespaces(mount=True) + after(f"mount -t tmpfs tmpfs {hidden}")
    workload = workloads.start_program(home / "app", wrap=wrap)
    rig.processes.run("nsenter", "-t", workload.pid, "-m", "mount", "-t", "tmpfs", "tmpfs", home)
    place = Path(f"/proc/{workload.pid}/root{home}/app")
    if trap == "FIFO":
        os.mkfifo(place)
    else:
        place.symlink_to(hidden / "app")
    watch = watch_opens(rig, place)

    recorder = braid.start_recording(*names.SAMPLING, "-p", workload.pid, wrap=BY_PATH_ONLY)
    names.tell(workload, "native")
    methods = names.hot_methods(braid, recorder.stop())
    assert "shop::Cart::add" in {method["name"] for method in methods}
    assert not was_opened(watch)
    os.close(os.open(place, os.O_RDONLY | os.O_NONBLOCK))
    assert was_opened(watch)
    workload.quit()
