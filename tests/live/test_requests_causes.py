"""Each cause of a slow request, provoked for real with over a hundred others in flight."""

import contextlib
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from support import store
from support.isolation import container, on_cpus
from support.pauses import FIRST_CPU, MS, favoured
from support.servers import Postgres
from support.shop import EVERY_CASE
from support.store import Store, assert_explained, culprit_of

RUNTIMES = (8, 9, 10, 11) if EVERY_CASE else (10,)
on_runtimes = pytest.mark.parametrize("runtime", RUNTIMES)
ROOMY_POOL = ("--threads", "32")

# A path, how many to send, and how many at once.
OWN_DELAYS = [
    ("/compute/55", 20, 1),
    ("/sleep/70", 20, 5),
    ("/fsync/160", 20, 1),  # Long enough that a GC of the crowd is not most of it.
    ("/timer/70", 20, 10),
    ("/call/70", 20, 10),
    ("/body/70", 10, 10),
    ("/handed-over/55", 10, 1),
    ("/narrow/20", 20, 10),
    ("/slow-query/70", 20, 5),
    ("/sync-query/70", 20, 5),
    ("/pooled-query/20", 20, 10),
    ("/cart/40", 20, 2),
    ("/quote/70", 20, 4),
    ("/proxy/poll/70", 20, 10),
    ("/mixed", 10, 2),
    ("/all", 10, 5),
    ("/outlive", 10, 5),
]


@contextlib.contextmanager
def recorded(rig, service: Store, *others: Store):
    """Afterwards, what this yields has the trace, its requests and its routes."""
    made = SimpleNamespace()
    pids = [word for each in (service, *others) for word in ("-p", each.pid)]
    recorder = rig.braid.start_recording(*pids, "--profile", "requests")
    with service.crowded():
        yield made
    made.trace = recorder.stop()
    made.requests, made.routes = store.read(rig, made.trace, "-p", service.pid)


@pytest.fixture(scope="module")
def servers(module_rig):
    return {"backend": Store(module_rig, arguments=ROOMY_POOL), "database": Postgres(module_rig)}


@pytest.fixture(scope="module", params=RUNTIMES)
def made(module_rig, servers, request):
    wrap = favoured(module_rig).wrap + (container() if request.param == 10 else [])
    # The container's /tmp is in memory, where nothing waits for storage.
    env = {"JOURNAL": "/var/tmp"}
    service = Store(module_rig, request.param, arguments=ROOMY_POOL, wrap=wrap, env=env, **servers)
    for path, _, at_once in OWN_DELAYS:
        service.call(path.replace("70", "1"), at_once, at_once)
    with recorded(module_rig, service, servers["backend"]) as made:
        made.seen = {
            path: service.call(path, count, at_once) for path, count, at_once in OWN_DELAYS
        }
        with service.loaded("/recount/80", 2):
            time.sleep(0.2)  # Until the lock is held.
            service.call("/reserve/7", 60, 10)
    made.backend = servers["backend"]
    service.process.close()
    return made


def test_computing_names_the_method_with_its_stack(made):
    for request in assert_explained(made.requests, "/compute/{id}", "cpu", "Store.Prices.Compute"):
        assert culprit_of(request)["kind"] == "method"
        assert any("Kestrel" in frame["name"] for frame in culprit_of(request)["stack"])


def test_a_lock_names_its_holder_and_what_that_did(made):
    for request in assert_explained(made.requests, "/reserve/{id}", "lock", "Store.Stock.Recount"):
        assert "Store.Stock.Recount, which was sleeping" in request["sentence"]
        assert culprit_of(request)["tid"]


def test_a_sleep_is_blocked_and_a_timer_is_awaited(made):
    assert_explained(made.requests, "/sleep/{id}", "blocked", "Store.Timers.Nap")
    for request in assert_explained(made.requests, "/timer/{id}", "await", "Linger"):
        assert "awaiting a timer in Linger" in request["sentence"]


def test_fsync_waits_for_the_disk(made):
    found = assert_explained(made.requests, "/fsync/{id}", "disk", "Store.Journal.Commit")
    assert any("in fsync" in request["sentence"] for request in found)


def test_a_slow_backend_is_named(made):
    assert_explained(made.requests, "/call/{id}", "http", f"{made.backend.address}/poll/{{id}}")


def test_a_slow_body_is_its_call_s(made):
    assert_explained(made.requests, "/body/{id}", "http", "/trickle/{id}")


def test_a_worker_that_is_awaited_is_no_wait_for_the_pool(made):
    assert_explained(made.requests, "/handed-over/{id}", "await", "HandOver")


def test_the_wait_for_a_connection_is_told_from_the_call(made):
    for request in assert_explained(made.requests, "/narrow/{id}", "http", "/poll/{id}"):
        call = culprit_of(request)
        assert 15 * MS < call["ns"] - call["phases_ns"]["connection_wait"] < 40 * MS, request
        assert "waiting for a connection" in request["sentence"]
    assert_explained(made.requests, "/pooled-query/{id}", "database", "the driver's pool")


@pytest.mark.parametrize("route", ["/slow-query/{id}", "/sync-query/{id}"])
def test_a_slow_query_is_named_without_its_literals(made, route):
    sql = "SELECT pg_sleep(? / ?) FROM orders WHERE note <> ?"
    assert_explained(made.requests, route, "database", sql)


def test_a_repeated_query_is_counted(made):
    for request in assert_explained(made.requests, "/cart/{id}", "database", "FROM lines"):
        assert culprit_of(request)["count"] == 40
        assert "in 40 queries of lines" in request["sentence"]


def test_both_ends_of_a_grpc_call_and_of_a_proxy_are_explained(made, module_rig):
    assert_explained(made.requests, "/quote/{id}", "http", "/store.Rates/Quote")
    assert_explained(made.requests, "/proxy/poll/{id}", "http", made.backend.address)
    behind, routes = store.read(module_rig, made.trace, "-p", made.backend.pid)
    assert_explained(behind, "/store.Rates/Quote", "blocked", "Store.Timers.Nap")
    assert (routes["/store.Rates/Quote"]["method"], routes["/store.Rates/Quote"]["count"]) == (
        "POST",
        20,
    )


def median_ms(made, route: str, cause: str) -> float:
    return (
        statistics.median(r["causes_ns"][cause] for r in made.requests if r["route"] == route) / MS
    )


def test_four_delays_in_a_row_are_split(made):
    for cause, ms in {"cpu": 40, "await": 60, "http": 120, "blocked": 80}.items():
        assert median_ms(made, "/mixed", cause) == pytest.approx(ms, abs=max(5, ms / 10)), cause


def test_only_what_a_request_finished_with_is_charged(made):
    assert_explained(made.requests, "/all", "http", "/poll/{id}")
    assert median_ms(made, "/all", "http") == pytest.approx(200, rel=0.1)
    assert_explained(made.requests, "/outlive", "await", "Linger")
    for request in made.requests:
        if request["route"] in ("/all", "/outlive"):
            assert request["causes_ns"]["blocked"] < 5 * MS, request
        if request["route"] == "/outlive":
            assert request["causes_ns"]["http"] == 0, request


def test_counts_and_lengths_are_the_client_s(made):
    for path, seen in made.seen.items():
        ours = [request for request in made.requests if request["path"] == path]
        assert len(ours) == made.routes[ours[0]["route"]]["count"] == len(seen), path
        for length, theirs in zip(
            sorted(r["duration_ns"] for r in ours), sorted(seen), strict=True
        ):
            assert length < theirs + MS, path
        assert made.routes[ours[0]["route"]]["p50_ns"] > 0.7 * statistics.median_low(seen), path
    assert not any(request["incomplete"] for request in made.requests)


def test_query_strings_and_literals_are_not_in_the_trace(made, module_rig):
    events = module_rig.braid.run("events", made.trace).stdout
    assert "pg_sleep" in events and "/poll/70" in events
    assert "hunter2" not in events


@on_runtimes
def test_a_gc_pause_brings_its_own_explanation(rig, runtime):
    service = Store(rig, runtime, arguments=ROOMY_POOL, wrap=favoured(rig).wrap)
    service.get("/allocate/6000000")
    service.get("/timer/1")
    with recorded(rig, service) as made, ThreadPoolExecutor() as pool:
        for _ in range(5):
            innocent = pool.submit(service.call, "/timer/30", 5, 5)
            service.call("/collect", 1, pause=0.015)
            innocent.result()
    for request in assert_explained(made.requests, "/timer/{id}", "gc_pause", "GC work"):
        assert "Store.Prices.Collect called GC.Collect" in request["sentence"]


@on_runtimes
def test_a_quota_is_named(rig, runtime):
    group = favoured(rig)
    service = Store(rig, runtime, wrap=group.wrap)
    service.get("/compute/1")
    with recorded(rig, service) as made:
        group.limit_cpu(10_000, 100_000)
        service.call("/compute/15", 14)
        group.limit_cpu(2_000_000, 1_000_000)
    for request in assert_explained(made.requests, "/compute/{id}", "throttled", group.path.name):
        assert "the 0.1-CPU limit" in request["sentence"]


@on_runtimes
def test_a_busy_neighbour_is_named(rig, runtime):
    group = favoured(rig)
    service = Store(rig, runtime, wrap=group.wrap + on_cpus(FIRST_CPU))
    service.get("/compute/1")
    with recorded(rig, service) as made:
        rivals = [rig.workloads.native("spin", wrap=on_cpus(FIRST_CPU)) for _ in range(4)]
        for rival in rivals:
            group.add(rival.pid)
        service.call("/compute/15", 20)
        for rival in rivals:
            rival.close()
    for request in assert_explained(made.requests, "/compute/{id}", "run_queue", "spin"):
        assert "waiting for a CPU held by spin" in request["sentence"]


@on_runtimes
def test_an_innocent_route_is_starved_by_another_s_result(rig, runtime):
    service = Store(rig, runtime, wrap=favoured(rig).wrap)
    service.get("/result/1")
    with recorded(rig, service) as made, service.loaded("/result/300", 40):
        time.sleep(0.2)
        # Arrivals at one instant share a waking: a limit that docs/requests.md states.
        seen = service.call("/empty", 40, 40, pause=0.005)
    found = assert_explained(made.requests, "/empty", "thread_pool", "Store.Timers.WaitForResult")
    assert len(found) >= 0.95 * sum(ns > 100 * MS for ns in seen)
    assert "blocked on a task in Store.Timers.WaitForResult" in found[0]["sentence"]
    assert all(request["before_start_ns"] > request["duration_ns"] / 2 for request in found)
