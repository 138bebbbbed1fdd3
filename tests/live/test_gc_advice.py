"""Advice on what held pauses up: following it helps, and where it would not, it is not given."""

import pytest

from support import paths, pauses
from support.isolation import on_cpus
from support.pauses import BOTH_CPUS, FIRST_CPU, LIVE_MB, SECOND_CPU, advice_on, favoured
from support.workloads import SERVER_GC


def summarize(rig, workload) -> dict:
    return pauses.explain(rig, workload)[1]


def test_the_advised_cpu_limit_ends_throttling(rig):
    group = favoured(rig)
    workload = rig.workloads.start("Gcs", count=3, live_mb=LIVE_MB, wrap=group.wrap)
    group.limit_cpu(4_000, 20_000)
    before = summarize(rig, workload)
    assert before["settings"]["cgroup_version"] == group.version
    advice = advice_on(before, "throttling")
    assert "HeapCount" not in advice and "burst" not in advice
    pauses.write_as_advised(group, advice)
    after = summarize(rig, workload)
    assert after["total_ns"] < before["total_ns"] / 2
    assert not advice_on(after, "throttling")


@pytest.mark.parametrize("runtime", [6, 8, 10])
def test_fewer_heaps_fit_a_limit(rig, runtime):
    def under_one_cpu(env):
        group = favoured(rig)
        env = SERVER_GC | {"DOTNET_PROCESSOR_COUNT": 2} | env
        wrap = group.wrap + on_cpus(BOTH_CPUS)
        options = {"count": 15, "runtime": runtime}
        workload = rig.workloads.start("SharedHeap", env=env, wrap=wrap, **options)
        group.limit_cpu(20_000, 20_000)
        return summarize(rig, workload)

    before = under_one_cpu({})
    setting = pauses.variable_in(advice_on(before, "2 GC heaps"))
    # From .NET 8 on, the other name would turn DATAS off.
    assert setting == {"DOTNET_GCHeapCount" if runtime < 8 else "DOTNET_GCMaxHeapCount": "0x1"}
    after = under_one_cpu(setting)
    assert after["heap_count"] == 1
    assert after["causes_ns"]["throttled"] < before["causes_ns"]["throttled"] / 4
    assert not advice_on(after, "HeapCount")


def test_the_advised_weight_ends_the_wait_for_a_cpu(rig):
    both = favoured(rig)
    group = both.child("target")
    wrap = group.wrap + on_cpus(FIRST_CPU)
    workload = rig.workloads.start("Gcs", count=4, live_mb=LIVE_MB, wrap=wrap)
    for i in range(3):
        rig.workloads.native("spin", wrap=both.child(str(i)).wrap + on_cpus(FIRST_CPU))
    before = summarize(rig, workload)
    pauses.write_as_advised(group, advice_on(before, "held most by spin"))
    assert summarize(rig, workload)["causes_ns"]["run_queue"] < before["causes_ns"]["run_queue"] / 4


def test_the_sentence_and_the_advice_name_the_same_culprit(rig):
    both = favoured(rig)
    wrap = both.child("target").wrap + on_cpus(FIRST_CPU)
    workload = rig.workloads.start("Gcs", count=3, live_mb=LIVE_MB, wrap=wrap)
    # Each of the five holds less than this one, and together they hold more.
    alone = rig.scratch / "alone"
    alone.write_bytes(paths.native("spin").read_bytes())
    alone.chmod(0o755)
    rig.workloads.start_program(alone, wrap=both.child("alone").wrap + on_cpus(FIRST_CPU))
    for name, count in ("pair", 2), ("trio", 3):
        wrap = both.child(name).wrap + on_cpus(FIRST_CPU)
        for _ in range(count):
            rig.workloads.native("spin", wrap=wrap)
    found, summary = pauses.explain(rig, workload)
    assert advice_on(summary, "held most by spin")
    assert all("held by spin (5 processes)" in pause["sentence"] for pause in found)


def beside_rivals(rig, crowded, env=None) -> dict:
    # A favoured group that filled every CPU would starve the recording.
    both = favoured(rig) if SECOND_CPU not in crowded else rig.cgroups.create("cpu")
    wrap = both.child("target").wrap + on_cpus(BOTH_CPUS)
    env = SERVER_GC | (env or {})
    workload = rig.workloads.start("Gcs", count=3, live_mb=LIVE_MB, env=env, wrap=wrap)
    rivals = [
        rig.workloads.native("spin", wrap=both.child(str(i)).wrap + on_cpus(cpu))
        for i, cpu in enumerate(crowded)
    ]
    summary = summarize(rig, workload)
    for process in *rivals, workload:
        process.close()
    return summary


def test_gc_threads_that_may_move_leave_a_crowded_cpu(rig):
    before = beside_rivals(rig, [FIRST_CPU] * 5)
    assert before["settings"]["pinned_threads"] == 2
    after = beside_rivals(
        rig, [FIRST_CPU] * 5, pauses.variable_in(advice_on(before, "NoAffinitize"))
    )
    assert after["settings"]["pinned_threads"] == 0
    assert after["total_ns"] < 0.75 * before["total_ns"]
    assert not advice_on(after, "NoAffinitize")


def test_moving_is_not_advised_with_every_cpu_crowded(rig):
    summary = beside_rivals(rig, [FIRST_CPU, SECOND_CPU] * 2)
    assert "NoAffinitize" not in advice_on(summary, "held most by spin")


def test_moving_is_not_advised_under_a_heap_limit(rig):
    # Such threads are free to move, so it takes rivals on every CPU to hold them up.
    env = {"DOTNET_GCHeapHardLimit": "0x30000000"}
    summary = beside_rivals(rig, [FIRST_CPU, SECOND_CPU, FIRST_CPU], env)
    assert summary["settings"]["pinned_threads"] == 0
    assert summary["settings"]["heap_limit_bytes"] == 768 << 20
    assert "NoAffinitize" not in advice_on(summary, "held most by spin")


def test_a_call_that_is_split_up_no_longer_holds_up_the_gc(rig):
    workload = rig.workloads.start("Straggler", count=4, megabytes=512, wrap=favoured(rig).wrap)
    workload.run(count=1)
    before = summarize(rig, workload)
    assert "Straggler.FillMemory" in advice_on(before, "safe point")
    _, after = pauses.explain(rig, workload, action=lambda: workload.run(pieces=4096))
    assert after["total_ns"] < before["total_ns"] / 4
    assert not advice_on(after, "safe point")
