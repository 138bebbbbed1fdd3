"""The agent's continuous profiles, as `go tool pprof` fetches and reads them."""

import base64
import gzip
import http.client
import re
import select
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support import diagnostics
from support.agent import TOKEN, Agent, rule
from support.pprof import Profile, pprof, scrape, url_of

pytestmark = pytest.mark.mostly_waits


@pytest.fixture(scope="module")
def node(module_rig):
    group = module_rig.cgroups.create()
    workloads = [
        module_rig.workloads.start("Profiled", runtime=runtime, wrap=group.wrap)
        for runtime in (8, 10)
    ]
    recorded = {"profile": ["allocations", "contention"], "frequency": 199}
    agent = Agent(module_rig, group, flight_recorder=recorded, budget="off")
    agent.wait_for_processes(2)
    yield agent, workloads
    agent.stop()


def scrape_until(agent, name: str, condition) -> Profile:
    return agent.wait(lambda: condition(found := scrape(agent, name)) and found, f"{name} to grow")


def by_identity(profile: Profile, value: str) -> Counter:
    """Alloy subtracts the last scrape's value of the same addresses and labels."""
    totals: Counter = Counter()
    for sample in profile.samples:
        totals[tuple(sample.addresses), tuple(sorted(sample.labels.items()))] += sample.values[
            value
        ]
    return totals


def test_cpu_time_has_its_methods_its_process_and_build_ids(node):
    agent, (idle, busy) = node
    sessions = diagnostics.session_threads(busy.pid)
    busy.go("CpuSplit", seconds=600)
    scrape_until(agent, "profile?seconds=1", lambda found: found.total("samples", "Seventy"))
    with ThreadPoolExecutor() as pool:
        both = [pool.submit(scrape, agent, "profile?seconds=2") for _ in range(2)]
        while not all(each.done() for each in both):
            assert diagnostics.session_threads(busy.pid) == sessions
            time.sleep(0.1)
    busy.stop()
    (library,) = set(re.findall(r"/\S+/libcoreclr.so", Path(f"/proc/{busy.pid}/maps").read_text()))
    notes = agent.rig.processes.run("readelf", "-n", library).stdout
    for profile in (each.result() for each in both):
        assert profile.types == ["samples/count", "cpu/nanoseconds"] and not profile.comments
        assert (profile.head["PeriodType"], profile.head["Duration"]) == ("cpu nanoseconds", "2s")
        period = int(profile.head["Period"])
        assert period == pytest.approx(1e9 / 199, rel=0.001)
        assert profile.total("cpu") == profile.total("samples") * period <= 2.1e9
        own = {"process": "Workload", "pid": busy.pid}
        assert profile.total("cpu", "Seventy", **own) > profile.total("cpu", "Thirty", **own) > 0
        assert not profile.total("cpu", "CpuSplit", pid=idle.pid)
        assert ("libcoreclr.so", re.findall(r"Build ID: (\w+)", notes)[0]) in profile.builds
        assert profile.labels("pod") == {None}


def test_allocations_are_running_totals_that_a_scraper_can_subtract(node):
    agent, workloads = node

    def allocate() -> Profile:
        for workload in workloads:
            made[workload.pid] += workload.run("Profiled", mb=300)["bytes"]
            workload.run("Profiled", waits=1)
        made["rounds"] += 1
        scrape_until(
            agent, "mutex", lambda found: found.total("contentions", "Queue") >= 2 * made["rounds"]
        )
        return scrape(agent, "allocs")

    made: Counter = Counter()
    first, second = allocate(), allocate()
    assert second.types == ["alloc_space/bytes"] and second.head["PeriodType"] == "space bytes"
    assert "Duration" not in second.head and not second.comments
    for workload in workloads:
        total = second.total("alloc_space", "Profiled.Run", pid=workload.pid)
        assert total == pytest.approx(made[workload.pid], rel=0.1)
    # Before .NET 10 the runtime's samples keep step with such a loop.
    small = second.total(
        "alloc_space", "System.Int32[] Workloads.Profiled.Small", pid=workloads[1].pid
    )
    assert small == pytest.approx(made[workloads[1].pid] / 4, rel=0.15)

    before, after = by_identity(first, "alloc_space"), by_identity(second, "alloc_space")
    assert not before - after
    grown = sum((after - before).values())
    assert grown == pytest.approx(2 * 300 * 2**20, rel=0.1)
    stacks = {tuple(sample.frames) for sample in second.samples}
    assert len({tuple(sample.addresses) for sample in second.samples}) == len(stacks)


def test_each_wait_for_a_lock_is_counted_once(node):
    agent, workloads = node
    before = scrape(agent, "mutex")
    with ThreadPoolExecutor() as pool:
        window = pool.submit(scrape, agent, "mutex?seconds=3")
        for workload in workloads:
            workload.go("Profiled", waits=30)
        wanted = before.total("contentions", "Queue") + 60
        after = scrape_until(
            agent, "mutex", lambda got: got.total("contentions", "Queue") >= wanted
        )
    assert after.types == ["contentions/count", "delay/nanoseconds"]
    for workload in workloads:
        assert workload.result()["contentions"] >= 30
        count, delay = (
            after.total(value, "Queue", pid=workload.pid)
            - before.total(value, "Queue", pid=workload.pid)
            for value in ("contentions", "delay")
        )
        assert count == 30 and 30 * 20e6 <= delay < 30 * 200e6
    assert "lock 0x" not in after.text
    assert 0 < window.result().total("contentions", "Queue") <= 60
    assert window.result().head["Duration"] == "3s" and window.result().labels("since") == {None}


def test_a_process_without_a_session_is_named(node):
    agent, _ = node
    agent.reload(rule("off", {"gc_count": {"after": 1}}, "disable"))
    silent = node[1][0]
    silent.run("Gcs", count=1)
    profile = scrape_until(agent, "allocs", lambda found: found.comments)
    assert profile.comments == [f"incomplete: Workload ({silent.pid}) has no session"]


def test_only_profiles_take_the_token_as_a_password(node):
    agent, _ = node
    assert "401" in pprof(agent.rig, "-raw", url_of(agent, "allocs", "wrong"), code=1).stderr
    basic = base64.b64encode(f"any:{TOKEN}".encode()).decode()
    for path, credentials, status in [
        ("/debug/pprof/allocs", basic, 200),
        ("/debug/pprof/allocs", base64.b64encode(TOKEN.encode()).decode(), 401),
        ("/debug/pprof/allocs", "!", 401),
        ("/info", basic, 401),
    ]:
        connection = http.client.HTTPConnection("127.0.0.1", agent.port)
        connection.request("GET", path, headers={"Authorization": f"Basic {credentials}"})
        assert connection.getresponse().status == status
        connection.close()


def test_what_is_not_recorded_is_an_error(rig):
    agent = Agent(rig, rig.cgroups.create(), flight_recorder={"frequency": 0})
    for name, why in [
        ("profile", "CPU samples are not recorded: flight_recorder.frequency is 0"),
        ("allocs", "add `allocations` to flight_recorder.profile"),
        ("mutex?seconds=1", "add `contention` to flight_recorder.profile"),
        ("profile?seconds=301", "400 Bad Request - seconds"),
    ]:
        assert why in pprof(rig, "-raw", url_of(agent, name), code=1).stderr


def test_scrapes_are_limited_and_end_with_their_client_or_the_agent(rig):
    agent = Agent(rig, rig.cgroups.create())

    def begin() -> http.client.HTTPConnection:
        connection = http.client.HTTPConnection("127.0.0.1", agent.port, timeout=30)
        rig.callback(connection.close)
        headers = {"Authorization": f"Bearer {TOKEN}"}
        connection.request("GET", "/debug/pprof/profile?seconds=300", headers=headers)
        return connection

    def short():
        return agent.request("/debug/pprof/profile?seconds=1", status=None)

    waiting = [begin() for _ in range(7)]
    (refused,) = agent.wait(
        lambda: [each for each in waiting if select.select([each.sock], [], [], 0)[0]], "a refusal"
    )
    assert refused.getresponse().status == 429 and short().status == 429
    waiting.remove(refused)
    waiting.pop().close()
    reply = agent.wait(lambda: (got := short()).status == 200 and got, "room for one")
    assert b"nanoseconds" in gzip.decompress(reply.body)
    agent.stop()
