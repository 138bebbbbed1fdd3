"""`braid memory`: the owners of resident memory, and who makes it grow."""

import json
import socket
import time
from pathlib import Path

import pytest

from support import memory, paths
from support.isolation import as_user
from support.memory import MIB, assert_leaked, assert_owners_add_up, resident, start_leaker, watch
from support.process import wait_until
from support.shop import EVERY_CASE, Shop, assert_leads

pytestmark = pytest.mark.mostly_waits

WORKSTATION, SERVER = {"DOTNET_gcServer": "0"}, {"DOTNET_gcServer": "1"}
GCS = [(10, WORKSTATION), (8, SERVER), (10, SERVER), (8, WORKSTATION)]


def look(rig, pid: int) -> dict:
    before = resident(pid)
    (told,) = rig.braid.json_lines("memory", "-p", pid)
    assert_owners_add_up(told, before, resident(pid))
    assert told["growth"] is None
    return told


def committed_after_a_gc(rig, shop: Shop) -> int:
    """By the runtime's own count, without its tables."""
    recorder = rig.braid.start_recording("-p", shop.pid, "--profile", "gc-collect", "--rundown", "none")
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
    told = look(rig, shop.pid)
    heap = told["gc_heap"]
    assert heap["committed_bytes"] == pytest.approx(committed, rel=0.1, abs=2 * MIB)
    assert 0 < heap["live_bytes"] < heap["committed_bytes"]
    assert all(told["owners_bytes"][owner] for owner in memory.OWNERS)
    assert 0 < told["native_heap"]["thread_arenas"] < told["threads"] + 16


@pytest.mark.parametrize(("runtime", "env"), GCS)
def test_the_owners_of_garnet_add_up(rig, runtime, env):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = ["--bind", "127.0.0.1", "--port", port, "--memory", "256m", "--index", "16m"]
    server = rig.processes.start(*paths.garnet(runtime), *options, cwd=rig.scratch, env=env)
    client = ["redis-cli", "-p", port]
    wait_until(lambda: "PONG" in rig.processes.run(*client, "ping", code=None).stdout, "Garnet")
    fill = ["-t", "set", "-r", 10**9, "-n", 25_000, "-d", 4096, "-P", 16, "-q"]
    rig.processes.run("redis-benchmark", "-p", port, *fill)
    maps = Path(f"/proc/{server.pid}/maps").read_text()
    assert f"Microsoft.NETCore.App/{runtime}." in maps
    owners = look(rig, server.pid)["owners_bytes"]
    assert owners["gc_heap"] + owners["native_heap"] > 25_000 * 4096


@pytest.mark.parametrize(
    ("runtime", "env"),
    [(6, WORKSTATION), (9, {"DOTNET_GCHeapHardLimit": "0x10000000", "DOTNET_EnableWriteXorExecute": "0"})],
)
def test_a_known_heap_is_the_gcs_in_other_layouts(rig, runtime, env):
    workload = rig.workloads.start("Heap", runtime=runtime, env=env, ballast_mb=100)
    told = look(rig, workload.pid)
    assert 100 * MIB < told["owners_bytes"]["gc_heap"] < 110 * MIB
    assert told["gc_heap"]["generations"]["loh"]["size_bytes"] > 30 * MIB


@pytest.mark.parametrize(
    ("runtime", "how"),
    [(runtime, how) for how in memory.LEAKS for runtime in (10, 8)]
    if EVERY_CASE
    else zip((10, 8, 10, 8), memory.LEAKS, strict=True),
)
def test_a_leak_has_its_owner_its_method_and_its_finding(rig, runtime, how):
    told = watch(rig, start_leaker(rig, how, runtime=runtime), seconds=3)
    assert_leaked(told, how)
    finding = assert_leads(
        told, "heap_growth" if how == "managed" else "native_growth", memory.LEAKS[how][1], within=1
    )
    assert finding["evidence"]["library"] == ("libpicture.so" if how == "library" else None)


@pytest.mark.parametrize("how", ["hglobal", "library", "file"])
def test_what_is_given_back_is_no_growth(rig, how):
    told = watch(rig, start_leaker(rig, how), seconds=2, free=1)
    growth = told["growth"]
    assert growth["resident_bytes"] < 10 * MIB
    assert all(method["bytes"] < 5 * MIB for method in growth["methods"])
    assert told["findings"] == []


def test_a_leak_is_told_from_a_busier_method_that_frees(rig):
    told = watch(rig, start_leaker(rig, "hglobal", block_kb=64), seconds=3, churn_mb=40)
    assert told["growth"]["methods"][0]["name"] == memory.LEAKS["hglobal"][1]


def test_a_heap_that_warms_up_is_no_leak(rig):
    workload = start_leaker(rig, "managed")
    watcher = rig.braid.start("memory", "-p", workload.pid, "--duration", "1h", "--json")
    began = time.monotonic()
    workload.run(seconds=1)
    time.sleep(2 * (time.monotonic() - began))
    watcher.stop()
    told = json.loads(watcher.stdout)
    assert told["growth"]["owners_bytes"]["gc_heap"] > 190 * MIB
    assert told["findings"] == []


def test_a_large_process_is_estimated_from_samples(rig):
    workload = start_leaker(rig, "hglobal", mb=1100)
    workload.run()
    workload.run(how="managed", mb=300)
    told = look(rig, workload.pid)
    assert told["estimated"]
    assert told["owners_bytes"]["native_heap"] == pytest.approx(1100 * MIB, rel=0.05)
    assert told["owners_bytes"]["gc_heap"] == pytest.approx(310 * MIB, rel=0.1)


def test_fewer_arenas_as_advised_take_less(rig):
    told = watch(rig, rig.workloads.start("Arenas", env={"MALLOC_ARENA_MAX": "64"}))
    assert "MALLOC_ARENA_MAX=2" in assert_leads(told, "native_growth")["advice"]
    assert told["native_heap"]["thread_arenas"] >= 14
    advised = watch(rig, rig.workloads.start("Arenas", env={"MALLOC_ARENA_MAX": "2"}), seconds=1)
    assert advised["native_heap"]["thread_arenas"] == 1
    assert advised["owners_bytes"]["native_heap"] < told["owners_bytes"]["native_heap"] / 3


def test_a_report_has_the_growth_and_its_file_has_the_same(rig, traceevent):
    workload = start_leaker(rig, "hglobal")
    saved = rig.scratch / "saved.nettrace"
    command = ["report", "-p", workload.pid, "--duration", "1h", "--json", "--save", saved]
    reporter = rig.braid.start(*command)
    workload.run(seconds=2.5)
    reporter.stop()
    report = json.loads(reporter.stdout)
    method = memory.LEAKS["hglobal"][1]
    assert_leads(report, "native_growth", method)
    assert_leaked(report["memory"][0], "hglobal")
    assert rig.braid.json_lines("memory", saved)[0]["growth"] == report["memory"][0]["growth"]
    for arguments in (["memory"], ["report"], ["report", "--by", "memory"]):
        text = rig.braid.run(*arguments, saved).stdout
        assert method in text
        assert max(map(len, text.splitlines())) <= 80
    assert traceevent.read(saved)["counts"]["Braid/Memory"] >= 4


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
