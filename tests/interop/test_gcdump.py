"""`braid gcdump` against real runtimes, with dotnet-gcdump as the outside reader."""

import json
import os
import signal
import stat
from pathlib import Path

import pytest

from support import diagnostics, fake_runtime, gcdump, paths
from support.isolation import as_user, container, namespaces
from support.process import children, innermost, wait_until
from support.workloads import SERVER_GC

MIB = 1 << 20
NODE = "Workloads.HeapNode"


def dump(braid, workload, file, *arguments, **options) -> dict:
    """The number of objects of each type."""
    (summary,) = braid.json_lines("gcdump", "-p", workload.pid, "-o", file, *arguments, **options)
    return {row["name"]: row["count"] for row in summary["types"]}


def has_drainer(pid: int) -> bool:
    """Also if braid runs under wrappers, which may not have started it yet."""
    try:
        name = Path(f"/proc/{pid}/comm").read_text()
        return name == "braid-drainer\n" or any(map(has_drainer, children(pid)))
    except OSError:
        return False


def own_types(counts):
    return {key: count for key, count in counts.items() if "Workloads.Heap" in key[0]}


@pytest.mark.parametrize(("runtime", "env"), [(8, {}), (10, SERVER_GC), (11, SERVER_GC)])
def test_dotnet_gcdump_reads_ours_and_counts_the_same(rig, scratch, runtime, env):
    workload = rig.workloads.start("Heap", runtime=runtime, env=env, nodes=50_000)
    ours, theirs = scratch / "ours.gcdump", scratch / "theirs.gcdump"
    run = rig.braid.run("gcdump", "-p", workload.pid, "-o", ours)
    collect = [*paths.tool("dotnet-gcdump"), "collect", "-p", workload.pid, "-o", theirs]
    rig.processes.run(*collect, env={"TMPDIR": workload.tmpdir})

    counts = own_types(gcdump.report(rig.processes, ours))
    assert counts == own_types(gcdump.report(rig.processes, theirs))
    assert counts[NODE, "Workload.dll"] == 50_000
    assert counts["Workloads.HeapBox<Workloads.HeapKey[]>", "Workload.dll"] == 1
    assert counts["Workloads.HeapÜñí日本", "Workload.dll"] == 1
    assert NODE in run.stdout.splitlines()[1]
    assert ("no Block buffering" in run.stderr) == (runtime < 11)
    assert stat.S_IMODE(ours.stat().st_mode) == 0o600


@pytest.mark.parametrize("runtime", [*paths.RUNTIMES, 11])
def test_graph_has_its_references_and_every_kind_of_root(braid, workloads, scratch, runtime):
    dump(braid, workloads.start("Heap", runtime=runtime, nodes=300), scratch / "a.gcdump")
    graph = gcdump.Graph(scratch / "a.gcdump")

    array = f"{NODE}[] (Bytes > 1K)"
    (nodes,) = (graph.children[node] for node in graph.nodes_named(array))
    assert sorted(nodes) == graph.nodes_named(NODE)
    assert all(nodes[i - 1] in graph.children[nodes[i]] for i in range(1, 300))
    assert "[static var nodes]" in graph.parents(array)
    assert graph.parents("Workloads.HeapBehindHandle") == {"[strong Handles]"}
    assert graph.parents("Workloads.HeapDependent") == {"Workloads.HeapKey", "[Dependent Handles]"}
    assert graph.children[graph.nodes_named("[local vars]")[0]]
    own = {node for node, name in enumerate(graph.names) if name.startswith("Workloads.Heap")}
    assert own <= graph.reachable()


@pytest.mark.parametrize("runtime", [8, 10, 11])
def test_second_dump_during_a_recording_has_names(braid, workloads, scratch, runtime):
    workload = workloads.start("Heap", runtime=runtime)
    recorder = braid.start_recording("-p", workload.pid, "--profile", "dotnet-common")
    first = dump(braid, workload, scratch / "first.gcdump")
    workload.run(more=7)
    second = dump(braid, workload, scratch / "second.gcdump")
    recorder.stop()
    assert first[NODE] == second[NODE] == 1000
    assert second["Workloads.HeapLatecomer"] == 7
    assert "System.String" in second


def test_names_held_back_for_another_session_are_a_clear_failure(braid, workloads, scratch):
    workload = workloads.start("Heap")
    braid.start_recording("-p", workload.pid, "--clrevents", "type")
    assert dump(braid, workload, scratch / "first.gcdump")[NODE] == 1000
    failed = braid.run("gcdump", "-p", workload.pid, "-o", scratch / "second.gcdump", code=1)
    assert "Type keyword" in failed.stderr
    assert not (scratch / "second.gcdump").exists()


@pytest.mark.parametrize(("runtime", "arguments"), [(8, ["--buffersize", 8]), (10, []), (11, [])])
def test_dumps_leave_no_session_that_forces_collections(
    braid, workloads, scratch, runtime, arguments
):
    workload = workloads.start("Heap", runtime=runtime)
    for _ in range(2):
        assert dump(braid, workload, scratch / "a.gcdump", *arguments)[NODE] == 1000
    before = workload.run()
    braid.start_recording("-p", workload.pid, "--profile", "gc-collect").stop()
    assert workload.run() == before


@pytest.mark.parametrize("runtime", [8, 10])
def test_too_small_a_buffer_fails_and_keeps_the_old_file(braid, workloads, scratch, runtime):
    workload = workloads.start("Heap", runtime=runtime, nodes=1_000_000)
    file = scratch / "old.gcdump"
    file.write_text("old")
    failed = braid.run("gcdump", "-p", workload.pid, "-o", file, "--buffersize", 1, code=1)
    assert "incomplete" in failed.stderr and "--buffersize" in failed.stderr
    assert file.read_text() == "old"
    assert dump(braid, workload, file)[NODE] == 1_000_000
    workload.quit()


def test_memory_limit_is_respected(braid, workloads, cgroups, scratch):
    group = cgroups.create("memory")
    workload = workloads.start("Heap", wrap=group.wrap, nodes=2_000_000)
    file = scratch / "a.gcdump"
    dump(braid, workload, file)  # The first collection takes memory of its own.
    file.unlink()

    group.limit_memory(group.memory_used() + 70 * MIB)
    refused = braid.run("gcdump", "-p", workload.pid, "-o", file, "--buffersize", 1024, code=1)
    assert "could get it killed" in refused.stderr
    assert not file.exists()
    # The walk needs 130 MiB. Whether a smaller buffer will do depends on how fast it is read.
    cut = braid.run("gcdump", "-p", workload.pid, "-o", file, code=None)
    assert ("2,000,000" in cut.stdout) != ("memory limit leaves no room" in cut.stderr)
    assert file.exists() == (cut.returncode == 0)
    workload.quit()


def test_target_in_a_container_and_dump_on_standard_output(braid, workloads, scratch):
    workload = workloads.start("Heap", wrap=container() + as_user())
    run = braid.run("gcdump", "-p", workload.pid, "-o", "-", "--json")
    (scratch / "piped").write_bytes(run.out.data)
    assert len(gcdump.Graph(scratch / "piped").nodes_named(NODE)) == 1000
    summary = next(line for line in run.stderr.splitlines() if line.startswith("{"))
    assert json.loads(summary)["pid"] == workload.pid


@pytest.mark.parametrize("way", ["pid", "port"])
def test_block_fits_any_heap_through_a_tiny_buffer(braid, workloads, scratch, way):
    port = scratch / "port"
    env = {"DOTNET_DiagnosticPorts": f"{port},nosuspend"}
    workload = workloads.start("Heap", runtime=11, env=env, nodes=100_000)
    target = ["-p", workload.pid] if way == "pid" else ["--diagnostic-port", port]
    run = braid.run("gcdump", *target, "-o", scratch / "a.gcdump", "--buffersize", 1)
    assert "100,000" in run.stdout and "warning" not in run.stderr
    workload.quit()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=["stopped", "killed"])
def test_blocked_walk_ends_when_braid_goes(braid, workloads, scratch, number):
    workload = workloads.start("Heap", runtime=11, nodes=200_000)
    # As a container's first process, braid leaves nothing behind that could read for it.
    port = ["--diagnostic-port", f"{diagnostics.socket_of(workload)},connect"]
    wrap = namespaces(pid=True) if number == signal.SIGINT else []
    dumper = braid.start("gcdump", *port, "--buffersize", 1, wrap=wrap, wait=False)
    # The runtime also waits while it ends an earlier session. The drainer comes after that one.
    wait_until(lambda: has_drainer(dumper.pid), "the drainer")
    diagnostics.await_walk(workload)
    os.kill(innermost(dumper.pid), number)
    assert dumper.wait() == (1 if number == signal.SIGINT else -number)
    assert not list(scratch.glob("*.gcdump"))
    if number == signal.SIGKILL:  # The drainer ends the session after braid is gone.
        wait_until(lambda: diagnostics.session_threads(workload.pid) == 0, "the session to end")
    assert dump(braid, workload, scratch / "a.gcdump")[NODE] == 200_000
    workload.quit()


def test_session_is_stopped_though_braid_was_killed_before_the_answer(braid, workloads):
    fake = fake_runtime.start(workloads, "late-block", diagnostics.socket_of(workloads.start()))
    dumper = braid.start("gcdump", "-p", fake.pid, wait=False)
    fake.expect(f'"id": {diagnostics.COLLECT_TRACING6},')
    dumper.signal(signal.SIGKILL)
    assert dumper.wait() == -signal.SIGKILL
    fake.signal(signal.SIGUSR1)
    stop = {"id": diagnostics.STOP_TRACING, "hex": fake_runtime.LATE_SESSION_ID.hex()}
    wait_until(lambda: stop in fake_runtime.commands(fake), "the drainer's request")


def test_rejected_block_is_not_retried_as_drop(braid, workloads):
    real = diagnostics.socket_of(workloads.start("Heap"))
    fake = fake_runtime.start(workloads, "rejecting-block", real)
    assert "rejected an option" in braid.run("gcdump", "-p", fake.pid, code=1).stderr
    asked = [command["id"] for command in fake_runtime.commands(fake)]
    assert diagnostics.COLLECT_TRACING5 not in asked[asked.index(diagnostics.COLLECT_TRACING6) :]


def test_ordinary_user_dumps_their_own_process(braid, workloads, scratch):
    workload = workloads.start("Heap", wrap=as_user())
    assert dump(braid, workload, scratch / "a.gcdump", wrap=as_user())[NODE] == 1000
    braid.run("coredump", "-p", workload.pid, "--type", "triage", wrap=as_user())
    assert list(scratch.glob("dotnet_*.core"))


def test_through_a_diagnostic_port(braid, workloads, scratch):
    port = scratch / "port"
    workload = workloads.start("Heap", env={"DOTNET_DiagnosticPorts": f"{port},nosuspend"})
    (socket,) = workload.tmpdir.glob("dotnet-diagnostic-*")
    for target in [port, f"{socket},connect"]:
        run = braid.run("gcdump", "--diagnostic-port", target, "-o", scratch / "a.gcdump")
        assert NODE in run.stdout
        wait_until(lambda: diagnostics.session_threads(workload.pid) == 0, "the sessions to end")
    assert workload.run()["gen2_gcs"] == 2
    workload.quit()


def test_stopped_target_costs_only_the_timeout_and_is_not_collected_later(
    braid, workloads, scratch
):
    workload = workloads.start("Heap")
    before = workload.run()
    workload.signal(signal.SIGSTOP)
    failed = braid.run("gcdump", "-p", workload.pid, "--timeout", "300ms", code=1)
    no_core = braid.run("coredump", "-p", workload.pid, "--timeout", "300ms", code=1)
    workload.signal(signal.SIGCONT)
    for run in (failed, no_core):
        assert f"pid {workload.pid} is stopped" in run.stderr
    assert not [*scratch.glob("*.gcdump"), *scratch.glob("*.core")]
    assert workload.run() == before


@pytest.mark.parametrize(
    "arguments", [[], ["-p", 4194303, "-p", 4194302], ["--", "true"], ["--buffering-mode", "Drop"]]
)
def test_wrong_usage(braid, arguments):
    assert "braid" in braid.run("gcdump", *arguments, code=2).stderr
