"""What is left of a storm once its cost is bounded. tests/bench/bench_storms.py has the cost."""

import json
import os
import time

import pytest

from support import measure
from support.agent import Agent, rule
from support.isolation import on_cpus
from support.pauses import FIRST_CPU, favoured, split

CLR = "Microsoft-Windows-DotNETRuntime"
EVERY_CASE = bool(os.environ.get("BRAID_EVERY_CASE"))
FINDINGS = {
    "exceptions": "exceptions",
    "contention": "lock_contention",
    "allocations": "allocation",
}


def start_storm(rig, kind: str, wrap=(), **options):
    workload = rig.workloads.start("Storm", kind=kind, wrap=[*favoured(rig).wrap, *wrap], **options)
    workload.run(seconds=0.2)
    return workload


def report_of(rig, trace) -> dict:
    return json.loads(rig.braid.run("report", "--json", trace).stdout)


def left_out(report: dict, subject: str) -> list[dict]:
    return [left for left in report["left_out"] if left["subject"] == subject]


def check_named(report: dict, kind: str) -> int:
    """Checks the finding and the sites, and returns the total."""
    (finding,) = [found for found in report["findings"] if found["id"] == FINDINGS[kind]]
    assert "Workloads.Storm.Once" in finding["sentence"]
    measure = report[kind]
    (key,) = (key for key in measure if key.startswith("total_"))
    (often,) = (method for method in measure["methods"] if "Storm.Often" in method["name"])
    assert often[key] / measure[key] == pytest.approx(0.75, abs=0.12)
    assert measure["estimated"]
    return measure[key]


CASES = [("exceptions", 10), ("allocations", 8), ("contention", 10)]
FURTHER = [(kind, runtime) for kind in FINDINGS for runtime in (8, 9, 10, 11)]


@pytest.mark.parametrize(("kind", "runtime"), FURTHER if EVERY_CASE else CASES)
def test_a_storm_is_sampled_and_keeps_its_total_and_its_sites(rig, traceevent, kind, runtime):
    workload = start_storm(rig, kind, runtime=runtime)
    # Waits for a lock cost too little for a storm on two CPUs.
    budget = ["--budget", "3"] if kind == "contention" else []
    recorder = rig.braid.start_recording("-p", workload.pid, "--profile", f"+{kind}", *budget)
    truth = workload.run(seconds=9 if budget else 5)
    trace = recorder.stop()
    assert "to bound the cost, from" in recorder.stderr
    report = report_of(rig, trace)
    assert left_out(report, kind) and report["lost"] == 0
    wanted = {"exceptions": "count", "contention": "waited_ns", "allocations": "bytes"}[kind]
    assert check_named(report, kind) == pytest.approx(truth[wanted], rel=0.4)
    assert not any(finding["id"] == "deadlock" for finding in report["findings"])
    # The other events of the session that was replaced go on, each once.
    gcs = [pause["gc"] for pause in split(rig.braid.json_lines("gc", trace))[0]]
    assert gcs == list(range(gcs[0], gcs[0] + len(gcs))) if gcs else kind == "contention"
    assert traceevent.read(trace)["events"] > 0
    workload.quit()


def test_a_short_storm_keeps_its_total_although_the_trace_goes_on(rig):
    workload = start_storm(rig, "exceptions")
    recorder = rig.braid.start_recording("-p", workload.pid, "--profile", "+exceptions")
    thrown = workload.run(seconds=1)["count"]
    time.sleep(1)
    report = report_of(rig, recorder.stop())
    assert left_out(report, "exceptions")
    assert report["exceptions"]["total_count"] == pytest.approx(thrown, rel=0.5)
    assert any(found["sentence"].startswith("An estimated ") for found in report["findings"])


def test_a_storm_of_switches_is_thinned_and_named(rig):
    workload = start_storm(rig, "switches", wrap=on_cpus(FIRST_CPU))
    recorder = rig.braid.start_recording("-p", workload.pid)
    rounds = workload.run(seconds=4)["count"]
    report = report_of(rig, recorder.stop())
    assert left_out(report, "switches")
    (finding,) = [found for found in report["findings"] if found["id"] == "context_switches"]
    assert {method["name"] for method in finding["evidence"]["methods"]} >= {"Workloads.Storm.Once"}
    assert finding["evidence"]["switches"] > 1.7 * rounds


@pytest.mark.mostly_waits
def test_every_event_comes_once_while_only_stacks_are_shed_and_after_their_return(rig):
    workload = rig.workloads.start("Throwing")
    options = ["--profile", "exceptions", "--budget", "3.5"]
    recorder = rig.braid.start_recording("-p", workload.pid, *options)
    workload.go("Storm", kind="exceptions", rate=3000, seconds=8)
    thrown = workload.result()["count"]
    thrown += workload.run(seconds=9, nap_ms=50)["thrown"]
    trace = recorder.stop()
    (left,) = left_out(report_of(rig, trace), "exceptions")
    assert left["detail"] == "few_stacks"
    throws = rig.braid.events(trace, "--event", "Exception/Start")
    assert len(throws) == thrown
    within = [bool(throw["stack"]) for throw in throws if throw["time_ns"] > left["from_ns"]]
    assert 0 < sum(within[:6000]) < 600
    assert all(throw["stack"] for throw in throws if throw["time_ns"] > left["to_ns"])
    assert throws[-1]["time_ns"] > left["to_ns"]


@pytest.mark.parametrize(
    ("options", "sheds"),
    [
        (["--providers", f"{CLR}:0x8000:4"], False),
        (["--clrevents", "exception", "--profile", "+jit"], False),
        (["--profile", "exceptions", "--budget", "off"], False),
        (["--providers", f"{CLR}:0x8000:4", "--budget", "5%"], True),
    ],
)
def test_what_was_named_is_kept_unless_there_is_a_budget(rig, options, sheds):
    workload = start_storm(rig, "exceptions")
    recorder = rig.braid.start_recording("-p", workload.pid, *options)
    thrown = workload.run(seconds=1.2)["count"]
    report = report_of(rig, recorder.stop())
    assert bool(report["left_out"]) == sheds
    assert sheds or report["exceptions"]["total_count"] == thrown


def test_the_agent_names_a_storm_that_a_rule_watches_for(rig):
    group = rig.cgroups.create()
    workload = start_storm(rig, "exceptions", wrap=group.wrap)
    throws = rule("throws", {"finding": {"id": "exceptions"}}, "snapshot")
    agent = Agent(rig, group, rules=[throws])
    agent.wait_for_processes(1)
    workload.go(seconds=60)
    path, summary = agent.wait_for_artifact("throws")
    assert agent.metric("braid_reduced_processes", subject="exceptions") == 1
    assert agent.metric("braid_budget_cores") == pytest.approx(max(os.cpu_count(), 4) / 400)
    assert agent.metric("braid_bpf_seconds_total") > 0
    assert agent.metric("braid_target_cost_seconds_total") > 0
    assert "Workloads.Storm.Once" in json.dumps(summary)
    check_named(report_of(rig, path), "exceptions")
    workload.stop()
    workload.quit()


def test_samples_are_thinned_last_and_still_add_up(rig):
    workload = rig.workloads.native("spin", wrap=favoured(rig).wrap)
    # So shallow a stack is cheap: a larger budget is passed only if the kernel's names get read.
    options = ["--profile", "cpu-sampling", "--frequency", 5000, "--budget", "0.1"]
    recorder = rig.braid.start_recording("-p", workload.pid, *options)
    used = -measure.cpu_seconds(workload.pid)
    time.sleep(5)
    used += measure.cpu_seconds(workload.pid)
    report = report_of(rig, recorder.stop())
    assert {left["subject"] for left in report["left_out"]} == {"samples"}
    assert report["cpu"]["count"] < 0.8 * 5000 * used
    assert report["cpu"]["total_ns"] / 1e9 == pytest.approx(used, rel=0.12)


def test_a_budget_that_is_no_percentage_is_refused(braid):
    refused = braid.run("record", "-p", os.getpid(), "--budget", "50m", code=2)
    assert "--budget: '50m' is neither a percentage of one core" in refused.stderr
