"""`braid coredump` against real runtimes, with dotnet-dump as the outside reader."""

import mmap
import os
import signal
import stat
import subprocess
from pathlib import Path

import pytest

from support import paths
from support.isolation import after, as_user, container, namespaces
from support.process import wait_until

MIB = 1 << 20
MARKER = "A MARKER THAT A MEMORY DUMP MUST HOLD".encode("utf-16-le")


def holds_marker(file: Path) -> bool:
    with open(file, "rb") as core, mmap.mmap(core.fileno(), 0, prot=mmap.PROT_READ) as data:
        assert data[:4] == b"\x7fELF" and data[16] == 4  # ET_CORE
        return data.find(MARKER) >= 0


def staged(workload) -> list[Path]:
    directories = [workload.tmpdir]
    if workload.ready["pid"] == 1:  # In a container, with a /tmp of its own.
        directories = [Path(f"/proc/{workload.pid}/root/tmp")]
    return [file for directory in directories for file in directory.glob("braid-dump-*")]


def test_dump_leaves_a_container_and_dotnet_dump_reads_it(braid, workloads, processes, scratch):
    workload = workloads.start("Heap", wrap=container() + as_user(), nodes=1234)
    file = scratch / "app.core"
    braid.run("coredump", "-p", workload.pid, "-o", file)
    assert not staged(workload)
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    commands = ["-c", "dumpheap -stat -type Workloads.HeapNode", "-c", "exit"]
    analysis = processes.run(*paths.tool("dotnet-dump"), "analyze", file, *commands).stdout
    assert any("1,234" in line and line.endswith("HeapNode") for line in analysis.splitlines())
    workload.quit()


@pytest.mark.parametrize(
    ("runtime", "kind", "has_heap"),
    [
        (6, "full", True),
        (8, "heap", True),
        (9, "Triage", False),
        (10, "mini", False),
        (11, "mini", False),
    ],
)
def test_each_type(braid, workloads, scratch, runtime, kind, has_heap):
    odd = scratch / "100%p odd"  # The runtime takes the path as a template.
    odd.mkdir()
    workload = workloads.start("Heap", runtime=runtime, ballast_mb=50)
    braid.run("coredump", "-p", workload.pid, "--type", kind, "--staging-dir", odd)
    (file,) = scratch.glob("dotnet_*.core")
    assert holds_marker(file) or not has_heap
    assert (file.stat().st_size > 50 * MIB) == has_heap
    assert not list(odd.iterdir())
    workload.quit()


def test_stalled_output_cannot_fill_the_targets_memory(braid, workloads, cgroups):
    group = cgroups.create("memory")
    workload = workloads.start("Heap", wrap=group.wrap + container(), ballast_mb=300)
    group.limit_memory(group.memory_used() + 150 * MIB)
    reader, writer = os.pipe()
    dumper = braid.start("coredump", "-p", workload.pid, "-o", "-", wait=False, stdout=writer)
    os.close(writer)
    with open(reader, "rb") as pipe:
        assert pipe.read(4) == b"\x7fELF"
        workload.run()  # It answers once the runtime has written everything.
        subprocess.run(["cat"], stdin=pipe, stdout=subprocess.DEVNULL, check=True)
    assert dumper.wait() == 1
    assert "fell behind" in dumper.stderr
    assert not staged(workload)
    workload.quit()


def test_interrupt_and_size_limit_leave_nothing(braid, workloads, scratch):
    workload = workloads.start("Heap", ballast_mb=100)
    file = scratch / "app.core"
    dumper = braid.start("coredump", "-p", workload.pid, "-o", file, wait=False)
    wait_until(lambda: staged(workload), "the dump to start")
    dumper.signal(signal.SIGINT)
    assert dumper.wait() == 1
    limited = braid.run("coredump", "-p", workload.pid, "-o", file, "--max-size", "1MiB", code=1)
    assert "passed 1" in limited.stderr
    assert not file.exists() and not staged(workload)
    workload.quit()


def test_staging_directory_is_resolved_inside_the_target(braid, workloads, scratch):
    hidden = scratch / "hidden"
    hidden.mkdir()
    read_only = namespaces(mount=True) + after(f"mount -t tmpfs -o ro tmpfs {hidden}")
    workload = workloads.start("Heap", wrap=read_only)
    arguments = ["coredump", "-p", workload.pid, "--type", "mini", "--staging-dir"]
    assert "Read-only" in braid.run(*arguments, hidden, code=1).stderr
    assert not list(hidden.iterdir())
    braid.run(*arguments, scratch)


def test_single_file_program_says_which_type_it_allows(braid, workloads):
    workload = workloads.small("single-file")
    assert "only the type full" in braid.run("coredump", "-p", workload.pid, code=1).stderr
