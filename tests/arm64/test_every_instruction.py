"""Steps through real programs, and checks their callers at every instruction."""

import os
import re
from collections import Counter

import pytest

from support import paths

STEPPER = paths.ARM64_BRAID.with_name("step_unwind")
PATIENCE = 900
# Where the program itself is replacing its callers: in libgcc, and before "mov sp, x16; br x17".
# One burst that begins there, or in a signal that came there, is 3% of all steps.
HANDING_OVER = r"^cut \d+ (libgcc_s|.*9100021f >?d61f0220).*"


@pytest.fixture(autouse=True)
def on_one_cpu():
    """A step is much quicker if it wakes no other emulated CPU."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(before)})
    yield
    os.sched_setaffinity(0, before)


def keep_busy(workload, stepper) -> None:
    while stepper.alive and "\nsteps " not in stepper.stdout:
        workload.go()
        workload.result(timeout=PATIENCE)


def check(stepper, least_seen: dict[str, int], most_cut=0.01, excused="^$") -> None:
    """`least_seen` has the ends of modules' names, and how many instructions they must show."""
    stepper.expect("^steps ", timeout=PATIENCE)
    report = stepper.stdout
    print(report)
    assert not re.findall(r"^wrong .*", report, re.MULTILINE)
    steps = int(re.search(r"^steps (\d+)", report, re.MULTILINE)[1])
    counted = re.sub(excused, "", report, flags=re.MULTILINE)
    assert sum(map(int, re.findall(r"^cut (\d+)", counted, re.MULTILINE))) <= steps * most_cut
    seen = Counter()
    for count, module in re.findall(r"^seen (\d+) (.*)", report, re.MULTILINE):
        seen.update({end: int(count) for end in least_seen if module.endswith(end)})
    assert not Counter(least_seen) - seen, seen


# The scenario's options, what a native instruction costs, and what must be seen.
SCENARIOS = {
    "StackShapes": ({}, 8, {"[jit]": 50}),
    "LongLoops": ({}, 8, {"[jit]": 50}),
    "Demo": ({}, 8, {"[jit]": 100}),
    "Throwing": ({"nap_ms": 0}, 1, {"libcoreclr.so": 500}),
    "Overflow": ({"threads": 2, "gcs": 10}, 2, {"libcoreclr.so": 500}),
}


@pytest.mark.parametrize("runtime", [8, 10])
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_managed_code(workloads, scenario, runtime):
    options, native_cost, least_seen = SCENARIOS[scenario]
    workload = workloads.start(scenario, runtime=runtime, seconds=1, **options)
    workload.run(seconds=0.05)
    stepper = workloads.start_program(STEPPER, workload.pid, 15_000, 400, native_cost)
    keep_busy(workload, stepper)
    check(stepper, least_seen, excused=HANDING_OVER)
    workload.quit()


def step_from_the_start(workloads, *command, steps: int, burst: int):
    """Returns the program and the tool."""
    script = 'echo "ready {}"; read -r _; exec "$@"'
    shell = workloads.start_program("sh", "-c", script, "sh", *command)
    stepper = workloads.start_program(STEPPER, shell.pid, steps, burst, 1)
    shell.send("")
    return shell, stepper


@pytest.mark.parametrize("shape", ["signal", "alternate", "thread"])
def test_native_code(workloads, shape):
    _, stepper = step_from_the_start(
        workloads, paths.native("stack_shapes"), shape, 0, steps=100_000, burst=12_000
    )
    check(stepper, {"ld-linux-aarch64.so.1": 300, "libc.so.6": 5, "stack_shapes": 10, "[vdso]": 10})


@pytest.mark.parametrize("shape", ["signal", "alternate", "thread"])
def test_musl_without_call_frame_information(workloads, shape):
    program = paths.artifact("arm64-musl") / "stack_shapes"
    _, stepper = step_from_the_start(workloads, program, shape, 0, steps=100_000, burst=100_000)
    check(stepper, {"stack_shapes": 1000})


def test_an_exception_on_its_way_to_a_handler(workloads):
    program = workloads.native("unwinding")
    stepper = workloads.start_program(STEPPER, program.pid, 12_000, 1_000_000, 1)
    # For a seventh of this loop libgcc is overwriting its own frame, and the callers are gone.
    check(stepper, {"libgcc_s.so.1": 1000, "unwinding": 20}, most_cut=0.2)


def test_native_aot(workloads):
    program, stepper = step_from_the_start(
        workloads, paths.artifact("arm64-aot") / "Small", steps=20_000, burst=1500
    )
    keep_busy(program, stepper)
    check(stepper, {"Small": 1000})
