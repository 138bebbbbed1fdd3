"""Titles, and the files and lines that portable PDBs give."""

import shutil
import urllib.request
from pathlib import Path

import pytest

from support import names, paths
from support.isolation import container

pytestmark = pytest.mark.mostly_waits

SEVENTY = "Workloads.CpuSplit.Seventy"


def place_of(file: str, text: str) -> str:
    lines = (paths.ROOT / "tests/workloads" / file).read_text().splitlines()
    (number,) = [number for number, line in enumerate(lines, 1) if text in line]
    return f"{Path(file).name}:{number}"


def sources(braid, trace, *options, measure="cpu") -> dict[str, str | None]:
    methods = names.report(braid, trace, *options)[measure]["methods"]
    return {method["title"]: method.get("source") for method in methods}


def start_copy(workloads, scratch, runtime=10, **options):
    """The workload, and the directory of its own files."""
    directory = shutil.copytree(paths.artifact("workload"), scratch / "app")
    command = [paths.dotnet(runtime), directory / "Workload.dll", "--controlled", "CpuSplit"]
    return workloads.start_program(*command, "seconds=0.1", **options), directory


@pytest.mark.parametrize(
    ("runtime", "rundown", "compiled"),
    [(6, "start", True), (8, "end", True), (10, "start", False), (10, "end", False)],
)
def test_a_line_travels_in_the_trace(braid, workloads, scratch, runtime, rundown, compiled):
    workload, directory = start_copy(workloads, scratch, runtime)
    if compiled:
        workload.run()
    recorder = braid.start_recording(*names.SAMPLING, "--rundown", rundown, "-p", workload.pid)
    workload.run()
    trace = recorder.stop()
    shutil.rmtree(directory)

    braid.run("merge", trace, "-o", scratch / "merged.nettrace")
    place = place_of("CpuSplit.cs", "ulong Seventy(")
    for file in (trace, scratch / "merged.nettrace"):
        assert sources(braid, file)[SEVENTY] == place
    text = braid.run("report", trace).stdout
    assert text.startswith(f"Workload (pid {workload.pid})")
    assert f"{SEVENTY}  {place}" in text


def test_the_pdb_of_another_build_gives_no_line(braid, workloads, scratch):
    workload, directory = start_copy(workloads, scratch)
    pdb = bytearray((directory / "Workload.pdb").read_bytes())
    stream = pdb.index(b"#Pdb") - 8
    pdb[int.from_bytes(pdb[stream : stream + 4], "little")] ^= 1
    (directory / "Workload.pdb").write_bytes(pdb)
    recorder = braid.start_recording(*names.SAMPLING, "-p", workload.pid)
    workload.run()
    assert sources(braid, recorder.stop())[SEVENTY] is None


def test_an_embedded_pdb_is_read_inside_a_container(braid, workloads):
    assert not list(paths.artifact("web").glob("*.pdb"))
    web = workloads.web(wrap=container())
    recorder = braid.start_recording(*names.SAMPLING, "-p", web.pid)
    urllib.request.urlopen(web.ready["url"] + "/slow?sleep=0&spin=100").close()
    found = sources(braid, recorder.stop())
    assert found["Program.Main.lambda#4"] == place_of("web/Program.cs", "Thread.Sleep(sleep)")


def test_the_runtimes_own_trace_gets_lines_from_symbols(braid, workloads, scratch):
    trace = scratch / "own.nettrace"
    env = {
        "DOTNET_EnableEventPipe": 1,
        "DOTNET_EventPipeOutputPath": trace,
        "DOTNET_EventPipeConfig": "Microsoft-DotNETCore-SampleProfiler:0:4",
    }
    workload = workloads.start("CpuSplit", seconds=0.1, env=env)
    workload.run()
    workload.quit()
    method = "Workloads.CpuSplit.Run"
    assert sources(braid, trace, measure="managed")[method] is None
    found = sources(braid, trace, "--symbols", paths.artifact("workload"), measure="managed")
    assert found[method] == place_of("CpuSplit.cs", "ulong state = 1")
