"""Healthy programs, ours and others', draw no warning; and what was not recorded is said."""

import contextlib
import re
import socket
import time
from pathlib import Path

import pytest

from support import paths
from support.process import children, wait_until
from support.shop import Shop, assert_leads, on_runtimes


def run_queue_ns(pid: int) -> dict[str, int]:
    waited = {}
    for task in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(OSError):
            waited[task.name] = int((task / "schedstat").read_text().split()[1])
    return waited


def assert_healthy(rig, pid: int) -> dict:
    """Its clients share the machine, so it may be short of CPU: then the kernel must agree."""
    before = run_queue_ns(pid)
    (report,) = rig.braid.json_lines("report", "-p", pid, "--duration", "3s")
    waited_ns = sum(ns - before.get(tid, 0) for tid, ns in run_queue_ns(pid).items())
    for finding in report["findings"]:
        if finding["severity"] != "info":
            assert finding["id"] == "cpu_starved", finding["sentence"]
            assert finding["evidence"]["taken_ns"] <= waited_ns, finding["sentence"]
    assert report["not_checked"] == []
    return report


@pytest.mark.parametrize(
    ("runtime", "loads"), on_runtimes(({"/products/7": 8, "/quote/7": 8},), ({"/": 16},))
)
def test_the_service_is_healthy_when_busy_and_when_idle(rig, runtime, loads):
    shop = Shop(rig, runtime, backend=Shop(rig))
    clients = [shop.load(path, connections) for path, connections in loads.items()]
    time.sleep(2)
    assert_healthy(rig, shop.pid)
    for client in clients:
        client.close()
    time.sleep(1)
    text = rig.braid.run("report", "-p", shop.pid, "--duration", "2s").stdout
    assert re.search(r"^Nothing found.*\. Checked: GC pauses", text, re.M), text
    assert max(map(len, text.splitlines())) <= 80


def test_garnet_under_redis_benchmark(rig):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = ["--bind", "127.0.0.1", "--port", port, "--memory", "256m", "--index", "16m"]
    server = rig.processes.start(*paths.tool("garnet-server"), *options, cwd=rig.scratch)
    ping = ["redis-cli", "-p", port, "ping"]
    wait_until(lambda: "PONG" in rig.processes.run(*ping, code=None).stdout, "Garnet")
    rig.processes.start("redis-benchmark", "-p", port, "-t", "set,get", "-r", 100_000, "-l", "-q")
    time.sleep(2)
    assert assert_healthy(rig, server.pid)["cpu"]["count"] > 300


@pytest.mark.mostly_waits
def test_powershell(rig):
    script = "'ready'; while ($true) { ls /usr/bin | sort | measure > $null; Start-Sleep 1 }"
    shell = rig.processes.start(
        *paths.tool("pwsh"),
        *("-NoProfile", "-Command", script),
        env={
            "HOME": rig.scratch,
            "POWERSHELL_TELEMETRY_OPTOUT": 1,
            "POWERSHELL_UPDATECHECK": "Off",
        },
    )
    shell.expect("ready")
    assert_healthy(rig, (children(shell.pid) or [shell.pid])[0])


@pytest.mark.mostly_waits
def test_what_was_not_recorded_is_listed_with_an_option_that_records_it(rig):
    workload = rig.workloads.start()
    target = ["-p", workload.pid, "--duration", "1s"]
    few = rig.braid.record(*target, "--profile", "gc-collect")
    (report,) = rig.braid.json_lines("report", few)
    assert set(report["checked"]) == {"gc_paused", "gc_induced", "gc_large_objects"}
    assert "Not checked: exceptions" in rig.braid.run("report", few).stdout
    options = {each["option"] for each in report["not_checked"]}
    words = [word for option in options for word in option.split()]
    (report,) = rig.braid.json_lines("report", rig.braid.record(*target, *words))
    assert report["not_checked"] == []


@pytest.mark.parametrize(
    ("wanted", "path", "connections", "method"),
    [
        ("exceptions", "/coupons/check", 1, "Shop.Catalog.CountCoupons"),
        ("thread_pool_starved", "/checkout/retry", 64, "Shop.Checkout.ChargeWithRetries"),
    ],
)
def test_a_file_of_dotnet_trace_has_findings(rig, wanted, path, connections, method):
    shop = Shop(rig)
    shop.load(path, connections)
    trace = rig.scratch / "theirs.nettrace"
    collect = ["collect", "-p", shop.pid, "--duration", "00:00:00:03", "-o", trace]
    rig.processes.run(*paths.tool("dotnet-trace"), *collect)
    (report,) = rig.braid.json_lines("report", trace)
    assert_leads(report, wanted, method)
    assert "throttled" in [each["id"] for each in report["not_checked"]]
