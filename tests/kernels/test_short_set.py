"""What must work on each kernel that users have. The guest has 2 of 128 possible CPUs online."""

import contextlib
import json
import os
import re
import shutil
from pathlib import Path

import pytest

from support import guest, kernel, paths, pauses, privileges, stacks, unwinders, waiters
from support.isolation import as_user, on_cpus
from support.kernel import Timeline

STACKS = ["--profile", "cpu-sampling,thread-time", "--frequency", 99, "--min-wait", "10ms"]
PARANOIA = Path("/proc/sys/kernel/perf_event_paranoid")
# Debian's default is in the configuration of its own builds.
DEBIANS_LEVEL = "3"


@pytest.fixture(autouse=True)
def debians_defaults():
    if guest.KERNEL.endswith(("lockdep", "64k")):  # Those are built without Debian's settings.
        PARANOIA.write_text(DEBIANS_LEVEL)
    assert PARANOIA.read_text().strip() == DEBIANS_LEVEL
    yield
    PARANOIA.write_text(DEBIANS_LEVEL)


def shipped(*, without: str = "") -> list[str]:
    """With the unit's limit on locked memory."""
    capabilities = privileges.of_the_unit() - {without}
    return ["prlimit", "--memlock=unlimited", *privileges.only(capabilities)]


def own_names(event: dict) -> list[str]:
    return [name for name in stacks.names(event) if name.startswith(("shape_", "main"))]


def test_a_throttled_pause_has_its_cause(rig):
    pauses.check_throttled(rig)


def test_a_throttled_pause_has_it_with_switches_only_in_pauses(rig):
    pauses.check_throttled(rig, pauses.THINNED)


def test_each_switch_has_its_wait_and_its_waker(braid, workloads):
    workload = workloads.native("ping_pong", 40, 3000, wrap=on_cpus(1))
    recorder = braid.start_recording("-p", workload.pid, *kernel.SCHED)
    result = workload.run()
    workload.run()  # A thread that was joined may still wait for the CPU, to finish its exit.
    timeline = Timeline(braid, recorder.stop())
    kernel.check_ping_pong(timeline, result, rounds=40)
    assert timeline.unseen_returns(result["ping"]) + timeline.unseen_returns(result["pong"]) == 0


@pytest.mark.parametrize(
    ("level", "dropped"), [(DEBIANS_LEVEL, ""), ("2", "SYS_ADMIN")], ids=["shipped", "narrower"]
)
def test_the_capabilities_give_whole_stacks_of_upgraded_binaries(
    braid, workloads, scratch, level, dropped
):
    PARANOIA.write_text(level)
    path = shutil.copy(paths.native("stack_shapes"), scratch / "program")
    busy = workloads.start_program(path, "deep", 600, 100, wrap=as_user())
    napping = workloads.start_program(path, "naps", 0, 100_000, wrap=as_user())
    path.unlink()
    shutil.copy(paths.native("spin"), path)
    targets = ["-p", busy.pid, "-p", napping.pid]
    recorder = braid.start_recording(*STACKS, *targets, wrap=shipped(without=dropped))
    stacks.let_run(busy.pid, 1.5)
    threads = Path(f"/proc/{recorder.pid}/task").glob("*/stat")
    (unwinder,) = [text for stat in threads if "(braid-stacks)" in (text := stat.read_text())]
    trace = recorder.stop()

    assert "warning" not in recorder.stderr
    assert int(unwinder.split()[18]) < 0, "its niceness"
    samples = stacks.samples(braid, trace, "-p", busy.pid)
    assert len(samples) > 70
    assert stacks.whole_share(samples) >= 0.99, stacks.cut_at(samples)
    whole = filter(stacks.is_whole, samples)
    assert {tuple(own_names(s)) for s in whole} == {("shape_leaf", *["shape_deep"] * 100, "main")}
    switches = braid.events(trace, "-p", napping.pid, event="cswitch")
    naps = [switch for switch in switches if "shape_long_nap" in stacks.names(switch)]
    assert len(naps) >= 10
    assert stacks.whole_share(naps) == 1
    assert all("schedule" in nap["stack"][0]["name"] for nap in naps)


def test_each_thread_that_unwinds_has_a_ring(rig):
    unwinders.check_one_process_on_both_cpus(rig, frequency=99)


def test_waiting_threads_have_their_stacks(braid, workloads):
    waiters.check_two_looks(braid, workloads, wrap=shipped())


def test_long_waits_are_rationed(braid, workloads):
    waiters.check_long_waits(braid, workloads, 20, 20_000)


def test_tracepoints_have_whole_stacks(braid, workloads):
    waiters.check_tracepoints(braid, workloads)


def test_page_faults_have_whole_stacks(braid):
    program = [paths.native("touch_pages"), "fresh", 256 * os.sysconf("SC_PAGE_SIZE") >> 20]
    trace = braid.record("--profile", "page-faults", "--", *program, input="go\n")
    touched = [e for e in braid.events(trace, event="PageFault") if stacks.names(e)[:1] == ["main"]]
    assert len(touched) > 10
    assert stacks.whole_share(touched) == 1, stacks.cut_at(touched)


def test_doctor_and_the_warnings_name_the_level_of_paranoia(braid):
    wrap = shipped(without="SYS_ADMIN")
    checks = json.loads(braid.run("doctor", "--json", wrap=wrap).stdout)["checks"]
    assert checks["bpf"]["available"]
    assert "kernel.perf_event_paranoid is 3" in checks["perf"]["cause"]
    for name in ("perf", "wait_stacks"):
        assert "grant CAP_SYS_ADMIN" in checks[name]["remedy"]
    run = braid.run("record", "-o", "denied.nettrace", *STACKS, "--", "true", wrap=wrap)
    warnings = [line for line in run.stderr.splitlines() if "warning" in line]
    assert any("no CPU samples" in line for line in warnings)
    assert all("grant CAP_SYS_ADMIN" in line for line in warnings)


def test_memory_follows_the_cpus_that_are_online(braid, workloads):
    possible = Path("/sys/devices/system/cpu/possible").read_text().strip()
    # 6.12 does not count QEMU's absent CPUs, and the lock checker's kernel is built for eight.
    assert possible == "0-127" or guest.KERNEL not in ("5.10", "6.1")
    busy = workloads.native("stack_shapes", "deep", 600, 10)
    recorder = braid.start_recording("--all", "--profile", "cpu-sampling,thread-time")
    stacks.let_run(busy.pid, 0.3)
    # Maps that are also mapped count twice here.
    maps = {}
    for path in Path(f"/proc/{recorder.pid}/fdinfo").iterdir():
        fields = {}
        with contextlib.suppress(FileNotFoundError):
            fields = dict(re.findall(r"(\w+):\s+(\d+)", path.read_text()))
        if "map_id" in fields:
            # Linux 6.1 and earlier tell no size for a ring.
            is_ring = fields["map_type"] == "27"
            maps[fields["map_id"]] = int(fields["max_entries" if is_ring else "memlock"])
    status = Path(f"/proc/{recorder.pid}/status").read_text()
    peak = int(status.split("VmHWM:")[1].split()[0]) << 10
    busy.close()
    trace = recorder.stop()

    print(f"{peak >> 20} MiB resident, {sum(maps.values()) >> 20} MiB in {len(maps)} maps")
    assert len(maps) >= 10
    assert peak + sum(maps.values()) <= 96 << 20
    assert stacks.samples(braid, trace, "-p", busy.pid)
