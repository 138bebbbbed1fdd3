"""`braid counters` against real runtimes."""

import json
import os
import pty
import statistics

import pytest

from support import paths
from support.process import Output, wait_until

pytestmark = pytest.mark.mostly_waits

FAST = ["--refresh-interval", "200ms"]
OURS = ["--counters", "Braid-Counters,Braid.Meter"]


def watch(braid, *arguments, **options):
    return braid.start("counters", *arguments, wait=False, **options)


def values(watcher) -> list[dict]:
    return [json.loads(line) for line in watcher.stdout.split("\n")[:-1]]


def named(watcher, name: str) -> list[dict]:
    return [value for value in values(watcher) if value["name"] == name]


def wait_for(watcher, *names: str, count: int = 1) -> None:
    wait_until(lambda: all(len(named(watcher, name)) >= count for name in names), str(names))


@pytest.mark.parametrize("runtime", [*paths.RUNTIMES, 11])
def test_event_counters_and_meters(braid, workloads, runtime):
    workload = workloads.start("Counters", runtime=runtime)
    workload.go()
    watcher = watch(braid, "-p", workload.pid, "--json", *OURS, *FAST)
    wait_for(watcher, "level", "flow", "depth", "sales", "latency", count=5)
    watcher.stop()

    level = {"provider": "Braid-Counters", "display_name": "Level", "unit": "m", "value": 42}
    depth = {"provider": "Braid.Meter", "tags": "queue=in", "unit": "items", "value": 7.5}
    for name, expected in [("level", level), ("depth", depth)]:
        expected |= {"kind": "gauge", "pid": workload.pid}
        assert expected.items() <= named(watcher, name)[-1].items()
    for name in ["flow", "sales"]:
        assert {value["kind"] for value in named(watcher, name)} == {"rate"}
        rate = statistics.median(value["value"] for value in named(watcher, name))
        assert rate == pytest.approx(100, rel=0.4)
    quantiles = {value["quantile"]: value["value"] for value in named(watcher, "latency")}
    assert quantiles == {0.5: 8, 0.95: 512, 0.99: 512}


def test_a_program_is_not_asked_while_it_starts(braid, workloads):
    for _ in range(2):
        workloads.native("spin")
    # Asked at once, one such start in six deadlocks.
    starting = [workloads.start("Counters", wait=False) for _ in range(4)]
    targets = [word for workload in starting for word in ("-p", workload.pid)]
    watcher = watch(braid, *targets, "--json", "--counters", "System.Runtime,Braid.Meter", *FAST)
    for workload in starting:
        workload.wait_until_ready()
    wait_until(lambda: {v["pid"] for v in named(watcher, "depth")} == {w.pid for w in starting})
    watcher.stop()
    assert "may still be starting" in watcher.stderr


def test_other_events_and_a_stop_do_not_wait_for_a_start(braid, workloads):
    counting = "System.Runtime:0:4:EventCounterIntervalSec=0.2"
    workload = workloads.start("ManyMethods", methods=10**7, wait=False)
    wait_until(lambda: list(workload.tmpdir.glob("dotnet-diagnostic-*")), "its socket")
    recorder = braid.start_recording(
        *("-p", workload.pid, "--providers", counting, "--clrevents", "jit"),
        *("--clreventlevel", "verbose", "--duration", "400ms"),
    )
    assert recorder.wait() == 0
    assert "may still be starting" in recorder.stderr
    names = {event["event"] for event in braid.events(recorder.path, "--no-stacks")}
    assert "Method/LoadVerbose" in names and "EventCounters" not in names


def test_a_recording_gets_its_counters_after_the_start(braid, workloads):
    workload = workloads.start("Counters")
    providers = "Braid-Counters:0:4:EventCounterIntervalSec=0.2,Braid-Numbered"
    watcher = braid.start("events", "--json", "-p", workload.pid, "--providers", providers)
    assert workload.run("Numbered", count=3)["enabled"]
    watcher.expect('"EventCounters"')
    watcher.stop()
    assert [e["fields"]["number"] for e in values(watcher) if e["event"] == "Number"] == [0, 1, 2]


def test_default_is_the_runtimes_own_for_each_target(braid, workloads):
    old, new = workloads.start(runtime=8), workloads.start(runtime=10)
    watcher = watch(braid, "-p", old.pid, "-p", new.pid, "--json", *FAST)
    wait_for(watcher, "dotnet.process.memory.working_set")
    wait_until(lambda: {v["pid"] for v in named(watcher, "working-set")} == {old.pid, new.pid})
    watcher.stop()
    assert {value["provider"] for value in values(watcher)} == {"System.Runtime"}


def test_selection_and_a_name_that_gives_nothing(braid, workloads):
    workload = workloads.start("Counters")
    choice = "Braid-Counters[level], Braid.Meter[depth,typo]"
    watcher = watch(braid, "-p", workload.pid, "--json", "--counters", choice, *FAST)
    wait_for(watcher, "level", "depth", count=2)
    watcher.stop()
    assert {value["name"] for value in values(watcher)} == {"level", "depth"}
    assert "no value came for Braid.Meter: typo" in watcher.stderr


def test_two_watchers_share_meters_unless_they_differ(braid, workloads):
    workload = workloads.start("Counters")
    arguments = ["-p", workload.pid, "--json", "--counters", "Braid.Meter"]
    for _ in range(2):
        wait_for(watch(braid, *arguments, *FAST), "depth")
    watch(braid, *arguments, "--refresh-interval", "3s").expect("different intervals", stderr=True)


def test_launched_command_as_lines_of_text(braid, workloads):
    command = workloads.command("Counters", seconds=1.5, exit=7)
    run = braid.run("counters", *OURS, *FAST, "--", *command, code=7)
    assert "Braid.Meter  depth[queue=in] (items)  7.5\n" in run.stdout
    assert "done" in run.stderr


def test_table_on_a_terminal(braid, workloads):
    workload = workloads.start("Counters")
    ours, theirs = pty.openpty()
    watcher = watch(braid, "-p", workload.pid, *OURS, *FAST, stdout=theirs)
    screen = Output(open(ours, "rb"))
    wait_until(lambda: screen.text.count("42  level (m)") >= 2, "the table to be redrawn")
    watcher.stop()
    os.close(theirs)
    assert "\033[J" in screen.text


@pytest.mark.parametrize("choice", ["", "A[b", "A,,B", "A[]", "A;B=1", "A[b]c"])
def test_wrong_list(braid, choice):
    assert "--counters" in braid.run("counters", "--counters", choice, code=2).stderr
