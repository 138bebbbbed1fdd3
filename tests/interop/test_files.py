"""Wrappings, slices, merges and repairs, checked with zstd, age, dotnet-trace and TraceEvent."""

import collections
import os
import pty
import resource
import struct
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from support import paths
from support.foreign_trace import CLR, SYSTEM, ForeignTrace, block, varuint
from support.isolation import container
from support.process import Output, wait_until

PUBLIC_COUNTS = {
    "eventpipe-dotnetcore3.0-win-x64-objver4.nettrace": 105_540,
    "eventpipe-dotnetcore5.0-win-x64-arraytypes.nettrace": 1_970,
    "eventpipe-dotnetcore6.0-win-x64-executioncheckpoints.nettrace": 3,
    "mixed_managed_external_samples.nettrace": 32_247,
}


def happenings(braid, trace, *arguments):
    """What happened, without the declarations that each file makes for itself."""
    return [
        (e["time_ns"], e["pid"], e["tid"], e["provider"], e["id"], e["fields"], e.get("stack"))
        for e in braid.events(trace, *arguments)
        if e["provider"] not in (SYSTEM, "Braid")
    ]


def new_key(path):
    subprocess.run(["age-keygen", "-o", path], check=True, capture_output=True)
    return subprocess.check_output(["age-keygen", "-y", path], text=True).strip()


@pytest.fixture(scope="module")
def recording(module_rig):
    """Ten segments or more of CPU samples, and the pid that they are of."""
    workload = module_rig.workloads.start("CpuSplit")
    recorder = module_rig.braid.start_recording("-p", workload.pid, "--segment-duration", "100ms")
    workload.run(seconds=1.2)
    return recorder.stop(), workload.pid


@pytest.fixture(scope="module")
def side_by_side(module_rig):
    """One run in a container, by dotnet-trace and by the kernel; its twin is pid 1 as well."""
    traced, twin = (module_rig.workloads.start("Gcs", wrap=container(), live_mb=20) for _ in "ab")
    kernel = module_rig.braid.start_recording(
        "-p", twin.pid, "-p", traced.pid, "--profile", "sched"
    )
    of_twin = module_rig.braid.start_recording("-p", twin.pid, "--profile", "sched")
    (socket,) = Path(f"/proc/{traced.pid}/root/tmp").glob("dotnet-diagnostic-*")
    foreign = module_rig.scratch / "foreign.nettrace"
    tool = module_rig.processes.start(
        *paths.tool("dotnet-trace"),
        *("collect", "--diagnostic-port", f"{socket},connect", "-o", foreign),
        *("--providers", f"{CLR}:0x1:4,Microsoft-DotNETCore-SampleProfiler,Braid-Numbered"),
    )
    wait_until(lambda: traced.run("Numbered", count=1)["enabled"], "dotnet-trace's session")
    gcs = traced.run("Gcs", count=3)["gcs"]
    traced.run("CpuSplit", seconds=0.2)
    twin.run(count=1)
    traced.quit()
    tool.wait()
    return SimpleNamespace(
        kernel=kernel.stop(),
        of_twin=of_twin.stop(),
        foreign=foreign,
        pid=traced.pid,
        twin_pid=twin.pid,
        gcs=gcs,
    )


def test_public_traces_read_to_their_counts_and_survive_a_merge(braid, public_traces, scratch):
    files = [public_traces / name for name in PUBLIC_COUNTS]
    assert [braid.info(file)["events"] for file in files] == list(PUBLIC_COUNTS.values())
    braid.run("merge", *files, "-o", scratch / "all.nettrace")
    providers = braid.info(scratch / "all.nettrace")["providers"]
    kept = sum(p["events"] for p in providers if p["name"] not in (SYSTEM, "Braid"))
    assert kept == sum(PUBLIC_COUNTS.values())
    (old,) = public_traces.glob("*.netperf")
    assert "NetPerf" in braid.run("info", old, code=1).stderr


def test_standard_tools_unwrap_ours_and_we_unwrap_theirs(braid, recording, scratch, traceevent):
    trace, _ = recording
    key, other_key = scratch / "key", scratch / "other"
    recipient, _ = new_key(key), new_key(other_key)
    wrapped = scratch / "t.nettrace.zst.age"
    braid.run("convert", trace, "-o", wrapped, "--recipient", recipient)
    compressed = subprocess.check_output(["age", "-d", "-i", key, wrapped])
    plain = scratch / "plain.nettrace"
    plain.write_bytes(subprocess.check_output(["zstd", "-d"], input=compressed))
    expected = happenings(braid, trace)
    assert happenings(braid, plain) == expected
    samples = sum(event[3:5] == ("Universal.Events", 1) for event in expected)
    assert traceevent.read(plain)["counts"]["Universal.Events/cpu"] == samples

    theirs = subprocess.check_output(["zstd", "-19", "-c", trace])
    for armor in ([], ["--armor"]):
        sealed = subprocess.check_output(["age", "-r", recipient, *armor], input=theirs)
        assert braid.info("-", "--identity", key, input=sealed) == braid.info(trace)
    assert "wrong key" in braid.run("info", wrapped, "--identity", other_key, code=1).stderr
    assert "--identity" in braid.run("info", wrapped, code=1).stderr


def test_every_command_reads_a_wrapped_pipe(braid, side_by_side, scratch):
    key, plain = scratch / "key", scratch / "t.nettrace"
    wrapped = scratch / "t.nettrace.zst.age"
    braid.run("convert", side_by_side.foreign, "-o", plain)
    braid.run("convert", side_by_side.foreign, "-o", wrapped, "--recipient", new_key(key))
    readers = [(name, "--json") for name in ("info", "events", "gc", "report")]
    for command in (*readers, *((name, "-o", "-") for name in ("convert", "slice", "merge"))):
        piped = braid.run(*command, "-", "--identity", key, input=wrapped.read_bytes())
        direct = braid.run(*command, "-", input=plain.read_bytes())
        assert piped.out.data and piped.out.data == direct.out.data, command


def test_info_counts_what_events_lists(braid, recording, side_by_side):
    for trace in (recording[0], side_by_side.kernel, side_by_side.foreign):
        info, events = braid.info(trace), braid.events(trace)
        assert info["start_ns"] + info["duration_ns"] >= events[-1]["time_ns"]
        listed = collections.Counter(e["provider"] for e in events)
        counted = {p["name"]: p["events"] for p in info["providers"]}
        assert info["events"] == sum(counted.values())
        for provider in (listed | counted).keys() - {SYSTEM, "Braid"}:
            assert counted[provider] == listed[provider], provider


def test_long_work_shows_progress_on_a_terminal(braid):
    trace = ForeignTrace()
    trace.sample(1, 5)
    before = len(trace.data)
    trace.sample(2, 5)
    ours, theirs = pty.openpty()
    terminal = Output(open(ours, "rb"))
    reader = braid.start("info", "-", wait=False, stderr=theirs, env={"TERM": "xterm"})
    os.close(theirs)
    reader.popen.stdin.write(trace.data)

    def feed():
        reader.popen.stdin.write(trace.data[before:] * 4000)
        return "Reading standard input: " in terminal.text

    wait_until(feed, "a status line")


def test_each_segment_alone_and_the_whole_open_in_traceevent(braid, recording, scratch, traceevent):
    trace, pid = recording
    tenths = range(0, braid.info(trace)["duration_ns"] // 10**6 + 1, 100)
    parts = [scratch / f"{ms}.nettrace" for ms in tenths]
    for ms, part in zip(tenths, parts, strict=True):
        braid.run("slice", trace, "--from", f"{ms}ms", "--to", f"{ms + 100}ms", "-o", part)
    assert [e for part in parts for e in happenings(braid, part)] == happenings(braid, trace)

    whole, *alone = traceevent.read_all([trace, *parts])
    assert [(p["name"], p["start_ms"]) for p in whole["processes"] if p["pid"] == pid] == [
        ("dotnet", 0)
    ]

    def samples_by_top_frame(results):
        counts = collections.Counter()
        for stack in (stack for result in results for stack in result["cpu_stacks"]):
            # A method's load event, where a part has it, beats our symbol and is spelt otherwise.
            method = stack["frames"][0].split("!")[1].replace("::", ".")
            counts[method] += stack["count"] * ("CpuSplit" in method)
        return +counts

    assert samples_by_top_frame(alone) == samples_by_top_frame([whole])
    assert "Workloads.CpuSplit.Seventy(unsigned int64)" in samples_by_top_frame(alone)
    for result in (result for result in alone if result["cpu_stacks"]):
        assert [p["name"] for p in result["processes"] if p["pid"] == pid] == ["dotnet"]


def test_slices_by_provider_and_process(braid, recording, scratch):
    trace, pid = recording
    part = scratch / "part.nettrace"
    braid.run("slice", trace, "--provider", "universal.events", "-p", pid, "-o", part)
    wanted = [e for e in happenings(braid, trace) if e[3] == "Universal.Events"]
    assert happenings(braid, part) == wanted
    assert braid.info(part)["configurations"]
    assert "no event matches" in braid.run("slice", trace, "-p", 2**30, "-o", part).stderr
    assert happenings(braid, part) == []


def test_a_slice_of_dotnet_trace_has_the_names_that_came_last(
    braid, side_by_side, scratch, traceevent
):
    foreign = side_by_side.foreign
    named = [e for e in braid.events(foreign) if "Seventy" in str(e.get("stack"))]
    end = f"{named[-1]['offset_ns'] // 1000 + 1}us"
    part = scratch / "part.nettrace"
    braid.run("slice", "-", "--to", end, "-o", part, input=foreign.read_bytes())
    assert sum("Seventy" in str(e.get("stack")) for e in braid.events(part)) == len(named)
    selected = traceevent.read(part, select=["SampleProfiler"])["selected"]
    assert sum("Seventy" in str(e["stack"]) for e in selected) == len(named)


def test_a_slice_of_one_process_tells_nothing_private_of_others(braid, side_by_side, scratch):
    part = scratch / "part.nettrace"
    braid.run("slice", side_by_side.kernel, "-p", side_by_side.pid, "-o", part)
    assert [p["pid"] for p in braid.info(part)["processes"]] == [side_by_side.pid]
    told = {(e["pid"], e["fields"]["CommandLine"]) for e in braid.events(part, event="Process")}
    assert {pid for pid, command_line in told if command_line} == {side_by_side.pid}
    assert (side_by_side.twin_pid, "") in told


def test_names_from_a_last_rundown_reach_a_pipe_and_an_early_slice(braid, workloads, scratch):
    workload = workloads.start("CpuSplit", env={"DOTNET_TieredCompilation": 0})
    workload.run(seconds=0.01)
    recorder = braid.start_recording(
        *("-p", workload.pid, "--profile", "cpu-sampling", "--rundown", "end"),
        *("--segment-duration", "50ms"),
    )
    workload.run(seconds=0.3)
    trace, part = recorder.stop(), scratch / "part.nettrace"

    def named(*arguments, **options):
        samples = braid.events(*arguments, event="cpu", **options)
        return [e["offset_ns"] for e in samples if "Seventy" in str(e.get("stack"))]

    offsets = named(trace)
    assert len(offsets) >= 10 and named("-", input=trace.read_bytes()) == offsets
    braid.run("slice", trace, "--to", f"{offsets[9] // 1000 + 1}us", "-o", part)
    assert named(part) == offsets[:10]


def pauses_of(braid, trace):
    return [line for line in braid.json_lines("gc", trace) if line["type"] == "pause"]


def test_a_kernel_recording_explains_the_pauses_of_dotnet_trace(braid, side_by_side, scratch):
    kernel, foreign = side_by_side.kernel, side_by_side.foreign
    both, converted = scratch / "both.nettrace", scratch / "foreign.nettrace.zst"
    braid.run("convert", foreign, "-o", converted)
    for file in (foreign, converted):
        assert "exactly" in braid.run("merge", file, kernel, "--same-host", "-o", both).stderr
        pauses = pauses_of(braid, both)
        assert [pause["pid"] for pause in pauses] == [side_by_side.pid] * side_by_side.gcs
        for pause in pauses:
            assert pause["causes_ns"]["gc_work"] > 0
            assert pause["causes_ns"]["unknown"] < pause["duration_ns"] / 2

    said = braid.run("merge", foreign, kernel, "-o", both).stderr
    assert "by wall clock, with an uncertainty of" in said
    (apart,) = [p for p in braid.info(both)["processes"] if p["host"] == foreign.name]
    assert apart["original_pid"] == 1


def test_another_process_of_the_same_local_pid_is_not_taken_for_it(braid, side_by_side, scratch):
    both = scratch / "both.nettrace"
    braid.run("merge", side_by_side.of_twin, side_by_side.foreign, "--same-host", "-o", both)
    pids = [pause["pid"] for pause in pauses_of(braid, both)]
    assert len(pids) == side_by_side.gcs and side_by_side.twin_pid not in pids


def test_recordings_of_one_boot_keep_their_times_and_pids(braid, recording, side_by_side, scratch):
    files, both = (recording[0], side_by_side.kernel), scratch / "both.nettrace"
    assert "exactly" in braid.run("merge", *files, "-o", both).stderr
    parts = sorted((happenings(braid, file) for file in files), key=lambda part: part[0][0])
    assert happenings(braid, both) == parts[0] + parts[1]


def test_samples_of_different_rates_keep_their_weights(braid, recording, workloads, scratch):
    workload = workloads.start("CpuSplit")
    recorder = braid.start_recording(
        "-p", workload.pid, "--profile", "cpu-sampling", "--frequency", 100
    )
    workload.run(seconds=0.3)
    files, both = (recording[0], recorder.stop()), scratch / "both.nettrace"

    def cpu_ns(trace):
        return braid.json_lines("report", trace)[0]["cpu"]["total_ns"]

    total = pytest.approx(sum(map(cpu_ns, files)), rel=0.002)
    braid.run("merge", *files, "-o", both)
    assert cpu_ns(both) == total
    assert "different rates" in braid.run("merge", *files, "--offset", "0s", "-o", both).stderr
    assert cpu_ns(both) == total


def test_merge_keeps_fields_that_it_does_not_know(braid, scratch):
    trace = ForeignTrace()
    trace.start_process(1, 5, "app")
    trace.event(2, 5, "Braid", 1, varuint(5, 1) + b"newer", name="Switch")
    file, both = trace.write(scratch / "app.nettrace"), scratch / "both.nettrace"
    braid.run("merge", file, file, "-o", both)
    for process in braid.info(both)["processes"]:
        assert varuint(process["pid"], 1) + b"newer" in both.read_bytes()
    assert both.read_bytes().count(b"newer") == 2


def test_merge_reconciles_pids_tick_rates_and_pointer_sizes(braid, scratch, traceevent):
    files = []
    for name, size, rate, second in (("old", 4, 10**7, 1), ("new", 8, 10**9, 0)):
        trace = ForeignTrace(pointer_size=size, ticks_per_second=rate, second=second)
        trace.start_process(1, 5, name)
        trace.sample(2, 5)
        handle = (0x1234).to_bytes(size, "little")
        trace.event(3, 5, CLR, 31, handle + struct.pack("<H", 7))  # DestroyGCHandle
        files.append(trace.write(scratch / f"{name}.nettrace"))
    both = scratch / "both.nettrace"
    braid.run("merge", *files, "-o", both)
    samples = braid.events(both, event="cpu")
    assert [(e["offset_ns"], e["stack"][0]["name"], e["host"]) for e in samples] == [
        (2_000_000, "in_new", "new.nettrace"),
        (1_002_000_000, "in_old", "old.nettrace"),
    ]
    assert [p["original_pid"] for p in braid.info(both)["processes"]] == [5, 5]
    seen = traceevent.read(both, select=["DestoryGCHandle", "DestroyGCHandle"])
    assert sorted(p["name"] for p in seen["processes"] if p["pid"]) == ["new", "old"]
    first, second = (event["fields"] for event in seen["selected"])
    assert first == second and first["HandleID"] == 0x1234

    braid.run("merge", *files, "--offset", "-500ms", "-o", both)
    assert [e["offset_ns"] for e in braid.events(both, event="cpu")] == [2_000_000, 502_000_000]


def test_traceevent_sees_losses_cut_stacks_and_reused_pids(braid, scratch, traceevent):
    trace = ForeignTrace()
    trace.start_process(1, 5, "first")
    trace.sample(2, 5, stack=(0x1010, 1), lost=7)
    trace.event(3, 5, SYSTEM, 2)
    trace.start_process(4, 5, "second")
    trace.sample(5, 5)
    ours = scratch / "ours.nettrace"
    braid.run("convert", trace.write(scratch / "foreign.nettrace"), "-o", ours)
    seen = traceevent.read(ours)
    assert seen["lost"] == braid.info(ours)["lost"] == 7
    assert [stack["frames"] for stack in seen["cpu_stacks"]] == [
        ["first!in_first", "[cut]![cut]"],
        ["second!in_second"],
    ]


def test_cut_files_are_repaired(braid, recording, side_by_side, scratch, traceevent):
    trace, _ = recording
    compressed = scratch / "t.nettrace.zst"
    braid.run("convert", trace, "-o", compressed, "--segment-duration", "100ms")
    repaired = []
    for whole in (trace, compressed, side_by_side.foreign):
        cut, output = scratch / "cut", scratch / f"repaired{len(repaired)}.nettrace"
        cut.write_bytes(whole.read_bytes()[: whole.stat().st_size * 3 // 4])
        said = braid.run("convert", cut, "-o", output, code=3).stderr
        assert "cut short" in said and "offset" in said and "saved" in said
        assert braid.info(output)["complete"]
        saved, all_times = ({e[0] for e in happenings(braid, file)} for file in (output, whole))
        assert saved and saved <= all_times
        repaired.append(output)
    assert all(result["events"] for result in traceevent.read_all(repaired))


def test_bombs_are_refused_by_a_stated_limit_under_a_memory_cap(braid, scratch):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (256 << 20, 256 << 20))

    def packed(data):
        return subprocess.check_output(["zstd", "-c"], input=bytes(data))

    header = packed(ForeignTrace().data)
    count = 2_000_000
    stacks = (block(5, struct.pack("<II", n * count + 1, count) + bytes(4 * count)) for n in (0, 1))
    for bomb in (packed(block(99, bytes(0xFFFFFF))) * 60_000, packed(b"".join(stacks))):
        (scratch / "bomb").write_bytes(header + bomb)
        assert "limit" in braid.run("info", scratch / "bomb", code=1, preexec_fn=cap).stderr
    assert "limit is once" in braid.run("info", "-", input=packed(header), code=1).stderr
    wide = subprocess.check_output(["zstd", "--long=27"], input=bytes(ForeignTrace().data))
    assert "32 MiB; run zstd -d" in braid.run("info", "-", input=wide, code=1).stderr


def test_an_input_is_never_overwritten(braid, recording):
    trace, _ = recording
    before = trace.read_bytes()
    for command in ("convert", "slice", "merge"):
        assert "input" in braid.run(command, trace, "-o", trace, code=2).stderr
    assert trace.read_bytes() == before


def test_the_installed_library_builds_its_example(processes, recording, scratch):
    prefix = scratch / "usr"
    processes.run(
        "make", "-s", "-C", paths.ROOT, "install-library", f"PREFIX={prefix}", timeout=600
    )
    env = {"PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig", "LD_LIBRARY_PATH": f"{prefix}/lib"}
    flags = processes.run("pkg-config", "--cflags", "--libs", "nettrace", env=env).stdout.split()
    source, program = prefix / "share/doc/braid/docs/examples/print_events.c", scratch / "print"
    processes.run("cc", "-std=c99", "-Wall", "-Werror", source, *flags, "-o", program)
    assert "libnettrace.so.0" in processes.run("ldd", program, env=env).stdout
    assert (
        "Workload!Workloads.CpuSplit.Seventy("
        in processes.run(program, recording[0], env=env).stdout
    )
    cut = recording[0].read_bytes()[:-999]
    assert "cut short" in processes.run(program, "-", input=cut, env=env, code=1).stderr
