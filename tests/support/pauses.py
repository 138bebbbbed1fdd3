"""Causes each kind of GC pause for real, and checks what `braid gc` says of it."""

import os
import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

from support.agent import Agent
from support.isolation import on_cpus
from support.paths import IN_GUEST

MS = 1_000_000
FIRST_CPU, SECOND_CPU = sorted(os.sched_getaffinity(0))[:2]
BOTH_CPUS = f"{FIRST_CPU},{SECOND_CPU}"
# A full collection of this heap takes some tens of milliseconds.
LIVE_MB = 2 if IN_GUEST else 48
THINNED = "thinned"  # In place of the options of `record`.


def favoured(rig):
    """A cgroup that keeps whatever else the machine is doing out of the pauses.

    `nice` would not: it counts only within a session where the kernel has autogroups.
    """
    group = rig.cgroups.create("cpu")
    group.write(*(("cpu.shares", 262_144) if group.version == 1 else ("cpu.weight", 10_000)))
    return group


def split(lines: list[dict]) -> tuple[list[dict], list[dict]]:
    """The pauses and the summaries, after checking what holds for every pause."""
    pauses = [line for line in lines if line["type"] == "pause"]
    for pause in pauses:
        causes = pause["causes_ns"]
        assert sum(causes.values()) == pause["duration_ns"], pause
        assert causes[pause["verdict"]] == max(causes.values()), pause
    assert lines[: len(pauses)] == pauses
    return pauses, lines[len(pauses) :]


def thinned_by_the_agent(rig, workload, action) -> Path:
    """The default agent's snapshot of `action`, for which it has switches only in pauses."""
    group = rig.cgroups.create()
    if IN_GUEST:  # A guest has one hierarchy, and the process is to stay under its limits.
        own = Path(f"/proc/{workload.pid}/cgroup").read_text().split("::")[1].strip()
        group = SimpleNamespace(path=f"/sys/fs/cgroup{own}")
    else:
        group.add(workload.pid)
    agent = Agent(rig, group)
    agent.wait_for_processes(1)
    workload.go("Storm", kind="switches", seconds=60)
    agent.wait(lambda: agent.metric("braid_reduced_processes", subject="switches"), "thinning")
    workload.stop()
    begun_ns = time.monotonic_ns()
    action()
    ended_ns = time.monotonic_ns()
    trace = agent.snapshot()
    agent.stop()
    info = rig.braid.info(trace)
    # The trace ends with its last event, which may come before the action returns.
    left_out, ended_ns = info["left_out"], min(ended_ns, info["start_ns"] + info["duration_ns"])
    assert any(
        (left["pid"], left["detail"]) == (workload.pid, "in_pauses")
        and left["from_ns"] < begun_ns
        and left["to_ns"] >= ended_ns
        for left in left_out
    ), f"pid {workload.pid} from {begun_ns} to {ended_ns}: {left_out}"
    return trace


def explain(rig, workload, *options, action=None) -> tuple[list[dict], dict]:
    """Records a workload's scenario, or `action`, and gives its pauses and its summary."""
    if options == (THINNED,):
        trace = thinned_by_the_agent(rig, workload, action or workload.run)
        lines = rig.braid.json_lines("gc", "-p", workload.pid, trace)
        pauses, (summary,) = split(lines)
        return pauses, summary
    profiles = "gc-collect,sched,cpu-sampling"
    rate = ["--frequency", 99] if IN_GUEST else []
    recorder = rig.braid.start_recording("-p", workload.pid, "--profile", profiles, *rate, *options)
    (action or workload.run)()
    pauses, (summary,) = split(rig.braid.json_lines("gc", recorder.stop()))
    return pauses, summary


def total(pauses: list[dict], cause: str) -> int:
    return sum(pause["causes_ns"][cause] for pause in pauses)


def long_ones(pauses: list[dict]) -> list[dict]:
    return [pause for pause in pauses if pause["duration_ns"] > 20 * MS]


def share(pauses: list[dict], cause: str) -> float:
    return total(pauses, cause) / sum(pause["duration_ns"] for pause in pauses)


def assert_verdict(pauses: list[dict], cause: str, at_least: int = 3) -> list[dict]:
    """Checks the pauses over 20 ms, and returns those with that verdict."""
    long = long_ones(pauses)
    right = [pause for pause in long if pause["verdict"] == cause]
    story = "\n".join(f"{pause['sentence']} {pause['causes_ns']}" for pause in pauses)
    assert len(long) >= at_least, story
    assert len(right) >= 0.95 * len(long), story
    assert share(long, "unknown") <= 0.05, story
    return right


def culprits(pause: dict, cause: str) -> list[dict]:
    return [culprit for culprit in pause["culprits"] if culprit["cause"] == cause]


def advice_on(summary: dict, words: str) -> str | None:
    return next((advice for advice in summary["advice"] if words in advice), None)


def variable_in(advice: str) -> dict:
    """The environment that a piece of advice asks for."""
    return dict([re.search(r"(DOTNET_\w+)=(\w+)", advice).groups()])


def write_as_advised(group, advice: str) -> None:
    value, name = re.search(r'write "([^"]+)" to its (?:cgroup.s )?([\w.]+\w)', advice).groups()
    group.write(name, value)


# Each provoke_* records `count` pauses of one kind, for the tests and for the benchmark. `options`
# are braid's, and `more` the workload's.


def provoke(rig, workload, *options, action=None, **facts) -> SimpleNamespace:
    workload.run(count=1)
    pauses, summary = explain(rig, workload, *options, action=action)
    workload.close()
    return SimpleNamespace(pauses=pauses, summary=summary, pid=workload.pid, **facts)


def provoke_gc_work(rig, *options, count=4, wrap=(), **more) -> SimpleNamespace:
    wrap = favoured(rig).wrap + list(wrap)
    workload = rig.workloads.start("Gcs", count=count, live_mb=6 * LIVE_MB, wrap=wrap, **more)
    return provoke(rig, workload, *options)


def provoke_throttled(rig, *options, count=3, wrap=(), on_parent=False, **more) -> SimpleNamespace:
    limited = favoured(rig)
    group = limited.child("inner") if on_parent else limited
    wrap = group.wrap + on_cpus(FIRST_CPU) + list(wrap)
    workload = rig.workloads.start("Gcs", count=count, live_mb=3 * LIVE_MB, wrap=wrap, **more)
    readings = []

    def read_cpu_stat():
        readings.append((time.monotonic_ns(), limited.throttled_ns()))

    def counted_at(time_ns):
        return next(total for read_ns, total in readings if read_ns >= time_ns)

    def collect_under_the_limit():
        limited.limit_cpu(4_000, 20_000)
        with ThreadPoolExecutor() as pool:
            running = pool.submit(workload.run)
            while not running.done():
                read_cpu_stat()
                time.sleep(0.002)
            running.result()
        limited.limit_cpu(2_000_000, 1_000_000)

    made = provoke(rig, workload, *options, action=collect_under_the_limit, group=limited)
    read_cpu_stat()
    # The process is throttled between the pauses too.
    made.cpu_stat_ns = sum(
        counted_at(pause["start_ns"] + pause["duration_ns"]) - counted_at(pause["start_ns"])
        for pause in made.pauses
    )
    return made


def provoke_run_queue(rig, *options, count=4, wrap=(), cpus=FIRST_CPU, **more) -> SimpleNamespace:
    group = favoured(rig)
    wrap = group.wrap + on_cpus(cpus) + list(wrap)
    workload = rig.workloads.start("Gcs", count=count, live_mb=2 * LIVE_MB, wrap=wrap, **more)
    rivals = []

    def collect_beside_rivals():
        # With a second CPU the marking may all be done there. Then only the joins wait, for a
        # turn of each rival, and that must still outweigh the work.
        for _ in range(5 if cpus == FIRST_CPU else 12):
            rivals.append(rig.workloads.native("spin", wrap=on_cpus(FIRST_CPU)))
        for rival in rivals:
            group.add(rival.pid)
        workload.run()
        for rival in rivals:
            rival.close()

    return provoke(rig, workload, *options, action=collect_beside_rivals, rivals=rivals)


def provoke_straggler(rig, *options, count=5, wrap=(), **more) -> SimpleNamespace:
    megabytes = 320 if IN_GUEST else 1536
    wrap = favoured(rig).wrap + list(wrap)
    workload = rig.workloads.start("Straggler", count=count, megabytes=megabytes, wrap=wrap, **more)
    return provoke(rig, workload, *options)


def check_gc_work(rig, *options, **more) -> list[dict]:
    return assert_verdict(provoke_gc_work(rig, *options, **more).pauses, "gc_work")


def check_throttled(rig, *options, **more) -> None:
    made = provoke_throttled(rig, *options, **more)
    for pause in assert_verdict(made.pauses, "throttled"):
        (culprit,) = culprits(pause, "throttled")
        assert culprit["kind"] == "cgroup"
        assert culprit["name"].endswith("/" + made.group.path.name)
        assert f"throttled by the 0.2-CPU limit of {culprit['name']}" in pause["sentence"]
    assert 0.9 <= total(made.pauses, "throttled") / made.cpu_stat_ns <= 1.1
    assert "0.2-CPU limit" in made.summary["advice"][0]


def check_run_queue(rig, *options, **more) -> list[dict]:
    made = provoke_run_queue(rig, *options, **more)
    pauses = assert_verdict(made.pauses, "run_queue")
    assert "held most by spin" in made.summary["advice"][0]
    assert all("held by spin (" in pause["sentence"] for pause in pauses)
    holders = [culprit for pause in pauses for culprit in culprits(pause, "run_queue")]
    assert {(h["pid"], h["name"]) for h in holders} >= {(r.pid, "spin") for r in made.rivals}
    assert sum(holder["ns"] for holder in holders) >= 0.9 * total(pauses, "run_queue")
    return pauses


def check_straggler(rig, *options, **more) -> None:
    made = provoke_straggler(rig, *options, **more)
    for pause in assert_verdict(made.pauses, "straggler"):
        (culprit,) = culprits(pause, "straggler")
        assert (culprit["kind"], culprit["pid"], culprit["name"]) == ("thread", made.pid, "late")
        assert any("FillMemory" in (frame["name"] or "") for frame in culprit["stack"]), culprit
        assert "Straggler.FillMemory" in pause["sentence"]
