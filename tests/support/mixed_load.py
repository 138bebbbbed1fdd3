"""mixed_load TRACE: records `--all` over fifty processes of all kinds, and prints as JSON the CPU
time that the kernel gave each busy one meanwhile. Run it in a PID namespace of its own."""

import json
import os
import signal
import sys
import time

from support import paths, stacks
from support.isolation import after, container
from support.measure import cpu_seconds
from support.process import wait_until
from support.rig import Rig

BUSY_SECONDS = 0.8
# Each program here leads a session of its own, so with autogroups the unwinder's niceness would
# rank it above nothing.
FAVOURED_SESSION = after("test ! -e /proc/self/autogroup || echo -5 >/proc/self/autogroup")


def start_native(workloads) -> list:
    shapes = paths.native("stack_shapes")
    hidden = container() + after(f"cp {shapes} /tmp/hidden")
    return [
        workloads.start_program(*stacks.PYTHON),
        workloads.start_program(*stacks.PYTHON, wrap=container()),
        workloads.start_program(*stacks.xz_command()),
        workloads.start_program(shapes, "thread", "600", "300"),
        workloads.start_program("/tmp/hidden", "signal", "600", wrap=hidden),
    ]


def start_managed(workloads) -> list:
    return [
        workloads.start("CpuSplit", runtime=6),
        workloads.start("CpuSplit", runtime=8, wrap=container()),
        workloads.start("StackShapes", runtime=10, wrap=container()),
    ]


def start_short_lived(processes) -> list:
    loop = "for i in $(seq 20); do sleep 0.05; seq 20000 | sort -R | gzip >/dev/null; done"
    return [processes.start("sh", "-c", loop, wrap=wrap) for wrap in ([], container())]


def record(rig, trace: str) -> dict:
    native = start_native(rig.workloads)
    for program in native:
        program.signal(signal.SIGSTOP)
    managed = start_managed(rig.workloads)
    for number in range(42):
        wrap = container() if number % 6 == 0 else []
        rig.processes.start("sh", "-c", "while sleep 1; do :; done", wrap=wrap)

    recorder = rig.braid.start_recording("--all", output=trace, wrap=FAVOURED_SESSION)
    start_ns = time.monotonic_ns()
    before = {program.pid: cpu_seconds(program.pid) for program in native + managed}
    for program in native:
        program.signal(signal.SIGCONT)
    for program in managed:
        program.go(seconds=600)
    short_lived = start_short_lived(rig.processes)
    for pid, used in before.items():
        wait_until(lambda p=pid, u=used: cpu_seconds(p) > u + BUSY_SECONDS, "enough CPU time")
    for program in native:
        program.signal(signal.SIGSTOP)
    for program in managed:
        program.stop()
    for program in short_lived:
        program.close()
    used = {pid: cpu_seconds(pid) - used for pid, used in before.items()}
    end_ns = time.monotonic_ns()
    recorder.stop()
    managed_pids = [program.pid for program in managed]
    return {"cpu_seconds": used, "start_ns": start_ns, "end_ns": end_ns, "managed": managed_pids}


if __name__ == "__main__":
    assert os.getpid() == 1, "this would record every process of the machine"
    with Rig() as own_rig:
        print(json.dumps(record(own_rig, sys.argv[1])))
