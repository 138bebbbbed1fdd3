"""Targets that are stopped, broken or hostile."""

import signal
import time

import pytest

from support import diagnostics, fake_runtime
from support.diagnostics import NUMBERED, counted_gcs, gc_numbers, numbers_by_pid, warnings
from support.isolation import after, namespaces
from support.process import wait_until

pytestmark = pytest.mark.mostly_waits


def collect_commands(fake) -> list[dict]:
    return [c for c in fake_runtime.commands(fake) if 0x202 <= c["id"] <= 0x207]


def test_a_stopped_target_neither_delays_the_end_nor_keeps_a_session(braid, workloads):
    workload = workloads.start("Numbered", count=10)
    recorder = braid.start_recording("-p", workload.pid, *NUMBERED, "--duration", "1s")
    began = time.monotonic()
    workload.run()
    workload.signal(signal.SIGSTOP)
    assert recorder.wait() == 0
    assert time.monotonic() - began < 3
    assert "is stopped" in recorder.stderr
    assert braid.info(recorder.path)["complete"]
    workload.signal(signal.SIGCONT)
    wait_until(lambda: not workload.run()["enabled"], "the session to end")
    workload.quit()


def test_a_target_that_is_stopped_at_first_is_recorded_once_it_runs(braid, workloads):
    workload = workloads.start("Numbered", count=1)
    workload.signal(signal.SIGSTOP)
    recorder = braid.start_recording("-p", workload.pid, *NUMBERED)
    workload.signal(signal.SIGCONT)
    seen = wait_until(lambda: (run := workload.run())["enabled"] and run, "the session")
    assert seen["first"] + 1 == workload.run()["first"]
    assert numbers_by_pid(braid, recorder.stop())[workload.pid][-1] == seen["first"] + 1
    assert "is stopped" in recorder.stderr


def test_broken_peers_cost_one_warning_each_and_disturb_nobody(braid, workloads, scratch):
    bait = diagnostics.listen(scratch / "bait")
    bait.settimeout(0.1)
    expected = {
        "garbage": "not in the .NET diagnostics protocol",
        "half": "did not answer in time",
        "silent": "did not answer in time",
        "dying": "waiting for the runtime's answer",
        "rejecting": "rejected an option",
        "garbage-events": "events are unreadable",
        "fifo": "is not a socket",
        "link": "served by another process",
    }
    fakes = {name: fake_runtime.start(workloads, name, scratch / "bait") for name in expected}
    full = workloads.start()
    sessions = diagnostics.take_all_sessions(full)
    assert len(sessions) == 64
    healthy = workloads.start("Numbered", count=1000)
    targets = [word for w in (*fakes.values(), full, healthy) for word in ("-p", w.pid)]
    recorder = braid.start_recording(*targets, *NUMBERED)
    healthy.run()
    trace = recorder.stop()

    assert numbers_by_pid(braid, trace) == {healthy.pid: list(range(1000))}
    problems = {fakes[name].pid: text for name, text in expected.items()} | {
        full.pid: "64 sessions"
    }
    for pid, text in problems.items():
        (warning,) = [line for line in warnings(recorder) if f"pid {pid}:" in line]
        assert text in warning
    # A rejected option is not tried again with an older command.
    assert {c["id"] for c in collect_commands(fakes["rejecting"])} == {0x206}
    assert bait.accept()[0].recv(1) == b""
    assert full.run("Gcs", count=1)["gcs"] == 1


def test_a_runtime_that_takes_no_session_is_not_blamed_on_the_profile(braid, workloads):
    full = workloads.start()
    sessions = diagnostics.take_all_sessions(full)
    assert len(sessions) == 64
    recorder = braid.start_recording("-p", full.pid)
    trace = recorder.stop()
    assert "no .NET runtime was attached" in recorder.stderr
    assert "no session" in braid.run("info", trace).stdout
    assert f"no session ran in pid {full.pid}" in braid.run("gc", trace).stderr


def test_a_refusal_by_an_exiting_process_is_not_blamed_on_its_sessions(braid, workloads):
    dumped, recorded = (fake_runtime.start(workloads, "exiting") for _ in range(2))
    assert "the process has gone" in braid.run("gcdump", "-p", dumped.pid, code=1).stderr
    run = braid.run("record", "-p", recorded.pid, *NUMBERED, code=None)
    assert collect_commands(recorded)
    assert "64 sessions" not in run.stderr


def test_a_link_does_not_lead_out_of_the_root_of_the_target(braid, workloads, scratch):
    (scratch / "hidden").mkdir()
    bait = diagnostics.listen(scratch / "hidden/bait")
    bait.setblocking(False)
    wrap = namespaces(mount=True) + after(f"mount -t tmpfs tmpfs {scratch}/hidden")
    fake = fake_runtime.start(workloads, "link", scratch / "hidden/bait", wrap=wrap)
    braid.record("-p", fake.pid, *NUMBERED, "--duration", "100ms")
    assert "no diagnostics socket" in braid.run("ps", "-p", fake.pid, code=1).stderr
    with pytest.raises(BlockingIOError):
        bait.accept()


def test_the_runtime_after_an_exec_is_recorded_too(braid, workloads, scratch):
    # In the same TMPDIR it would find its socket's name taken, and serve none.
    gcs = workloads.command("Gcs", runtime=8, controlled=True, count=2)
    second = ["/usr/bin/env", f"TMPDIR={scratch}", *gcs]
    workload = workloads.start("Exec", command=",".join(map(str, second)))
    events = ["--clrevents", "gc", "--providers", "Braid-Numbered", "--rundown", "none"]
    recorder = braid.start_recording("-p", workload.pid, *events)
    workload.go()
    assert workload.hear("ready")["runtime"].startswith("8.")
    wait_until(lambda: workload.run("Numbered", count=0)["enabled"], "a session", timeout=10)
    result = workload.run()
    assert gc_numbers(braid, recorder.stop()) == counted_gcs(result)
