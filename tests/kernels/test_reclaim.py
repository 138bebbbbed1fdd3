"""Threads that start while memory is being reclaimed. Each test boots a small guest."""

import json
import shlex

import pytest

from support import guest, paths
from support.kernel import Timeline

THREADS, ROUNDS = 1500, 4
# Only a guest that is frozen takes this long.
FROZEN_SECONDS = 1200 if guest.KERNEL.endswith("lockdep") else 400


@pytest.mark.on_host
def test_threads_under_reclaim_do_not_freeze_the_machine(braid, processes):
    record = [paths.BRAID, "record", "-o", "trace.nettrace", "--profile", "sched", "--"]
    record += [paths.native("many_threads"), THREADS, "reclaim"]
    with guest.share() as share:
        script = f"cd {share}; yes go | head -n {ROUNDS} | {shlex.join(map(str, record))}"
        script += " && grep ^voluntary $(grep -ls kswapd0 /proc/[0-9]*/comm | sed s/comm/status/)"
        command = guest.command(share, "--kernel", guest.KERNEL, "--memory", "320M")
        options = {"env": {"BRAID_GUEST_TIMEOUT": FROZEN_SECONDS}, "timeout": 2 * FROZEN_SECONDS}
        run = processes.run(*command, "sh", "-c", script, code=None, **options)
        guest.assert_no_complaint((share / "console.log").read_text(errors="replace"))
        assert run.returncode == 0, run.describe()
        timeline = Timeline(braid, share / "trace.nettrace")

    lines = run.stdout.splitlines()
    results = [json.loads(line[5:]) for line in lines if line.startswith("done ")]
    assert len(results) == ROUNDS
    assert int(lines[-1].split()[1]) > 10, "kswapd was not woken"
    assert timeline.info["configurations"][0]["settings"]["scheduling"] == "full"
    assert timeline.info["lost"] == 0
    # A list, since a kernel with few ids uses them again.
    started = [event["tid"] for event in timeline.of("ThreadStart")]
    assert len(started) >= THREADS * ROUNDS
    assert set(started) <= {event["tid"] for event in timeline.of("cswitch") if event["ReadyNs"]}
