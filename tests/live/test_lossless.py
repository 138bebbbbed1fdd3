"""--buffering-mode Block: on .NET 11, which has it, and on runtimes that lack it."""

import signal

import pytest

from support import diagnostics, fake_runtime
from support.diagnostics import CLR, NUMBERED, await_blocked, await_walk, numbers_by_pid, warnings
from support.process import wait_until
from support.workloads import result_in

pytestmark = pytest.mark.mostly_waits

BLOCK = ("--buffering-mode", "block")
TINY = ("--buffersize", 1)
FLOOD = 50_000  # About 5 MB in the runtime's buffer.
# These keywords make the runtime send its heap from inside a collection.
HEAP_WALK = ("--providers", f"{CLR}:0x1980001:5", "--rundown", "none")


def test_a_tiny_buffer_loses_events_under_drop_and_none_under_block(braid, workloads):
    workload = workloads.start("Numbered", runtime=11, count=FLOOD)
    dropping, blocking = (
        braid.start_recording("-p", workload.pid, *NUMBERED, *TINY, *mode) for mode in ([], BLOCK)
    )
    for recorder in (dropping, blocking):
        recorder.signal(signal.SIGSTOP)
    workload.go()
    await_blocked(workload.pid)
    blocking.signal(signal.SIGCONT)
    workload.result()
    dropping.signal(signal.SIGCONT)

    assert braid.info(dropping.stop())["lost"] > 0
    assert numbers_by_pid(braid, blocking.stop()) == {workload.pid: list(range(FLOOD))}
    assert braid.info(blocking.path)["lost"] == 0
    assert warnings(blocking) == []


def test_a_launched_runtime_loses_nothing_from_its_start(braid, workloads):
    command = workloads.command("Numbered", runtime=11, count=FLOOD)
    options = [*NUMBERED, "--providers", f"{CLR}:0x2000020018:5", *TINY, "--buffering-mode", 1]
    run = braid.run("record", "-o", "x.nettrace", *options, "--", *command)
    assert result_in(run.stdout)["count"] == FLOOD
    assert list(numbers_by_pid(braid, "x.nettrace").values()) == [list(range(FLOOD))]
    assert braid.info("x.nettrace")["lost"] == 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=["stopped", "killed"])
def test_a_blocked_collection_ends_when_the_collector_goes(braid, workloads, scratch, number):
    workload = workloads.start("Heap", runtime=11, nodes=200_000)
    trace = scratch / "x.nettrace"
    options = ["-p", workload.pid, *HEAP_WALK, *TINY, *BLOCK, "-o", trace]
    recorder = braid.start("record", *options, wait=False)
    await_walk(workload)
    recorder.signal(number)
    assert recorder.wait() == (0 if number == signal.SIGINT else -number)
    workload.run()
    wait_until(lambda: diagnostics.session_threads(workload.pid) == 0, "the session to end")
    workload.quit()


def test_a_session_that_cannot_be_stopped_is_left_once_it_is_calm(braid, workloads):
    workload = workloads.start("Numbered", runtime=11, count=1)
    recorder = braid.start_recording("-p", workload.pid, *NUMBERED, *TINY, *BLOCK)
    diagnostics.socket_of(workload).unlink()
    recorder.signal(signal.SIGKILL)
    assert workload.run()["enabled"]
    wait_until(lambda: not workload.run()["enabled"], "the session to end")
    workload.quit()


def test_the_session_ends_when_the_output_stalls(braid, workloads, processes, scratch):
    workload = workloads.start("Numbered", runtime=11)
    trace = scratch / "piped.nettrace"
    with open(trace, "wb") as file:
        reader = processes.start("cat", stdout=file)
    reader.signal(signal.SIGSTOP)
    options = ["-p", workload.pid, *NUMBERED, *TINY, *BLOCK, "-o", "-"]
    recorder = braid.start("record", *options, stdout=reader.popen.stdin)
    workload.go(count=10**12)
    recorder.expect("Block session of pid .* was ended", stderr=True)
    workload.stop()
    wait_until(lambda: not workload.run(count=1)["enabled"], "the session to end")
    workload.quit()
    reader.signal(signal.SIGCONT)
    assert recorder.wait() == 1
    reader.close_input()
    reader.wait()
    assert "output_stalled" in [loss["reason"] for loss in braid.info(trace)["losses"]]
    numbers = numbers_by_pid(braid, trace)[workload.pid]
    assert numbers == list(range(len(numbers))), recorder.stderr


@pytest.mark.parametrize("runtime", [8, 10])
def test_a_runtime_that_lacks_it_is_a_failure(braid, workloads, scratch, runtime):
    workload = workloads.start("Numbered", runtime=runtime, count=1)
    output = scratch / "never.nettrace"
    failed = braid.run("record", "-p", workload.pid, *NUMBERED, *BLOCK, "-o", output, code=1)
    assert "has no --buffering-mode Block" in failed.stderr
    assert not output.exists()
    assert not workload.run()["enabled"]


def test_a_suspended_runtime_that_lacks_it_is_still_resumed(braid, workloads, scratch):
    port = scratch / "port"
    recorder = braid.start_recording("--diagnostic-port", port, *NUMBERED, *BLOCK)
    workload = workloads.start("Numbered", env={"DOTNET_DiagnosticPorts": port}, count=1)
    assert recorder.wait() == 1
    assert "has no --buffering-mode Block" in recorder.stderr
    assert not workload.run()["enabled"]


def test_a_rejected_option_is_not_retried_with_an_older_command(braid, workloads):
    fake = fake_runtime.start(workloads, "rejecting")
    failed = braid.run("record", "-p", fake.pid, *NUMBERED, *BLOCK, code=1)
    assert "rejected an option" in failed.stderr
    asked = [command["id"] for command in fake_runtime.commands(fake)]
    assert asked == [diagnostics.PROCESS_INFO2, diagnostics.COLLECT_TRACING6]


@pytest.mark.parametrize(("word", "blocks"), [("DROP", False), ("0", False), ("bLoCk", True)])
def test_each_spelling_of_the_mode(braid, workloads, word, blocks):
    fake = fake_runtime.start(workloads, "accepting", 6)
    braid.record("-p", fake.pid, *NUMBERED, "--buffering-mode", word, "--duration", "10ms")
    command = diagnostics.COLLECT_TRACING6 if blocks else diagnostics.COLLECT_TRACING5
    fake.expect(f'"id": {command}')
