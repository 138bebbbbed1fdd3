"""What TraceEvent, and so PerfView, makes of a recording, also of one that ended badly."""

import re
import signal
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from support.diagnostics import NUMBERED, counted_gcs, warnings
from support.kernel import Timeline, switches_of_pid_1
from support.pauses import favoured
from support.process import wait_until
from support.workloads import SERVER_GC

pytestmark = pytest.mark.alone

MS = 1_000_000
# The runtime, its settings, and whether it starts during the recording.
CASES = {
    "8 workstation": (8, {}, False),
    "8 server": (8, SERVER_GC, True),
    "10 workstation": (10, {}, True),
    "10 server": (10, SERVER_GC, False),
}
EACH_CASE = pytest.mark.parametrize("case", CASES)


def cpu_ms(pid: int) -> float:
    """Of the main thread, by the scheduler's own account."""
    return int(Path(f"/proc/{pid}/task/{pid}/schedstat").read_text().split()[0]) / MS


def of_process(rows: list[dict], pid: int) -> list[dict]:
    return [row for row in rows if row["pid"] == pid]


def has_frame(row: dict, text: str) -> bool:
    return any(text in frame.replace("::", ".") for frame in row["frames"])


def start(rig, group, runtime: int, env: dict) -> SimpleNamespace:
    env = env | {"DOTNET_GCgen0size": "400000"}
    before_ns = time.monotonic_ns()
    workload = rig.workloads.start("Idle", runtime=runtime, env=env, wrap=group.wrap)
    return SimpleNamespace(workload=workload, born_ns=(before_ns, time.monotonic_ns()))


def exercise(run: SimpleNamespace) -> None:
    workload = run.workload
    wait_until(lambda: workload.run("Numbered", count=0)["enabled"], "the session")
    run.server = workload.run("Gcs", count=1, generation=0)["server"]
    workload.run("Gcs", count=1, generation=1)
    run.last_gc = workload.run("Churn", gcs=4, background=1, live_mb=8)["last"]
    before_ms = cpu_ms(workload.pid)
    while cpu_ms(workload.pid) < before_ms + 150:
        workload.run("CpuSplit", seconds=0.2)
    run.split_ms = cpu_ms(workload.pid) - before_ms
    run.idle_ns = time.monotonic_ns()
    workload.go(seconds=0.3)


@pytest.fixture(scope="module")
def seen(module_rig, traceevent):
    """One recording of all the cases."""
    # TraceEvent gives no stack to the time from a switch to the next sample, so keep rivals out.
    rig, group = module_rig, favoured(module_rig)
    runs = {n: start(rig, group, v, env) for n, (v, env, late) in CASES.items() if not late}
    options = ["--profile", "dotnet-common,cpu-sampling,thread-time", *NUMBERED[:2]]
    withheld = -switches_of_pid_1()
    recorder = rig.braid.start_recording(
        "--cgroup", group.path, *options, "--segment-duration", "100ms"
    )
    runs |= {n: start(rig, group, v, env) for n, (v, env, late) in CASES.items() if late}
    for run in runs.values():
        exercise(run)
    for run in runs.values():
        run.workload.result()
    withheld += switches_of_pid_1()
    trace = recorder.stop()
    timeline = Timeline(rig.braid, trace)
    for run in runs.values():
        run.unseen_returns = timeline.unseen_returns(run.workload.pid, run.idle_ns)
    assert sum(run.unseen_returns for run in runs.values()) <= withheld
    return SimpleNamespace(
        runs=runs,
        trace=trace,
        info=rig.braid.info(trace),
        theirs=traceevent.read(trace, thread_time=True),
    )


def test_the_file_has_ten_segments_and_no_loss(seen):
    assert len(set(re.findall(rb"BraidBat(....)", seen.trace.read_bytes(), re.S))) >= 10
    assert (seen.theirs["lost"], seen.info["losses"]) == (0, [])


@EACH_CASE
def test_a_process_is_shown_once_with_its_name_and_start(seen, case):
    run = seen.runs[case]
    (theirs,) = of_process(seen.theirs["processes"], run.workload.pid)
    (ours,) = of_process(seen.info["processes"], run.workload.pid)
    assert theirs["name"] == ours["name"] == "dotnet"
    earliest_ns, latest_ns = run.born_ns
    assert earliest_ns - 10 * MS <= ours["start_ns"] <= latest_ns  # /proc counts in ticks.
    if CASES[case][2]:
        assert earliest_ns <= seen.info["start_ns"] + theirs["start_ms"] * MS <= latest_ns
    else:
        assert theirs["start_ms"] == 0


@EACH_CASE
def test_samples_have_the_names_of_managed_methods(seen, case):
    run = seen.runs[case]
    stacks = of_process(seen.theirs["cpu_stacks"], run.workload.pid)
    within = [stack for stack in stacks if has_frame(stack, "Workloads.CpuSplit.Run")]
    assert sum(stack["count"] for stack in within) == pytest.approx(run.split_ms, rel=0.2)
    assert all(has_frame(stack, "Workloads.Program.Main") for stack in within)
    leaves = {stack["frames"][0].replace("::", ".").lower() for stack in within}
    for method in ("seventy", "thirty"):
        assert f"workload!workloads.cpusplit.{method}(unsigned int64)" in leaves


@EACH_CASE
def test_thread_time_is_computed_from_the_switches(seen, case):
    run = seen.runs[case]
    rows = [row for row in seen.theirs["thread_time"] if row["tid"] == run.workload.pid]

    def total_ms(kind: str, method: str) -> float:
        return sum(row["ms"] for row in rows if row["kind"] == kind and has_frame(row, method))

    assert all(row["ms"] >= 0 for row in rows)
    assert total_ms("CPU_TIME", "CpuSplit.Run") == pytest.approx(run.split_ms, rel=0.2)
    # Of 300 ms in sleeps of 20, less each one whose end the kernel is known to have withheld.
    assert 280 - 20 * run.unseen_returns < total_ms("BLOCKED_TIME", "Idle.Run") < 600
    assert total_ms("CPU_TIME", "Idle.Run") < 30


@EACH_CASE
def test_the_collections_are_those_that_the_workload_counted(seen, case):
    run = seen.runs[case]
    gcs = of_process(seen.theirs["gcs"], run.workload.pid)
    assert run.server == ("server" in case)
    assert sorted(gc["number"] for gc in gcs) == counted_gcs({"first": 1, "last": run.last_gc})
    assert {gc["generation"] for gc in gcs} == {0, 1, 2}
    assert all(gc["complete"] and gc["heap_bytes_after"] for gc in gcs)
    # TraceEvent may miss the history of a background GC, which follows its end.
    (heaps,) = {(g["heaps"], g["per_heap_histories"]) for g in gcs if g["type"] != "BackgroundGC"}
    assert heaps[0] == heaps[1] >= (2 if run.server else 1)


@pytest.mark.parametrize("when", ["start", "end"])
def test_a_rundown_names_the_modules_of_new_methods(braid, workloads, traceevent, when):
    workload = workloads.start("CpuSplit", seconds=0.3)
    recorder = braid.start_recording("-p", workload.pid, "--rundown", when)
    workload.run()
    stacks = traceevent.read(recorder.stop())["cpu_stacks"]
    leaves = {stack["frames"][0] for stack in stacks if "Seventy" in stack["frames"][0]}
    assert {leaf.partition("!")[0].lower() for leaf in leaves} == {"workload"}


@pytest.fixture(scope="module")
def killed(module_rig, traceevent):
    """Two recordings of busy targets. Of one the collector is killed, of the other the target."""
    rig, cases = module_rig, {}
    for victim, runtime in (("collector", 10), ("target", 8)):
        workload = rig.workloads.start("CpuSplit", runtime=runtime, seconds=0.2)
        options = ["--profile", "dotnet-common,cpu-sampling,sched", *NUMBERED[:2]]
        recorder = rig.braid.start_recording("-p", workload.pid, *options)
        cases[victim] = SimpleNamespace(workload=workload, recorder=recorder)
    for case in cases.values():
        case.workload.run()
        case.workload.go("Numbered", count=10**9, per_second=200)
    time.sleep(2.5)  # Longer than the file may be short by.
    for victim, case in cases.items():
        case.killed_ns = time.monotonic_ns()
        (case.recorder if victim == "collector" else case.workload).signal(signal.SIGKILL)
    for case in cases.values():
        case.recorder.wait()
    results = traceevent.read_all([c.recorder.path for c in cases.values()], select=["/Number"])
    for case, result in zip(cases.values(), results, strict=True):
        case.theirs = result
    return cases


@pytest.mark.parametrize("victim", ["collector", "target"])
def test_sigkill_leaves_a_file_with_names_that_is_short_by_two_seconds_at_most(killed, victim):
    case = killed[victim]
    events = [event for event in case.theirs["selected"] if event["event"] == "Number"]
    assert [event["fields"]["number"] for event in events] == list(range(len(events)))
    assert case.killed_ns - events[-1]["fields"]["timestamp"] < 2000 * MS
    assert has_frame({"frames": events[-1]["stack"]}, "Workloads.Numbered.Run")
    assert any(has_frame(stack, "CpuSplit.Seventy") for stack in case.theirs["cpu_stacks"])
    assert [p["name"] for p in of_process(case.theirs["processes"], case.workload.pid)] == [
        "dotnet"
    ]


def test_info_tells_that_the_collector_never_closed_its_file(killed, braid):
    unclosed, closed = (braid.run("info", killed[v].recorder.path) for v in ("collector", "target"))
    assert "never closed" in unclosed.stderr and "is valid so far" in unclosed.stdout
    assert not closed.stderr and "is complete" in closed.stdout


def test_the_target_of_a_killed_collector_runs_on_without_a_session(killed):
    workload = killed["collector"].workload
    assert workload.stop()["count"] > 0
    wait_until(lambda: not workload.run("Numbered", count=1)["enabled"], "the session to end")
    assert workload.run("Gcs", count=1)["gcs"] == 1
    workload.quit()


def test_the_collector_of_a_killed_target_ends_cleanly(killed, braid):
    recorder = killed["target"].recorder
    assert recorder.returncode == 0
    (warning,) = warnings(recorder)
    assert "was cut short" in warning
    assert braid.info(recorder.path)["complete"]


def test_a_bad_file_gets_its_cause_and_offset_after_what_could_be_read(seen, braid, scratch):
    whole = seen.trace.read_bytes()
    middle = len(whole) // 2
    batch = whole.index(b"BraidBat", middle) - 4
    flipped = bytes(byte ^ 0xFF for byte in whole[middle : middle + 100])
    selection = ["--provider", "Microsoft-*", "--no-stacks"]
    expected = braid.events(seen.trace, *selection)
    bad = scratch / "bad.nettrace"
    for content, code, cause in [
        (whole[:middle], 3, r"offset \d{4}.*cut"),
        (whole[:middle] + flipped + whole[middle + 100 :], 3, r"offset \d{4}.*checksum"),
        (whole[:batch] + bytes(100) + whole[batch + 100 :], 3, f"offset {batch}.*batch"),
        (b"", 1, "empty"),
        (b"PERFILE2" + bytes(100), 1, "offset 0.*not a NetTrace file"),
    ]:
        bad.write_bytes(content)
        assert re.search(cause, braid.run("info", bad, code=code).stderr)
        found = braid.events(bad, *selection, code=code)
        assert found[:10] == expected[: 10 if code == 3 else 0]
