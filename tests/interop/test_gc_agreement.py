"""`braid gc` and `braid events` against TraceEvent, on the same files."""

from collections import defaultdict

import pytest

from support.pauses import MS, split
from support.workloads import SERVER_GC

KINDS = {
    "NonConcurrentGC": ["blocking"],
    "ForegroundGC": ["foreground"],
    "BackgroundGC": ["background_start", "background_end"],
}
DATAS = SERVER_GC | {"DOTNET_GCDynamicAdaptationMode": "1"}
CONFIGURATIONS = {"6": (6, {}), "8 server": (8, SERVER_GC), "9 DATAS": (9, DATAS), "10": (10, {})}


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


def test_the_recordings_have_foreground_gcs(recordings):
    assert "ForegroundGC" in {gc["type"] for _, _, gcs in recordings.values() for gc in gcs}


def test_the_public_trace(braid, traceevent, public_traces):
    trace = public_traces / "eventpipe-dotnetcore3.0-win-x64-objver4.nettrace"
    pauses, (summary,) = split(braid.json_lines("gc", trace))
    assert_agreement(pauses, traceevent.read(trace)["gcs"])
    assert summary["gcs"] == 478
    assert {pause["verdict"] for pause in pauses} == {"unknown"}
    assert len(split(braid.json_lines("gc", trace, "--all-suspensions"))[0]) == 5953
