"""`braid events`: fields, filters and stacks, on what real runtimes write."""

import json

import pytest

pytestmark = pytest.mark.mostly_waits

CLR = "Microsoft-Windows-DotNETRuntime"
# GC, loader, binder, JIT, contention, exceptions, threads, inlining, types, tiering and more.
EVERYTHING = f"{CLR}:0x7F00143D0BF:5,Braid-Sampler,Braid-Described:0:5"
ID = "01020304-0506-0708-090a-0b0c0d0e0f10"


def record(rig, runtime):
    command = rig.workloads.command("Sampler", runtime=runtime)
    return rig.braid.record("--providers", EVERYTHING, "--profile", "cpu-sampling", "--", *command)


@pytest.fixture(scope="module")
def trace(module_rig):
    return record(module_rig, 10)


@pytest.mark.parametrize("runtime", [6, 8, 10])
def test_layouts_account_for_every_byte_of_the_runtimes_events(rig, trace, runtime):
    trace = trace if runtime == 10 else record(rig, runtime)
    events = rig.braid.events(trace, "--provider", CLR + "*", "--no-stacks")
    assert not {(e["id"], e["version"]) for e in events if "payload_hex" in e or not e["event"]}
    families = {event["event"].split("/")[0] for event in events}
    assert families >= {"GC", "Method", "Loader", "AssemblyLoader", "Exception", "Contention"}


def test_mappings_show_their_build_ids(braid, trace, processes):
    records = braid.events(trace, "--provider", "Universal.System")
    assert not [record for record in records if "payload_hex" in record]
    mappings = [record["fields"] for record in records if record["event"] == "ProcessMapping"]
    mapping = next(m for m in mappings if m["FileName"].endswith(".so") and m["BuildId"])
    notes = processes.run("readelf", "--notes", mapping["FileName"]).stdout
    assert f"Build ID: {mapping['BuildId']}" in notes


def test_fields_agree_with_traceevent(braid, trace, traceevent):
    names = ["GC/Start", "GC/HeapStats", "Exception/Start", "Loader/ModuleLoad", "Contention/Stop"]
    theirs = traceevent.read(trace, select=[f"{CLR}/{name}" for name in names])["selected"]
    ours = braid.events(trace, *(word for name in names for word in ("--event", name)))
    assert [event["event"] for event in ours] == [event["event"] for event in theirs]
    compared = 0
    for our, their in zip(ours, theirs, strict=True):
        for name, value in our["fields"].items():
            if type(their["fields"].get(name)) is type(value) and name != "ExceptionEIP":
                assert value in (their["fields"][name], wrapped(their["fields"][name])), name
                compared += 1
    assert compared > 50


def wrapped(value):
    """TraceEvent reads unsigned fields as signed."""
    return value % 2**32 if isinstance(value, int) else value


def test_an_event_source_has_typed_fields_an_activity_and_a_stack(braid, trace):
    (event,) = braid.events(trace, "--event", "Kinds")
    assert event["fields"] == {
        "text": "caf\u00e9 \x1b[2J",
        "flag": True,
        "small": -5,
        "large": 2**64 - 1,
        "real": 0.1,
        "id": ID,
        "when": "2024-02-29T01:02:03.0000000Z",
    }
    assert event["activity_id"] == ID
    assert any("Sampler.Run" in (frame["name"] or "") for frame in event["stack"])
    (nested,) = braid.events(trace, "--provider", "braid-described", "--event", "Nested")
    assert nested["fields"] == {"Size": 7, "Inner": {"Name": "x"}, "Last": 2.5}


def test_text_keeps_control_characters_from_the_terminal(braid, trace):
    text = braid.run("events", trace, "--event", "Kinds", "--stacks").stdout
    assert 'text="caf\u00e9 \\x1b[2J" flag=true small=-5' in text
    assert "Sampler.Run" in text


def test_filters_select_what_they_name(braid, trace):
    events = braid.events(trace, "--provider", CLR, "--no-stacks")
    middle = events[len(events) // 2]
    cut = middle["offset_ns"]
    cases = [
        (["--event", "GCStart"], lambda event: event["event"] == "GC/Start"),
        (["--event", "80", "--event", "gc/*"], lambda e: e["id"] == 80 or e["event"][:3] == "GC/"),
        (["--tid", middle["tid"]], lambda event: event["tid"] == middle["tid"]),
        (["-p", middle["pid"] + 1], lambda event: False),
        (["--from", f"{cut}ns"], lambda event: event["offset_ns"] >= cut),
        (["--to", f"{cut}ns"], lambda event: event["offset_ns"] < cut),
        (["--count", 1], lambda event: event is events[0]),
    ]
    for options, wanted in cases:
        found = braid.events(trace, "--provider", CLR, "--no-stacks", *options)
        assert found == [event for event in events if wanted(event)], options


def test_a_closed_pipe_is_no_error(braid, processes, trace):
    script = f"set -o pipefail; {braid.path} events {trace} | head -n 1"
    assert processes.run("bash", "-c", script).stderr == ""


def test_live_events_stop_at_the_count(braid, workloads):
    workload = workloads.start("Numbered", count=5)
    options = ["--providers", "Braid-Numbered", "--event", "Number", "--count", 3, "--json"]
    live = braid.start("events", "-p", workload.pid, *options)
    workload.run()
    assert live.wait() == 0
    assert [json.loads(line)["fields"]["number"] for line in live.stdout.splitlines()] == [0, 1, 2]
