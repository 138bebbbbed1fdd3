"""A compressed or encrypted recording whose collector is killed."""

import signal
import subprocess
import time

import pytest

pytestmark = pytest.mark.mostly_waits

# A Number event takes more than its 16 bytes of payload.
EVENTS_IN_A_CHUNK = 65536 // 16


@pytest.mark.parametrize(("ending", "slack"), [(".zst", 0), (".age", EVENTS_IN_A_CHUNK)])
def test_a_killed_recording_is_short_by_two_seconds_at_most(
    braid, workloads, scratch, ending, slack
):
    key = scratch / "key"
    subprocess.run(["age-keygen", "-o", key], check=True, capture_output=True)
    recipient = subprocess.check_output(["age-keygen", "-y", key], text=True).strip()
    workload = workloads.start("Numbered")
    recorder = braid.start_recording(
        *("-p", workload.pid, "--providers", "Braid-Numbered"),
        *(("--recipient", recipient) if slack else ()),
        output=scratch / f"t.nettrace{ending}",
    )
    produced = workload.run(count=2 * EVENTS_IN_A_CHUNK if slack else 100)["count"]
    time.sleep(2)  # The promise that is being tested.
    recorder.signal(signal.SIGKILL)
    recorder.wait()
    assert not (slack and b"Braid-Numbered" in recorder.path.read_bytes())

    repaired = scratch / "repaired.nettrace"
    braid.run("convert", recorder.path, "--identity", key, "-o", repaired, code=3)
    numbers = [e["fields"]["number"] for e in braid.events(repaired, provider="Braid-Numbered")]
    assert numbers == list(range(len(numbers)))
    assert len(numbers) >= produced - slack
