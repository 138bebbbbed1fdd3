"""How large the HTML report is, and how fast Chromium shows it."""

import itertools
import time

from support import stacks
from support.browser import Browser
from support.measure import interleave

SECONDS = 8
GCS = 220_000
# Until the frame after the change has been drawn.
CHOOSE_A_STRETCH = """(async () => {
  const began = performance.now(), from = document.getElementById("from");
  from.value = document.getElementById("to").value / 2;
  from.dispatchEvent(new Event("change", {bubbles: true}));
  await new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)));
  return location.hash.includes("from=") && performance.now() - began;
})()"""


def record_a_service(rig):
    service = rig.workloads.web()
    profiles = "+allocations,+thread-time,+contention,+page-faults"
    recorder = rig.braid.start_recording("-p", service.pid, "--profile", profiles)
    rig.processes.run(*stacks.wrk_command(service, SECONDS))
    return recorder.stop()


def record_pauses(rig):
    workload = rig.workloads.start("Gcs", count=GCS, generation=0)
    recorder = rig.braid.start_recording("-p", workload.pid, "--profile", "gc-collect,sched")
    workload.go()
    workload.result(timeout=300)
    return recorder.stop()


def bench_page(rig):
    """The pages of a saturated service, and of a storm of pauses."""
    traces = {"service": record_a_service(rig), "pauses": record_pauses(rig)}
    browser, numbers = Browser(rig), itertools.count()

    def show(trace) -> dict:
        page = rig.scratch / f"{next(numbers)}.html"
        rig.braid.run("report", trace, "--html", page)
        browser.open("about:blank")
        began = time.monotonic()
        browser.open(page.as_uri())
        opened = time.monotonic() - began
        stretch_ms = browser.evaluate(CHOOSE_A_STRETCH)
        assert stretch_ms
        return {"MiB": page.stat().st_size / 2**20, "open s": opened, "stretch s": stretch_ms / 1e3}

    interleave({name: lambda t=trace: show(t) for name, trace in traces.items()}).show()
