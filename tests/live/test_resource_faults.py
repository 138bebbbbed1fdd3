"""The collector runs out of memory or descriptors; the target must not notice."""

import subprocess
from pathlib import Path

import pytest

from support.isolation import after
from support.process import wait_until

pytestmark = pytest.mark.mostly_waits

NUMBERED = ["--providers", "Braid-Numbered", "--profile", "cpu-sampling,sched"]


@pytest.fixture(scope="module")
def failing_malloc(module_rig):
    library = module_rig.scratch / "failing_malloc.so"
    source = Path(__file__).parent / "preload/failing_malloc.c"
    subprocess.check_call(["cc", "-shared", "-fPIC", "-o", library, source])
    return library


def numbers_in(braid, trace):
    return [event["fields"]["number"] for event in braid.events(trace, event="Number")]


def assert_unharmed(workload):
    """A runtime drops a session once a write to it fails."""
    wait_until(lambda: not workload.run(count=1)["enabled"], "the session to end")
    workload.quit()


@pytest.mark.unsanitized(reason="it preloads an allocator")
def test_a_failing_allocation_leaves_a_readable_file(
    braid, workloads, scratch, failing_malloc, traceevent
):
    workload = workloads.start("Numbered")
    trigger = scratch / "fail"
    env = {"LD_PRELOAD": failing_malloc, "FAIL_ALLOCATIONS_AFTER": trigger}
    recorder = braid.start_recording("-p", workload.pid, *NUMBERED, env=env)
    workload.run(count=100)
    wait_until(lambda: b"timestamp" in recorder.path.read_bytes(), "the events on disk")
    trigger.touch()
    workload.run(count=100)
    assert recorder.wait() == 1
    assert "out of memory" in recorder.stderr
    assert "never closed" in braid.run("info", recorder.path).stderr
    assert traceevent.read(recorder.path)["lost"] == 0
    numbers = numbers_in(braid, recorder.path)
    assert numbers and numbers == list(range(len(numbers)))
    assert_unharmed(workload)


@pytest.mark.unsanitized(reason="it preloads an allocator")
def test_allocations_that_fail_at_the_start_never_crash(braid, workloads, scratch, failing_malloc):
    workload = workloads.start("Numbered")
    output = scratch / "x.nettrace"
    for number in (3**power for power in range(3, 9)):
        env = {"LD_PRELOAD": failing_malloc, "FAIL_ALLOCATION_NUMBER": number}
        arguments = ["-p", workload.pid, *NUMBERED, "--duration", "1ms", "-o", output]
        run = braid.run("record", *arguments, env=env, code=None)
        assert run.returncode == 0 or (run.returncode == 1 and "memory" in run.stderr), number
    assert_unharmed(workload)


def test_too_few_descriptors_are_named(braid, workloads, scratch):
    workload = workloads.start("Numbered")
    for limit in (5, 8, 16, 32, 48, 64):
        output = scratch / f"{limit}.nettrace"
        arguments = ["-p", workload.pid, *NUMBERED, "--duration", "50ms", "-o", output]
        run = braid.run("record", *arguments, wrap=after(f"ulimit -n {limit}"), code=None)
        assert run.returncode in (0, 1), run.describe()
        whole = run.returncode == 0 and "by stream" in run.stderr
        assert whole or "Too many open files" in run.stderr, run.describe()
        if output.exists():
            assert braid.info(output)["complete"]
    assert_unharmed(workload)
