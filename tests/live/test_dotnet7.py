"""Each kind of answer, once, on .NET 7. `make test-dotnet7` runs the longer tests on it."""

import pytest

from support import pauses

pytestmark = pytest.mark.mostly_waits


@pytest.fixture(scope="module")
def workload(module_rig):
    started = module_rig.workloads.start("Gcs", runtime=7, live_mb=8)
    assert started.ready["runtime"].startswith("7.")
    return started


def test_pauses_have_causes_and_samples_have_names(braid, workload):
    recorder = braid.start_recording("-p", workload.pid)
    counted = workload.run(count=3)
    workload.run("CpuSplit", seconds=0.3)
    trace = recorder.stop()

    found, _ = pauses.split(braid.json_lines("gc", trace))
    induced = [pause for pause in found if pause["reason"] == "induced"]
    assert [pause["gc"] for pause in induced] == list(range(counted["first"], counted["last"] + 1))
    for pause in induced:
        assert pause["causes_ns"]["gc_work"] > 0
        assert "Workloads.Gcs.Run called GC.Collect" in pause["sentence"]
    assert "Workloads.CpuSplit.Seventy" in braid.run("report", trace, "--by", "cpu").stdout


def test_stacks_memory_and_counters(braid, workload):
    groups = braid.json_lines("stacks", "-p", workload.pid)
    assert any("Workloads." in (group["method"] or "") for group in groups)
    (memory,) = braid.json_lines("memory", "-p", workload.pid)
    assert memory["owners_bytes"]["gc_heap"] >= 8 << 20
    watching = braid.start("counters", "-p", workload.pid, "--refresh-interval", "100ms")
    watching.expect("working-set")
    watching.stop()


def test_a_heap_dump_names_a_leak(braid, workload):
    workload.run("Leak", count=2000)
    (dump,) = braid.json_lines("gcdump", "-p", workload.pid, "-o", "seven.gcdump")
    assert ("Workloads.LeakCart", 2000) in [(s["type"], s["count"]) for s in dump["suspects"]]
