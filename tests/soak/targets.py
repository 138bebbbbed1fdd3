"""The targets of a soak. Each lives under limits of its own, and is replaced when it is killed."""

import contextlib
import shutil
import signal
import time
from pathlib import Path

from soak.chaos import Chaos, shuffled_for_ever
from support import paths

MEMORY_LIMIT_MB = 256
# What a target grows to, with all that is charged to it: 7/8 of its limit.
FULL_MB = MEMORY_LIMIT_MB * 7 // 8
THREADS_MB = 32  # For the stacks and the garbage of a flood.
ENVIRONMENT = {"DOTNET_GCgen0size": "400000"}


class Limits:
    """The parents of the targets' cgroups: one on cgroup v2, and one for each controller on v1."""

    def __init__(self, rig):
        self.group = rig.cgroups.create()
        self.parents = {}
        for controller in ("cpu", "memory"):
            parent = rig.cgroups.create(controller)
            if parent.version == 2:
                parent = self.group
                parent.write("cgroup.subtree_control", f"+{controller}")
            self.parents[controller] = parent


class Target:
    def __init__(self, rig, limits: Limits, chaos: Chaos, index: int):
        self.rig, self.chaos = rig, chaos
        self.runtime = (8, 10)[index % 2]
        self.own = limits.group.child(str(index))
        self.cpu, self.memory = (
            self.own if parent is limits.group else parent.child(str(index))
            for parent in limits.parents.values()
        )
        self.memory.limit_memory(MEMORY_LIMIT_MB << 20)
        self.wrap = self.own.wrap + self.cpu.wrap + self.memory.wrap

    def launch(self):
        return self.rig.workloads.start(
            "Gcs", runtime=self.runtime, live_mb=20, env=ENVIRONMENT, wrap=self.wrap
        )

    def start(self, rng) -> None:
        self.cpu.limit_cpu(rng.choice([10, 20, 50, 100]) * 1000)
        self.workload = self.launch()
        self.chaos.count("targets: start")

    def resident_mb(self) -> int:
        """Without the page cache, which gives way."""
        stat = dict(line.split() for line in self.memory.read("memory.stat").splitlines())
        return int(stat["rss" if self.memory.version == 1 else "anon"]) >> 20

    def pause(self, rng) -> None:
        self.workload.run(count=rng.randint(1, 4))

    def flood_with_gcs(self, rng) -> None:
        self.workload.go("Gcs", count=10**9, generation=0)
        self.chaos.sleep(rng.uniform(0.5, 3))
        self.workload.stop()

    def flood_with_events(self, rng) -> None:
        self.workload.run("Numbered", count=rng.randint(1000, 300_000))

    def fill_up_and_throw(self, rng) -> None:
        room_mb = max(0, FULL_MB - THREADS_MB - self.resident_mb())
        threads = rng.choice([4, 16, 64])
        self.workload.run("Overflow", grow_mb=room_mb, threads=threads, seconds=rng.uniform(1, 3))

    @contextlib.contextmanager
    def halted(self, rng):
        by_signal = rng.random() < 0.5

        def halt(on: bool):
            if by_signal:
                self.workload.signal(signal.SIGSTOP if on else signal.SIGCONT)
            else:
                self.own.freeze(on)

        halt(True)
        try:
            yield
        finally:
            halt(False)

    def freeze(self, rng) -> None:
        self.workload.go("Gcs", count=20, generation=0, sleep_ms=10)
        time.sleep(rng.uniform(0, 0.2))
        with self.halted(rng):
            self.chaos.sleep(rng.uniform(0.5, 15))
        self.workload.result()

    def die(self, rng) -> None:
        if rng.random() < 0.5:
            self.workload.go("Numbered", count=10**9, per_second=1000)
            time.sleep(rng.uniform(0, 0.5))
            self.workload.signal(signal.SIGKILL)
            self.workload.wait()
        else:
            self.workload.quit()
        self.end()
        self.start(rng)

    def end(self) -> None:
        self.workload.close()
        shutil.rmtree(self.workload.tmpdir)
        name = "memory.oom_control" if self.memory.version == 1 else "memory.events"
        assert "oom_kill 0" in self.memory.read(name).splitlines(), "it ran out of memory"

    def deeds(self) -> list:
        floods = [self.flood_with_gcs, self.flood_with_events, self.fill_up_and_throw]
        return [self.pause, *floods, self.freeze, self.die]

    def act(self, rng) -> None:
        """Each deed waits for the target's answer, so one that has died or hangs is noticed."""
        self.chaos.sleep(rng.uniform(0, 5))
        try:
            self.live(rng)
        except AssertionError as error:
            error.add_note(self.threads())
            raise

    def threads(self) -> str:
        """Where a target that hangs does so."""
        tasks = Path(f"/proc/{self.workload.pid}/task").glob("*")
        return "\n".join(
            f"{(task / 'comm').read_text().strip()}: {(task / 'wchan').read_text()}"
            for task in tasks
        )

    def live(self, rng) -> None:
        self.start(rng)
        for deed in shuffled_for_ever(rng, self.deeds()):
            self.chaos.sleep(rng.uniform(1, 20))
            if not self.chaos.running:
                break
            deed(rng)
            self.chaos.count(f"targets: {deed.__name__}")
        self.workload.quit()
        self.end()


def number_of(event: dict) -> int:
    return event["fields"]["number"]


class Ledger(Target):
    """Sends only numbered events, so that what was recorded and lost can be added up."""

    def __init__(self, rig, limits, chaos, index: int, troubled):
        super().__init__(rig, limits, chaos, index)
        self.troubled = troubled
        self.directory = rig.scratch / f"ledger{index}"
        self.directory.mkdir()
        for suffix in ("dll", "runtimeconfig.json"):
            original = paths.artifact("workload") / f"Workload.{suffix}"
            shutil.copy(original, self.directory / f"Ledger.{suffix}")

    def launch(self):
        command = [paths.dotnet(self.runtime), self.directory / "Ledger.dll", "--controlled"]
        # Tiering suspends the runtime, which has events too.
        env = {"DOTNET_TieredCompilation": 0}
        return self.rig.workloads.start_program(*command, "Numbered", env=env, wrap=self.wrap)

    def deeds(self) -> list:
        return [self.audit] * 5 + [self.die]

    def await_mark(self, generation: int):
        """Sends single events until a snapshot has one. Gives that event, and the snapshot.

        A runtime tells of what it has dropped only with the thread's next event.
        """
        first = None
        for _ in range(30):
            sent = self.workload.run(count=1)["first"]
            first = sent if first is None else first
            time.sleep(1)
            with self.troubled.lock:
                if self.troubled.generation != generation:
                    return None, None
                trace = self.troubled.agent.snapshot()
            if marks := [event for event in self.numbered(trace) if number_of(event) >= first]:
                return marks[-1], trace
            trace.unlink()
        raise AssertionError(f"no event of pid {self.workload.pid} reaches the agent")

    def events(self, trace, *arguments) -> list[dict]:
        return self.rig.braid.events(trace, "-p", self.workload.pid, "--no-stacks", *arguments)

    def numbered(self, trace) -> list[dict]:
        return self.events(trace, "--provider", "Braid-Numbered", "--event", "Number")

    def audit(self, rng) -> None:
        generation = self.troubled.generation
        first, trace = self.await_mark(generation)
        if not trace:
            return
        trace.unlink()
        self.workload.go(count=rng.randint(1000, 60_000), per_second=rng.choice([0, 20_000]))
        if rng.random() < 0.5:
            time.sleep(rng.uniform(0, 0.3))
            with self.halted(rng):
                time.sleep(rng.uniform(0.5, 4))
        self.workload.result()
        last, trace = self.await_mark(generation)
        if trace:
            self.balance(trace, range(number_of(first) + 1, number_of(last)), first["time_ns"])
            trace.unlink()

    def balance(self, trace, produced: range, begun_ns: int) -> None:
        if self.rig.braid.info(trace)["start_ns"] > begun_ns:
            self.chaos.count("audits: older than the ring")
            return
        numbers = [n for n in map(number_of, self.numbered(trace)) if n in produced]
        assert numbers == sorted(set(numbers)), "events came twice or out of order"
        # The first mark may itself tell of a loss: the tail of a burst that a kill interrupted.
        losses = [
            event["fields"]
            for event in self.events(trace, "--provider", "Braid", "--event", "Loss")
            if event["fields"]["ToNs"] > begun_ns
        ]
        lost = sum(loss["Count"] for loss in losses if loss["Source"] == "stream")
        # The ring gives way by segments, so such a count may take in events of an earlier audit.
        cut = sum(loss["Count"] for loss in losses if loss["Source"] == "flight_recorder")
        missing = len(produced) - len(numbers)
        # The finalizer thread wakes every ten seconds, and its two events may be among the lost.
        others = 2 * (1 + (time.monotonic_ns() - begun_ns) // 10**10)
        assert lost - others <= missing <= lost + cut, f"{missing} of {produced} lack: {losses}"
        self.chaos.count("audits: exact" if missing == lost else "audits: within bounds")
        self.chaos.count("audits: events produced", len(produced))
        self.chaos.count("audits: events lost", missing)
