"""Pauses on cgroup v2 and Linux 6.12, by user_events, and with swap."""

import contextlib

from support import pauses
from support.isolation import container

USER_EVENTS = ("--session", "user-events")


def test_a_quota_on_a_parent_by_user_events_from_a_pid_namespace(rig):
    pauses.check_throttled(rig, *USER_EVENTS, on_parent=True, wrap=container())


def test_busy_neighbours_by_user_events(rig):
    pauses.check_run_queue(rig, *USER_EVENTS)


def test_a_late_thread_by_user_events(rig):
    pauses.check_straggler(rig, *USER_EVENTS)


def test_a_heap_is_gc_work_until_it_is_swapped_out(rig):
    group = rig.cgroups.create("memory")
    workload = rig.workloads.start("Gcs", count=1, live_mb=8, wrap=group.wrap + container())
    workload.run()

    def collect_from_memory_and_from_swap():
        workload.run(count=3)
        for _ in range(3):
            # The kernel says EAGAIN once it has taken all that it can.
            with contextlib.suppress(BlockingIOError):
                group.write("memory.reclaim", "1G swappiness=200")
            workload.run()

    found, _ = pauses.explain(rig, workload, *USER_EVENTS, action=collect_from_memory_and_from_swap)
    pauses.assert_verdict(found[:3], "gc_work")
    pauses.assert_verdict(found[3:], "page_faults")
