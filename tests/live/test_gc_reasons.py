"""Long pauses for each reason: the sentence names it, and doing as advised shortens them."""

import json
import re
import signal
import time

import pytest

from support import pauses
from support.agent import Agent
from support.isolation import on_cpus
from support.pauses import BOTH_CPUS, MS, advice_on, favoured, variable_in
from support.store import Store
from support.workloads import SERVER_GC

# Else it follows the size of the processor's cache.
YOUNG = {"DOTNET_GCgen0size": "2000000"}
BLOCKING = {"DOTNET_gcConcurrent": "0"}
DATAS = SERVER_GC | {"DOTNET_GCDynamicAdaptationMode": "1"}

# What the sentence says, and what the advice does.
REASONS = {
    "induced": ("gen 2 because Workloads.GcReasons.TrimCache called GC.Collect", "GC.Collect"),
    "large": (
        "of large objects, the last allocated in Workloads.GcReasons.RenderPages",
        "ArrayPool",
    ),
    "measured": ("GcReasons.MeasureHeap called GC.GetTotalMemory", "call of GC.GetTotalMemory"),
    "pinned-heap": ("of pinned arrays, the last allocated in .*ReceivePackets", "pool of your own"),
    "old": ("scanning old objects that point at young ones", "long-lived objects"),
    "stacks": ("scanning deep or many thread stacks", "recursion"),
    "handles": (r"scanning 1,500,\d+ handles", "GCHandle"),
    "pinning": (r"working around 150,0\d+ pinned objects, with [\d.]+ MiB of gaps", "pinned: true"),
    "finalizers": (r"keeping [\d,]+ dead objects for their finalizers", "SuppressFinalize"),
}


def run(rig, reason, env=None, wrap=(), gcs=4, **options):
    wrap = favoured(rig).wrap + list(wrap)
    env = YOUNG | (env or {})
    workload = rig.workloads.start(
        "GcReasons", reason=reason, gcs=gcs, env=env, wrap=wrap, **options
    )
    made = pauses.explain(rig, workload)
    workload.quit()
    return made


def assert_said(found, pattern):
    worked = [p for p in found if p["causes_ns"]["gc_work"] > max(5 * MS, p["duration_ns"] / 2)]
    said = [pause for pause in worked if re.search(pattern, pause["sentence"])]
    assert len(said) >= 2, [pause["sentence"] for pause in found]
    assert pauses.total(said, "gc_work") >= 0.6 * pauses.total(worked, "gc_work")


def advised_reasons(summary):
    return {reason for reason, (_, advice) in REASONS.items() if advice_on(summary, advice)}


@pytest.mark.parametrize("reason", REASONS)
def test_the_reason_is_named_and_its_cure_works(rig, reason):
    env = BLOCKING if reason in ("large", "pinned-heap") else {}
    found, before = run(rig, reason, env)
    assert_said(found, REASONS[reason][0])
    assert advised_reasons(before) == {reason}

    _, after = run(rig, reason, env, cured=1)
    assert after["total_ns"] < before["total_ns"] / 2
    assert not advised_reasons(after)


@pytest.mark.parametrize("reason", ["induced", "old", "stacks", "handles", "pinning"])
def test_the_reason_is_named_under_server_gc_on_dotnet_8(rig, reason):
    found, summary = run(rig, reason, SERVER_GC, on_cpus(BOTH_CPUS), runtime=8)
    # Server GC's threads count pinned objects without a lock, so the runtime reports too few.
    assert_said(found, REASONS[reason][0].replace("150,0", r"1\d\d,"))
    assert advised_reasons(summary) == {reason}


def test_a_caller_without_a_name_is_not_replaced_by_the_next(rig):
    service = Store(rig)
    service.get("/collect")
    unnamed = ["--profile", "gc-collect", "--rundown", "none"]
    recorder = rig.braid.start_recording("-p", service.pid, *unnamed)
    service.get("/collect")
    found, _ = pauses.split(rig.braid.json_lines("gc", recorder.stop()))
    (induced,) = [pause for pause in found if pause["reason"] == "induced"]
    assert any("AspNetCore" in (frame["name"] or "") for frame in induced["trigger_stack"])
    assert "the program or a tool asked for it" in induced["sentence"]


def test_one_heap_that_does_all_the_marking_is_named(rig):
    found, _ = run(rig, "chain", SERVER_GC, on_cpus(BOTH_CPUS), gcs=3)
    assert_said(found, r"marking [\d.]+ MiB, (9\d|100)% of it on one of 2 heaps")


def test_a_heap_near_its_own_limit_is_named_and_the_advised_limit_helps(rig):
    found, before = run(rig, "limit", {"DOTNET_GCHeapHardLimit": "0x9000000"})
    assert_said(found, "gen [12] because the heap is near its limit of 144 MiB")
    _, after = run(rig, "limit", variable_in(advice_on(before, "near its limit")))
    assert after["settings"]["heap_limit_bytes"] == 288 << 20
    assert after["total_ns"] < before["total_ns"] / 2
    assert not advice_on(after, "near its limit")


def test_a_heap_near_the_limit_of_its_cgroup_gets_advice_on_that(rig):
    group = rig.cgroups.create("memory")
    group.limit_memory(192 << 20)
    found, before = run(rig, "limit", wrap=group.wrap)
    assert_said(found, "gen [12] because the heap is near its limit of 144 MiB")
    advice = advice_on(before, "near its limit")
    assert "GCHeapHardLimit" not in advice
    pauses.write_as_advised(group, advice)
    _, after = run(rig, "limit", wrap=group.wrap)
    assert after["total_ns"] < before["total_ns"] / 2
    assert not advice_on(after, "near its limit")


def test_background_gcs_are_advised_only_where_they_would_run(rig):
    _, before = run(rig, "large", BLOCKING)
    _, after = run(rig, "large", variable_in(advice_on(before, "in the background")))
    assert after["total_ns"] < before["total_ns"] / 2
    assert not advice_on(after, "in the background")
    assert not advice_on(run(rig, "induced", BLOCKING, gcs=3)[1], "in the background")


def test_waits_to_allocate_are_shown_and_a_pool_ends_them(rig):
    wrap = on_cpus(BOTH_CPUS)
    workload = rig.workloads.start("GcReasons", reason="waits", gcs=3, env=DATAS, wrap=wrap)
    recorder = rig.braid.start_recording("-p", workload.pid)
    workload.run()
    trace = recorder.stop()
    found, (summary,) = pauses.split(rig.braid.json_lines("gc", trace))

    began, waited = {}, []
    for event in rig.braid.events(trace, "--provider", "Microsoft-Windows-DotNETRuntimePrivate"):
        if event["id"] == 23:
            began[event["tid"]] = event["time_ns"]
        elif event["id"] == 24:
            waited.append(event["time_ns"] - began.pop(event["tid"]))
    waits = summary["allocation_waits"]
    assert waits == {"count": len(waited), "total_ns": sum(waited), "max_ns": max(waited)}
    assert waits["total_ns"] > summary["total_ns"]
    assert any("for this GC, to allocate" in pause["sentence"] for pause in found)
    assert "Workloads.GcReasons.RenderPages" in advice_on(summary, "ArrayPool")

    page = rig.scratch / "page.html"
    rig.braid.run("report", trace, "--html", page)
    for text in rig.braid.run("gc", trace).stdout, page.read_text():
        assert "to allocate during background GCs" in text

    _, cured = run(rig, "waits", DATAS, wrap, gcs=3, cured=1)
    assert cured["allocation_waits"]["total_ns"] < waits["total_ns"] / 10
    assert not advice_on(cured, "ArrayPool")


def test_changes_of_the_heap_count_are_shown(rig):
    command = rig.workloads.command("GcReasons", reason="limit", gcs=12)
    trace = rig.scratch / "datas.nettrace"
    rig.braid.run("record", "-o", trace, "--", *on_cpus(BOTH_CPUS), *command, env=DATAS)
    found, (summary,) = pauses.split(rig.braid.json_lines("gc", trace, "--all-suspensions"))
    counts = [p["heap_count"] for p in found if p["heap_after_bytes"]]
    changes = summary["heap_count_changes"]
    assert changes["count"] == sum(a != b for a, b in zip(counts, counts[1:], strict=False)) > 0
    assert (changes["fewest"], changes["most"]) == (1, 2)
    prepared = [p["duration_ns"] for p in found if p["reason"] == "gc_preparation"]
    assert 0 < changes["total_ns"] <= sum(prepared)
    assert summary["settings"]["server_threads"] == 2
    assert "DATAS changed the number of heaps" in rig.braid.run("gc", trace).stdout


def test_the_agent_counts_stalls_and_phases(rig):
    group = rig.cgroups.create()
    wrap = group.wrap + on_cpus(BOTH_CPUS)
    workload = rig.workloads.start("GcReasons", reason="limit", gcs=12, env=DATAS, wrap=wrap)
    agent = Agent(rig, group)
    agent.wait_for_processes(1)
    workload.run()
    workload.run(reason="waits", gcs=1)

    def agrees_with_a_snapshot():
        _, (summary,) = pauses.split(rig.braid.json_lines("gc", agent.snapshot()))
        waits, changes = summary["allocation_waits"], summary["heap_count_changes"]
        assert waits["count"]
        wanted = {
            "allocation_waits": waits["count"],
            "allocation_wait_seconds": waits["total_ns"] / 1e9,
            "heap_count_changes": changes["count"],
            "heap_count_change_seconds": changes["total_ns"] / 1e9,
            "phase_seconds": sum(summary["phases_ns"].values()) / 1e9,
        }
        return {name: agent.metric(f"braid_gc_{name}_total") for name in wanted} == pytest.approx(
            wanted
        )

    agent.wait(agrees_with_a_snapshot, "the metrics")


def test_a_trace_without_gc_events_says_so_and_a_quiet_one_has_no_gcs(rig):
    workload = rig.workloads.start("Gcs", count=3)
    recorder = rig.braid.start_recording("-p", workload.pid, "--profile", "cpu-sampling")
    workload.run()
    trace = recorder.stop()
    text = rig.braid.run("gc", trace).stdout
    assert "not recorded" in text and "0 GCs" not in text
    (summary,) = rig.braid.json_lines("gc", trace)
    assert (summary["recorded"], summary["gcs"], summary["paused_share"]) == (False, None, None)
    assert "0 GCs" in rig.braid.run("gc", "-p", workload.pid, "--duration", "200ms").stdout


def test_the_paused_share_is_of_the_time_observed(rig):
    workload = rig.workloads.start("Gcs", count=4, live_mb=pauses.LIVE_MB)
    workload.signal(signal.SIGSTOP)
    recorder = rig.braid.start_recording("-p", workload.pid, "--profile", "gc-collect")
    time.sleep(1)
    workload.signal(signal.SIGCONT)
    time.sleep(0.5)
    workload.run()
    trace = recorder.stop()
    (session, *_) = rig.braid.events(trace, "--event", "Session")
    assert session["offset_ns"] > 1000 * MS
    _, (summary,) = pauses.split(rig.braid.json_lines("gc", trace))
    whole = json.loads(rig.braid.run("report", trace, "--json").stdout)["duration_ns"]
    assert summary["observed_ns"] == pytest.approx(whole - session["offset_ns"], abs=20 * MS)
