"""Requests in reports, exports, the page and the agent."""

import json

import pytest
import yaml

from support.agent import Agent, rule
from support.browser import Browser
from support.page import click, nodes, text_of
from support.pauses import favoured
from support.store import Store


@pytest.fixture(scope="module")
def trace(module_rig):
    service = Store(module_rig, backend=Store(module_rig), wrap=favoured(module_rig).wrap)
    paths = ("/compute/150", "/allocate/300000", "/throw/20", "/mixed", "/timer/500", "/empty")
    service.get("/mixed")
    service.get("/compute/1")
    presets = ("--profile", "requests,allocations,exceptions")
    recorder = module_rig.braid.start_recording("-p", service.pid, *presets)
    for path in paths:
        service.get(path)
    return recorder.stop()


def test_a_route_selects_samples_allocations_and_exceptions(braid, trace):
    def report(route: str) -> dict:
        return json.loads(braid.run("report", trace, "--json", "--route", route).stdout)

    compute, allocate, throw = map(report, ("/compute/*", "GET /allocate/{id}", "/throw/*"))
    assert compute["cpu"]["total_ns"] == pytest.approx(150e6, rel=0.2)
    assert compute["requests"]["count"] == 1
    assert allocate["allocations"]["total_bytes"] > 10e6 > compute["allocations"]["total_bytes"]
    assert (throw["exceptions"]["total_count"], compute["exceptions"]["total_count"]) == (20, 0)
    assert "GET /mixed: 1 request, p50" in braid.run("report", trace).stdout


def test_pprof_selects_by_route(rig, trace):
    profile = rig.scratch / "cpu.pb.gz"
    rig.braid.run("convert", trace, "--format", "pprof", "-o", profile)
    env = {"HOME": rig.scratch, "GOCACHE": rig.scratch / "go"}
    command = [
        "go",
        "tool",
        "pprof",
        "-top",
        "-sample_index=cpu",
        "-tagfocus=route=/compute/",
        profile,
    ]
    top = rig.processes.run(*command, env=env).stdout
    assert "Prices.Compute" in top and "Prices.Allocate" not in top


def test_perfetto_gets_a_span_for_each_with_its_causes_in_it(rig, trace):
    output = rig.scratch / "timeline.json"
    rig.braid.run("convert", trace, "--format", "perfetto", "-o", output)
    events = [
        e for e in json.loads(output.read_text())["traceEvents"] if e.get("cat") == "requests"
    ]
    (mixed,) = [e for e in events if (e["ph"], e["name"]) == ("b", "GET /mixed")]
    own = [event for event in events if event["id2"] == mixed["id2"]]
    assert [event["ts"] for event in own] == sorted(event["ts"] for event in own)
    pairs = zip(own[1:-1:2], own[2:-1:2], strict=True)
    long = [begin["name"] for begin, end in pairs if end["ts"] - begin["ts"] > 50_000]
    assert long == ["await", "http", "blocked"]


def test_a_click_in_the_page_s_scatter_opens_that_request(rig, trace):
    path = rig.scratch / "page.html"
    rig.braid.run("report", trace, "--html", path)
    page = Browser(rig)
    page.open(path.as_uri())
    assert page.evaluate(f"{nodes('circle.request')}.length") == 6
    click(
        page,
        f"{nodes('circle.request')}.sort((a, b) => a.cy.baseVal.value - b.cy.baseVal.value)[1]",
    )
    assert text_of(page, "#episode-sentence").startswith("GET /mixed ")
    assert "status 200" in text_of(page, "#episode-facts")
    for lane in ("What it finished with", "computing", "awaiting", "in outgoing calls", "blocked"):
        assert lane in text_of(page, "#lanes")
    assert "Store.Timers.Nap was sleeping" in text_of(page, "#culprits")


def test_the_agent_follows_requests_only_once_it_is_told_to(rig):
    group = rig.cgroups.create()
    service = Store(rig, wrap=group.wrap, arguments=["--threads", "8"])
    agent = Agent(rig, group)
    agent.wait_for_processes(1)
    service.get("/sleep/1")
    assert "braid_request" not in agent.request("/metrics").body.decode()
    assert not rig.braid.events(agent.snapshot(), provider="Microsoft.AspNetCore.Hosting")

    def count(route: str) -> float:
        name = "braid_request_seconds_count"
        return sum(
            value
            for each, labels, value in agent.metrics()
            if (each, labels.get("route")) == (name, route)
        )

    slow = {"longer_than": "100ms", "route": "/sleep/*"}
    rules = [
        rule(
            "asleep",
            {"slow_request": slow | {"verdict": "blocked"}},
            {"enable": {"profile": "requests", "for": "1m"}},
        ),
        rule("saved", {"slow_request": slow | {"longer_than": "200ms"}}, "snapshot"),
        rule("busy", {"slow_request": slow | {"verdict": "cpu"}}, "snapshot"),
    ]
    agent.config["requests"] = {"max_routes": 3}
    agent.reload(*rules)
    agent.wait(lambda: service.get("/empty") or count("/empty"), "the first request")
    service.get("/timer/150")
    service.call("/sleep/150", 2)
    for path in ("/compute/1", "/served", "/headers"):
        service.get(path)
    agent.wait(lambda: count("[other]") == 3, "the rest")
    assert (count("/sleep/{id}"), count("/timer/{id}")) == (2, 1)
    assert agent.metric("braid_request_seconds_bucket", route="/sleep/{id}", le="0.1") == 0
    blocked = agent.metric(
        "braid_request_cause_seconds_total", route="/sleep/{id}", cause="blocked"
    )
    assert blocked == pytest.approx(0.3, rel=0.1)
    assert [agent.fired(each["name"]) for each in rules] == [1, 0, 0]

    service.get("/timer/70")
    service.get("/sleep/250")
    snapshot, summary = agent.wait_for_artifact("saved")
    assert summary["cause"]["explanation"].startswith("GET /sleep/250 ")
    assert summary["cause"]["request"]["verdict"] == "blocked"
    text = rig.braid.run("requests", snapshot, "--route", "/timer/*").stdout.splitlines()
    assert [line.split("% ")[1] for line in text[1:3]] == ["awaiting", "awaiting a timer in Linger"]
    config = rig.scratch / "replayed.yaml"
    config.write_text(yaml.safe_dump({"targets": {"all": True}, "rules": rules[1:]}))
    firing, *_ = rig.braid.json_lines("agent", "-c", config, "--replay", snapshot)
    assert firing["cause"]["request"]["path"] == "/sleep/250"
