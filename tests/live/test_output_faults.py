"""The output fails; the target must not notice, and what was written must be readable."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from support.isolation import after, namespaces
from support.kernel import without

pytestmark = pytest.mark.mostly_waits

NUMBERED = ("--providers", "Braid-Numbered")
EITHER_WRITER = pytest.mark.parametrize(
    "denied", [(), ("io_uring_setup",)], ids=["io_uring", "thread"]
)


@pytest.fixture(scope="module")
def workload(module_rig):
    """It outlives every fault of this file."""
    workload = module_rig.workloads.start("Numbered")
    yield workload
    workload.quit()


def assert_failed(workload, recorder, cause: str) -> None:
    assert recorder.wait() == 1 and cause in recorder.stderr, recorder.describe()
    assert not workload.run(count=1)["enabled"], "a session was left behind"


def fail_under_load(workload, recorder, cause: str) -> int:
    """Returns the number of the first event that the recording could have had."""
    workload.go(count=10**9, per_second=50_000)
    recorder.wait()
    first = workload.stop()["first"]
    assert_failed(workload, recorder, cause)
    return first


def assert_numbered_from(braid, trace, first: int, **options) -> int:
    events = braid.events(trace, "--provider", "Braid-Numbered", **options)
    numbers = [event["fields"]["number"] for event in events]
    assert numbers and numbers == list(range(first, first + len(numbers)))
    return len(numbers)


def told_counts(recorder) -> tuple[int, int]:
    told = re.search(r"holds at least the first ([\d,]+) events.* ([\d,]+) more", recorder.stderr)
    assert told, recorder.describe()
    return int(told[1].replace(",", "")), int(told[2].replace(",", ""))


def test_a_full_disk_leaves_a_valid_file(braid, workload, scratch, traceevent):
    disk = scratch / "disk"
    disk.mkdir()
    small = namespaces(mount=True) + after(f"mount -t tmpfs -o size=600k tmpfs {disk}")
    recorder = braid.start_recording("-p", workload.pid, *NUMBERED, output=disk / "t", wrap=small)
    with open(f"/proc/{recorder.pid}/root{disk}/t", "rb") as file:
        first = fail_under_load(workload, recorder, "No space left on device")
        trace = scratch / "kept.nettrace"
        trace.write_bytes(file.read())
    kept, lost = told_counts(recorder)
    assert kept == braid.info(trace)["events"] and lost > 0
    assert "never closed" in braid.run("info", trace).stderr
    count = assert_numbered_from(braid, trace, first)
    assert traceevent.read(trace)["counts"]["Braid-Numbered/Number"] == count


@EITHER_WRITER
def test_a_file_size_limit_cuts_a_write_short_and_leaves_a_valid_file(braid, workload, denied):
    wrap = ["prlimit", "--fsize=600001", *without(*denied)]
    recorder = braid.start_recording("-p", workload.pid, *NUMBERED, wrap=wrap)
    first = fail_under_load(workload, recorder, "File too large")
    assert told_counts(recorder)[0] == braid.info(recorder.path)["events"]
    assert_numbered_from(braid, recorder.path, first)


def test_a_compressed_file_that_met_a_limit_is_repaired(braid, workload, scratch):
    recorder = braid.start_recording(
        *("-p", workload.pid, *NUMBERED),
        output=scratch / "t.nettrace.zst",
        wrap=["prlimit", "--fsize=200001"],
    )
    first = fail_under_load(workload, recorder, "File too large")
    repaired = scratch / "repaired.nettrace"
    braid.run("convert", recorder.path, "-o", repaired, code=3)
    kept, lost = told_counts(recorder)
    assert kept <= braid.info(recorder.path, code=3)["events"] <= kept + lost
    assert_numbered_from(braid, repaired, first)


@pytest.mark.unsanitized(reason="it preloads a library")
def test_short_writes_without_io_uring_lose_nothing(braid, workload, scratch):
    library = scratch / "short_writes.so"
    source = Path(__file__).parent / "preload/short_writes.c"
    subprocess.check_call(["cc", "-shared", "-fPIC", "-o", library, source])
    recorder = braid.start_recording(
        "-p", workload.pid, *NUMBERED, env={"LD_PRELOAD": library}, wrap=without("io_uring_setup")
    )
    threads = Path(f"/proc/{recorder.pid}/task").glob("*/comm")
    assert "braid-output\n" in (name.read_text() for name in threads)
    produced = workload.run(count=20_000)
    assert assert_numbered_from(braid, recorder.stop(), produced["first"]) == produced["count"]


def record_into_a_pipe(braid, workload):
    reading, writing = os.pipe()
    recorder = braid.start("record", "-p", workload.pid, *NUMBERED, "-o", "-", stdout=writing)
    os.close(writing)
    return recorder, open(reading, "rb")


def test_a_closed_pipe_ends_the_recording(braid, workload):
    recorder, pipe = record_into_a_pipe(braid, workload)
    with pipe:
        assert pipe.read(8) == b"Nettrace"
    fail_under_load(workload, recorder, "Broken pipe")
    assert told_counts(recorder)[1] > 0


def test_a_stalled_pipe_ends_the_recording_and_what_it_took_is_readable(braid, workload):
    recorder, pipe = record_into_a_pipe(braid, workload)
    with pipe:
        produced = workload.run(count=300_000, per_second=200_000)
        assert_failed(workload, recorder, "its reader has taken nothing for 10")
        taken = pipe.read()
    kept, lost = told_counts(recorder)
    held = braid.info("-", input=taken, code=3)["events"]
    assert kept <= held
    assert_numbered_from(braid, "-", produced["first"], input=taken, code=3)
    assert produced["count"] <= kept + lost < produced["count"] * 1.1


def test_a_failed_conversion_leaves_the_old_output(braid, workload, scratch):
    recorder = braid.start_recording("-p", workload.pid, *NUMBERED)
    workload.run(count=5000)
    trace, old = recorder.stop(), scratch / "old.nettrace"
    old.write_text("old")
    for command in ("convert", "slice", "merge"):
        run = braid.run(command, trace, "-o", old, wrap=["prlimit", "--fsize=9999"], code=1)
        assert "File too large" in run.stderr and old.read_text() == "old"
        assert "No space left" in braid.run(command, trace, "-o", "/dev/full", code=1).stderr
