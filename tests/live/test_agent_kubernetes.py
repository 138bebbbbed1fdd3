"""The agent beside a real API server, real containers and a real Prometheus."""

import contextlib
import gzip
import itertools
import json
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import yaml

from support import paths, privileges
from support.agent import Agent, rule
from support.containers import Containers
from support.isolation import after, namespaces
from support.pprof import scrape
from support.servers import CHART, MANIFEST, Cluster, Prometheus, program, render_chart

pytestmark = pytest.mark.mostly_waits

NODE = "node-1"
_numbers = itertools.count()


@pytest.fixture(scope="module")
def cluster(module_rig):
    cluster = Cluster(module_rig)
    applied = cluster.kubectl("apply", "--validate=strict", "--warnings-as-errors", "-f", MANIFEST)
    assert "daemonset.apps/braid created" in applied.stdout
    cluster.add_namespace("shop")
    return cluster


class Pod:
    def __init__(self, cluster, name: str, node: str = NODE, **metadata):
        self.cluster = cluster
        self.name = f"{name}-{next(_numbers)}"
        self.path = f"/api/v1/namespaces/shop/pods/{self.name}"
        spec = {"nodeName": node, "containers": [{"name": "app", "image": "none"}]}
        body = {"metadata": {"name": self.name} | metadata, "spec": spec}
        self.uid = cluster.call("POST", "/api/v1/namespaces/shop/pods", body)["metadata"]["uid"]

    def report_container(self, container_id: str) -> None:
        pod = self.cluster.call("GET", self.path)
        status = {"name": "app", "containerID": f"containerd://{container_id}"}
        pod["status"]["containerStatuses"] = [status]
        self.cluster.call("PUT", f"{self.path}/status", pod)

    def set_metadata(self, **metadata) -> None:
        pod = self.cluster.call("GET", self.path)
        self.cluster.call("PUT", self.path, pod | {"metadata": pod["metadata"] | metadata})

    def events(self) -> list[dict]:
        selected = f"fieldSelector=involvedObject.name={self.name}"
        return self.cluster.call("GET", f"/api/v1/namespaces/shop/events?{selected}")["items"]

    def describe(self) -> str:
        return self.cluster.kubectl("describe", "pod", "--namespace=shop", self.name).stdout


def start_agent(rig, cluster, group, account=("braid", "braid"), **config) -> Agent:
    token = rig.scratch / "service-account"
    token.write_text(cluster.token_of(*account))
    kubernetes = {
        "api_server": cluster.url,
        "node_name": NODE,
        "token_file": str(token),
        "ca_file": str(cluster.certificate),
    } | config.pop("kubernetes", {})
    kubernetes = {key: value for key, value in kubernetes.items() if value is not None}
    return Agent(rig, group, kubernetes=kubernetes, wrap=as_the_manifest_allows(), **config)


def as_the_manifest_allows(*more: str) -> list[str]:
    return privileges.only(privileges.of_the_manifest() | set(more))


def start_in(rig, group, pod: Pod, layout: str = "kubepods/pod{uid}/{id}"):
    """A workload in the cgroup that a container runtime would give it."""
    container_id = f"{next(_numbers):064x}"
    name = layout.format(uid=pod.uid, unit=pod.uid.replace("-", "_"), id=container_id)
    workload = rig.workloads.start("Gcs", wrap=group.child(name).wrap)
    pod.report_container(container_id)
    return workload


def pods_by_pid(agent) -> dict:
    return {found["pid"]: found["pod"] for found in agent.get("/processes")}


def test_the_account_may_list_and_watch_pods_and_leave_events_and_nothing_else(cluster, rig):
    pod = Pod(cluster, "guarded")
    token = cluster.token_of("braid", "braid")
    cluster.request("/api/v1/pods", token=token)
    for path in ("/api/v1/secrets", "/api/v1/nodes", "/api/v1/events", f"{pod.path}/log"):
        cluster.request(path, token=token, status=403)
    cluster.request(pod.path, "DELETE", token=token, status=403)

    agent = start_agent(rig, cluster, rig.cgroups.create(), account=("shop", "default"))
    agent.wait(lambda: "403" in agent.process.stderr, "a warning")
    assert agent.metric("braid_kubernetes_connected") == 0


def test_the_configuration_in_the_manifest_is_valid(cluster, rig):
    config = rig.scratch / "agent.yaml"
    config.write_text(
        cluster.call("GET", "/api/v1/namespaces/braid/configmaps/braid")["data"]["agent.yaml"]
    )
    assert "long-pause" in rig.braid.run("agent", "--check", "--config", config).stdout


def test_every_capture_works_with_the_capabilities_of_the_manifest_and_the_unit(rig):
    assert privileges.of_the_unit() == privileges.of_the_manifest()
    containers = Containers(rig)
    workload, _ = containers.start("0" * 32, "CpuSplit", seconds=600)
    agent = Agent(rig, containers.group, wrap=as_the_manifest_allows(), allow_memory_dumps=True)
    agent.wait_for_processes(1)
    workload.go()
    trace = agent.download("/trace?profile=Cpu&durationSeconds=1", "trace.nettrace")
    workload.stop()
    modules = {
        f["module"] for event in rig.braid.events(trace) for f in event["stack"] if f["name"]
    }
    assert {"vmlinux", "Workload"} <= modules
    assert b"Workloads.CpuSplit" in agent.request("/gcdump").body
    assert agent.request("/dump?type=Mini").body.startswith(b"\x7fELF")
    assert not list(Path(f"/proc/{workload.pid}/root/tmp").glob("braid*"))
    assert "warning" not in agent.process.stderr


def as_a_pod(cluster, var_run: Path) -> list[str]:
    """Writes the service account below `var_run`, and returns a wrap with a pod's environment."""
    account = var_run / "secrets/kubernetes.io/serviceaccount"
    account.mkdir(parents=True)
    (account / "token").write_text(cluster.token_of("braid", "braid"))
    (account / "ca.crt").write_bytes(cluster.certificate.read_bytes())
    server = ["KUBERNETES_SERVICE_HOST=127.0.0.1", f"KUBERNETES_SERVICE_PORT={cluster.port}"]
    return ["env", f"NODE_NAME={NODE}", *server]


def in_the_image(rig, cluster) -> list[str]:
    """Runs the image's braid in its read-only files, with what a kubelet gives a pod."""
    root = rig.scratch / "image"
    rig.processes.run(paths.ROOT / "scripts/kubernetes/image-root", paths.BRAID, root)
    shared = ["/proc", "/sys", "/dev", rig.scratch]
    for path in shared:
        Path(f"{root}{path}").mkdir(parents=True)
    mounts = [f"mount --bind -o ro {root} {root}", f"mount -t tmpfs tmpfs {root}/var/tmp"]
    mounts += [f"mount --rbind {path} {root}{path}" for path in shared]
    enter = ["sh", "-c", f'shift; exec chroot {root} /usr/bin/braid "$@"', "sh"]
    pod = namespaces(mount=True) + after("; ".join(mounts)) + as_a_pod(cluster, root / "var/run")
    return pod + as_the_manifest_allows("SYS_CHROOT") + enter


def test_the_image_has_all_that_the_configuration_in_the_manifest_needs(cluster, rig):
    stored = cluster.call("GET", "/api/v1/namespaces/braid/configmaps/braid")["data"]["agent.yaml"]
    config = yaml.safe_load(stored)
    del config["targets"], config["http"], config["output"]["directory"]
    containers = Containers(rig)
    pod = Pod(cluster, "imaged")
    workload, container_id = containers.start(pod.uid, "CpuSplit", seconds=600)
    pod.report_container(container_id)
    wrap = in_the_image(rig, cluster)
    agent = Agent(rig, containers.group, wrap=wrap, allow_memory_dumps=True, **config)
    agent.wait_for_processes(1)
    assert pods_by_pid(agent)[workload.pid]["name"] == pod.name
    assert agent.get("/info")["host"] == NODE

    workload.go()
    trace = agent.download("/trace?profile=Cpu&durationSeconds=1", "trace.nettrace")
    workload.stop()
    modules = {f["module"] for e in rig.braid.events(trace) for f in e["stack"] if f["name"]}
    assert {"vmlinux", "Workload"} <= modules
    assert b"Workloads.CpuSplit" in agent.request("/gcdump").body
    assert agent.request("/dump?type=Mini").body.startswith(b"\x7fELF")
    agent.request("/snapshot", "POST", status=201)
    assert b"CpuSplit" in agent.request(f"/artifacts/{agent.artifacts()[-1].name}?format=html").body
    assert pod.name in rig.braid.run("gc", agent.artifacts()[-1], wrap=wrap).stdout
    assert f"shop/{pod.name}/app" in rig.braid.run("ps", "-p", workload.pid, wrap=wrap).stdout
    agent.stop()
    assert "warning" not in agent.process.stderr


@pytest.mark.alone
def test_a_throttled_pause_in_a_container_is_saved_explained_and_scraped(cluster, rig, traceevent):
    containers = Containers(rig)
    when = {"gc_pause": {"longer_than": "100ms", "verdict": "throttled"}}
    cart = {"namespace": "shop", "labels": {"app": "cart"}, "container": "app"}
    agent = start_agent(rig, cluster, containers.group)
    monitor = render_chart(rig, podMonitor={"enabled": True})["PodMonitor"]
    (endpoint,) = monitor["spec"]["podMetricsEndpoints"]
    of_the_agent = {"namespace": "braid", "pod": "braid-x", "container": "agent"}
    prometheus = Prometheus(rig, agent.port, of_the_agent, endpoint["honorLabels"])
    pod = Pod(cluster, "cart", labels={"app": "cart"})
    workload, container_id = containers.start(pod.uid, "Gcs", live_mb=150)
    pod.report_container(container_id)
    agent.reload(
        rule("long-pause", when, {"snapshot": {"after": "500ms"}}, filter=cart),
        rule("elsewhere", when, "snapshot", filter=cart | {"namespace": "bank"}),
        rule("other-label", when, "snapshot", filter=cart | {"labels": {"app": "till"}}),
        rule("other-container", when, "snapshot", filter=cart | {"container": "proxy"}),
    )
    workload.run("CpuSplit", seconds=2)
    containers.limit_cpu(container_id, 0.1)
    number = workload.run("Gcs", count=1)["first"]
    path, summary = agent.wait_for_artifact("long-pause")

    identity = {"namespace": "shop", "name": pod.name, "uid": pod.uid, "container": "app"}
    assert summary["pod"] == identity | {"labels": {"app": "cart"}}
    assert "throttled" in summary["cause"]["explanation"] and summary["host"] == NODE
    (pause,) = [line for line in rig.braid.json_lines("gc", path) if line.get("gc") == number]
    assert pause["verdict"] == "throttled" and pause["offset_ns"] > 2e9
    assert pod.name in json.dumps(pause) and pod.name in rig.braid.run("gc", path).stdout
    read = traceevent.read(path, select=["Braid/Pod"])
    (gc,) = [gc for gc in read["gcs"] if gc["number"] == number]
    assert gc["pid"] == workload.pid and gc["pause_ms"] > 100
    assert any("CpuSplit" in frame for stack in read["cpu_stacks"] for frame in stack["frames"])
    assert pod.name in json.dumps(read["selected"])
    assert agent.artifacts() == [path] and agent.fired("long-pause") == 1
    (event,) = agent.wait(pod.events, "the Event")
    assert (event["type"], event["reason"]) == ("Warning", "RuleFired")
    assert event["source"] == {"component": "braid", "host": NODE}
    said = f"Rule long-pause fired for Workload (pid {workload.pid}, container app) on gc_pause: "
    assert said + summary["cause"]["explanation"] in pod.describe()

    series = f'namespace="shop",pod="{pod.name}",container="app"'
    throttled = f'braid_gc_pause_cause_seconds_total{{{series},cause="throttled"}} > 0'
    ((_, seconds),) = agent.wait(lambda: prometheus.query(throttled), "a scrape")
    assert seconds == pytest.approx(pause["causes_ns"]["throttled"] / 1e9, rel=0.01)
    assert prometheus.query(f"braid_gc_heap_size_bytes{{{series}}}")[0][1] > 100e6
    assert (
        prometheus.query(f"histogram_quantile(1, braid_gc_pause_seconds_bucket{{{series}}})")[0][1]
        > 0.1
    )
    rig.processes.run(program("promtool"), "check", "metrics", input=agent.request("/metrics").body)
    workload.signal(signal.SIGKILL)
    agent.wait(lambda: not prometheus.query(f"{{{series}}}"), "the series to go")
    agent.stop()


def test_pods_are_chosen_by_label_and_can_opt_out(cluster, rig):
    group = rig.cgroups.create("cpu")
    labels = {"labels": {"tier": "web"}}
    opted_out = {"annotations": {"braid/record": "false"}}
    for _ in range(30):  # So that the listing comes in many pieces.
        Pod(cluster, "filler", annotations={"note": '"}]\\' * 2000})
    first, second = Pod(cluster, "first", **labels), Pod(cluster, "second", **labels)
    slice_of = "kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod{unit}.slice"
    containerd = start_in(rig, group, first, slice_of + "/cri-containerd-{id}.scope")
    shy = start_in(rig, group, Pod(cluster, "shy", **labels, **opted_out))
    start_in(rig, group, Pod(cluster, "unlabelled"))
    rig.workloads.start(wrap=group.child("host").wrap)
    targets = {"pods": {"namespace": "shop"} | labels}
    recorded = {"providers": "Braid-Numbered"}
    agent = start_agent(rig, cluster, group, targets=targets, flight_recorder=recorded)
    crio = start_in(rig, group, second, slice_of + "/crio-{id}.scope")

    def named() -> dict:
        return {
            pid: pod and (pod["name"], pod["container"]) for pid, pod in pods_by_pid(agent).items()
        }

    def has_session(workload) -> bool:
        return workload.run("Numbered", count=0)["enabled"]

    wanted = {containerd.pid: (first.name, "app"), crio.pid: (second.name, "app")}
    agent.wait(lambda: named() == wanted, "the two pods alone")
    agent.wait(lambda: has_session(containerd) and has_session(crio), "their sessions")
    second.set_metadata(**opted_out)
    agent.wait(lambda: list(named()) == [containerd.pid], "the pod that opted out to go")
    agent.wait(lambda: not has_session(crio), "its session to end")
    for workload in (containerd, crio, shy):
        workload.run(count=1)
    starts = rig.braid.events(agent.snapshot(), event="GC/Start")
    assert [start["pid"] for start in starts] == [containerd.pid]
    agent.wait_for_processes(1)
    agent.stop()


def test_profiles_name_their_pods_and_have_nothing_of_one_that_opts_out(cluster, rig):
    group = rig.cgroups.create()
    stays, leaves = Pod(cluster, "stays"), Pod(cluster, "leaves")
    staying, leaving = start_in(rig, group, stays), start_in(rig, group, leaves)
    agent = start_agent(rig, cluster, group, flight_recorder={"profile": "allocations"})
    agent.wait_for_processes(2)
    staying.go("CpuSplit", seconds=600)
    leaving.run("Profiled", mb=20)
    named = {"namespace": "shop", "container": "app", "process": "Workload"}

    def allocated() -> int:
        return scrape(agent, "allocs").total("alloc_space", "Profiled", pod=leaves.name, **named)

    agent.wait(allocated, "its allocations")
    leaving.go("Profiled", mb=10**6)
    with ThreadPoolExecutor() as pool:
        under_way = pool.submit(scrape, agent, "profile?seconds=5")
        assert scrape(agent, "profile?seconds=2").total("cpu", pod=leaves.name, **named)
        leaves.set_metadata(annotations={"braid/record": "false"})
        agent.wait(lambda: leaving.pid not in pods_by_pid(agent), "the pod to go")
        leaving.close()
    assert under_way.result().total("cpu", "Seventy", pod=stays.name, **named)
    assert leaving.pid not in map(int, under_way.result().labels("pid"))
    assert "Profiled" not in under_way.result().text
    totals = gzip.decompress(agent.request("/debug/pprof/allocs").body)
    assert b"Profiled" not in totals and leaves.name.encode() not in totals
    agent.stop()


def test_ps_and_gc_on_a_node_take_pods_from_the_kubelets_logs(cluster, rig):
    pod = Pod(cluster, "listed")
    workload = start_in(rig, rig.cgroups.create("cpu"), pod)
    container_id = rig.braid.json_lines("ps", "-p", workload.pid)[0]["container_id"]
    link = f"/var/log/containers/{pod.name}_shop_app-{container_id}.log"
    node = namespaces(mount=True) + after(
        "mount -t tmpfs tmpfs /var/log; mkdir /var/log/containers; "
        f"ln -s /var/log/pods/shop_{pod.name}_{pod.uid}/app/0.log {link}"
    )
    assert f"shop/{pod.name}/app" in rig.braid.run("ps", "-p", workload.pid, wrap=node).stdout
    assert rig.braid.json_lines("ps", "-p", workload.pid, wrap=node)[0]["pod"]["uid"] == pod.uid
    live = rig.braid.start("gc", "-p", workload.pid, "--count", 1, "--json", wrap=node)
    workload.run(count=2)
    assert live.wait() == 0
    pause, _ = live.stdout.splitlines()
    assert pod.name in pause


def test_ps_and_gc_in_a_pod_ask_the_api_server(cluster, rig):
    pod = Pod(cluster, "asked")
    workload = start_in(rig, rig.cgroups.create("cpu"), pod)
    var_run = rig.scratch / "run"
    in_pod = namespaces(mount=True) + after(f"mount --bind {var_run} /var/run")
    in_pod += as_a_pod(cluster, var_run)
    assert f"shop/{pod.name}/app" in rig.braid.run("ps", "-p", workload.pid, wrap=in_pod).stdout
    live = rig.braid.start("gc", "-p", workload.pid, "--count", 1, "--json", wrap=in_pod)
    workload.run(count=2)
    assert live.wait() == 0
    assert pod.name in live.stdout.splitlines()[0]


def test_cgroups_have_their_whole_paths_from_inside_a_cgroup_namespace(rig):
    group = rig.cgroups.create()
    workload = rig.workloads.start(wrap=group.child("pod1/app").wrap)
    in_pod = [*group.child("pod2/agent").wrap, "unshare", "--cgroup"]
    (found,) = rig.braid.json_lines("ps", "-p", workload.pid, wrap=in_pod)
    assert found["cgroup"].endswith(f"/{group.path.name}/pod1/app")


def events_by_result(agent) -> dict[str, float]:
    samples = agent.metrics()
    return {got["result"]: n for name, got, n in samples if name == "braid_kubernetes_events_total"}


def test_events_are_limited_and_can_be_turned_off(cluster, rig):
    group = rig.cgroups.create("cpu")
    noisy = Pod(cluster, "noisy")
    # A static pod's cgroup and Events have the kubelet's uid, not that of its mirror.
    static = Pod(cluster, "static", annotations={"kubernetes.io/config.mirror": "ab" * 16})
    static.uid = "ab" * 16
    workload = start_in(rig, group, noisy)
    brief = {"enable": {"providers": "None", "for": "1ms"}}
    rules = [rule(f"r{n}", {"gc_count": {"after": 1}}, brief) for n in range(12)]
    agent = start_agent(rig, cluster, group, rules=[*rules, rule("new", "process_start", brief)])
    agent.wait_for_processes(1)
    workload.run(count=1)
    agent.wait(lambda: events_by_result(agent) == {"sent": 10, "limited": 2, "failed": 0}, "12")
    assert len(noisy.events()) == 10

    other = start_in(rig, group, static)
    (event,) = agent.wait(static.events, "the other pod's Event")
    assert event["type"] == "Normal" and event["message"].endswith("on process_start")
    assert event["message"] in static.describe()

    agent.change(kubernetes=agent.config["kubernetes"] | {"events": False})
    other.run(count=1)
    agent.wait(lambda: agent.fired("r11") == 2, "the rule")
    assert sum(events_by_result(agent).values()) == 13 and "warning" not in agent.process.stderr


def test_an_account_that_may_not_leave_events_is_told_once_and_loses_nothing(cluster, rig):
    cluster.call("POST", "/api/v1/namespaces/shop/serviceaccounts", {"metadata": {"name": "old"}})
    cluster.kubectl("create", "clusterrole", "old", "--verb=list,watch", "--resource=pods")
    cluster.kubectl(
        "create", "clusterrolebinding", "old", "--clusterrole=old", "--serviceaccount=shop:old"
    )
    group = rig.cgroups.create("cpu")
    workload = start_in(rig, group, Pod(cluster, "unheard"))
    rules = [rule(name, {"gc_count": {"after": 1}}, "snapshot") for name in ("a", "b")]
    agent = start_agent(rig, cluster, group, account=("shop", "old"), rules=rules)
    agent.wait_for_processes(1)
    workload.run(count=1)
    agent.wait(lambda: events_by_result(agent)["failed"] == 2, "both refusals")
    agent.wait(lambda: len(agent.artifacts()) == 2, "both snapshots")
    assert agent.process.stderr.count("kubernetes.events: false") == 1


def test_a_server_that_hangs_holds_up_neither_snapshots_nor_the_stop(cluster, rig):
    group = rig.cgroups.create("cpu")
    pod = Pod(cluster, "patient")
    workload = start_in(rig, group, pod)
    agent = start_agent(
        rig, cluster, group, rules=[rule("gc", {"gc_count": {"after": 1}}, "snapshot")]
    )
    agent.wait_for_processes(1)

    @contextlib.contextmanager
    def snapshot_while_it_hangs(number: int):
        agent.wait(lambda: agent.get("/collectionrules/gc")["state"] == "Running", "the rule")
        cluster.server.signal(signal.SIGSTOP)
        try:
            workload.run(count=1)
            agent.wait(lambda: len(agent.artifacts()) == number, "the snapshot")
            assert events_by_result(agent) == {"sent": number - 1, "limited": 0, "failed": 0}
            yield
        finally:
            cluster.server.signal(signal.SIGCONT)

    with snapshot_while_it_hangs(1):
        pass
    agent.wait(lambda: events_by_result(agent)["sent"] == 1, "the late Event")
    with snapshot_while_it_hangs(2):
        agent.stop()
    assert len(pod.events()) == 1
    assert "warning" not in agent.process.stderr  # No request lived to its time-out.


def relay_from_ipv6(rig, port: int) -> int:
    """A port of ::1 that leads to that one of 127.0.0.1, as a cluster's address for a service."""
    listener = rig.enter_context(socket.create_server(("::1", 0), family=socket.AF_INET6))

    def copy(source: socket.socket, to: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                to.sendall(data)
            to.shutdown(socket.SHUT_WR)

    def accept() -> None:
        with contextlib.suppress(OSError):
            while True:
                ends = [listener.accept()[0], socket.create_connection(("127.0.0.1", port))]
                for pair in (ends, ends[::-1]):
                    rig.enter_context(pair[0])
                    threading.Thread(target=copy, args=pair, daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    return listener.getsockname()[1]


def test_the_agent_serves_and_finds_the_api_server_over_ipv6(cluster, rig):
    group = rig.cgroups.create("cpu")
    pod = Pod(cluster, "six")
    workload = start_in(rig, group, pod)
    port = relay_from_ipv6(rig, cluster.port)
    agent = start_agent(
        *(rig, cluster, group),
        env={"KUBERNETES_SERVICE_HOST": "::1", "KUBERNETES_SERVICE_PORT": port},
        kubernetes={"api_server": None},
        http={"address": "[::1]:0"},
        rules=[rule("gc", {"gc_count": {"after": 1}}, "snapshot")],
    )
    assert agent.host == "::1" and agent.get("/livez") == {"status": "ok"}
    agent.wait_for_processes(1)
    workload.run(count=1)
    agent.wait(pod.events, "the Event")
    assert pods_by_pid(agent)[workload.pid]["name"] == pod.name

    listings = [one for one in cluster.requests_of_accounts() if one["verb"] == "list"]
    of_braid = {one["requestURI"] for one in listings if "braid" in one.get("userAgent", "")}
    assert of_braid == {f"/api/v1/pods?fieldSelector=spec.nodeName%3D{NODE}&resourceVersion=0"}


def test_the_address_in_the_manifest_answers_probes_of_either_family(rig):
    (config_map,) = (one for one in yaml.safe_load_all(MANIFEST.read_text()) if "data" in one)
    address = yaml.safe_load(config_map["data"]["agent.yaml"])["http"]["address"]
    # A network of its own, where sockets are for IPv6 alone unless they ask otherwise.
    network = namespaces(net=True) + after(
        "busybox ip link set lo up; busybox ip address add fd00::7/128 dev lo; "
        "echo 1 >/proc/sys/net/ipv6/bindv6only"
    )
    agent = Agent(rig, rig.cgroups.create(), wrap=network, http={"address": address})
    probe = ["nsenter", "--net", f"--target={agent.process.pid}", "curl", "-fsS", "--noproxy", "*"]
    for host in ("[fd00::7]", "127.0.0.1"):
        assert "ok" in rig.processes.run(*probe, f"http://{host}:52323/livez").stdout


def test_helm_installs_and_upgrades_the_chart_and_keeps_the_token(cluster, rig):
    # The operator's own definitions are not at hand, so these take any `spec`.
    for kind in ("PodMonitor", "PrometheusRule"):
        plural, group = f"{kind.lower()}s", "monitoring.coreos.com"
        schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        version = {"name": "v1", "served": True, "storage": True}
        spec = {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}}
        spec["versions"] = [version | {"schema": {"openAPIV3Schema": schema}}]
        definition = {"metadata": {"name": f"{plural}.{group}"}, "spec": spec}
        cluster.call("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition)
    release = ("second", CHART, "--namespace=tools")
    cluster.helm("install", *release, "--create-namespace")
    secret = "/api/v1/namespaces/tools/secrets/second-braid-token"
    token = cluster.call("GET", secret)["data"]["token"]
    cluster.request("/api/v1/pods", token=cluster.token_of("tools", "second-braid"))

    values = yaml.safe_load((paths.ROOT / "tests/live/chart/all_values.yaml").read_text())
    cluster.helm("upgrade", *release, values=values)
    assert cluster.call("GET", secret)["data"]["token"] == token and len(token) == 64
    rendered = cluster.helm("get", "manifest", "second", "--namespace=tools").stdout
    strict = ("--dry-run=server", "--validate=strict", "--warnings-as-errors")
    taken = cluster.kubectl("replace", *strict, "-f", "-", input=rendered).stdout
    for kind in ("daemonset.apps", "podmonitor.monitoring", "prometheusrule.monitoring"):
        assert kind in taken


def test_recording_goes_on_while_the_api_server_is_down(cluster, rig):
    group = rig.cgroups.create("cpu")
    pod = Pod(cluster, "steady")
    workload = start_in(rig, group, pod)
    rules = [rule("gc", {"gc_count": {"after": 1}}, "snapshot")]
    agent = start_agent(rig, cluster, group, env={"BRAID_DEBUG": 1}, rules=rules)
    agent.wait(lambda: agent.metric("braid_kubernetes_connected"), "the watch")
    cluster.server.close()
    agent.wait(lambda: not agent.metric("braid_kubernetes_connected"), "the watch to break")
    workload.run(count=1)
    agent.wait(lambda: agent.metric("braid_gc_pause_seconds_count", pod=pod.name), "a pause")
    agent.wait(lambda: "leaving an Event" in agent.process.stderr, "a try that fails")

    # A server's history begins at its start, so after a change and a second start the place at
    # which the agent would resume is too old.
    agent.process.signal(signal.SIGSTOP)
    cluster.start()
    pod.set_metadata(labels={"changed": "meanwhile"})
    cluster.server.close()
    cluster.start()
    agent.process.signal(signal.SIGCONT)
    agent.wait(lambda: pods_by_pid(agent)[workload.pid]["labels"], "the new labels")
    assert "expired" in agent.process.stderr
    assert len(agent.wait(pod.events, "the Event that had to wait")) == 1
    agent.stop()
