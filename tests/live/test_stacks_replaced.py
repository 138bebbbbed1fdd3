"""Stacks through methods that the runtime has replaced in the middle of a loop."""

import pytest

from support.shapes import check_loops

pytestmark = pytest.mark.mostly_waits


@pytest.mark.parametrize("runtime", [8, 10, 11])
def test_a_replaced_method_shows_once_under_its_caller(braid, workloads, runtime):
    workload = workloads.start("LongLoops", runtime=runtime)
    recorder = braid.start_recording("--profile", "cpu-sampling", "-p", workload.pid)
    workload.run()
    check_loops(braid, recorder.stop())
