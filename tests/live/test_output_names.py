"""A file holds what its name asks for, or the command says how to get that."""

import gzip
import json

import pytest

pytestmark = pytest.mark.mostly_waits
CHECKS = {
    "x.html": lambda data: (
        data.lower().startswith(b"<!doctype html") and b"CpuSplit.Seventy" in data
    ),
    "x.speedscope.json": lambda data: "Seventy" in str(json.loads(data)["shared"]["frames"]),
    "x.perfetto.json": lambda data: json.loads(data)["traceEvents"],
    "x.pb.gz": lambda data: b"CpuSplit.Seventy" in gzip.decompress(data),
    "x.folded": lambda data: data.startswith(b"dotnet-") and b"CpuSplit.Seventy" in data,
}


@pytest.fixture(scope="module")
def recorded(module_rig):
    """The directory of one recording for each name, and of x.nettrace."""
    workload = module_rig.workloads.start("CpuSplit", seconds=0.2)
    recorders = [
        module_rig.braid.start_recording("-p", workload.pid, output=module_rig.scratch / name)
        for name in [*CHECKS, "x.nettrace"]
    ]
    workload.run()
    for recorder in recorders:
        recorder.stop()
    module_rig.braid.run("gcdump", "-p", workload.pid, "-o", module_rig.scratch / "x.gcdump")
    return module_rig.scratch


@pytest.mark.parametrize("name", CHECKS)
def test_the_name_chooses_the_format(braid, scratch, recorded, name):
    assert CHECKS[name]((recorded / name).read_bytes())
    for command in ("convert", "slice", "merge"):
        braid.run(command, recorded / "x.nettrace", "-o", scratch / f"{command}.{name}")
        assert CHECKS[name]((scratch / f"{command}.{name}").read_bytes())


def test_a_page_of_a_cut_trace_says_so(braid, scratch, recorded):
    (scratch / "cut").write_bytes((recorded / "x.nettrace").read_bytes()[:-500])
    braid.run("convert", scratch / "cut", "-o", scratch / "cut.html", code=3)
    assert '"damaged":1' in (scratch / "cut.html").read_text()


@pytest.mark.parametrize(
    ("words", "how"),
    [
        ("record -o x.json -- true", ".speedscope.json"),
        ("record -o x.gcdump -- true", "braid gcdump"),
        ("record -o x.html.zst -- true", "through zstd"),
        ("record --rundown end -o x.folded -- true", "braid convert"),
        ("slice TRACE -o x.nettrace.gz", ".nettrace.zst"),
        ("merge TRACE -o x.svg", ".html"),
        ("convert TRACE -o x.folded.zst", "through zstd"),
        ("gcdump --cgroup EMPTY -o x.nettrace", "braid record"),
        ("gcdump --cgroup EMPTY -o x.gcdump.age", "zstd or age"),
        ("coredump --cgroup EMPTY -o x.gcdump", "braid gcdump"),
    ],
)
def test_a_name_that_cannot_be_honoured_is_refused(braid, cgroups, scratch, recorded, words, how):
    meanings = {"TRACE": recorded / "x.nettrace", "EMPTY": cgroups.create().path}
    assert how in braid.run(*(meanings.get(word, word) for word in words.split()), code=2).stderr
    assert not list(scratch.glob("x.*"))


def test_a_format_that_is_given_beats_the_name(braid, scratch, recorded):
    braid.run("convert", recorded / "x.nettrace", "--format", "speedscope", "-o", "x.json")
    assert CHECKS["x.speedscope.json"]((scratch / "x.json").read_bytes())


@pytest.mark.parametrize("command", ["info", "gc", "events", "convert", "slice", "merge"])
def test_a_heap_dump_is_told_from_a_trace(braid, recorded, command):
    output = ["-o", "out.nettrace"] if command in ("convert", "slice", "merge") else []
    told = braid.run(command, recorded / "x.gcdump", *output, code=1).stderr
    assert "a heap dump" in told
    assert "braid report" in told and "dotnet-gcdump report" in told
