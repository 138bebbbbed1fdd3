"""Wrappings, slices, merges and repairs, checked with zstd, age, dotnet-trace and TraceEvent."""

import collections
import resource
import struct
import subprocess
from pathlib import Path

import pytest
from support import paths
from support.foreign_trace import CLR, SYSTEM, ForeignTrace, block
from support.isolation import container
from support.process import wait_until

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
    """One run in a container, by dotnet-trace and by a kernel-only recording that has its twin."""
    traced, twin = (module_rig.workloads.start("Gcs", wrap=container(), live_mb=20) for _ in "ab")
    kernel = module_rig.braid.start_recording(
        "-p", twin.pid, "-p", traced.pid, "--profile", "sched"
    )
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
    traced.quit()
    tool.wait()
    return kernel.stop(), foreign, traced.pid, gcs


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
    _, foreign, _, _ = side_by_side
    named = [e for e in braid.events(foreign) if "Seventy" in str(e.get("stack"))]
    end = f"{named[-1]['offset_ns'] // 1000 + 1}us"
    part = scratch / "part.nettrace"
    braid.run("slice", "-", "--to", end, "-o", part, input=foreign.read_bytes())
    assert sum("Seventy" in str(e.get("stack")) for e in braid.events(part)) == len(named)
    selected = traceevent.read(part, select=["SampleProfiler"])["selected"]
    assert sum("Seventy" in str(e["stack"]) for e in selected) == len(named)


def test_a_kernel_recording_explains_the_pauses_of_dotnet_trace(braid, side_by_side, scratch):
    kernel, foreign, pid, gcs = side_by_side
    both = scratch / "both.nettrace"
    assert "exactly" in braid.run("merge", foreign, kernel, "--same-host", "-o", both).stderr
    pauses = [line for line in braid.json_lines("gc", both) if line["type"] == "pause"]
    assert [pause["pid"] for pause in pauses] == [pid] * gcs
    for pause in pauses:
        assert pause["causes_ns"]["gc_work"] > 0
        assert pause["causes_ns"]["unknown"] < pause["duration_ns"] / 2

    assert "wall clock" in braid.run("merge", foreign, kernel, "-o", both).stderr
    (apart,) = [p for p in braid.info(both)["processes"] if p["host"] == foreign.name]
    assert apart["original_pid"] == 1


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
    for whole in (trace, compressed, side_by_side[1]):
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
