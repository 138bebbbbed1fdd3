"""`braid memory` on processes that keep the machine busy."""

import socket
from pathlib import Path

import pytest

from support import memory, paths
from support.memory import GCS, MIB, look, start_leaker, watch
from support.process import wait_until


@pytest.mark.parametrize(("runtime", "env"), GCS)
@pytest.mark.mostly_waits
def test_the_owners_of_garnet_add_up(rig, runtime, env):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = ["--bind", "127.0.0.1", "--port", port, "--memory", "256m", "--index", "16m"]
    server = rig.processes.start(*paths.garnet(runtime), *options, cwd=rig.scratch, env=env)
    client = ["redis-cli", "-p", port]
    wait_until(lambda: "PONG" in rig.processes.run(*client, "ping", code=None).stdout, "Garnet")
    fill = ["-t", "set", "-r", 10**9, "-n", 25_000, "-d", 4096, "-P", 16, "-q"]
    rig.processes.run("redis-benchmark", "-p", port, *fill)
    maps = Path(f"/proc/{server.pid}/maps").read_text()
    assert f"Microsoft.NETCore.App/{runtime}." in maps
    owners = look(rig, server.pid)["owners_bytes"]
    assert owners["gc_heap"] + owners["native_heap"] > 25_000 * 4096


def test_a_leak_is_told_from_a_busier_method_that_frees(rig):
    told = watch(rig, start_leaker(rig, "hglobal", block_kb=64), seconds=3, churn_mb=40)
    assert told["growth"]["methods"][0]["name"] == memory.LEAKS["hglobal"][1]


def test_a_large_process_is_estimated_from_samples(rig):
    workload = start_leaker(rig, "hglobal", mb=1100)
    workload.run()
    workload.run(how="managed", mb=300)
    told = look(rig, workload.pid)
    assert told["estimated"]
    assert told["owners_bytes"]["native_heap"] == pytest.approx(1100 * MIB, rel=0.05)
    assert told["owners_bytes"]["gc_heap"] == pytest.approx(310 * MIB, rel=0.1)
