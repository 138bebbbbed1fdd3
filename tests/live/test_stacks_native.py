"""Stacks of native code, which has no frame pointers."""

import shutil
import signal

import pytest

from support import paths, stacks, unwinders
from support.isolation import WITHOUT_BPF, after, container
from support.measure import cpu_seconds

SHAPES = {
    "deep": ("deep 0.15 400", ["shape_leaf", *["shape_deep"] * 400, "main"]),
    "thread": ("thread 0.15 400", ["shape_leaf", *["shape_deep"] * 400, "shape_thread"]),
    "huge frame": ("huge 0.15", ["shape_leaf", "shape_huge", "main"]),
    "signal": ("signal 0.15", ["shape_leaf", "shape_handler", "shape_signal", "main"]),
    "signal stack": ("alternate 0.15", ["shape_leaf", "shape_handler", "shape_signal", "main"]),
    "fork": ("fork 0.15", ["shape_leaf", "shape_fork", "main"]),
}


def own_names(event):
    return [name for name in stacks.names(event) if name.startswith(("shape_", "main"))]


def leaf_samples(braid, trace):
    found = [s for s in stacks.samples(braid, trace) if "shape_leaf" in stacks.names(s)]
    assert found
    return found


def sample_command(braid, *command, **options):
    return braid.record("--profile", "cpu-sampling", "--", *command, **options)


@pytest.mark.parametrize("shape", SHAPES)
def test_every_caller_is_found_from_the_vdso_to_the_root(braid, shape):
    arguments, callers = SHAPES[shape]
    trace = sample_command(braid, paths.native("stack_shapes"), *arguments.split())
    samples = leaf_samples(braid, trace)
    right = [s for s in samples if stacks.is_whole(s) and own_names(s) == callers]
    assert len(right) >= 0.99 * len(samples), stacks.cut_at(samples)
    assert any("vdso" in stacks.user_frames(s)[0]["module"] for s in right)


def test_a_stack_beyond_the_limits_is_marked_as_cut(braid):
    trace = sample_command(braid, paths.native("stack_shapes"), "deep", "0.1", "5000")
    for sample in leaf_samples(braid, trace):
        assert not stacks.is_whole(sample)
        assert set(own_names(sample)[1:]) == {"shape_deep"}


def test_without_bpf_perf_gives_whole_stacks(braid):
    program = paths.native("stack_shapes")
    trace = sample_command(braid, program, "deep", "0.2", "150", wrap=WITHOUT_BPF)
    for sample in leaf_samples(braid, trace):
        assert stacks.is_whole(sample)
        assert own_names(sample) == ["shape_leaf", *["shape_deep"] * 150, "main"]


@pytest.mark.parametrize("wrap", [(), WITHOUT_BPF], ids=["bpf", "perf"])
def test_one_process_is_spread_over_two_unwinders(rig, wrap):
    unwinders.check_one_process_on_both_cpus(rig, wrap=wrap)


@pytest.mark.parametrize("command", [stacks.PYTHON, stacks.xz_command()], ids=["python3", "xz"])
def test_debians_programs_reach_their_root(braid, workloads, command):
    program = workloads.start_program(*command)
    recorder = braid.start_recording("--profile", "cpu-sampling", "-p", program.pid)
    stacks.let_run(program.pid, 1)
    samples = stacks.samples(braid, recorder.stop())
    assert len(samples) > 800
    assert stacks.whole_share(samples) >= 0.99, stacks.cut_at(samples)
    assert 1 <= len(stacks.roots(samples)) <= 3


def test_programs_that_live_a_millisecond_reach_their_root(braid):
    loop = "for i in $(seq 300); do /usr/bin/sort /etc/passwd >/dev/null; done"
    samples = stacks.samples(braid, sample_command(braid, "sh", "-c", loop))
    assert len({sample["pid"] for sample in samples}) > 50
    assert stacks.whole_share(samples) >= 0.99, stacks.cut_at(samples)


def test_threads_reach_their_root_from_their_first_instruction(braid):
    trace = sample_command(braid, paths.native("stack_shapes"), "many-threads", "0", "8000")
    samples = stacks.samples(braid, trace)
    assert len({sample["tid"] for sample in samples}) > 20
    assert stacks.whole_share(samples) >= 0.99, stacks.cut_at(samples)


@pytest.mark.parametrize(
    ("linking", "shape"),
    [("static", "deep"), ("static", "thread")]
    + [("shared", shape) for shape in ("thread", "signal", "signal stack", "fork")],
)
def test_a_musl_program_needs_no_unwind_tables(braid, linking, shape):
    arguments, callers = SHAPES[shape]
    program = paths.artifact("musl") / f"stack_shapes.{linking}"
    samples = leaf_samples(braid, sample_command(braid, program, *arguments.split()))
    right = [s for s in samples if stacks.is_whole(s) and own_names(s) == callers]
    assert len(right) >= 0.99 * len(samples), stacks.cut_at(samples)


def test_musls_threads_reach_their_root_while_they_exit(braid):
    program = paths.artifact("musl") / "stack_shapes.shared"
    trace = sample_command(braid, program, "many-threads", "0", "20000")
    exiting = [s for s in stacks.samples(braid, trace) if "pthread_exit" in stacks.names(s)]
    assert exiting
    # The thread that joins one may unmap its stack before the kernel is done with it.
    assert stacks.whole_share(exiting) >= 0.9, stacks.cut_at(exiting)
    # Above it are only the function that runs a thread, and the clone that has called that.
    whole = map(stacks.names, filter(stacks.is_whole, exiting))
    assert {names[::-1].index("pthread_exit") for names in whole} == {2}


def test_a_container_that_has_ended_still_gives_stacks_and_names(braid):
    copy = after(f"cp {paths.native('stack_shapes')} /tmp/hidden; sleep 0.1")
    loop = "for i in $(seq 40); do /tmp/hidden deep 0.003 3; done"
    trace = sample_command(braid, *container(), *copy, "sh", "-c", loop)
    samples = leaf_samples(braid, trace)
    assert len({sample["pid"] for sample in samples}) >= 30
    assert stacks.whole_share(samples) >= 0.99, stacks.cut_at(samples)


def test_a_program_that_was_replaced_is_read_as_it_runs(braid, workloads, scratch):
    path = shutil.copy(paths.native("stack_shapes"), scratch / "program")
    program = workloads.start_program(path, "deep", "100", "3")
    path.unlink()
    shutil.copy(paths.native("spin"), path)
    recorder = braid.start_recording("--profile", "cpu-sampling", "-p", program.pid)
    stacks.let_run(program.pid, 0.1)
    for sample in leaf_samples(braid, recorder.stop()):
        assert stacks.is_whole(sample)
        assert own_names(sample) == ["shape_leaf", *["shape_deep"] * 3, "main"]


def test_a_stalled_collector_cuts_stacks_and_then_counts_what_it_loses(braid, workloads):
    program = workloads.native("stack_shapes", "deep", "100", "100")
    program.signal(signal.SIGSTOP)
    recorder = braid.start_recording(
        "--profile", "cpu-sampling", "--ring-size", "64KiB", "-p", program.pid
    )
    recorder.signal(signal.SIGSTOP)
    before = cpu_seconds(program.pid)
    program.signal(signal.SIGCONT)
    stacks.let_run(program.pid, 0.6)
    program.signal(signal.SIGSTOP)
    recorder.signal(signal.SIGCONT)
    trace = recorder.stop()
    samples, lost = stacks.samples(braid, trace), braid.info(trace)["lost"]
    assert lost > 0
    assert not any(map(stacks.is_whole, samples))
    assert len(samples) + lost == pytest.approx((cpu_seconds(program.pid) - before) * 999, rel=0.1)


@pytest.mark.parametrize(("min_wait", "naps"), [("10ms", {"long"}), ("0", {"long", "short"})])
def test_waits_from_min_wait_up_have_their_stack(braid, min_wait, naps):
    program = [paths.native("stack_shapes"), "naps", "0", "20"]
    trace = braid.record("--profile", "thread-time", "--min-wait", min_wait, "--", *program)
    switches = braid.events(trace, provider="Universal.Events", event="cswitch")
    assert len(switches) >= 30
    for nap in naps:
        callers = [f"shape_{nap}_nap", "shape_naps", "main"]
        found = [s for s in switches if own_names(s) == callers and stacks.is_whole(s)]
        assert len(found) >= 15
        assert all("schedule" in switch["stack"][0]["name"] for switch in found)
    for switch in switches:
        waited_ns = switch["fields"]["Value"]
        if waited_ns:
            assert bool(switch["stack"]) == (min_wait == "0" or waited_ns >= 10_000_000)
