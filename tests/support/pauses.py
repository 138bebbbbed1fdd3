"""Causes each kind of GC pause for real, and checks what `braid gc` says of it."""

import os

from support.isolation import on_cpus
from support.paths import IN_GUEST

MS = 1_000_000
FIRST_CPU, SECOND_CPU = sorted(os.sched_getaffinity(0))[:2]
# Keeps whatever else the machine is doing out of the pauses.
FAVOURED = ["nice", "-n", "-20"]
# A full collection of this heap takes some tens of milliseconds.
LIVE_MB = 2 if IN_GUEST else 48


def split(lines: list[dict]) -> tuple[list[dict], list[dict]]:
    """The pauses and the summaries, after checking what holds for every pause."""
    pauses = [line for line in lines if line["type"] == "pause"]
    for pause in pauses:
        causes = pause["causes_ns"]
        assert sum(causes.values()) == pause["duration_ns"], pause
        assert causes[pause["verdict"]] == max(causes.values()), pause
    assert lines[: len(pauses)] == pauses
    return pauses, lines[len(pauses) :]


def explain(rig, workload, *options, action=None) -> tuple[list[dict], dict]:
    """Records a workload's scenario, or `action`, and gives its pauses and its summary."""
    profiles = "gc-collect,sched,cpu-sampling"
    rate = ["--frequency", 99] if IN_GUEST else []
    recorder = rig.braid.start_recording("-p", workload.pid, "--profile", profiles, *rate, *options)
    (action or workload.run)()
    pauses, (summary,) = split(rig.braid.json_lines("gc", recorder.stop()))
    return pauses, summary


def total(pauses: list[dict], cause: str) -> int:
    return sum(pause["causes_ns"][cause] for pause in pauses)


def assert_verdict(pauses: list[dict], cause: str, at_least: int = 3) -> list[dict]:
    """Checks the pauses over 20 ms, and returns those with that verdict."""
    long = [pause for pause in pauses if pause["duration_ns"] > 20 * MS]
    right = [pause for pause in long if pause["verdict"] == cause]
    story = "\n".join(f"{pause['sentence']} {pause['causes_ns']}" for pause in pauses)
    assert len(long) >= at_least, story
    assert len(right) >= 0.95 * len(long), story
    assert total(long, "unknown") <= 0.05 * sum(pause["duration_ns"] for pause in long), story
    return right


def culprits(pause: dict, cause: str) -> list[dict]:
    return [culprit for culprit in pause["culprits"] if culprit["cause"] == cause]


def check_gc_work(rig, *options, wrap=(), **workload_options) -> list[dict]:
    workload = rig.workloads.start(
        "Gcs", count=4, live_mb=6 * LIVE_MB, wrap=FAVOURED + list(wrap), **workload_options
    )
    workload.run(count=1)
    return assert_verdict(explain(rig, workload, *options)[0], "gc_work")


def check_throttled(rig, *options, wrap=(), on_parent=False, **workload_options) -> None:
    limited = rig.cgroups.create("cpu")
    group = limited.child("inner") if on_parent else limited
    wrap = group.wrap + on_cpus(FIRST_CPU) + list(wrap)
    workload = rig.workloads.start(
        "Gcs", count=3, live_mb=3 * LIVE_MB, wrap=FAVOURED + wrap, **workload_options
    )
    workload.run(count=1)
    counted = []

    def collect_under_the_limit():
        limited.limit_cpu(4_000, 20_000)
        before = limited.throttled_ns()
        workload.run()
        counted.append(limited.throttled_ns() - before)
        limited.limit_cpu(2_000_000, 1_000_000)

    pauses, summary = explain(rig, workload, *options, action=collect_under_the_limit)
    for pause in assert_verdict(pauses, "throttled"):
        (culprit,) = culprits(pause, "throttled")
        assert culprit["kind"] == "cgroup"
        assert culprit["name"].endswith("/" + limited.path.name)
        assert f"throttled by the 0.2-CPU limit of {culprit['name']}" in pause["sentence"]
    assert abs(total(pauses, "throttled") - counted[0]) <= 0.1 * counted[0]
    assert "0.2-CPU limit" in summary["advice"][0]


def check_run_queue(rig, *options, wrap=(), cpus=FIRST_CPU, **workload_options) -> list[dict]:
    wrap = on_cpus(cpus) + list(wrap)
    workload = rig.workloads.start(
        "Gcs", count=4, live_mb=2 * LIVE_MB, wrap=wrap, **workload_options
    )
    workload.run(count=1)
    rivals = []

    def collect_beside_rivals():
        rivals.extend(rig.workloads.native("spin", wrap=on_cpus(FIRST_CPU)) for _ in range(5))
        workload.run()
        for rival in rivals:
            rival.close()

    pauses, summary = explain(rig, workload, *options, action=collect_beside_rivals)
    pauses = assert_verdict(pauses, "run_queue")
    assert "held most by spin" in summary["advice"][0]
    holders = [culprit for pause in pauses for culprit in culprits(pause, "run_queue")]
    assert {(h["pid"], h["name"]) for h in holders} >= {(rival.pid, "spin") for rival in rivals}
    assert sum(holder["ns"] for holder in holders) >= 0.9 * total(pauses, "run_queue")
    return pauses


def check_straggler(rig, *options, wrap=(), **workload_options) -> None:
    megabytes = 96 if IN_GUEST else 1536
    workload = rig.workloads.start(
        "Straggler", count=5, megabytes=megabytes, wrap=FAVOURED + list(wrap), **workload_options
    )
    workload.run(count=1)
    for pause in assert_verdict(explain(rig, workload, *options)[0], "straggler"):
        (culprit,) = culprits(pause, "straggler")
        assert (culprit["kind"], culprit["pid"], culprit["name"]) == (
            "thread",
            workload.pid,
            "late",
        )
        assert any("FillMemory" in (frame["name"] or "") for frame in culprit["stack"]), culprit
        assert "Straggler.FillMemory" in pause["sentence"]
