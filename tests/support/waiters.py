"""What must hold of the stacks of tests/workloads/native/waiters.c, on every kernel."""

import platform
import signal
import time
from pathlib import Path

from support import stacks
from support.process import wait_until

RUNNABLE, SLEEPING, STOPPED = 0, 1, 4
NAP_EVENTS = "syscalls:sys_enter_clock_nanosleep,raw_syscalls:sys_exit"
CHAINS = [[f"wait_{n}_inner", f"wait_{n}_outer", f"wait_{n}"] for n in ("left", "right")]
# The system call behind pause(), and where that sleeps. arm64 has only ppoll.
PAUSE_CALL, PAUSE_NAME = ("73 ", "poll") if platform.machine() == "aarch64" else ("34 ", "pause")


def own_names(event: dict) -> list[str]:
    return [name for name in stacks.names(event) if name.startswith("wait_")]


def tid_named(pid: int, name: str) -> int:
    names = Path(f"/proc/{pid}/task").glob("*/comm")
    (tid,) = [int(comm.parent.name) for comm in names if comm.read_text() == f"{name}\n"]
    return tid


def start(workloads, count: int, nap_us: int, **options):
    """Returns once the thread that waits for good does so."""
    program = workloads.native("waiters", count, nap_us, **options)
    call = Path(f"/proc/{tid_named(program.pid, 'for good')}/syscall")
    wait_until(lambda: call.read_text().startswith(PAUSE_CALL), "the thread to pause")
    return program


def check_two_looks(braid, workloads, **options) -> None:
    before_ns = time.monotonic_ns()
    program = start(workloads, 2, 100_000)
    paused_ns = time.monotonic_ns()
    time.sleep(0.3)
    recorder = braid.start_recording("-p", program.pid, "--profile", "thread-stacks", **options)
    wait_until(lambda: braid.events(recorder.path, event="ThreadStack"), "the first look")
    looks = braid.events(recorder.stop(), event="ThreadStack")

    assert "warning" not in recorder.stderr
    tids = [int(task.name) for task in Path(f"/proc/{program.pid}/task").iterdir()]
    assert {look["tid"] for look in looks} == set(tids)
    first, last = (look for look in looks if look["tid"] == tid_named(program.pid, "for good"))
    for look in (first, last):
        assert stacks.is_whole(look)
        assert own_names(look) == ["wait_for_good"]
        assert any(PAUSE_NAME in (frame["name"] or "") for frame in look["stack"][:2]), look
        assert look["stack"] != stacks.user_frames(look)
        assert look["fields"]["State"] == SLEEPING
        since_ns = look["time_ns"] - look["fields"]["WaitedNs"]
        assert before_ns - 50e6 < since_ns < paused_ns + 100e6


def check_tracepoints(braid, workloads) -> None:
    program = start(workloads, 1, 2000)
    recorder = braid.start_recording("-p", program.pid, "--perf-events", NAP_EVENTS)
    time.sleep(0.5)
    tid = tid_named(program.pid, "in turn")
    program.signal(signal.SIGSTOP)
    trace = recorder.stop()

    assert "warning" not in recorder.stderr
    for name in NAP_EVENTS.split(","):
        # The ends may be of a nap that was under way, or of the stop.
        found = [e for e in braid.events(trace, event=name.split(":")[1]) if e["tid"] == tid][2:-2]
        assert len(found) > 20
        assert stacks.whole_share(found) >= 0.95, stacks.cut_at(found)
        # They come in turn, so the stack of a neighbour would show.
        chains = (
            CHAINS
            if own_names(next(filter(stacks.is_whole, found[::2]))) == CHAINS[0]
            else CHAINS[::-1]
        )
        for number, event in enumerate(found):
            assert not stacks.is_whole(event) or own_names(event) == chains[number % 2]
        assert "wait_left_inner" in braid.run("report", trace, "--by", name).stdout


def check_long_waits(braid, workloads, count: int, nap_us: int) -> None:
    """The naps must come at well over 250 a second."""
    program = start(workloads, count, nap_us)
    recorder = braid.start_recording("-p", program.pid, "--profile", "long-waits")
    time.sleep(1.7)
    program.close()
    trace = recorder.stop()

    assert "warning" not in recorder.stderr
    waits = braid.events(trace, event="cswitch")
    taken = [wait for wait in waits if wait["stack"]]
    seconds = (waits[-1]["time_ns"] - waits[0]["time_ns"]) / 1e9
    assert 200 < len(taken) <= 256 + 250 * seconds + 10 < len(waits)
    assert stacks.whole_share(taken) >= 0.99, stacks.cut_at(taken)
    long = [w for w in waits if w["fields"]["Value"] - w["fields"]["ReadyNs"] > 350e6]
    assert all(wait["stack"] for wait in long)
    assert [own_names(wait) for wait in long].count(["wait_long"]) >= 2
