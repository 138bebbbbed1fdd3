"""Follows the README and each guide, on a service that has the page's symptom.

In CI a recording gets Ctrl-C after a few seconds, and the archive is packed from `make install`.
`make test-guides` lets each run to its end, and takes the archive of `make dist`.
"""

import os
import platform
import re
from pathlib import Path

import pytest

from support import guide, paths
from support.machine import Machine
from support.pauses import favoured
from support.rig import Rig

pytestmark = [
    pytest.mark.mostly_waits,
    pytest.mark.unsanitized(reason="it installs the ordinary build"),
]

# What only a checkout can run, with the file that runs it and the words by which it does.
RUN_ELSEWHERE = {
    'scripts/setup build && make -j"$(nproc)" dist': (
        "scripts/make/guides.mk",
        "test-guides: dist",
    ),
    "sudo --preserve-env=PATH scripts/demo": ("tests/live/test_demo.py", '"scripts/demo"'),
    "scripts/test": (".ci/run", "scripts/test"),
}


def serve(machine, name: str, *arguments, **options):
    program = paths.artifact(name.lower()) / f"{name}.dll"
    return machine.start_program(paths.dotnet(), program, *arguments, **options)


def starved_pool(machine):
    backend = serve(machine, "Shop", is_the_service=False).ready["url"]
    url = serve(machine, "Shop", "--backend", backend).ready["url"]
    machine.get(f"{url}/checkout/total")
    machine.load(f"{url}/checkout/total", connections=24)


def slow_requests(machine):
    backend = serve(machine, "Store", is_the_service=False).ready["url"]
    url = serve(machine, "Store", "--backend", backend, "--threads", 16).ready["url"]
    machine.get(f"{url}/narrow/1")
    machine.load(f"{url}/recount/400", pause_ms=300)
    machine.load(f"{url}/reserve/4", pause_ms=50)
    machine.load(f"{url}/narrow/150", connections=3, pause_ms=100)


def throttled_pauses(machine):
    group = favoured(machine.rig)
    machine.aliases[r"/\S*" + group.path.name] = "/shop"
    options = {"controlled": True, "live_mb": 128, "count": 10_000, "sleep_ms": 400}
    command = machine.rig.workloads.command("Gcs", **options)
    workload = machine.start_program(*command, wrap=group.wrap)
    group.limit_cpu(20_000)
    workload.go()


def hot_method(machine):
    url = serve(machine, "Shop", wrap=favoured(machine.rig).wrap).ready["url"]
    machine.get(f"{url}/search/duplicates")
    machine.load(f"{url}/search/duplicates")


def two_leaks(machine):
    command = machine.rig.workloads.command("Growth", controlled=True, mb=1000, seconds=200)
    workload = machine.start_program(*command)
    workload.go()
    machine.before["-o old.gcdump"] = lambda: (workload.stop(), workload.run("Leak", count=20_000))
    machine.before["-o new.gcdump"] = lambda: workload.run("Leak", count=20_000)


def two_hangs(machine):
    shop = serve(machine, "Shop")
    machine.get(shop.ready["url"])
    for path in ("accounts/post", "accounts/reconcile", "legacy/ask"):
        machine.load(f"{shop.ready['url']}/{path}")
    machine.wait_for_output("sudo braid stacks -p 1234", r"(waiting for a lock.*){2}")

    def await_forever():
        shop.quit()
        url = serve(machine, "Store").ready["url"]
        machine.get(f"{url}/empty")
        calls = f"while :; do curl -s {url}/poll/3600000 & sleep 0.3; done"
        machine.rig.processes.start("sh", "-c", calls, wrap=machine.wrap, env=machine.env)

    machine.before["braid requests"] = await_forever


def healthy_service(machine):
    machine.load(serve(machine, "Store").ready["url"] + "/compute/1", pause_ms=20)


SYMPTOMS = {
    "README": starved_pool,
    "slow-requests": slow_requests,
    "long-pauses": throttled_pauses,
    "high-cpu": hot_method,
    "growing-memory": two_leaks,
    "hang": two_hangs,
    "dotnet-tools": healthy_service,
}
ALONE = ("high-cpu",)  # Its service takes a whole CPU.


@pytest.fixture(scope="module")
def archive(module_rig) -> Path:
    if "BRAID_ARCHIVE" in os.environ:
        return Path(os.environ["BRAID_ARCHIVE"])
    scratch, run = module_rig.scratch, module_rig.processes.run
    install = ["install", f"DESTDIR={scratch}", "PREFIX=/braid"]
    run("make", "--silent", "-C", paths.ROOT, *install, timeout=300)
    packed = scratch / f"braid-0-{platform.machine()}.tar.gz"
    run("tar", "-C", scratch, "-cf", packed, "braid")  # tar reads it as well without gzip.
    return packed


def follow(page: str, archive: Path, seconds: float | None) -> None:
    installing = guide.installing()
    with Rig() as rig:
        machine = Machine(rig, archive, seconds)
        machine.follow([installing])
        SYMPTOMS[page](machine)
        steps = guide.steps(guide.PAGES[page])
        machine.follow([s for s in steps if s != installing and s.line not in RUN_ELSEWHERE])


@pytest.mark.parametrize(
    "page", [pytest.param(page, marks=[pytest.mark.alone] * (page in ALONE)) for page in SYMPTOMS]
)
def test_a_user_sees_what_the_page_shows(archive, page):
    if "BRAID_ARCHIVE" not in os.environ:
        try:
            return follow(page, archive, seconds=2.5)
        except guide.NotShown as short:  # On a slow machine, so little time may not show it.
            print(short)
    follow(page, archive, seconds=None if "BRAID_ARCHIVE" in os.environ else 10)


def test_no_page_and_no_command_is_left_out():
    assert set(guide.PAGES) == {*SYMPTOMS, "cluster"}  # That is tests/kubelet/guide.py's.
    lines = {step.line for step in guide.steps(guide.PAGES["README"])}
    for line, (file, words) in RUN_ELSEWHERE.items():
        assert line in lines and words in (paths.ROOT / file).read_text(), line


def test_the_options_that_prose_names_exist(braid):
    helps = [braid.run(name, "--help").stdout for name in ("record", "report", "requests", "gc")]
    for page in guide.PAGES.values():
        for option in re.findall(r"`(--[\w-]+)", page.read_text()):
            assert re.search(rf"{option}(?![\w-])", "".join(helps)), f"{page.name}: {option}"


def test_the_readme_lists_every_page():
    linked = set(re.findall(r"\]\((docs/[\w/-]+\.md)", guide.PAGES["README"].read_text()))
    assert linked == {str(page.relative_to(paths.ROOT)) for page in paths.ROOT.glob("docs/**/*.md")}


@pytest.mark.parametrize(
    ("shown", "printed", "same"),
    [
        ("863 ms: 69% throttled", "  1.20 s: 100%\n throttled by", True),
        ("1,024 objects (+2.00 MiB)", "7 objects (+96 B)", True),
        ("a ... c", "a b b c", True),
        ("863 ms: 69% throttled", "863 ms: 69% GC work", False),
        ("COUNT  P50  ROUTE", "COUNT  ROUTE", False),
    ],
)
def test_only_figures_and_spaces_may_differ(shown, printed, same):
    assert (not guide.missing_lines(guide.Command("", [shown]), printed)) == same
