"""What following requests costs a service, and what reading a million of them takes."""

import re

from support.measure import Meter, collector_seconds, figure, interleave, table, target
from support.servers import Postgres
from support.shop import Shop
from support.store import Store

SECONDS = 2
US, OF_COLLECTOR = "us a request", "of it the collector's"


def load(rig, url: str, seconds: int) -> int:
    wrk = rig.processes.run("wrk", "-t1", "-c16", f"-d{seconds}s", url)
    return int(re.search(r"(\d+) requests in", wrk.stdout)[1])


def cost(rig, service, path: str, *arguments) -> dict:
    """The CPU time of the service and of a braid that runs with those arguments."""
    collector = rig.braid.start(*arguments, "-p", service.pid) if arguments else None
    pids = [service.pid] + ([collector.pid] if collector else [])
    load(rig, service.url + path, 1)
    before = [collector_seconds(pid) for pid in pids]
    count = load(rig, service.url + path, SECONDS)
    used = [
        (collector_seconds(pid) - was) / count * 1e6 for pid, was in zip(pids, before, strict=True)
    ]
    if collector:
        collector.stop()
    return {US: sum(used), OF_COLLECTOR: sum(used[1:])}


def compare(rig, start, path: str):
    """Activity tracking stays on after a session, so the untraced service is another process."""
    untouched, service = start(), start()
    record = ["record", "-o", rig.scratch / "trace.nettrace", "--profile"]
    for each in (untouched, service):
        load(rig, each.url + path, 8)
    cost(rig, service, path, *record, "requests")
    results = interleave(
        {
            "untraced": lambda: cost(rig, untouched, path),
            "after a session": lambda: cost(rig, service, path),
            "request-watch": lambda: cost(rig, service, path, *record, "request-watch"),
            "requests": lambda: cost(rig, service, path, *record, "requests"),
        }
    )
    results.show(peer="untraced")
    for each in (untouched, service):
        each.process.close()
    return results.best("requests", US), results.best("untraced", US)


def bench_empty_route(rig):
    traced, untraced = compare(rig, lambda: Store(rig), "/empty")
    target("us added to an empty route", traced - untraced, at_most=20)


def bench_one_npgsql_query(rig):
    """By Npgsql, from PostgreSQL."""
    database = Postgres(rig)
    traced, untraced = compare(rig, lambda: Store(rig, database=database), "/query/7")
    target("% added to a route with one query", (traced / untraced - 1) * 100, at_most=10)


def bench_one_ef_query(rig):
    """By EF Core, from SQLite."""
    traced, untraced = compare(rig, lambda: Shop(rig), "/products/7")
    target("% added to a route with one query", (traced / untraced - 1) * 100, at_most=10)


def bench_without_stack_switch(rig):
    """.NET 8 walks the stack for every event."""
    compare(rig, lambda: Store(rig, 8), "/empty")


def bench_a_million(rig):
    service = Store(rig)
    recorder = rig.braid.start_recording("-p", service.pid, "--profile", "requests")
    served = 0
    with service.crowded():
        while served < 1_000_000:
            served += load(rig, service.url + "/empty", 5)
    trace = recorder.stop()
    rows = [["command", "requests", "CPU s", "peak MiB"]]
    for command in (["requests", "--longer-than", "1h"], ["report"]):
        meter = Meter(rig.scratch)
        rig.braid.run(*command, trace, wrap=meter.wrap, timeout=600)
        used = meter.read()
        rows.append([command[0], *map(figure, (served, used["CPU s"], used["peak MiB"]))])
        target(f"MiB for `{command[0]}`", used["peak MiB"], at_most=64)
    table(rows)
