"""One recording of everything in a PID namespace."""

import json
import sys
from collections import Counter

import pytest

from support import paths, stacks
from support.isolation import namespaces


@pytest.mark.at_full_speed
def test_fifty_mixed_processes_have_whole_stacks_and_their_true_cpu_time(braid, processes, scratch):
    trace = scratch / "all.nettrace"
    command = [sys.executable, "-m", "support.mixed_load", trace]
    driver = processes.run(
        *command, cwd=paths.ROOT / "tests", wrap=namespaces(pid=True, mount=True)
    )
    truth = json.loads(driver.stdout)
    info = braid.info(trace)
    assert info["lost"] == 0
    assert len(info["processes"]) >= 50

    samples = stacks.samples(braid, trace)
    assert stacks.whole_share(samples) >= 0.99, stacks.cut_at(samples)
    managed = [sample for sample in samples if sample["pid"] in truth["managed"]]
    assert stacks.named_managed_share(managed) >= 0.99
    counts = Counter(
        s["pid"] for s in samples if truth["start_ns"] < s["time_ns"] < truth["end_ns"]
    )
    for pid, seconds in truth["cpu_seconds"].items():
        assert counts[int(pid)] / 999 == pytest.approx(seconds, rel=0.05)
