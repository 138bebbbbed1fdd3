"""`braid gc` and `braid events` against TraceEvent, on the same files."""

from collections import defaultdict

import pytest

from support.pauses import MS, split
from support.workloads import SERVER_GC

pytestmark = pytest.mark.alone

KINDS = {
    "NonConcurrentGC": ["blocking"],
    "ForegroundGC": ["foreground"],
    "BackgroundGC": ["background_start", "background_end"],
}
DATAS = SERVER_GC | {"DOTNET_GCDynamicAdaptationMode": "1"}
CONFIGURATIONS = {"6": (6, {}), "8 server": (8, SERVER_GC), "9 DATAS": (9, DATAS), "10": (10, {})}


# Our names, by TraceEvent's. It has none for the memory load, which is no reason by itself.
CONDEMNED = {
    "Induced": {"induced", "induced_not_forced"},
    "Low_Ephemeral": {"low_ephemeral_space"},
    "Expand_Heap": {"expand_heap"},
    "Fragmented_Ephemeral": {"fragmented_ephemeral"},
    "Fragmented_Gen1_To_Gen2": {"fragmented_gen1_to_gen2"},
    "Fragmented_Gen2": {"fragmented_gen2"},
    "Fragmented_Gen2_High_Mem": {"fragmented_in_high_load", "fragmented_in_very_high_load"},
    "GC_Before_OOM": {"before_oom"},
    "Too_Small_For_BGC": {"too_small_for_background"},
    "Ephemeral_Before_BGC": {"before_background"},
    "Internal_Tuning": {"low_card_efficiency"},
    "Almost_Max_Alloc": {"near_budget"},
    "Avoid_Unproductive": {"avoid_unproductive"},
    "Limit_Before_OOM": {"limit_before_oom"},
    "Limit_LOH_Frag": {"limit_loh_fragmented"},
    "Limit_LOH_Reclaim": {"limit_loh_reclaimable"},
    "Alloc_Exceeded": {"budget"},
    "Time_Tuning": {"time"},
}
# The places of each in TraceEvent's list.
ROOTS = {"stacks": [0], "finalizer_queue": [1, 7], "handles": [2], "older_generations": [3]}


def assert_same_reasons(pause: dict, gc: dict) -> None:
    theirs = {
        name
        for heap in gc["condemned"]
        for name, value in heap.items()
        if not name.endswith("_Generation")
        and (name not in ("Alloc_Exceeded", "Time_Tuning") or value == gc["generation"])
    }
    if (gc["generation"], gc["reason"]) == (0, "AllocSmall"):
        theirs.add("Alloc_Exceeded")
    ours = {name for name in pause["condemned_reasons"] if not name.endswith("memory_load")}
    assert {name for name, names in CONDEMNED.items() if names & ours} == theirs, gc
    assert ours <= set().union(*CONDEMNED.values())


def assert_same_work(pause: dict, gc: dict) -> None:
    """For a pause that holds the end of this GC, and no other."""
    if gc["times_us"]:
        *marks, plan, relocate, compact, sweep = (1000 * (us or 0) for us in gc["times_us"])
        # TraceEvent leaves out the first step of marking, which takes a microsecond or none.
        assert pause["phases_ns"]["mark"] == pytest.approx(sum(marks), abs=50_000), gc
        # TraceEvent passes on the uptime that .NET 8 may send for a phase.
        most = pause["duration_ns"] + MS
        later = [ns if 0 <= ns <= most else None for ns in (plan, relocate, compact, sweep)]
        assert list(pause["phases_ns"].values())[1:] == later, gc
    elif gc["heaps"]:
        assert pause["phases_ns"] is None
    if pause["kind"] != "background_end":
        for root, places in ROOTS.items():
            theirs = sum(max(heap[i], 0) for heap in gc["roots"] for i in places)
            assert pause["promoted_by_root_bytes"][root] == theirs, (root, gc)
    if gc["per_heap_histories"]:
        assert_same_reasons(pause, gc)
        assert pause["pinned_objects"] == gc["pinned_objects"]


def assert_agreement(pauses: list[dict], gcs: list[dict]) -> None:
    ours = defaultdict(list)
    for pause in pauses:
        ours[pause["gc"]].append(pause)
    sharing = {pause["ephemeral_gc"]: pause for pause in pauses if "ephemeral_gc" in pause}
    assert {*ours, *sharing} == {gc["number"] for gc in gcs}
    for gc in gcs:
        if gc["number"] in sharing:
            assert sharing[gc["number"]]["ephemeral_generation"] == gc["generation"]
            continue
        own = ours[gc["number"]]
        kinds = [pause["kind"] for pause in own]
        # TraceEvent keeps the announced type of a background GC that fell back to blocking, and
        # counts only the suspension as its pause.
        fell_back = (gc["type"], kinds) == ("BackgroundGC", ["blocking"])
        assert fell_back or kinds == KINDS[gc["type"]]
        assert own[0]["generation"] == gc["generation"]
        assert own[-1]["heap_after_bytes"] == gc["heap_bytes_after"]
        # TraceEvent may miss the history of a background GC, which follows its end.
        assert gc["heaps"] in (own[-1]["heap_count"], 0)
        assert own[0]["offset_ns"] / MS == pytest.approx(gc["pause_start_ms"], abs=0.1)
        if "ephemeral_gc" not in own[-1]:
            assert_same_work(own[-1], gc)
        if fell_back:
            assert own[0]["suspend_ns"] / MS == pytest.approx(gc["suspend_ms"], abs=0.1), gc
        elif "ephemeral_gc" not in own[0]:
            paused_ms = sum(pause["duration_ns"] for pause in own) / MS
            assert paused_ms == pytest.approx(gc["pause_ms"], abs=0.1), gc


@pytest.fixture(scope="module")
def recordings(module_rig, traceevent):
    made = {}
    for name, (runtime, env) in CONFIGURATIONS.items():
        env = env | {"DOTNET_GCgen0size": "400000"}
        workload = module_rig.workloads.start(
            "Churn", runtime=runtime, env=env, background=2, foreground=1, gcs=8
        )
        recorder = module_rig.braid.start_recording("-p", workload.pid, "--profile", "gc-collect")
        result = workload.run()
        made[name] = [recorder.stop(), result]
        workload.quit()
    for entry, read in zip(
        made.values(), traceevent.read_all([trace for trace, _ in made.values()]), strict=True
    ):
        entry.append(read["gcs"])
    return made


@pytest.mark.parametrize("name", CONFIGURATIONS)
def test_our_recordings(braid, recordings, name):
    trace, result, gcs = recordings[name]
    pauses, (summary,) = split(braid.json_lines("gc", trace))
    assert_agreement(pauses, gcs)
    assert summary["gcs"] == result["last"] - result["first"] + 1
    assert {"blocking", "background_start", "background_end"} <= {p["kind"] for p in pauses}
    assert pauses[-1]["promoted_bytes"] == pytest.approx(result["promoted"], rel=0.02)
    assert pauses[-1]["heap_before_bytes"] >= pauses[-1]["heap_after_bytes"] * 0.9


def test_a_heap_near_its_limit(rig, traceevent):
    env = {"DOTNET_GCHeapHardLimit": "0x9000000", "DOTNET_GCgen0size": "2000000"}
    workload = rig.workloads.start("GcReasons", reason="limit", gcs=3, env=env)
    recorder = rig.braid.start_recording("-p", workload.pid, "--profile", "gc-collect")
    workload.run()
    trace = recorder.stop()
    pauses, _ = split(rig.braid.json_lines("gc", trace))
    assert_agreement(pauses, traceevent.read(trace)["gcs"])
    assert any("limit_before_oom" in pause["condemned_reasons"] for pause in pauses)


def test_the_recordings_have_foreground_gcs(recordings):
    assert "ForegroundGC" in {gc["type"] for _, _, gcs in recordings.values() for gc in gcs}


def test_the_public_trace(braid, traceevent, public_traces):
    trace = public_traces / "eventpipe-dotnetcore3.0-win-x64-objver4.nettrace"
    pauses, (summary,) = split(braid.json_lines("gc", trace))
    assert_agreement(pauses, traceevent.read(trace)["gcs"])
    assert summary["gcs"] == 478
    assert {pause["verdict"] for pause in pauses} == {"unknown"}
    assert len(split(braid.json_lines("gc", trace, "--all-suspensions"))[0]) == 5953
