"""`braid requests` as a command, what it leaves alone, and requests in reports."""

import json
import time
import urllib.error

import pytest

from support import paths, store
from support.isolation import as_user
from support.pauses import MS, favoured
from support.process import wait_until
from support.servers import Postgres, make_certificate
from support.shop import EVERY_CASE, Shop, assert_leads
from support.store import Store, culprit_of

DIAGNOSTIC_SOURCE = "Microsoft-Diagnostics-DiagnosticSource"
OTHER_SPEC = (
    f"{DIAGNOSTIC_SOURCE}:0x802:4:FilterAndPayloadSpecs="
    "Microsoft.AspNetCore/Microsoft.AspNetCore.Hosting.BeginRequest:-httpContext.Request.Path"
)


def follow(rig, service, *arguments, **options):
    return rig.braid.start("requests", "--json", "-p", service.pid, *arguments, **options)


def start_other_tool(rig, service):
    return rig.braid.start_recording(
        "-p", service.pid, "--providers", OTHER_SPEC, "--rundown", "none"
    )


def stopped(follower) -> list[dict]:
    follower.stop()
    return [json.loads(line) for line in follower.stdout.splitlines()]


@pytest.fixture(scope="module", autouse=True)
def idle(module_rig):
    """It starts first, since a process must be five seconds old to be known to serve nothing."""
    workload = module_rig.workloads.start("EnabledSources")
    workload.started = time.monotonic()
    return workload


@pytest.fixture(scope="module")
def backend(module_rig):
    certificate, key = make_certificate(module_rig, module_rig.scratch)
    return Store(module_rig, arguments=["--certificate", certificate, "--key", key])


@pytest.fixture(scope="module")
def service(module_rig, backend):
    logging = ["--log", "true"]  # With any logger, ASP.NET Core makes an activity of each request.
    started = Store(
        module_rig,
        backend=backend,
        database=Postgres(module_rig),
        arguments=logging,
        wrap=favoured(module_rig).wrap,
    )
    for path in ("/mixed", "/empty", "/sleep/1", "/slow-query/1"):
        started.get(path)
    return started


def test_a_request_is_shown_within_a_second_of_its_end(rig, service):
    follower = rig.braid.start("requests", "-p", service.pid, "--longer-than", "50ms", "--count", 2)
    service.get("/empty")
    for _ in range(2):
        service.get("/sleep/80")
        line = follower.expect("GET /", timeout=1)
        assert "200 GET /sleep/80 " in line and "% sleeping in Store.Timers.Nap" in line
    assert follower.wait() == 0
    assert "GET /empty\n" in follower.stdout and "slowest: blocked" in follower.stdout


def test_status_trace_id_and_the_phases_of_a_new_connection(rig, service, backend):
    secure = backend.process.ready["https"].replace("127.0.0.1", "localhost")
    trace_id = "0af7651916cd43dd8448eb211c80319c"
    follower = follow(rig, service)
    service.get(f"/fresh?url={secure}/poll/30")
    service.get("/sql-server")
    with pytest.raises(urllib.error.HTTPError):
        service.get("/missing", traceparent=f"00-{trace_id}-b7ad6b7169203331-00")
    (fresh, sql, missing), _ = store.split(stopped(follower))
    assert (missing["status"], missing["trace_id"], fresh["status"]) == (404, trace_id, 200)
    (call,) = [each for each in fresh["culprits"] if each["kind"] == "call"]
    assert call["name"] == secure.removeprefix("https://") + "/poll/{id}"
    assert call["phases_ns"]["tls"] > 0 and sum(call["phases_ns"].values()) < call["ns"] - 25 * MS
    assert "SELECT TOP ? id FROM [dbo].[Users] WHERE pin = ?" in [
        c["name"] for c in sql["culprits"]
    ]


@pytest.mark.parametrize("runtime", (8, 9, 10, 11) if EVERY_CASE else (9, 11))
def test_every_request_of_a_flood_is_counted_and_followed(rig, backend, runtime):
    service = Store(rig, runtime, backend=backend)
    service.call("/call/1", 3, 3)
    before = int(service.get("/served"))
    recorder = rig.braid.start_recording("-p", service.pid, "--profile", "requests")
    service.get("/served")
    # So many that their ids take each of the first forms.
    with service.loaded("/empty", 8):
        time.sleep(0.1)
        wait_until(lambda: int(service.get("/served")) > 5000, "a flood")
    service.call("/call/60", 3, 3)
    service.get("/sleep/60")
    served = int(service.get("/served"))
    time.sleep(0.2)  # A response may be sent before its request's last event.
    requests, routes = store.read(rig, recorder.stop())
    assert sum(route["count"] for route in routes.values()) == len(requests) == served - before
    # A rundown under way would hold the first one up for as long as it takes.
    assert requests[0]["causes_ns"]["blocked"] < 30 * MS, requests[0]["sentence"]
    slow = [r for r in requests if r["route"] in ("/call/{id}", "/sleep/{id}")]
    assert [request["verdict"] for request in slow] == ["http"] * 3 + ["blocked"]


def test_those_that_have_not_ended_are_listed_with_where_they_are(rig):
    service = Store(rig, arguments=["--threads", "8"])
    follower = follow(rig, service, "--route", "/[nr]e*")
    for path in ("/never", "/recount/60000", "/reserve/1", "/sleep/60000"):
        rig.enter_context(service.loaded(path, 1))
        time.sleep(0.1)
    lines = stopped(follower)
    assert {line["path"]: line["where"].split(", on")[0] for line in lines if "where" in line} == {
        "/never": "awaiting in AwaitForever",
        "/recount/60000": "sleeping in Store.Stock.Recount",
        "/reserve/1": "waiting for a lock held by Store.Stock.Recount, which was sleeping",
    }
    _, routes = store.split(lines)
    assert (routes["/never"]["count"], routes["/never"]["unfinished"]) == (0, 1)
    assert routes["/never"]["p99_ns"] is None


def test_another_pair_of_events_can_be_named(rig, service):
    service.get("/job/1")
    follower = follow(rig, service, "--activity", "Store-Jobs/Invoice", "--route", "Invoice *")
    service.call("/job/60", 3)
    wait_until(lambda: follower.stdout.count("\n") == 3, "the jobs")
    jobs, routes = store.split(stopped(follower))
    assert [(job["verdict"], culprit_of(job)["title"]) for job in jobs] == [
        ("blocked", "Store.Timers.Nap")
    ] * 3
    assert (routes["monthly"]["method"], routes["monthly"]["count"]) == ("Invoice", 3)
    refused = rig.braid.run("requests", "-p", service.pid, "--activity", "Invoice", code=2)
    assert "PROVIDER/NAME" in refused.stderr


def test_literals_are_kept_if_asked_for(rig, service):
    recorder = rig.braid.start_recording(
        "-p", service.pid, "--profile", "request-watch", "--keep-literals"
    )
    service.get("/slow-query/60")
    trace = recorder.stop()
    assert "hunter2" in rig.braid.run("events", trace).stdout
    (request,), _ = store.read(rig, trace)
    assert (request["verdict"], request["causes_ns"]["cpu"]) == ("database", 0)


def test_headers_and_sampling_flags_stay_as_they_were(rig, service, backend):
    quiet = Store(rig, backend=backend)

    def observe() -> list[str]:
        return [
            each.get(path) for each in (service, quiet) for path in ("/headers", "/headers/sent")
        ]

    before = observe()
    follower = follow(rig, service, "-p", quiet.pid)
    assert observe() == before
    assert len(store.split(stopped(follower))[0]) == 4
    assert observe() == before
    assert "traceparent" in before[1] and "traceparent" not in before[3]


@pytest.mark.parametrize(("runtime", "first"), [(10, "other"), (8, "other"), (10, "braid")])
@pytest.mark.mostly_waits
def test_another_tool_s_spec_goes_on_working(rig, runtime, first):
    service = Store(rig, runtime)
    follower = follow(rig, service, "--diagnostic-source", "false") if first == "braid" else None
    other = start_other_tool(rig, service)
    follower = follower or follow(rig, service)
    service.get("/poll/1")
    (request,), _ = store.split(stopped(follower))
    assert request["status"] is None
    assert ("another tool" in follower.stderr) == (first == "other")
    service.get("/poll/2")
    events = rig.braid.events(other.stop(), provider=DIAGNOSTIC_SOURCE, event="Event")
    assert [event["fields"]["Arguments"][0]["Value"] for event in events] == ["/poll/1", "/poll/2"]


def test_a_spec_that_replaces_ours_is_warned_of_and_its_fields_are_not_kept(rig):
    service = Store(rig)
    recorder = rig.braid.start_recording("-p", service.pid, "--profile", "requests")
    start_other_tool(rig, service)
    service.get("/empty")
    recorder.expect("start that tool again afterwards", stderr=True)
    (event,) = rig.braid.events(recorder.stop(), provider=DIAGNOSTIC_SOURCE, event="Event")
    assert not event["fields"]


@pytest.mark.parametrize("runtime", [10, 8])
@pytest.mark.mostly_waits
def test_the_application_s_own_listener_goes_on_hearing(rig, runtime):
    service = Store(rig, runtime, arguments=["--listen", "true"])
    assert service.get("/heard") == "1"
    follower = follow(rig, service)
    assert service.get("/heard") == "2"
    assert len(store.split(stopped(follower))[0]) == 1 and "an EventListener" in follower.stderr
    assert service.get("/heard") == "3"


@pytest.mark.mostly_waits
def test_a_process_that_waits_for_another_tool_gets_no_spec(rig):
    service = Store(rig, env={"DOTNET_DiagnosticPorts": f"{rig.scratch}/monitor.sock,nosuspend"})
    follower = follow(rig, service)
    service.get("/empty")
    (request,), _ = store.split(stopped(follower))
    assert request["status"] is None and "another tool" in follower.stderr


def test_an_ordinary_user_gets_calls_and_no_guess_at_the_rest(rig, backend):
    command = [paths.dotnet(), paths.artifact("store") / "Store.dll", "--backend", backend.url]
    follower = rig.braid.start("requests", "--json", "--", *command, wrap=as_user())
    url = json.loads(follower.expect("^ready ", stderr=True).removeprefix("ready "))["url"]
    for _ in ("cold", "warm"):
        rig.processes.run("curl", "--silent", "--noproxy", "*", f"{url}/mixed")
        request = json.loads(follower.expect('"type": "request"'))
    assert request["causes_ns"]["http"] >= 115 * MS and request["causes_ns"]["unknown"] >= 115 * MS
    assert request["causes_ns"]["cpu"] == request["causes_ns"]["blocked"] == 0


def test_lost_events_flag_only_the_requests_that_they_overlap(rig):
    service = Store(rig)
    service.get("/sleep/1")
    recorder = rig.braid.start_recording(
        "-p", service.pid, "--profile", "requests", "--buffersize", 1
    )
    service.call("/sleep/60", 2)
    # A loss is known only to lie between two events of a thread: these bound it on both sides.
    service.call("/timer/60", 8, 8)
    time.sleep(0.3)
    with service.loaded("/empty", 16):
        time.sleep(1)
    time.sleep(0.5)
    service.call("/timer/60", 8, 8)
    time.sleep(0.3)
    service.call("/sleep/60", 2)
    trace = recorder.stop()
    requests, routes = store.read(rig, trace)
    losses = [(loss["from_ns"], loss["to_ns"]) for loss in rig.braid.info(trace)["losses"]]
    assert losses and routes["/empty"]["incomplete"] > 0
    sleeps = [request for request in requests if request["route"] == "/sleep/{id}"]
    assert [request["verdict"] for request in sleeps] == ["blocked"] * 4
    for request in sleeps:
        start, end = request["start_ns"], request["start_ns"] + request["duration_ns"]
        assert request["incomplete"] == any(since < end and start < to for since, to in losses)
    assert not all(request["incomplete"] for request in sleeps)


def test_a_report_finds_slow_repeated_and_stuck_requests(rig, service):
    report = rig.braid.start("report", "-p", service.pid, "--duration", "3s", "--json")
    with service.loaded("/never", 2), service.loaded("/call/200", 2), service.loaded("/cart/30", 1):
        assert report.wait() == 0
    found = json.loads(report.stdout)
    slow, repeated, stuck = (
        assert_leads(found, name, within=3)["evidence"]
        for name in ("slow_dependency", "repeated_calls", "stuck_requests")
    )
    assert (slow["route"], slow["cause"]) == ("/call/{id}", "http")
    assert (repeated["route"], repeated["calls_per_request"]) == ("/cart/{id}", 30)
    assert (stuck["route"], stuck["count"], stuck["where"]) == (
        "/never",
        2,
        "awaiting in AwaitForever",
    )
    assert found["requests"]["worst"][0]["route"] == "/call/{id}"


def test_ef_core_s_commands_are_named_where_the_driver_is_silent(rig):
    shop = Shop(rig)
    shop.get("/products/7")
    time.sleep(1)  # For so long EF Core remembers that nobody was listening.
    follower = follow(rig, shop)
    shop.get("/products/8")
    (request,), _ = store.split(stopped(follower))
    (query,) = [each for each in request["culprits"] if each["kind"] == "call"]
    assert (query["cause"], query["count"]) == ("database", 1) and 'FROM "Products"' in query[
        "name"
    ]
    assert 0 < query["ns"] == request["causes_ns"]["database"]


def test_a_report_asks_no_events_of_requests_from_a_process_that_serves_none(rig, idle):
    time.sleep(max(0, idle.started + 5.1 - time.monotonic()))
    for command in ("report", "requests"):
        follower = rig.braid.start(command, "-p", idle.pid)
        sources = idle.run("EnabledSources")["sources"]
        follower.stop()
        assert ("System.Threading.Tasks.TplEventSource" in sources) == (command == "requests")
