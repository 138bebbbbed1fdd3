"""`braid gc` as a command: live, as a user, without scheduler data, with dynamic events."""

import json
import signal
import time

import pytest

from support import paths
from support.isolation import as_user
from support.pauses import split

pytestmark = pytest.mark.mostly_waits

DATAS = {"DOTNET_gcServer": "1", "DOTNET_GCDynamicAdaptationMode": "1"}
SCHEMA = paths.ROOT / "scripts/datas.gcschema"


@pytest.mark.alone
def test_each_gc_is_printed_within_a_second_and_count_stops(braid, workloads):
    workload = workloads.start("Gcs", count=1)
    live = braid.start("gc", "--json", "--count", 2, "-p", workload.pid)
    number = workload.run()["last"]
    pause = json.loads(live.expect('"pause"'))
    assert time.monotonic_ns() - pause["start_ns"] - pause["duration_ns"] < 1e9
    assert (pause["gc"], pause["kind"], pause["reason"]) == (number, "blocking", "induced")
    workload.run(count=5)
    assert live.wait() == 0
    pauses, (summary,) = split([json.loads(line) for line in live.stdout.splitlines()])
    durations = sorted(pause["duration_ns"] for pause in pauses)
    assert (summary["pauses"], summary["total_ns"]) == (2, sum(durations))
    assert [summary["p50_ns"], summary["p99_ns"]] == durations
    assert 0 < summary["paused_share"] < 1


def test_an_ordinary_user_gets_durations_but_no_causes(braid, workloads):
    workload = workloads.start("Gcs", count=3, wrap=as_user())
    live = braid.start("gc", "--count", 3, "-p", workload.pid, wrap=as_user())
    workload.run()
    assert live.wait() == 0
    assert live.stdout.count("cause unknown without scheduler data") == 3
    assert "3 GCs, 3 pauses" in live.stdout


def test_pauses_that_overlap_lost_events_are_flagged(braid, workloads):
    workload = workloads.start("Chatter", gcs=10)
    options = ["--profile", "gc-collect,sched", "--ring-size", "16KiB"]
    recorder = braid.start_recording("-p", workload.pid, *options)
    recorder.signal(signal.SIGSTOP)
    workload.run()
    recorder.signal(signal.SIGCONT)
    trace = recorder.stop()
    losses = [event["fields"] for event in braid.events(trace, "--event", "Loss")]
    pauses, (summary,) = split(braid.json_lines("gc", trace))
    for pause in pauses:
        start, end = pause["start_ns"], pause["start_ns"] + pause["duration_ns"]
        overlaps = any(loss["FromNs"] <= end and start <= loss["ToNs"] for loss in losses)
        assert pause["incomplete"] == overlaps
    assert any(pause["causes_ns"]["gc_work"] == 0 for pause in pauses)
    assert summary["incomplete"] > 0


def record_datas(rig, runtime):
    workload = rig.workloads.start(
        "Churn", runtime=runtime, env=DATAS, gcs=12, live_mb=4, threads=2
    )
    recorder = rig.braid.start_recording("-p", workload.pid, "--profile", "gc-collect")
    workload.run()
    return recorder.stop()


@pytest.fixture(scope="module")
def datas_trace(module_rig):
    return record_datas(module_rig, 10)


def time_of(event):
    return event["time_ns"]


def dynamic_events(braid, trace, *options):
    run = braid.run("gc", "--json", trace, *options)
    pauses, _ = split([json.loads(line) for line in run.stdout.splitlines()])
    return [(pause, event) for pause in pauses for event in pause["dynamic"]], run.stderr


@pytest.mark.parametrize(("runtime", "name"), [(8, "HeapCountSample"), (9, "SizeAdaptationSample")])
def test_the_shipped_schema_fits_older_runtimes(rig, runtime, name):
    found, messages = dynamic_events(rig.braid, record_datas(rig, runtime), "--gc-schema", SCHEMA)
    assert name in {event["name"] for _, event in found}
    assert all(event["fields"] for _, event in found)
    assert "fit" not in messages


def test_every_dynamic_event_is_kept_in_order_and_decoded_by_the_schema(braid, datas_trace):
    found, _ = dynamic_events(braid, datas_trace, "--gc-schema", SCHEMA)
    # A background GC's events are in its two pauses, and other GCs may lie between.
    assert all(pause["dynamic"] == sorted(pause["dynamic"], key=time_of) for pause, _ in found)
    found.sort(key=lambda pair: time_of(pair[1]))
    listed = braid.events(datas_trace, "--event", "GC/DynamicEvent", "--gc-schema", SCHEMA)
    assert [(event["time_ns"], event["payload_hex"]) for _, event in found] == [
        (event["time_ns"], event["fields"]["Data"]) for event in listed
    ]
    for (_, event), same in zip(found, listed, strict=True):
        assert event["fields"] and event["fields"].items() <= same["fields"].items()
    samples = [(pause, event) for pause, event in found if event["name"] == "SizeAdaptationSample"]
    assert samples
    for pause, event in samples:
        assert event["fields"]["GCIndex"] == pause.get("ephemeral_gc", pause["gc"])


def test_only_committed_usage_is_decoded_without_a_schema(braid, datas_trace):
    found, _ = dynamic_events(braid, datas_trace)
    assert {event["name"] for _, event in found if event["fields"]} == {"CommittedUsage"}
    assert any(not event["fields"] and event["payload_hex"] for _, event in found)


def test_a_payload_that_does_not_fit_stays_raw_with_one_warning(braid, datas_trace, scratch):
    (scratch / "old").write_text("event SizeAdaptationSample 1\nGCIndex u64\n")
    found, messages = dynamic_events(braid, datas_trace, "--gc-schema", scratch / "old")
    fields = [event["fields"] for _, event in found if event["name"] == "SizeAdaptationSample"]
    assert len(fields) > 1 and not any(fields)
    assert messages.count("do not fit") == 1


def test_wrong_input_is_refused_with_its_cause(braid, datas_trace, scratch):
    (scratch / "bad").write_text("event A 1\n\nSize long\n")
    refusal = braid.run("gc", datas_trace, "--gc-schema", scratch / "bad", code=1)
    assert "bad: line 3: 'long' is not a type" in refusal.stderr
    assert "a file or a target" in braid.run("gc", code=2).stderr
    assert "--duration" in braid.run("gc", datas_trace, "--duration", "1s", code=2).stderr


def test_a_cut_file_gives_the_pauses_before_the_cut(braid, datas_trace, scratch):
    whole = split(braid.json_lines("gc", datas_trace))[0]
    (scratch / "cut").write_bytes(datas_trace.read_bytes()[:-3])
    assert split(braid.json_lines("gc", scratch / "cut", code=3))[0] == whole
