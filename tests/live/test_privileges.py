"""With less allowed, braid records less, and says once what is missing. And `braid doctor`."""

import json

import pytest

from support import kernel, privileges
from support.isolation import as_user, namespaces
from support.kernel import Timeline, without

pytestmark = pytest.mark.mostly_waits

NO_KERNEL = ("bpf", "perf_event_open")
RESTRICTIONS = {
    "no bpf": (lambda: without("bpf"), "scheduling comes from perf", "CAP_BPF", {"cswitch", "cpu"}),
    "no btf": (
        kernel.without_btf,
        "scheduling comes from perf",
        "CONFIG_DEBUG_INFO_BTF",
        {"cswitch", "cpu"},
    ),
    "no perf": (lambda: without("perf_event_open"), "no CPU samples", "CAP_PERFMON", {"cswitch"}),
    "neither": (lambda: without(*NO_KERNEL), "no CPU samples or scheduling", "CAP_PERFMON", set()),
    "ordinary user": (as_user, "no CPU samples or scheduling", "run as root", set()),
}


@pytest.mark.parametrize("restriction", RESTRICTIONS)
def test_one_line_says_what_is_missing(braid, workloads, restriction):
    wrap, effect, remedy, kernel_events = RESTRICTIONS[restriction]
    workload = workloads.start("Gcs", count=2, wrap=as_user())
    recorder = braid.start_recording("-p", workload.pid, wrap=wrap())
    counted = workload.run()["gcs"]
    workload.run("CpuSplit", seconds=0.05)
    timeline = Timeline(braid, recorder.stop())

    warnings = [line for line in recorder.stderr.splitlines() if "warning" in line]
    (warning,) = [line for line in warnings if " lost by " not in line]
    assert effect in warning
    assert remedy in warning
    assert len(timeline.of("GC/Start")) >= counted
    assert {name for name in ("cswitch", "cpu") if timeline.of(name)} == kernel_events
    assert timeline.of("ThreadName", pid=workload.pid, Name=".NET Finalizer")
    if "cpu" in kernel_events:
        assert any("libcoreclr" in e["FileName"] for e in timeline.of("ProcessMapping"))
    workload.quit()


def in_order_of_birth(braid, trace) -> list[dict]:
    """Pids wrap around, so their order will not do."""
    return sorted(braid.info(trace)["processes"], key=lambda process: process["start_ns"])


def test_proc_alone_shows_a_launched_command_and_its_children(braid):
    trace = braid.record("--", "sh", "-c", "sleep 0.6; exit", wrap=without(*NO_KERNEL))
    assert sorted(p["command_line"] for p in Timeline(braid, trace).processes) == [
        "sh -c sleep 0.6; exit",
        "sleep 0.6",
    ]


def test_an_ordinary_user_sees_each_process_of_a_launched_command(braid):
    # The command's end races with the reading of its events, so one run shows little.
    for _ in range(10):
        trace = braid.record("--", "sh", "-c", "/bin/true; /bin/false; exit 0", wrap=as_user())
        assert [p["name"] for p in in_order_of_birth(braid, trace)] == ["sh", "true", "false"]


def test_too_few_descriptors_never_pass_in_silence(braid, workloads):
    workload = workloads.native("burn", 1)
    for limit in (10, 20, 30, 45, 60):
        options = ["-p", workload.pid, "--duration", "20ms", "--profile", "sched,cpu-sampling"]
        output = workload.tmpdir / f"{limit}.nettrace"
        run = braid.run(
            "record", "-o", output, *options, wrap=["prlimit", f"--nofile={limit}"], code=None
        )
        assert run.returncode in (0, 1), run.describe()
        if "Too many open files" not in run.stderr:
            assert run.returncode == 0, run.describe()
            assert braid.info(output)["configurations"][0]["settings"]["scheduling"] == "full"
    workload.quit()


def test_doctor_finds_what_root_has(braid):
    report = json.loads(braid.run("doctor", "--json").stdout)
    for name in ("proc", "perf", "btf", "bpf", "tracefs", "kernel_symbols", "cgroups"):
        assert report["checks"][name] == {"available": True}
    for name in ("wait_stacks", "mapped_files"):
        assert report["checks"][name] == {"available": True}
    assert report["cgroup_version"] in (1, 2)


def test_doctor_gives_a_remedy_for_each_thing_that_is_denied(braid):
    denied = without("bpf", "perf_event_open", "io_uring_setup")
    checks = json.loads(braid.run("doctor", "--json", wrap=denied).stdout)["checks"]
    for name in ("bpf", "perf", "io_uring"):
        assert not checks[name]["available"]
        assert "not permitted" in checks[name]["cause"]
        assert "seccomp" in checks[name]["remedy"]
    assert "remedy:  run as root" in braid.run("doctor", wrap=as_user()).stdout
    braid.run("doctor", "now", code=2)


def test_doctor_and_a_warning_name_what_upgraded_binaries_need(braid):
    wrap = privileges.only(privileges.of_the_unit() - {"SYS_ADMIN", "CHECKPOINT_RESTORE"})
    checks = json.loads(braid.run("doctor", "--json", wrap=wrap).stdout)["checks"]
    assert "CAP_CHECKPOINT_RESTORE" in checks["mapped_files"]["remedy"]
    # Where that leaves perf working; else the one line is about perf.
    wanted = "CAP_CHECKPOINT_RESTORE" if checks["perf"]["available"] else "CAP_SYS_ADMIN"
    run = braid.run("record", "-o", "trace", "--profile", "cpu-sampling", "--", "true", wrap=wrap)
    assert wanted in run.stderr


def test_doctor_knows_that_root_in_a_user_namespace_is_not_root(braid):
    checks = json.loads(braid.run("doctor", "--json", wrap=namespaces(user=True)).stdout)["checks"]
    assert "user namespace" in checks["bpf"]["remedy"]
