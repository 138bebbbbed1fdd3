"""The command line of `record` and `info`: refusals, ways to end, and launched commands."""

import json
import os
import pty
import re
import signal
import time

import pytest

from support.process import wait_until
from support.workloads import result_in

pytestmark = pytest.mark.mostly_waits

GC_ONLY = ["--profile", "gc-collect"]
NUMBERED = ["--providers", "Braid-Numbered"]


@pytest.fixture
def sleeper(processes):
    return processes.start("sleep", "600")


@pytest.mark.parametrize(
    ("arguments", "naming"),
    [
        (["--durations", "1"], "--durations"),
        (["--dur", "1"], "--dur"),
        (["--duration"], "needs a value"),
        (["--duration", "00:30"], "ambiguous"),
        (["--profile", "cpu"], "cpu-sampling"),
        (["--providers", "Shop:zz"], "zz"),
        (["--providers", "Shop:1:4:key=" + "x" * 40_000], "a runtime accepts"),
        (["--clrevents", "gc+trash"], "trash"),
        (["--event-ids", "Shop=1"], "Shop"),
        (["--session", "both"], "user-events"),
        (["--buffering-mode", "block", "--session", "user-events"], "Block"),
        (["--frequency", "0"], "--frequency"),
        (["--stopping-event-event-name", "Order"], "--stopping-event-provider-name"),
        (["--stop-after-gcs", "1", "--profile", "sched"], "gc-collect"),
        (["--cgroup", "/nowhere"], "only one"),
        (["stray"], "stray"),
    ],
)
def test_wrong_usage_is_refused_and_leaves_the_file(braid, sleeper, scratch, arguments, naming):
    kept = scratch / "kept.nettrace"
    kept.write_text("precious")
    assert naming in braid.run("record", "-p", sleeper.pid, "-o", kept, *arguments, code=2).stderr
    assert kept.read_text() == "precious"


def test_a_failed_start_leaves_the_file(braid, scratch):
    kept = scratch / "kept.nettrace"
    kept.write_text("precious")
    assert "no target" in braid.run("record", "-o", kept, code=2).stderr
    absent = braid.run("record", "-o", kept, "-p", 4194304, code=None)
    assert absent.returncode in (1, 2)
    assert "4194304" in absent.stderr
    unknown = braid.run("record", "-o", kept, "--", "no-such-program", code=125)
    assert "no-such-program: No such file" in unknown.stderr
    assert kept.read_text() == "precious"
    assert os.listdir(scratch) == [kept.name]


def test_a_wrong_output_path_keeps_the_command_from_running(braid, scratch):
    refused = braid.run("record", "-o", "/nowhere/x.nettrace", "--", "touch", "ran", code=None)
    assert refused.returncode != 0
    assert "/nowhere" in refused.stderr
    assert not (scratch / "ran").exists()


def test_every_command_has_help_with_examples(braid):
    commands = re.findall(r"^  (\w+)  +\w", braid.run("--help").stdout, re.M)
    assert {"record", "info", "events", "ps", "doctor"} <= set(commands)
    for command in commands:
        assert re.search(rf"Examples?:\n.*braid {command}", braid.run(command, "-h").stdout, re.S)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGQUIT])
def test_signals_end_a_recording_cleanly_and_end_of_input_does_not(braid, sleeper, number):
    recorder = braid.start_recording("-p", sleeper.pid, *GC_ONLY)
    recorder.close_input()
    time.sleep(0.2)
    assert recorder.alive
    recorder.signal(number)
    assert recorder.wait() == 0
    assert braid.info(recorder.path)["complete"]
    assert sleeper.alive


def test_a_terminal_shows_status_and_enter_stops(braid, sleeper, scratch):
    ours, theirs = pty.openpty()
    recorder = braid.start(
        *("record", "-p", sleeper.pid, *GC_ONLY),
        wrap=["sh", "-c", f'exec "$@" <>{os.ttyname(theirs)} 2>&0', "sh"],
        wait=False,
    )
    os.set_blocking(ours, False)
    shown = bytearray()

    def shows(text):
        try:
            shown.extend(os.read(ours, 4096))
        except BlockingIOError:
            pass
        return text in shown

    wait_until(lambda: shows(b"Enter or Ctrl-C stops"), "the status line")
    os.write(ours, b"\n")
    wait_until(lambda: shows(b"braid: recorded"), "the summary")
    assert recorder.wait() == 0
    os.close(ours)
    os.close(theirs)
    (name,) = os.listdir(scratch)
    assert re.fullmatch(r"sleep_\d{8}_\d{6}\.nettrace", name)


def test_the_recording_ends_with_its_target(braid, sleeper):
    recorder = braid.start_recording("-p", sleeper.pid)
    sleeper.signal(signal.SIGKILL)
    sleeper.wait()
    assert recorder.wait() == 0
    (process,) = braid.info(recorder.path)["processes"]
    assert (process["pid"], process["name"]) == (sleeper.pid, "sleep")
    assert process["start_ns"] < process["exit_ns"]


@pytest.mark.parametrize(("script", "code"), [("exit 7", 7), ("kill -KILL $$", 137)])
def test_a_commands_exit_code_passes_through(braid, script, code):
    braid.record(*GC_ONLY, "--", "sh", "-c", script, code=code)


def test_a_command_keeps_its_streams_and_signals(braid):
    script = "cat; grep -E 'SigBlk' /proc/self/status; echo oops >&2"
    run = braid.run("record", "-o", "x.nettrace", *GC_ONLY, "--", "sh", "-c", script, input="in\n")
    assert run.stdout == "in\nSigBlk:\t0000000000000000\n"
    assert "oops" in run.stderr


def test_a_command_yields_standard_output_to_the_trace(braid):
    run = braid.run("record", "-o", "-", "--", "echo", "hello")
    assert "hello" in run.stderr
    info = json.loads(braid.run("info", "--json", "-", input=bytes(run.out.data)).stdout)
    assert [process["name"] for process in info["processes"]] == ["echo"]


def test_a_command_that_outlasts_the_recording_gets_sigterm(braid, scratch):
    script = "trap 'touch terminated; exit 9' TERM; touch ready; while :; do sleep 0.02; done"
    recorder = braid.start_recording(*GC_ONLY, "--", "sh", "-c", script)
    wait_until((scratch / "ready").exists)
    recorder.stop(code=0)
    assert (scratch / "terminated").exists()


def test_the_trace_states_its_settings_and_a_silent_provider_is_named(braid, workloads):
    workload = workloads.start("Numbered")
    recorder = braid.start_recording(
        *("-p", workload.pid, "--providers", "Braid-Numbered:0xff:Verbose,Misspelt"),
        *("--exclude-event-ids", "Braid-Numbered=7"),
    )
    workload.run(count=10)
    info = braid.info(recorder.stop())
    assert re.findall(r"provider (\S+) gave no events", recorder.stderr) == ["Misspelt"]
    assert re.search(rf"recorded {info['events']:,} events in .*, 0 lost", recorder.stderr)
    (configuration,) = info["configurations"]
    assert configuration["settings"]["providers"][0] == {
        "name": "Braid-Numbered",
        "keywords": "0xff",
        "level": 5,
        "exclude_event_ids": [7],
    }
    assert "Braid-Numbered" in [provider["name"] for provider in info["providers"]]
    assert info["clock"] == "CLOCK_MONOTONIC"
    assert info["processes"][0]["sessions"]["stream"] >= 10


def test_a_stopping_event_is_the_last_one(braid, workloads):
    workload = workloads.start("Numbered")
    recorder = braid.start_recording(
        *("-p", workload.pid, *NUMBERED, "--stopping-event-provider-name", "Braid-Numbered"),
        *("--stopping-event-event-name", "Number", "--stopping-event-payload-filter", "number:41"),
    )
    workload.run(count=100)
    assert recorder.wait() == 0
    events = braid.events(recorder.path, event="Number")
    assert [event["fields"]["number"] for event in events] == list(range(42))
    workload.quit()


def test_stop_after_gcs_keeps_the_last_pause_whole(braid, workloads, traceevent):
    workload = workloads.start("Gcs")
    recorder = braid.start_recording("-p", workload.pid, *GC_ONLY, "--stop-after-gcs", 3)
    workload.run(count=10)
    assert recorder.wait() == 0
    assert "warning" not in recorder.stderr
    assert [gc["complete"] for gc in traceevent.read(recorder.path)["gcs"]] == [True] * 3


def test_a_launched_runtime_is_recorded_from_its_first_event(braid, workloads):
    command = workloads.command("Numbered", count=5)
    run = braid.run("record", "-o", "x.nettrace", *NUMBERED, "--", *command)
    assert result_in(run.stdout)["enabled"]
    assert len(braid.events("x.nettrace", event="Number")) == 5
