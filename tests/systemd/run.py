"""Runs the agent's unit under systemd, in the guest: `make test-systemd`.

The argument is the DESTDIR of a `make install`.
"""

import shutil
import sys
import time
from pathlib import Path

import yaml

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from support import paths  # noqa: E402
from support.agent import TOKEN, Client, rule  # noqa: E402
from support.isolation import as_user  # noqa: E402
from support.process import wait_until  # noqa: E402
from support.rig import Rig  # noqa: E402

UNIT = "braid-agent"
CONFIG = Path("/etc/braid/agent.yaml")
OUTPUT = Path("/var/lib/braid")
started = time.monotonic()


def say(text: str) -> None:
    print(f"[{time.monotonic() - started:4.0f} s] {text}", flush=True)


class Service(Client):
    def __init__(self, rig):
        super().__init__(52323)
        self.rig = rig

    def control(self, *words: str, code: int | None = 0) -> str:
        return self.rig.processes.run("systemctl", *words, UNIT, code=code).stdout.strip()

    def show(self, name: str) -> str:
        return self.control("show", "--value", f"--property={name}")

    def journal(self) -> str:
        return self.rig.processes.run("journalctl", "--output=cat", f"--unit={UNIT}").stdout

    def wait(self, condition, what: str):
        return wait_until(lambda: time.sleep(1) or condition(), what)

    def wait_for_line(self, text: str, count: int = 1) -> None:
        self.wait(lambda: self.journal().count(text) >= count, f"{text!r} in the journal")

    def summaries(self, name: str) -> list[dict]:
        return [a["summary"] for a in self.get("/artifacts") if a["summary"]["rule"] == name]


def change_config(**changes) -> None:
    CONFIG.write_text(yaml.safe_dump(yaml.safe_load(CONFIG.read_text()) | changes))


def check_start(rig, service: Service, installation: Path) -> None:
    shutil.copytree(installation / "usr/local", "/usr/local", symlinks=True, dirs_exist_ok=True)
    service.control("enable", "--now")
    assert service.show("ConditionResult") == "no"

    CONFIG.parent.mkdir()
    CONFIG.write_text("targts: {all: true}\n")
    service.control("start", code=None)
    service.wait(lambda: service.show("ActiveState") == "failed", "the unit to give up")
    assert (service.show("ExecMainStatus"), service.show("NRestarts")) == ("2", "0")
    say("without a configuration the unit is skipped, and with a bad one it fails for good")

    shutil.copy("/usr/local/share/doc/braid/examples/agent.yaml", CONFIG)
    token = CONFIG.with_name("token")
    token.write_text(TOKEN)
    http = {"address": f"127.0.0.1:{service.port}", "token_file": str(token)}
    change_config(http=http, allow_memory_dumps=True)
    service.control("start")
    service.wait_for_line("recording:")
    service.get("/healthz")
    say("the unit runs")


def check_recording(rig, service: Service, workload) -> None:
    service.wait(lambda: service.metric("braid_dotnet_processes") == 1, "the process")
    workload.run(count=1)
    summary = service.wait(lambda: service.summaries("long-pause"), "a snapshot")[0]
    assert summary["process"]["pid"] == workload.pid
    say(f"the example's rule fired: {summary['cause']['explanation']}")
    snapshot = OUTPUT / summary["artifact"]
    assert rig.braid.json_lines("gc", snapshot)[0]["pid"] == workload.pid
    events = rig.braid.events(snapshot)
    modules = {frame["module"] for event in events for frame in event["stack"] if frame["name"]}
    assert {"vmlinux", "Workload"} <= modules, modules
    assert OUTPUT.stat().st_mode & 0o777 == 0o700

    say(f"the session is {service.get('/process')['session']}")
    assert b"Workloads.Gcs" in service.request("/gcdump").body
    assert service.request("/dump?type=Mini").body.startswith(b"\x7fELF")
    say("the snapshot has kernel and managed names, and both kinds of dump work")


def check_reload(service: Service, workload) -> None:
    pid = service.show("MainPID")
    change_config(rules=[{"nme": "misspelt"}])
    service.control("reload", code=1)
    assert list(service.get("/collectionrules")) == ["long-pause", "killed"]

    change_config(rules=[rule("late", {"gc_count": {"after": 1}}, {"snapshot": {"after": "100s"}})])
    service.control("reload")
    service.wait_for_line("reloaded")
    workload.run(count=1)
    service.wait(lambda: service.get("/collectionrules/late")["lifetimeOccurrences"], "the rule")
    assert service.show("MainPID") == pid
    say("a bad file fails the reload, and a good one brings its rule")


def check_stop(service: Service) -> None:
    assert not service.summaries("late")
    service.control("stop")
    assert (service.show("Result"), service.show("ExecMainStatus")) == ("success", "0")
    assert list(OUTPUT.glob("*_late_*.nettrace.zst")) and not (OUTPUT / ".partial").exists()
    assert "warning" not in service.journal()
    say("the unit stopped, and saved the snapshot that was due")


def check_restart(service: Service) -> None:
    service.control("start")
    service.wait_for_line("recording:", 2)
    service.control("kill", "--signal=SIGKILL")
    service.wait_for_line("recording:", 3)
    service.wait(lambda: service.metric("braid_dotnet_processes") == 1, "the process")
    service.control("stop")
    say("after SIGKILL it came back, and found the process again")


def main() -> None:
    # Anywhere else this would install an agent for the whole machine.
    assert paths.IN_GUEST, "run `make test-systemd`"
    with Rig() as rig:
        service = Service(rig)
        say(rig.processes.run("systemctl", "--version").stdout.partition("\n")[0])
        try:
            check_start(rig, service, Path(sys.argv[1]))
            workload = rig.workloads.start("Gcs", live_mb=20, wrap=as_user())
            check_recording(rig, service, workload)
            check_reload(service, workload)
            check_stop(service)
            check_restart(service)
            workload.quit()
        finally:
            print(f"== the journal\n{service.journal()}")
    print("1 passed, 0 failed")


main()
