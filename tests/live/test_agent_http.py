"""The agent's HTTP API, against its description in docs/openapi.yaml."""

import contextlib
import http.client
import json
import os
import re
import socket

import jsonschema
import pytest
import yaml

from support import diagnostics, paths
from support.agent import TOKEN, Agent, Client, rule
from support.isolation import as_user
from support.process import wait_until
from support.servers import make_certificate

pytestmark = pytest.mark.mostly_waits

API = yaml.safe_load((paths.ROOT / "docs/openapi.yaml").read_text())
ROUTES = [
    (method.upper(), path, operation)
    for path, methods in API["paths"].items()
    for method, operation in methods.items()
]
GUARDED = [(method, path) for method, path, found in ROUTES if found.get("security") != []]


@pytest.fixture(scope="module")
def served(module_rig):
    group = module_rig.cgroups.create()
    workload = module_rig.workloads.start("Counters", wrap=group.wrap)
    rules = [rule("quiet", {"gc_pause": {"longer_than": "1h"}}, "snapshot")]
    agent = Agent(module_rig, group, allow_memory_dumps=True, rules=rules)
    agent.wait_for_processes(1)
    yield agent, workload
    agent.stop()
    workload.quit()


@pytest.fixture
def agent(served):
    return served[0]


@pytest.fixture
def workload(served):
    return served[1]


def described(agent, path: str, template: str = "", method: str = "get", status: int = 200):
    """The answer, after checking it against its schema."""
    answer = agent.request(path, method.upper(), status=status).json()
    response = API["paths"][template or path.partition("?")[0]][method]["responses"][str(status)]
    resolver = jsonschema.RefResolver.from_schema(API)
    if "$ref" in response:
        response = resolver.resolve(response["$ref"])[1]
    (content,) = response["content"].values()
    jsonschema.validate(answer, content["schema"], resolver=resolver)
    return answer


def test_the_description_has_every_route():
    source = (paths.ROOT / "collector/agent/api/routes.c").read_text()
    served = set(re.findall(r'\{ "([A-Z]+)", "(/[a-z/]+)"', source))
    assert {(method, path.partition("{")[0]) for method, path, _ in ROUTES} == served
    assert {path for _, path, _ in ROUTES} - {path for _, path in GUARDED} == {
        "/healthz",
        "/livez",
        "/metrics",
    }


@pytest.mark.parametrize("token", [None, "wrong", TOKEN[:-1], TOKEN + "x"])
def test_every_guarded_route_needs_the_token(agent, token):
    for method, path in GUARDED:
        reply = agent.request(re.sub(r"\{.*\}", "x", path), method, token=token, status=401)
        assert reply.headers["WWW-Authenticate"] == "Bearer"
    assert agent.request("/healthz", token=token).json() == {"status": "ok"}
    assert b"braid_dotnet_processes 1" in agent.request("/metrics", token=token).body


def test_without_a_token_only_health_and_metrics_are_on(rig):
    agent = Agent(rig, rig.cgroups.create(), http={"token_file": None})
    for method, path in GUARDED:
        agent.request(re.sub(r"\{.*\}", "x", path), method, status=403)
    agent.request("/healthz", token=None)


def test_tls_a_rotated_token_and_dumps_that_are_off(rig):
    certificate, key = make_certificate(rig, rig.scratch)
    tls = {"certificate_file": str(certificate), "key_file": str(key)}
    agent = Agent(rig, rig.cgroups.create(), http={"tls": tls})
    assert b"allow_memory_dumps" in agent.request("/dump", status=403).body
    assert described(agent, "/info")["runtimeVersion"] is None
    location = agent.request("/snapshot?egressProvider=artifacts", status=202).headers["Location"]
    assert location.startswith(f"https://127.0.0.1:{agent.port}/operations/")
    agent.token_file.write_bytes(b"\xef\xbb\xbfnew\r\n")
    agent.request("/info", status=401)
    agent.request("/info", token="new")
    agent.token_file.write_text("\n")
    agent.request("/info", token=" ", status=401)
    with pytest.raises(OSError):
        Client(agent.port).request("/healthz")


def test_processes_are_found_by_pid_uid_and_name(agent, workload):
    (found,) = described(agent, "/processes")
    assert (found["pid"], found["name"], found["isDefault"]) == (workload.pid, "Workload", True)
    for query in (
        "",
        f"?pid={workload.pid}",
        f"?UID={found['uid']}",
        "?name=Workload",
        "?name=wORKLOAD",
        "?name=WORKLOAD.DLL",
        "?name=DotNet",
    ):
        process = described(agent, f"/process{query}")
        assert process["managedEntryPointAssemblyName"] == "Workload"
    info = described(agent, "/info")
    assert info["diagnosticPortMode"] == "Connect"
    assert (
        info["runtimeVersion"] == process["runtimeVersion"] and info["runtimeVersion"][:3] == "10."
    )
    assert described(agent, "/collectionrules")["quiet"]["state"] == "Running"
    detailed = described(agent, "/collectionrules/quiet", "/collectionrules/{collectionRuleName}")
    assert detailed["actionCountSlidingWindowDurationLimit"] == "01:00:00"
    described(agent, "/process?name=Other", status=404)


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "why"),
    [
        ("GET", "/process?pid=x", None, 400, "pid"),
        ("GET", "/operations?pid=x", None, 400, "pid"),
        ("GET", "/pauses?pid=0", None, 400, "pid"),
        ("GET", "/trace?durationSeconds=0", None, 400, "durationSeconds"),
        ("GET", "/trace?duration=1", None, 400, "unknown parameter"),
        ("GET", "/process?pid%20uid=1", None, 400, "unknown parameter"),
        ("GET", "/trace?profile=Nope", None, 400, "Nope"),
        ("GET", "/gcdump?egressProvider=blob", None, 400, "egressProvider"),
        ("GET", "/dump?type=Huge", None, 400, "Huge"),
        ("POST", "/trace", "{", 400, "not JSON"),
        ("POST", "/trace", "[" * 50_000, 400, "not JSON"),
        ("POST", "/trace", {"providers": [{"name": "A", "eventLevel": "Loud"}]}, 400, "eventLevel"),
        ("POST", "/livemetrics", {"includeDefaultProviders": False}, 400, "no counters"),
        ("PUT", "/info", None, 405, "GET"),
        ("GET", "/nowhere", None, 404, "route"),
        ("GET", "/operations/0", None, 404, "operation"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_bad_requests_say_what_is_wrong(agent, method, path, body, status, why):
    assert why in agent.request(path, method, body=body, status=status).json()["detail"]


def test_traces_open_in_traceevent(agent, workload, traceevent):
    with agent.open("/trace?durationSeconds=-1&tags=a,b") as default:
        workload.run("CpuSplit", seconds=0.3)
        counted = workload.run("Gcs", count=2)
        (running,) = described(agent, f"/operations?tags=b&pid={workload.pid}")
        assert described(agent, "/operations?tags=b&name=workload") == [running]
        assert described(agent, f"/operations?tags=b&pid={workload.pid + 1}") == []
        location = f"http://127.0.0.1:{agent.port}/operations/{running['operationId']}"
        assert default.headers["Location"] == location
        agent.request(f"{default.headers['Location']}?stop=true", "DELETE", status=202)
        (first := agent.directory / "default.nettrace").write_bytes(default.read())
    body = {"Providers": [{"Name": "Braid-Numbered", "Keywords": "0xF", "EventLevel": "Verbose"}]}
    with agent.open("/trace?durationSeconds=1", "POST", body=body) as custom:
        workload.run("Numbered", count=7)
        (second := agent.directory / "custom.nettrace").write_bytes(custom.read())

    by_default, by_body, snapshot = traceevent.read_all([first, second, agent.snapshot()])
    assert any("CpuSplit" in f for stack in by_default["cpu_stacks"] for f in stack["frames"])
    for read in (by_default, snapshot):
        assert {counted["first"], counted["last"]} <= {gc["number"] for gc in read["gcs"]}
    assert by_body["counts"]["Braid-Numbered/Number"] == 7
    pauses = described(agent, f"/pauses?pid={workload.pid}")
    assert counted["first"] in [pause["gc"] for pause in pauses]
    assert described(agent, "/pauses?longerThan=1h") == []


@pytest.mark.parametrize(
    ("host", "origin"),
    [("braid.example:80", "http://braid.example:80"), ("[::1]", "http://[::1]"), ("a/b@c", "")],
)
def test_a_location_has_the_host_that_the_client_named(agent, host, origin):
    connection = http.client.HTTPConnection("127.0.0.1", agent.port)
    with contextlib.closing(connection):
        connection.request(
            "GET", "/snapshot", headers={"Host": host, "Authorization": f"Bearer {TOKEN}"}
        )
        reply = connection.getresponse()
        assert reply.headers["Location"].startswith(f"{origin}/operations/") and reply.read()


def test_heap_dumps_open_in_dotnet_gcdump_again_and_again(agent, processes):
    for _ in range(2):
        dump = agent.download("/gcdump", "heap.gcdump")
        report = processes.run(*paths.tool("dotnet-gcdump"), "report", dump).stdout
        assert "Workloads.Counters" in report


def test_a_memory_dump_opens_in_dotnet_dump(agent, processes):
    dump = agent.download("/dump?type=Mini", "memory.dmp")
    analyse = [*paths.tool("dotnet-dump"), "analyze", dump, "-c", "setsymbolserver -disable"]
    assert "Workloads" in processes.run(*analyse, "-c", "clrstack -all", "-c", "exit").stdout


def test_live_metrics_arrive_while_they_are_collected(agent):
    def records(stream):
        for line in stream:
            assert line.startswith(b"\x1e")
            yield json.loads(line[1:])

    body = {
        "includeDefaultProviders": False,
        "providers": [{"providerName": "Braid-Counters", "counterNames": ["level"]}],
    }
    with agent.open("/livemetrics?durationSeconds=600", "POST", body=body) as stream:
        assert stream.headers["Content-Type"] == "application/json-seq"
        first = next(records(stream))
    assert (first["name"], first["value"], first["unit"]) == ("level", 42, "m")
    agent.wait(lambda: agent.get(stream.headers["Location"])["status"] == "Cancelled", "its end")
    with agent.open("/livemetrics?durationSeconds=2") as stream:
        assert "System.Runtime" in {record["provider"] for record in records(stream)}


def test_live_metrics_of_a_meter(agent):
    meter = {"meterName": "Braid.Meter", "instrumentNames": ["depth"]}
    body = {"includeDefaultProviders": False, "meters": [meter]}
    with agent.open("/livemetrics?durationSeconds=600", "POST", body=body) as stream:
        first = json.loads(stream.readline()[1:])
    assert (first["name"], first["tags"], first["value"]) == ("depth", "queue=in", 7.5)
    agent.wait(lambda: agent.get(stream.headers["Location"])["status"] == "Cancelled", "its end")


def test_live_metrics_wait_for_a_start_and_can_be_stopped_meanwhile(rig):
    group = rig.cgroups.create()
    agent = Agent(rig, group)
    rig.workloads.start("ManyMethods", methods=10**7, wrap=group.wrap, wait=False)
    agent.wait_for_processes(1)
    location = agent.request("/livemetrics?egressProvider=artifacts", status=202).headers[
        "Location"
    ]
    agent.process.expect("may still be starting", stderr=True)
    agent.request(location, "DELETE")
    agent.wait(lambda: agent.get(location)["status"] == "Cancelled", "its end")
    assert not agent.artifacts()


def test_artifacts_are_stored_listed_fetched_and_removed(agent, braid):
    started = agent.request("/trace?durationSeconds=1&egressProvider=artifacts", status=202)
    location = started.headers["Location"]
    agent.wait(lambda: agent.request(location, status=None).status == 201, "the trace")
    stored = described(agent, location, "/operations/{operationId}", status=201)["resourceLocation"]
    assert braid.info(agent.download(stored, "stored.nettrace"))["complete"]
    (listed,) = described(agent, "/artifacts")
    assert listed["summary"]["size"] == listed["size"] == agent.artifacts()[0].stat().st_size
    agent.request(stored, "DELETE")
    assert not list(agent.output.glob("*Z_*"))


def test_an_artifact_name_cannot_leave_the_directory(agent):
    ours = "20260101T000000.000Z_x.nettrace"
    (agent.directory / ours).write_text("outside")
    link = agent.output / ours
    link.symlink_to(agent.token_file)
    outside = ["../token", "..%2Ftoken", "%2e%2e/token", f"../{ours}", f"{ours}/../../token"]
    for name in [*outside, str(agent.token_file), ".partial", ".", ""]:
        for method in ("GET", "DELETE"):
            agent.request(f"/artifacts/{name}", method, status=404)
    agent.request(f"/artifacts/{ours}", status=404)
    link.unlink()
    assert (agent.directory / ours).exists()


def test_requests_are_limited_in_size_time_and_number(rig):
    group = rig.cgroups.create()
    workload = rig.workloads.start("Numbered", wrap=group.wrap)
    agent = Agent(rig, group, http={"timeout": "1s"}, max_operations=1)

    def connect(text: str) -> socket.socket:
        client = socket.create_connection(("127.0.0.1", agent.port), timeout=30)
        client.sendall(text.encode())
        return client

    authorised = f"HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {TOKEN}\r\n"
    with connect(f"POST /trace {authorised}Content-Length: 70000\r\n\r\n") as client:
        assert b" 413 " in client.recv(100)
    with connect("GET /healthz HTTP/1.1\r\nX: ") as trickle:

        def dropped() -> bool:
            with contextlib.suppress(OSError):
                trickle.send(b"x")
                return False
            return True

        agent.wait(dropped, "the end of a request that trickles")
    with agent.open("/trace?profile=GcCollect&durationSeconds=600") as first:
        assert agent.request("/gcdump", status=429).headers["Retry-After"]
    agent.wait(lambda: agent.get(first.headers["Location"])["status"] == "Cancelled", "its end")

    # A client that never reads holds up neither its own trace nor the flight recorder.
    body = {"providers": [{"name": "Braid-Numbered"}]}
    with agent.open("/trace?durationSeconds=600", "POST", body=body) as stalled:
        workload.run(count=500_000)
        agent.request(f"{stalled.headers['Location']}?stop=true", "DELETE", status=202)
        agent.wait(lambda: agent.get(stalled.headers["Location"])["status"] == "Succeeded", "it")
        workload.run("Gcs", count=1)
        assert rig.braid.events(agent.snapshot(), event="GC/Start")
        agent.wait(lambda: not list(agent.output.iterdir()), "the client to be dropped")


def test_one_client_cannot_crowd_out_the_probes(rig):
    agent = Agent(rig, rig.cgroups.create(), http={"max_connections": 8, "timeout": "1h"})
    for _ in range(8):
        idle = socket.create_connection(("127.0.0.1", agent.port), source_address=("127.0.0.2", 0))
        rig.enter_context(idle)
    agent.request("/healthz")


def test_listen_mode_serves_a_runtime_that_has_no_socket_of_its_own(rig, traceevent):
    port = rig.scratch / "port.sock"
    agent = Agent(rig, None, diagnostic_port={"path": str(port), "max_connections": 10})
    env = {"DOTNET_DiagnosticPorts": port, "TMPDIR": "/nonexistent"}
    workload = rig.workloads.start("Gcs", env=env, wrap=as_user())
    assert agent.get("/info")["diagnosticPortMode"] == "Listen"
    agent.wait_for_processes(1)
    with agent.open(f"/trace?pid={workload.pid}&profile=GcCollect&durationSeconds=1") as reply:
        workload.run(count=2)
        (trace := rig.scratch / "listened.nettrace").write_bytes(reply.read())
    assert [len(read["gcs"]) for read in traceevent.read_all([trace, agent.snapshot()])] == [2, 2]
    assert agent.request("/gcdump").body.find(b"FastSerialization") > 0

    agent.stop()
    agent.start()
    agent.wait_for_processes(1)
    workload.run(count=1)
    agent.wait(lambda: agent.get("/pauses"), "a pause after the restart")


def test_live_metrics_leave_no_session_in_a_runtime_at_a_port(rig):
    port = rig.scratch / "port.sock"
    # On one CPU, where a batch thread preempts nobody, the runtime sees each request late.
    one_cpu = ["taskset", "-c", min(os.sched_getaffinity(0))]
    agent = Agent(rig, None, wrap=one_cpu, diagnostic_port={"path": str(port)})
    env = {"DOTNET_DiagnosticPorts": f"{port},nosuspend"}
    workload = rig.workloads.start(env=env, wrap=[*one_cpu, "chrt", "--batch", "0"])
    agent.wait_for_processes(1)
    # No event would tell the runtime that nobody reads such a session any more.
    silent = {"providerName": "EventCounters\\Nobody"}
    body = {"includeDefaultProviders": False, "providers": [silent]}
    before = diagnostics.session_threads(workload.pid)
    for _ in range(2):
        agent.request("/livemetrics?durationSeconds=1", "POST", body=body)
    wait_until(lambda: diagnostics.session_threads(workload.pid) <= before, "their end", timeout=10)
