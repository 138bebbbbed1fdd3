"""Processes that share the rings of user_events."""

import signal

from support.diagnostics import counted_gcs, gc_numbers


def test_a_storm_of_gcs_moves_to_a_stream_and_spares_a_neighbour(braid, workloads):
    stormy, calm = workloads.start("Gcs", generation=0), workloads.start("Gcs")
    options = ["--clrevents", "gc", "--runtime-stacks", "false", "--ring-size", "16KiB"]
    recorder = braid.start_recording("-p", stormy.pid, "-p", calm.pid, *options)
    while "streamed from now on" not in recorder.stderr:
        assert stormy.run(count=30)["last"] < 3000
    recorder.signal(signal.SIGSTOP)
    storm = stormy.run(count=40)
    collected = calm.run(count=2)
    recorder.signal(signal.SIGCONT)
    trace = recorder.stop()

    assert gc_numbers(braid, trace, calm.pid) == counted_gcs(collected)
    numbers = gc_numbers(braid, trace, stormy.pid)
    assert numbers == sorted(set(numbers))
    assert numbers[-40:] == counted_gcs(storm)
    assert f"pid {calm.pid} is streamed" not in recorder.stderr
