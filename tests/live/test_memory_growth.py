"""Who makes memory grow, in `braid memory --duration` and in reports."""

import json
import time

import pytest

from support import memory
from support.memory import MIB, assert_leaked, start_leaker, watch
from support.shop import EVERY_CASE, assert_leads


# Alone: faults elsewhere on the machine thin the samples, and a mapped file has few faults.
@pytest.mark.parametrize(
    ("runtime", "how"),
    [(runtime, how) for how in memory.LEAKS for runtime in (10, 8)]
    if EVERY_CASE
    else zip((10, 8, 10, 8), memory.LEAKS, strict=True),
)
@pytest.mark.at_full_speed
def test_a_leak_has_its_owner_its_method_and_its_finding(rig, runtime, how):
    told = watch(rig, start_leaker(rig, how, runtime=runtime), seconds=3)
    assert_leaked(told, how)
    finding = assert_leads(
        told, "heap_growth" if how == "managed" else "native_growth", memory.LEAKS[how][1], within=1
    )
    assert finding["evidence"]["library"] == ("libpicture.so" if how == "library" else None)


@pytest.mark.parametrize("how", ["hglobal", "library", "file"])
@pytest.mark.mostly_waits
def test_what_is_given_back_is_no_growth(rig, how):
    told = watch(rig, start_leaker(rig, how), seconds=2, free=1)
    growth = told["growth"]
    assert growth["resident_bytes"] < 10 * MIB
    assert all(method["bytes"] < 5 * MIB for method in growth["methods"])
    assert told["findings"] == []


@pytest.mark.mostly_waits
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


@pytest.mark.mostly_waits
def test_fewer_arenas_as_advised_take_less(rig):
    told = watch(rig, rig.workloads.start("Arenas", env={"MALLOC_ARENA_MAX": "64"}))
    assert "MALLOC_ARENA_MAX=2" in assert_leads(told, "native_growth")["advice"]
    assert told["native_heap"]["thread_arenas"] >= 14
    advised = watch(rig, rig.workloads.start("Arenas", env={"MALLOC_ARENA_MAX": "2"}), seconds=1)
    assert advised["native_heap"]["thread_arenas"] == 1
    assert advised["owners_bytes"]["native_heap"] < told["owners_bytes"]["native_heap"] / 3


@pytest.mark.mostly_waits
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
