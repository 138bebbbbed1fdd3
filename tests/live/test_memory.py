"""`braid memory`: the owners of resident memory, and its limits."""

import json

import pytest

from support import memory
from support.isolation import as_user
from support.memory import GCS, MIB, WORKSTATION, look
from support.process import wait_until
from support.shop import Shop, assert_leads

pytestmark = pytest.mark.mostly_waits


def committed_after_a_gc(rig, shop: Shop) -> int:
    """By the runtime's own count, without its tables."""
    recorder = rig.braid.start_recording(
        "-p", shop.pid, "--profile", "gc-collect", "--rundown", "none"
    )
    shop.get("/exports/tidy")
    events = rig.braid.events(recorder.stop(), event="GC/DynamicEvent")
    usage = [each["fields"] for each in events if each["fields"]["Name"] == "CommittedUsage"][-1]
    return sum(size for name, size in usage.items() if name.startswith("TotalCommitted"))


@pytest.mark.parametrize(("runtime", "env"), GCS)
def test_the_owners_of_a_service_add_up(rig, runtime, env):
    shop = Shop(rig, runtime, env=env)
    for path in ("/products/7", "/exports/csv"):
        shop.get(path)
    committed = committed_after_a_gc(rig, shop)
    # braid asks for no counters while a program may be starting, which takes long on full CPUs.
    told = wait_until(
        lambda: (seen := look(rig, shop.pid))["gc_heap"]["live_bytes"] is not None and seen,
        "the counters",
    )
    heap = told["gc_heap"]
    assert heap["committed_bytes"] == pytest.approx(committed, rel=0.1, abs=2 * MIB)
    assert 0 < heap["live_bytes"] < heap["committed_bytes"]
    assert all(told["owners_bytes"][owner] for owner in memory.OWNERS)
    assert 0 < told["native_heap"]["thread_arenas"] < told["threads"] + 16


@pytest.mark.parametrize(
    ("runtime", "env"),
    [
        (6, WORKSTATION),
        (9, {"DOTNET_GCHeapHardLimit": "0x10000000", "DOTNET_EnableWriteXorExecute": "0"}),
    ],
)
def test_a_known_heap_is_the_gcs_in_other_layouts(rig, runtime, env):
    workload = rig.workloads.start("Heap", runtime=runtime, env=env, ballast_mb=100)
    told = look(rig, workload.pid)
    assert 100 * MIB < told["owners_bytes"]["gc_heap"] < 110 * MIB
    assert told["gc_heap"]["generations"]["loh"]["size_bytes"] > 30 * MIB


def test_what_else_counts_against_a_limit(rig):
    outer = rig.cgroups.create("memory")
    if outer.version == 2:
        outer.write("cgroup.subtree_control", "+memory")
    outer.limit_memory(200 * MIB)
    inner = outer.child("inner")
    workload = rig.workloads.start(wrap=inner.wrap)
    filler = f"/dev/shm/{outer.path.name}"
    rig.callback(rig.processes.run, "rm", "-f", filler)
    room = (190 * MIB - inner.memory_used()) // MIB
    rig.processes.run("fallocate", "-l", f"{room}M", filler, wrap=inner.wrap)
    told = look(rig, workload.pid)
    assert told["limit_bytes"] == 200 * MIB
    assert told["limit"]["cgroup"].endswith(outer.path.name)
    assert told["limit"]["tmpfs_bytes"] >= room * MIB
    assert "tmpfs" in assert_leads(told, "memory_limit")["advice"]


def test_what_cannot_be_known_is_said(rig):
    workload = rig.workloads.native("touch_pages", "fresh", 1)
    (told,) = rig.braid.json_lines("memory", "-p", workload.pid)
    assert (told["gc_heap"], told["owners_bytes"]["gc_heap"]) == (None, 0)
    refused = rig.braid.run("memory", "--json", "-p", workload.pid, wrap=as_user(), code=1)
    assert "CAP_SYS_PTRACE" in refused.stderr
    assert json.loads(refused.stdout)["owners_bytes"] is None
    trace = rig.braid.record("-p", workload.pid, "--duration", "100ms")
    assert "--profile +memory-growth" in rig.braid.run("memory", trace, code=1).stderr
