"""Samples whose every caller is known, and names that the runtime knows too."""

import json

import pytest

from support import bridge, paths, rundown, shapes, stacks

on_each_runtime = pytest.mark.parametrize("runtime", [8, 10])


def record(rig, scenario: str, runtime: int, seconds: int):
    workload = rig.workloads.start(scenario, runtime=runtime, seconds=seconds)
    options = ["--profile", "cpu-sampling", "--frequency", 199, "--ring-size", "64MiB"]
    recorder = rig.braid.start_recording(*options, "-p", workload.pid)
    workload.run()
    return recorder.stop()


@on_each_runtime
def test_no_managed_caller_is_skipped_or_invented(rig, runtime):
    samples = stacks.samples(rig.braid, record(rig, "StackShapes", runtime, 2))
    print(f"{len(samples)} samples, {stacks.whole_share(samples):.2%} whole")
    print(stacks.cut_at(samples))
    shapes.check_shapes(samples)


@on_each_runtime
def test_a_replaced_method_shows_once_under_its_caller(rig, runtime):
    # Under emulation, it takes seconds to reach a loop's replacement and to compile it.
    shapes.check_loops(rig.braid, record(rig, "LongLoops", runtime, 8))


@on_each_runtime
def test_every_precompiled_method_is_named_as_in_the_rundown(rig, runtime):
    def start(env):
        workload = rig.workloads.start("Demo", runtime=runtime, seconds=0.01, env=env)
        workload.run()
        return workload

    methods, _ = rundown.check_names(rig.braid, rig.scratch, start)
    print(f"{len(methods)} methods")


def test_the_other_architecture_adds_names_from_debug_files(rig):
    trace = rig.scratch / "bare.nettrace"
    hiding = [
        "unshare",
        "--mount",
        "sh",
        "-c",
        'mount -t tmpfs none /usr/lib/debug; exec "$@"',
        "sh",
    ]
    record = [paths.BRAID, "record", "--profile", "cpu-sampling", "--frequency", 99, "-o", trace]
    rig.processes.run(*hiding, *record, "--", paths.native("stack_shapes"), "deep", 1)
    shared = bridge.new_path(".nettrace")
    shared.write_bytes(trace.read_bytes())

    def names_on_host(*options) -> set[str]:
        lines = bridge.call("braid", "events", "--json", *map(str, (shared, *options))).splitlines()
        return {f["name"] for line in lines for f in json.loads(line).get("stack") or []}

    assert {"shape_leaf", "__kernel_clock_gettime"} <= names_on_host()
    assert "__libc_start_call_main" not in names_on_host()
    debug = paths.artifact("arm64-root") / "usr/lib/debug"
    assert "__libc_start_call_main" in names_on_host("--symbols", debug)
