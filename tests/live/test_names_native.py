"""Names from ELF files, the kernel and perf maps, and what damage to them costs."""

import os
import random
import re
import shutil
import signal
import struct
from pathlib import Path

import pytest

from support import names, paths, stacks
from support.isolation import after, as_user, container, namespaces
from support.names import SAMPLING, hot_methods, tell
from support.process import wait_until

pytestmark = pytest.mark.mostly_waits

OWN_FUNCTIONS = {"shop::Cart::add", "shop::cart::total"}
LOOP = bytes.fromhex("48ffcf75fbc3")


def record(braid, workload, *lines) -> list[dict]:
    recorder = braid.start_recording(*SAMPLING, "-p", workload.pid)
    tell(workload, *lines)
    workload.quit()
    return hot_methods(braid, recorder.stop())


def named(methods) -> set[str]:
    return {method["name"] for method in methods if method["named"]}


def test_cplusplus_rust_and_the_kernel_have_names(braid, workloads):
    methods = record(braid, workloads.native("run_code"), "native")
    assert named(methods) >= OWN_FUNCTIONS
    kernel = [method for method in methods if method["module"] == "vmlinux"]
    listed = {line.split()[2] for line in Path("/proc/kallsyms").read_text().splitlines()}
    assert kernel
    assert {method["name"] for method in kernel} <= listed


def test_linker_stubs_agree_with_binutils(processes):
    program = paths.native("run_code")
    listing = processes.run("objdump", "--disassemble", "--file-offsets", program).stdout
    stubs = re.findall(r"^\w+ <(\w+@plt)> \(File Offset: (\w+)\):", listing, re.MULTILINE)
    assert len(stubs) > 5
    found = names.at_offsets([(int(offset, 16) + 1, program) for _, offset in stubs])
    assert [function and function[2] for function in found] == [f"!{name}" for name, _ in stubs]


def split_program(processes, scratch, build_id=True) -> tuple[Path, Path]:
    program, debug = scratch / "stripped", scratch / "stripped.debug"
    without = [] if build_id else ["--remove-section=.note.gnu.build-id"]
    processes.run("objcopy", "--only-keep-debug", paths.native("run_code"), debug)
    strip = ["--strip-all", f"--add-gnu-debuglink={debug}", *without]
    processes.run("objcopy", *strip, paths.native("run_code"), program)
    return program, debug


def start_in_container(workloads, program, debug, debug_place: str):
    """Only the container sees the two files where it puts them."""
    script = (
        f"exec 3<{program} 4<{debug}; mount -t tmpfs tmpfs /tmp;"
        "mount -t tmpfs tmpfs /usr/lib/debug;"
        f"cat <&3 >/tmp/app; chmod +x /tmp/app; mkdir -p $(dirname {debug_place});"
        f"cat <&4 >{debug_place}"
    )
    return workloads.start_program("/tmp/app", wrap=["unshare", "--mount", *after(script)])


@pytest.mark.parametrize("way", ["build id", "link", "link and checksum"])
def test_a_debug_file_is_found_in_the_process_root(braid, workloads, processes, scratch, way):
    program, debug = split_program(processes, scratch, build_id=way != "link and checksum")
    place = "/tmp/.debug/stripped.debug"
    if way == "build id":
        id = re.search(r"Build ID: (\w+)", processes.run("readelf", "-n", program).stdout)[1]
        place = f"/usr/lib/debug/.build-id/{id[:2]}/{id[2:]}.debug"
    workload = start_in_container(workloads, program, debug, place)
    assert named(record(braid, workload, "native")) >= OWN_FUNCTIONS


@pytest.mark.parametrize("beside", ["another build", "a FIFO"])
def test_without_its_debug_file_a_frame_shows_module_and_offset(
    braid, workloads, processes, scratch, beside
):
    program, debug = split_program(processes, scratch)
    debug.unlink()
    if beside == "a FIFO":
        os.mkfifo(debug)
    else:
        shutil.copy(paths.native("spin"), debug)
    methods = record(braid, workloads.start_program(program), "native")
    own = [m["name"] for m in methods if m["module"] == "stripped" and "@plt" not in m["name"]]
    assert own
    assert all(re.fullmatch(r"stripped\+0x[0-9a-f]+", name) for name in own)


def test_stripped_code_adds_up_by_function_and_is_named_later(braid, workloads, processes, scratch):
    program, debug = split_program(processes, scratch)
    later = scratch / "later"
    later.mkdir()
    debug = debug.rename(later / debug.name)
    workload = workloads.start_program(program)
    recorder = braid.start_recording(*SAMPLING, "-p", workload.pid)
    tell(workload, "native")
    trace, merged = recorder.stop(), scratch / "merged.nettrace"
    braid.run("merge", trace, "-o", merged)

    def totals(file, *options) -> dict[str, int]:
        methods = names.report(braid, file, *options)["cpu"]["methods"]
        return {m["name"]: m["total_ns"] for m in methods if m["module"] == "stripped"}

    listing = processes.run("objdump", "-dF", paths.native("run_code")).stdout
    offsets = re.findall(r"^\w+ <\S+> \(File Offset: (\w+)\):", listing, re.MULTILINE)
    found = names.at_offsets([(int(offset, 16), paths.native("run_code")) for offset in offsets])
    true_names = {f"stripped+{f[0]:#x}": f[2].removeprefix("!") for f in found if f}
    unnamed, with_names = totals(trace), totals(trace, "--symbols", later)
    assert not set(unnamed) & OWN_FUNCTIONS
    assert set(with_names) >= OWN_FUNCTIONS
    assert {true_names.get(name, name): ns for name, ns in unnamed.items()} == with_names
    assert totals(merged) == unnamed

    braid.run("convert", trace, "--symbols", later, "-o", scratch / "named.nettrace")
    assert totals(scratch / "named.nettrace") == with_names
    shutil.copy(paths.native("spin"), debug)
    assert "of another build" in braid.run("report", trace, "--symbols", later).stderr
    assert totals(trace, "--symbols", later) == unnamed
    assert "no directory" in braid.run("report", trace, "--symbols", debug, code=2).stderr


def damaged_copies(whole: bytes, loop_offset: int, broken_fields: list[int]) -> dict[str, bytes]:
    noise = random.Random(1)
    end = loop_offset + len(LOOP)
    copies = {
        "cut": whole[:end],
        "noisy": whole[:end] + noise.randbytes(len(whole) - end),
        "headless": bytes(64) + whole[64:],
    }
    for at in broken_fields:
        copies[f"field{at}"] = whole[:at] + b"\xff\xff\xff\x7f" + whole[at + 4 :]
    return copies


@pytest.mark.parametrize("kind", ["ELF", "PE"])
def test_a_damaged_file_costs_only_its_own_names(braid, workloads, scratch, kind):
    runtime = paths.dotnet().parent.glob("shared/Microsoft.NETCore.App/*/System.Linq.dll")
    source = paths.native("spin") if kind == "ELF" else next(runtime)
    whole = bytearray(source.read_bytes())
    functions = names.at_offsets([(at, source) for at in range(0, len(whole), len(whole) // 300)])
    start, _, name = next(f for f in functions if f and f[1] > 16 and "@plt" not in f[2])
    whole[start : start + len(LOOP)] = LOOP
    (pe_header,) = struct.unpack_from("<I", whole, 0x3C)
    fields = [0x20, 0x28, 0x3C] if kind == "ELF" else [0x3C, pe_header + 6, pe_header + 248]
    copies = damaged_copies(bytes(whole), start, fields) | {"intact": whole}
    for label, content in copies.items():
        (scratch / label).write_bytes(content)

    lines = [f"file {start} {scratch / label}" for label in copies]
    methods = record(braid, workloads.native("run_code"), *lines, "native")
    assert named(methods) >= OWN_FUNCTIONS | {name.partition("!")[2]}
    assert {"cut", "noisy", "headless"} <= {m["module"] for m in methods if not m["named"]}
    modules = {*copies, "System.Linq"}
    assert named(m for m in methods if m["module"] in modules) == {name.partition("!")[2]}


def test_a_growing_perf_map_is_read_inside_its_container(braid, workloads):
    workload = workloads.native("run_code", wrap=container())
    tell(workload, "generate early")
    lines = ["again", "generate JS:*add /app/cart.js:3:1", "generate py::last"]
    methods = named(record(braid, workload, *lines))
    assert methods >= {"early", "JS:*add /app/cart.js:3:1", "py::last"}


def test_code_that_replaces_named_code_gets_its_own_name(braid, workloads):
    workload = workloads.native("run_code", wrap=container())
    recorder = braid.start_recording(*SAMPLING, "-p", workload.pid)
    tell(workload, "generate first")
    wait_until(lambda: b"first" in recorder.path.read_bytes(), "the name to be written")
    tell(workload, "replace second", *["again"] * 4)
    assert named(hot_methods(braid, recorder.stop())) >= {"first", "second"}


@pytest.mark.parametrize("flaw", ["touch -d yesterday", "chown 1234"])
def test_the_perf_map_of_another_process_is_ignored(braid, workloads, processes, flaw):
    workload = workloads.native("run_code", wrap=container())
    tell(workload, "generate stale")
    processes.run(*flaw.split(), f"/proc/{workload.pid}/root/tmp/perf-1.map")
    methods = record(braid, workload, "again")
    assert any(method["name"].startswith("0x") for method in methods)
    assert "stale" not in named(methods)


@pytest.mark.parametrize(("owner", "trusted"), [(1234, True), (0, True), (4321, False)])
def test_the_owner_of_a_perf_map_counts_after_the_process_has_gone(
    braid, workloads, owner, trusted
):
    workload = workloads.native("run_code", wrap=container() + as_user(1234))
    tell(workload, "generate late")
    os.chown(f"/proc/{workload.pid}/root/tmp/perf-1.map", owner, -1)
    recorder = braid.start_recording(*SAMPLING, "-p", workload.pid)
    tell(workload, "native")
    wait_until(lambda: b"Cart" in recorder.path.read_bytes(), "the process to be known")
    recorder.signal(signal.SIGSTOP)
    tell(workload, "again")
    workload.quit()
    recorder.signal(signal.SIGCONT)
    methods = hot_methods(braid, recorder.stop())
    assert ("late" in named(methods)) == trusted
    assert trusted or any(method["name"].startswith("0x") for method in methods)


def test_a_real_runtime_is_named_by_its_perf_map_alone(braid, workloads):
    env = {"DOTNET_PerfMapEnabled": 3, "DOTNET_EnableDiagnostics_IPC": 0}
    workload = workloads.start("CpuSplit", seconds=0.2, env=env, wrap=container())
    recorder = braid.start_recording(*SAMPLING, "-p", workload.pid)
    workload.run()
    assert any("Seventy" in name for name in named(hot_methods(braid, recorder.stop())))


def test_node_is_unwound_and_named_by_its_perf_map(braid, workloads):
    script = (
        "function inner(x) { for (let i = 0; i < 1e5; i++) x = (x * 31 + i) | 0; return x }"
        "function outer() { for (let x = 1; ; ) x = inner(x) }"
        "require('fs').writeSync(1, 'ready {}\\n'); outer()"
    )
    options = ["--perf-basic-prof", "--interpreted-frames-native-stack", "--no-turbo-inlining"]
    options += ["--logfile=/dev/null", "--no-logfile-per-isolate"]
    node = workloads.start_program("node", *options, "-e", script, wrap=container())
    recorder = braid.start_recording(*SAMPLING, "-p", node.pid)
    stacks.let_run(node.pid, 0.5)
    samples = stacks.samples(braid, recorder.stop())
    assert stacks.whole_share(samples) >= 0.99, stacks.cut_at(samples)
    innermost = [" ".join(stacks.names(sample)[:2]) for sample in samples]
    assert sum(bool(re.search("inner .*outer ", pair)) for pair in innermost) > 0.9 * len(samples)


def test_a_reused_pid_has_nothing_of_its_earlier_owner(braid):
    # Without randomization, the two programs take the same addresses too.
    programs = [f"{paths.native('stack_shapes')} deep 0.05 3", paths.native("run_code")]
    turns = [f"echo 499 >/proc/sys/kernel/ns_last_pid; {p} <<END\nnative\nEND\n" for p in programs]
    command = ["setarch", "--addr-no-randomize", "sh", "-c", "".join(turns * 2)]
    trace = braid.record(*SAMPLING, "--", *command, wrap=namespaces(pid=True, mount=True))

    owners = [process for process in braid.info(trace)["processes"] if process["pid"] == 500]
    owners.sort(key=lambda process: process["start_ns"])
    assert [process["name"] for process in owners] == ["stack_shapes", "run_code"] * 2
    samples = stacks.samples(braid, trace, "-p", 500)
    assert stacks.whole_share(samples) >= 0.99, stacks.cut_at(samples)
    for owner in owners:
        own = [s for s in samples if owner["start_ns"] <= s["time_ns"] <= owner["exit_ns"]]
        found = {name for sample in own for name in stacks.names(sample)}
        expected = {"shape_leaf"} if owner["name"] == "stack_shapes" else OWN_FUNCTIONS
        assert found & {"shape_leaf", *OWN_FUNCTIONS} == expected
    rows = [process for process in names.report(braid, trace)["processes"] if process["pid"] == 500]
    assert len(rows) == len(owners)
