"""Calls the service of tests/workloads/store, and reads what `braid requests` says of it."""

import concurrent.futures
import contextlib
import json
import time
import urllib.request

from support import paths
from support.process import TIMEOUT, wait_until

NS_PER_MS = 1_000_000
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Store:
    def __init__(self, rig, runtime=10, *, backend=None, database=None, arguments=(), **options):
        self._rig = rig
        command = [paths.dotnet(runtime), paths.artifact("store") / "Store.dll", *arguments]
        if backend:
            command += ["--backend", backend.url, "--grpc", backend.process.ready["http2"]]
        if database:
            command += ["--database", database.connection]
        options["env"] = {"no_proxy": "127.0.0.1,localhost"} | options.get("env", {})
        self.process = rig.workloads.start_program(*command, **options)
        self.pid = self.process.pid
        self.url = self.process.ready["url"]
        self.address = self.url.removeprefix("http://")
        if database:
            self.get("/seed")

    def get(self, path: str, **headers) -> str:
        request = urllib.request.Request(self.url + path, headers=headers)
        with _DIRECT.open(request, timeout=TIMEOUT) as response:
            return response.read().decode()

    def call(self, path: str, count: int, at_once: int = 1, pause: float = 0) -> list[int]:
        """Returns how long each took, in nanoseconds. The nth is sent after n + 1 pauses."""

        def timed(nth: int) -> int:
            time.sleep((nth + 1) * pause)
            start = time.monotonic_ns()
            self.get(path)
            return time.monotonic_ns() - start

        with concurrent.futures.ThreadPoolExecutor(at_once) as pool:
            return list(pool.map(timed, range(count)))

    @contextlib.contextmanager
    def loaded(self, path: str, connections: int):
        """Keeps so many requests of that path in flight."""
        served = int(self.get("/served"))
        command = ["wrk", "-t1", f"-c{connections}", "-d600s", "--timeout=600s", self.url + path]
        load = self._rig.processes.start(*command)
        try:
            yield served
        finally:
            load.close()

    @contextlib.contextmanager
    def crowded(self):
        """With over a hundred requests in flight, all of which began within this block."""
        with self.loaded("/poll/1000", 110) as served:
            calls = iter(range(1, 10**9))
            wait_until(lambda: int(self.get("/served")) - next(calls) >= served + 110, "the crowd")
            yield


def read(rig, trace, *arguments) -> tuple[list[dict], dict[str, dict]]:
    """The requests of a trace that have ended, and its routes by name."""
    return split(rig.braid.json_lines("requests", trace, *arguments))


def split(lines: list[dict]) -> tuple[list[dict], dict[str, dict]]:
    requests = [line for line in lines if line["type"] == "request"]
    for request in requests:
        assert sum(request["causes_ns"].values()) == request["duration_ns"], request
        assert request["causes_ns"][request["verdict"]] == max(request["causes_ns"].values())
    routes = {line["route"]: line for line in lines if line["type"] == "route"}
    return [request for request in requests if not request["unfinished"]], routes


def culprit_of(request: dict) -> dict:
    """The largest culprit of its verdict; empty if there is none."""
    return next((each for each in request["culprits"] if each["cause"] == request["verdict"]), {})


def assert_explained(requests: list[dict], route: str, verdict: str, culprit: str) -> list[dict]:
    """Of a route's requests over 50 ms, 95% have the verdict, and a culprit named like that."""
    slow = [r for r in requests if r["route"] == route and r["duration_ns"] > 50 * NS_PER_MS]
    assert len(slow) >= 10, f"{route} has {len(slow)} slow requests"
    wrong = [
        request
        for request in slow
        if request["verdict"] != verdict or culprit not in culprit_of(request).get("name", "")
    ]
    assert len(wrong) <= 0.05 * len(slow), f"{len(wrong)} of {len(slow)}: {json.dumps(wrong[0])}"
    unknown = sum(request["causes_ns"]["unknown"] for request in slow)
    assert unknown <= 0.05 * sum(request["duration_ns"] for request in slow)
    return [request for request in slow if request not in wrong]
