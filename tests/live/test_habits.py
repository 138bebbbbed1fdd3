"""What users of dotnet-trace and its siblings type."""

import json

import pytest

from support import names

pytestmark = pytest.mark.mostly_waits


@pytest.mark.parametrize(
    ("words", "command"),
    [
        ("collect", "record"),
        ("trace collect", "record"),
        ("stack", "stacks"),
        ("stack report", "stacks"),
        ("dump", "coredump"),
        ("dump collect", "coredump"),
        ("counters monitor", "counters"),
        ("gcdump collect", "gcdump"),
        ("gcdump ps", "ps"),
    ],
)
def test_their_commands_are_ours(braid, words, command):
    own = braid.run(command, "--help").stdout
    assert braid.run(*words.split(), "--help").stdout == own
    assert braid.run("help", *words.split()).stdout == own
    complaint = braid.run(*words.split(), "--wrong", code=2).stderr
    assert f"unknown option '--wrong'; see `braid {command} --help`" in complaint


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ("counters collect", "braid counters TARGET --json"),
        ("dump analyze", "dotnet-dump analyze"),
        ("gcdump report", "braid gcdump TARGET"),
        ("record -o a.nettrace --format speedscope -- true", "`braid convert` it"),
        ("report a.nettrace topN", "--by cpu"),
        ("record --format svg -- true", "none of nettrace"),
    ],
)
def test_what_we_do_otherwise_is_pointed_to(braid, words, advice):
    assert advice in braid.run(*words.split(), code=2).stderr


def test_every_profile_is_listed_and_described(braid):
    known = braid.run("record", "--profile", "?", code=2).stderr.partition("there are ")[2]
    lines = braid.run("list-profiles").stdout.splitlines()
    described = [a for a, b in zip(lines, lines[1:], strict=False) if a[0] != " " and b[4:].strip()]
    assert [line.split()[0] for line in described] == known.strip().split(", ")
    assert "cpu-sampling (default)" in lines


def test_a_format_alone_names_the_output(braid, workloads, scratch):
    burn = workloads.native("burn", 100)
    arguments = [*names.SAMPLING, "-p", burn.pid]
    exporting = braid.start("collect", *arguments, "--format", "Speedscope")
    recorder = braid.start_recording(*arguments, output=scratch / "app.nettrace")
    burn.run()
    exporting.stop()
    (export,) = scratch.glob("burn_*.speedscope.json")
    frames = json.loads(export.read_text())["shared"]["frames"]
    assert "burn!main" in [frame["name"] for frame in frames]

    braid.run("convert", recorder.stop(), "--format", "Chromium")
    events = json.loads((scratch / "app.perfetto.json").read_text())["traceEvents"]
    assert any("main" in event.get("name", "") for event in events)


def test_waithandle_gets_its_level_and_enums_their_names(braid, workloads):
    workload = workloads.start("Handoff")
    recorder = braid.start_recording("--clrevents", "waithandle+gc", "-p", workload.pid)
    workload.run()
    workload.run("Gcs", count=1)
    trace = recorder.stop()
    assert braid.events(trace, "--event", "WaitHandleWait/Start")
    assert "Reason=Induced Type=NonConcurrentGC" in braid.run("events", trace).stdout
    assert 1 in [e["fields"]["Reason"] for e in braid.events(trace, "--event", "GC/Start")]

    quiet = ["--clrevents", "waithandle", "--clreventlevel", "4", "--duration", "1ms"]
    told = braid.run("record", *quiet, "-o", trace, "-p", workload.pid).stderr
    assert "waithandle sends nothing below" in told
