"""A trace of very many pauses is read in bounded memory, and with the right totals."""

import json
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from support.measure import Meter
from support.page import data_in

pytestmark = pytest.mark.unsanitized(reason="it measures braid's memory")

# What 20 seconds of nothing but GC.Collect(0) give.
GCS = 220_000
MOST_MIB = 64


@pytest.fixture(scope="module")
def storm(module_rig):
    braid = module_rig.braid
    workload = module_rig.workloads.start("Gcs", count=GCS, generation=0)
    recorder = braid.start_recording("-p", workload.pid, "--profile", "gc-collect,sched")
    workload.go()
    gcs = workload.result(timeout=300)["gcs"]
    trace = recorder.stop()
    workload.close()
    assert braid.info(trace)["lost"] == 0
    return SimpleNamespace(trace=trace, gcs=gcs)


def run_within_bound(rig, *arguments, into=()):
    """`into` is a command prefix that takes an output too large to keep."""
    meter = Meter(rig.scratch)
    run = rig.braid.run(*arguments, wrap=[*into, *meter.wrap])
    assert meter.read()["peak MiB"] <= MOST_MIB
    assert "warning" not in run.stderr
    return run.stdout


def through(command: str) -> list[str]:
    return ["bash", "-o", "pipefail", "-c", f'"$@" | {command}', "bash"]


@pytest.fixture(scope="module")
def outputs(module_rig, storm):
    """Each command keeps one CPU busy for seconds, so they run side by side."""
    storm.page = module_rig.scratch / "storm.html"
    durations = through(r"""grep -oE '"duration_ns": [0-9]+|^\{"type": "summary".*'""")
    pauses = through("""grep -c '"cat":"gc"'""")
    commands = {
        "timeline": (["convert", storm.trace, "--format", "perfetto", "-o", "-"], pauses),
        "gc json": (["gc", "--json", storm.trace], durations),
        "gc": (["gc", storm.trace], ()),
        "report": (["report", "--json", "--top", 1000, storm.trace], ()),
        "page": (["report", storm.trace, "--html", storm.page], ()),
    }
    with ThreadPoolExecutor(len(commands)) as pool:
        return {
            name: pool.submit(run_within_bound, module_rig, *arguments, into=into)
            for name, (arguments, into) in commands.items()
        }


def test_gc_lists_every_pause(storm, outputs):
    text = outputs["gc"].result()
    assert text.count(" induced ") == GCS
    assert f"{storm.gcs:,} GCs, {storm.gcs:,} pauses" in text


def test_the_summary_and_the_report_agree_with_the_pauses(storm, outputs):
    *lines, last = outputs["gc json"].result().splitlines()
    durations = sorted(int(line.split()[1]) for line in lines)
    summary = json.loads(last)
    assert (summary["pauses"], summary["total_ns"]) == (storm.gcs, sum(durations))
    assert summary["p50_ns"] == durations[(len(durations) + 1) // 2 - 1]
    assert not summary["percentiles_rounded"]

    report = json.loads(outputs["report"].result())
    assert (report["pauses"]["count"], report["pauses"]["total_ns"]) == (storm.gcs, sum(durations))
    assert [pause["duration_ns"] for pause in report["pauses"]["worst"]] == durations[:-1001:-1]


def test_the_page_has_the_totals_and_the_longest_pause(storm, outputs):
    outputs["page"].result()
    data = data_in(storm.page.read_text())[0]["episodes"][0]
    assert data["count"] == storm.gcs
    assert 25_000 <= len(data["points"]) <= 50_000
    number, _, _, longest_ns, *_ = max(data["points"], key=lambda point: point[3])
    details = data["details"]
    assert details[str(number)]["episode"]["duration_ns"] == longest_ns
    assert longest_ns == max(detail["episode"]["duration_ns"] for detail in details.values())


def test_the_timeline_has_every_pause(storm, outputs):
    assert int(outputs["timeline"].result()) == storm.gcs
