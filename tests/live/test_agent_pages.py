"""Artifacts as their HTML reports."""

import contextlib
import os
import select
import signal
import socket
from pathlib import Path

import pytest

from support.agent import TOKEN, Agent

pytestmark = [
    pytest.mark.mostly_waits,
    pytest.mark.unsanitized(reason="the page's process has a limit on its memory"),
]

STAMP = "20260101T000000.000Z_"


@pytest.fixture(scope="module")
def stored(module_rig):
    group, own = module_rig.cgroups.create(), module_rig.cgroups.create("memory")
    workload = module_rig.workloads.start("Gcs", wrap=group.wrap)
    agent = Agent(module_rig, group, wrap=own.wrap, output={"compress": True})
    agent.wait_for_processes(1)
    workload.run(count=2)
    agent.request("/snapshot", "POST", status=201)
    agent.request("/gcdump?egressProvider=artifacts", status=202)
    agent.wait(lambda: len(agent.artifacts()) == 2, "the heap dump")
    yield agent, own, *agent.artifacts()
    agent.stop()


def page_of(agent, file: Path, status: int | None = 200):
    return agent.request(f"/artifacts/{file.name}?format=html", status=status)


def page_processes(group) -> list[int]:
    found = []
    for pid in map(int, (group.path / "cgroup.procs").read_text().split()):
        with contextlib.suppress(OSError):
            if Path(f"/proc/{pid}/cmdline").read_bytes().startswith(b"braid-page"):
                found.append(pid)
    return found


def test_the_page_is_that_of_braid_report(stored):
    agent, own, snapshot, heap = stored
    for file, content in [(snapshot, b"GC pauses"), (heap, b"Workloads.Gcs")]:
        reply = page_of(agent, file)
        assert reply.headers["Content-Type"] == "text/html; charset=utf-8"
        wrap = ["env", "-C", agent.output]
        agent.rig.braid.run("report", file.name, "--html", agent.directory / "own.html", wrap=wrap)
        assert reply.body == (agent.directory / "own.html").read_bytes() and content in reply.body
    assert not page_processes(own)


@pytest.mark.parametrize(
    ("ending", "status", "why"),
    [
        (".dmp", 400, "has no page"),
        (".jsonl", 400, "has no page"),
        (".json", 400, "has no page"),
        (".nettrace.zst.age", 400, "is encrypted"),
        (".gcdump.age", 400, "is encrypted"),
        (".nettrace", 422, "x.nettrace"),
        (".gcdump", 422, "x.gcdump"),
    ],
)
def test_what_has_no_page_says_why(stored, ending, status, why):
    agent = stored[0]
    file = agent.output / f"{STAMP}x{ending}"
    page_of(agent, file, 404)
    file.write_text("This is none of what its name says.")
    assert why in page_of(agent, file, status).json()["detail"]
    agent.request(f"/artifacts/{file.name}?format=pdf", status=400)
    file.unlink()


def test_a_trace_that_is_cut_has_a_page_that_says_so(stored):
    agent = stored[0]
    file = agent.output / f"{STAMP}cut.nettrace"
    file.write_bytes(agent.request("/snapshot").body[:-200])
    assert b'"damaged":1' in page_of(agent, file).body


def test_a_page_cannot_take_the_agents_memory(stored):
    agent, own, snapshot, heap = stored
    file = agent.output / f"{STAMP}huge.gcdump"
    file.write_bytes(heap.read_bytes())
    os.truncate(file, 2 << 30)
    own.limit_memory(own.memory_used() + (64 << 20))
    assert "more memory" in page_of(agent, file, 422).json()["detail"]
    file.unlink()
    page_of(agent, snapshot)


def test_a_page_that_hangs_holds_up_nothing_and_ends_with_its_client(stored):
    agent, own, snapshot, _ = stored

    def catch() -> tuple[socket.socket, int] | None:
        """A page's process, stopped before it could end."""
        client = socket.create_connection(("127.0.0.1", agent.port))
        agent.rig.callback(client.close)
        lines = [
            f"GET /artifacts/{snapshot.name}?format=html HTTP/1.1",
            "Host: x",
            f"Authorization: Bearer {TOKEN}",
        ]
        client.sendall("\r\n".join([*lines, "", ""]).encode())
        while not select.select([client], [], [], 0)[0]:
            for pid in page_processes(own):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGSTOP)
                if not select.select([client], [], [], 0.3)[0]:
                    return client, pid
        client.close()
        return None

    client, pid = agent.wait(catch, "a page's process")
    assert agent.rig.braid.events(agent.snapshot(), event="GC/Start")
    assert page_of(agent, snapshot, 429).headers["Retry-After"]
    client.close()
    agent.wait(lambda: not Path(f"/proc/{pid}").exists(), "its end")
    page_of(agent, snapshot)
