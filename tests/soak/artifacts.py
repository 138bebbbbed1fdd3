"""Looks into each file that the agent of a soak saves, and removes it."""

import json
from pathlib import Path

from soak.chaos import Chaos


class Inspector:
    def __init__(self, rig, directory: Path, chaos: Chaos):
        self.braid, self.directory, self.chaos = rig.braid, directory, chaos

    def holds_cause(self, trace: Path, summary: dict) -> bool:
        """By reading the trace, whatever its summary claims."""
        cause, time_ns = summary["cause"], summary["time_ns"]
        pid = summary["process"]["pid"]
        if "pause" in cause:
            pauses = self.braid.json_lines("gc", trace)
            wanted = {"pid": pid, "start_ns": cause["pause"]["start_ns"]}
            return any(wanted.items() <= pause.items() for pause in pauses)
        info = self.braid.info(trace)
        offset_ns = time_ns - info["start_ns"]
        if not 0 <= offset_ns <= info["duration_ns"]:
            return False
        instant = ["--from", f"{offset_ns}ns", "--to", f"{offset_ns + 1}ns"]
        return bool(self.braid.events(trace, "-p", pid, *instant))

    def inspect(self, path: Path) -> None:
        summary = json.loads(path.read_text())
        artifact = self.directory / summary["artifact"]
        # The agent may have been killed between the two files.
        if not artifact.exists():
            return
        assert artifact.stat().st_size == summary["size"], summary
        if summary["action"] == "snapshot":
            assert summary["holds_cause"] and self.holds_cause(artifact, summary), summary
        elif summary["action"] == "trace":
            assert self.braid.info(artifact)["complete"], summary
        self.chaos.count(f"files: {summary['action']}")
        self.chaos.count(f"rules: {summary['rule']}")
        path.unlink()  # First, since an agent that starts removes a summary that is alone.
        artifact.unlink()

    def inspect_all(self) -> None:
        for path in sorted(self.directory.glob("*Z_*.json")):
            self.inspect(path)

    def act(self, rng) -> None:
        while self.chaos.running:
            self.inspect_all()
            self.chaos.sleep(1)
