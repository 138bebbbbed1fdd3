"""`braid report` as text and JSON. test_stacks_managed.py checks its split of CPU time."""

from types import SimpleNamespace

import pytest

from support import paths
from support.isolation import container
from support.names import SAMPLING, report, tell

pytestmark = pytest.mark.mostly_waits

MS = 1_000_000


@pytest.fixture(scope="module")
def recorded(module_rig):
    shop, other = module_rig.workloads.start("Gcs"), module_rig.workloads.native("run_code")
    recorder = module_rig.braid.start_recording(
        "--profile", "gc-collect,cpu-sampling,thread-time", "-p", shop.pid, "-p", other.pid
    )
    shop.run("CpuSplit", seconds=0.5)  # Findings need that long.
    gcs = shop.run(count=3)["gcs"]
    shop.run("Handoff", count=10)
    tell(other, "native")
    return SimpleNamespace(trace=recorder.stop(), shop=shop.pid, other=other.pid, gcs=gcs)


def one(rows: list[dict], part: str) -> dict:
    (row,) = [row for row in rows if part in (row["name"] or "")]
    return row


def test_the_tables_add_up_to_the_samples(braid, recorded):
    whole = report(braid, recorded.trace)
    samples = braid.events(recorded.trace, "--no-stacks", event="cpu")
    assert whole["cpu"]["count"] == len(samples)
    assert whole["cpu"]["total_ns"] == pytest.approx(len(samples) * 1e9 / 999, rel=1e-4)
    for metric in ("cpu", "off_cpu"):
        total = whole[metric]["total_ns"]
        assert sum(process[f"{metric}_ns"] for process in whole["processes"]) == total
        assert sum(thread["total_ns"] for thread in whole[metric]["threads"]) == total
        for table in ("methods", "modules"):
            assert sum(row["self_ns"] for row in whole[metric][table]) == total


def test_a_wait_has_its_method_and_the_thread_that_ended_it(braid, recorded):
    waits = report(braid, recorded.trace)["off_cpu"]
    consumer = one(waits["threads"], "consumer")
    waker = consumer["wakers"][0]
    assert (waker["name"], waker["pid"]) == ("producer", recorded.shop)
    assert waker["ns"] > 100 * MS
    assert one(waits["methods"], "Handoff.Consume")["self_ns"] >= 0.9 * waker["ns"]


def test_callers_and_callees(braid, recorded):
    (seventy,) = report(braid, recorded.trace, "--method", "Seventy")["cpu"]["methods"]
    assert all("CpuSplit.Run(" in caller["name"] for caller in seventy["callers"])
    (run,) = report(braid, recorded.trace, "--method", "CpuSplit.Run")["cpu"]["methods"]
    assert one(run["callees"], "Seventy")["total_ns"] == seventy["total_ns"]
    text = braid.run("report", recorded.trace, "--method", "Seventy").stdout
    assert text.index("Seventy") < text.index("called by") < text.index("CpuSplit.Run")
    assert "Nowhere" in braid.run("report", recorded.trace, "--method", "Nowhere", code=1).stderr


def test_filters(braid, recorded):
    whole = report(braid, recorded.trace)
    other = [process for process in whole["processes"] if process["pid"] == recorded.other]
    for selection in (("-p", recorded.other), ("-n", "run_code"), ("--tid", recorded.other)):
        assert report(braid, recorded.trace, *selection)["processes"] == other
    assert report(braid, recorded.trace, "-p", recorded.other)["pauses"]["count"] == 0

    middle = f"{whole['duration_ns'] // 2 // MS}ms"
    halves = [report(braid, recorded.trace, end, middle) for end in ("--to", "--from")]
    for metric in ("cpu", "off_cpu"):
        assert sum(half[metric]["total_ns"] for half in halves) == whole[metric]["total_ns"]
        assert all(half[metric]["total_ns"] for half in halves)


def test_where_no_process_matches_nothing_was_checked(braid, recorded):
    assert report(braid, recorded.trace, "-n", "absent")["checked"] == []
    text = braid.run("report", recorded.trace, "-n", "absent").stdout
    assert "no process matches" in text
    assert "Nothing found" not in text


def test_the_worst_pauses_are_those_of_braid_gc(braid, recorded):
    pauses = [line for line in braid.json_lines("gc", recorded.trace) if line["type"] == "pause"]
    assert len(pauses) >= recorded.gcs
    pauses.sort(key=lambda pause: -pause["duration_ns"])
    found = report(braid, recorded.trace, "--top", 2)["pauses"]
    assert (found["count"], found["worst"]) == (len(pauses), pauses[:2])


def test_the_text_has_every_part(braid, recorded):
    text = braid.run("report", "-", input=recorded.trace.read_bytes()).stdout
    for part in ("gc_induced", "run_code", "Workloads.CpuSplit.Seventy", "Waits", "GC pauses"):
        assert part in text
    assert max(map(len, text.splitlines())) <= 80
    assert "producer" in braid.run("report", recorded.trace, "--by", "wait").stdout


def test_a_cut_file_is_reported_as_far_as_it_goes(braid, recorded, scratch):
    cut = scratch / "cut.nettrace"
    cut.write_bytes(recorded.trace.read_bytes()[:-50])
    partial = report(braid, cut, code=3)
    assert not partial["complete"]
    assert partial["cpu"]["count"]


@pytest.mark.parametrize(
    "words", [["--sort", "name"], ["--from", "2s", "--to", "1s"], ["--top", "0"], ["second"]]
)
def test_wrong_words_are_refused(braid, recorded, words):
    assert not braid.run("report", recorded.trace, *words, code=2).stdout


def test_the_page_never_replaces_its_trace(braid, recorded):
    before = recorded.trace.read_bytes()
    assert braid.run("report", recorded.trace, "--html", recorded.trace, code=None).returncode
    assert recorded.trace.read_bytes() == before


def test_names_cannot_control_the_terminal(braid, workloads):
    workload = workloads.native("run_code", wrap=container())
    recorder = braid.start_recording(*SAMPLING, "-p", workload.pid)
    tell(workload, "generate red\x1b[31m\u202e\x07")
    text = braid.run("report", recorder.stop()).stdout
    assert "red" in text
    assert not set(text) & set("\x1b\u202e\x07")


def test_a_file_of_dotnet_trace(braid, workloads, processes, scratch):
    trace = scratch / "theirs.nettrace"
    command = workloads.command("CpuSplit", seconds=0.5)
    processes.run(*paths.tool("dotnet-trace"), "collect", "-o", trace, "--", *command)
    found = report(braid, trace)
    assert found["cpu"]["count"] == 0
    methods = found["managed"]["methods"]
    assert one(methods, "CpuSplit.Run(")["total_ns"] > 0.5 * found["managed"]["total_ns"]
    assert one(methods, "CpuSplit.Seventy(")["module"] == "Workload"
