"""Traces of each released layout must open whole in every later braid.

The files in stored/ are never changed: a new layout adds its own. Each NAME.nettrace is a real
recording, its wrappings come from `braid convert`, and NAME.json is what `digest` made of it then.
"""

import hashlib
import json
from pathlib import Path

import pytest

STORED = Path(__file__).parent / "stored"
KEY = ("--identity", STORED / "identity.txt")
LAYOUTS = ["layout1"]
EVERY_WRAPPING = pytest.mark.parametrize("ending", ["", ".zst", ".zst.age"])


def happenings(braid, trace, *arguments):
    """Without the declarations, which each file makes for itself."""
    events = braid.events(trace, *KEY, *arguments)
    own = ("Universal.System", "Braid")
    return [e for e in events if e["provider"] not in own or e["event"] in ("Switch", "Stall")]


def digest(braid, trace) -> dict:
    """Only what a later release may not change: it may decode more fields, and name more events."""
    info, events = braid.info(trace, *KEY), happenings(braid, trace)
    rows = [
        [e["time_ns"], e["pid"], e["tid"], e["provider"], e["id"]]
        + [[frame["address"], frame["name"]] for frame in e.get("stack", [])]
        for e in events
    ]
    pauses = [line for line in braid.json_lines("gc", trace, *KEY) if line["type"] == "pause"]
    return {
        **{key: info[key] for key in ("complete", "lost", "host", "start_ns", "duration_ns")},
        "processes": [[p["pid"], p["name"], p.get("runtime_version")] for p in info["processes"]],
        "events": len(rows),
        "sha256": hashlib.sha256(json.dumps(rows).encode()).hexdigest(),
        "pauses": [[pause["gc"], pause["start_ns"], pause["duration_ns"]] for pause in pauses],
        "switched_out_ns": sum(e["fields"]["Value"] for e in events if e["event"] == "cswitch"),
    }


@pytest.mark.parametrize("layout", LAYOUTS)
@EVERY_WRAPPING
def test_a_stored_trace_opens_whole(braid, layout, ending):
    expected = json.loads((STORED / f"{layout}.json").read_text())
    assert digest(braid, STORED / f"{layout}.nettrace{ending}") == expected


@pytest.mark.parametrize("layout", LAYOUTS)
@EVERY_WRAPPING
def test_a_stored_trace_is_sliced_by_its_index(braid, scratch, layout, ending):
    trace, part = STORED / f"{layout}.nettrace{ending}", scratch / "part.nettrace"
    events = happenings(braid, trace)
    from_ms = events[len(events) // 2]["offset_ns"] // 10**6
    braid.run("slice", trace, *KEY, "--from", f"{from_ms}ms", "-o", part)
    wanted = [(e["time_ns"], e.get("stack")) for e in events if e["offset_ns"] >= from_ms * 10**6]
    assert [(e["time_ns"], e.get("stack")) for e in happenings(braid, part)] == wanted
