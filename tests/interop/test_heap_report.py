"""`braid report` on heap dumps of real runtimes: braid's own, and dotnet-gcdump's."""

import json
import shutil
from types import SimpleNamespace

import pytest

from support import paths
from support.browser import Browser
from support.isolation import container
from support.page import click, find, rows_of, text_of
from support.workloads import SERVER_GC

# For each leak: how many, and the first suspect's type, its kind and the end of its root's name.
LEAKS = {
    "event": (2000, "LeakCart", "event_handler", "Bus"),
    "dictionary": (2000, "LeakSession", "static_field", "Sessions"),
    "timer": (2000, "LeakPoller", "timer", "Instances"),
    "finalizer": (2000, "LeakHandle", "finalizer_queue", "finalizer queue"),
    "context": (10, "LeakPlugin", "load_context", "Plugins"),
    "weak_table": (2000, "LeakNote", "weak_table", "Keys"),
}
CART_PATH = ["static Workloads.Leak.Bus", "Workloads.LeakBus", "System.Action"]
CART_BYTES = 24 + 1024


def dump(rig, workload, name="a"):
    file = rig.scratch / f"{name}.gcdump"
    rig.braid.run("gcdump", "-p", workload.pid, "-o", file)
    return file


def dump_by_microsoft(rig, workload, name="theirs"):
    file = rig.scratch / f"{name}.gcdump"
    collect = [*paths.tool("dotnet-gcdump"), "collect", "-p", workload.pid, "-o", file]
    rig.processes.run(*collect, env={"TMPDIR": workload.tmpdir})
    return file


def report(rig, file, *options, **more) -> dict:
    run = rig.braid.run("report", file, "--json", *options, **more)
    assert not run.stderr
    return json.loads(run.stdout)


def by_name(rows) -> dict:
    return {row["name"]: row for row in rows}


def edited(file, old: bytes, new: bytes):
    assert len(old) == len(new) and old in file.read_bytes()
    copy = file.with_stem(f"{file.stem}-{old[:4].decode()}")
    copy.write_bytes(file.read_bytes().replace(old, new))
    return copy


@pytest.fixture(scope="module")
def shop(module_rig):
    """A large cache that stays as it is, and subscribers that become more."""
    workload = module_rig.workloads.start("Leak")
    workload.run(kind="dictionary", count=5000)
    workload.run(kind="namesakes", count=100)
    workload.run(kind="event", count=300)
    old = dump(module_rig, workload, "old")
    workload.run(kind="event", count=700)
    new = dump(module_rig, workload, "new")
    return SimpleNamespace(old=old, new=new, theirs=dump_by_microsoft(module_rig, workload))


@pytest.mark.parametrize(("runtime", "env"), [(8, SERVER_GC), (10, {})])
@pytest.mark.parametrize("kind", LEAKS)
def test_the_first_suspect_names_the_leak(rig, kind, runtime, env):
    count, name, told_as, root = LEAKS[kind]
    workload = rig.workloads.start("Leak", runtime=runtime, env=env, kind=kind, count=count)
    workload.run()
    files = [dump(rig, workload)]
    if runtime == 10 and kind != "finalizer":  # There dotnet-gcdump waits for five seconds.
        files.append(dump_by_microsoft(rig, workload))
    for file in files:
        first = report(rig, file)["suspects"][0]
        assert (first["type"], first["count"]) == (f"Workloads.{name}", count)
        assert first["kind"] == told_as
        assert first["retained_bytes"] > 1_900_000
        knows_no_keys = kind == "weak_table" and file != files[0]
        assert first["path"][0].endswith("ConditionalWeakTable" if knows_no_keys else root)


def test_handlers_are_known_in_the_wrappers_of_dotnet_11(rig):
    count, name, told_as, _ = LEAKS["event"]
    workload = rig.workloads.start("Leak", runtime=11, kind="event", count=count)
    workload.run()
    first = report(rig, dump(rig, workload))["suspects"][0]
    assert (first["type"], first["kind"]) == (f"Workloads.{name}", told_as)


def test_following_the_advice_leaves_no_suspect_of_ours(rig):
    workload = rig.workloads.start("Leak", fixed=1)
    for kind, (count, *_) in LEAKS.items():
        workload.run(kind=kind, count=count)
    workload.run(kind="async")
    found = report(rig, dump(rig, workload))
    leaked = {f"Workloads.{name}" for _, name, *_ in LEAKS.values()}
    assert not leaked & {suspect["type"] for suspect in found["suspects"]}
    assert (found["load_contexts"], found["async_methods"]) == (0, [])


@pytest.mark.parametrize("runtime", [6, 8, 10, 11])
def test_async_methods_are_counted_only_while_they_wait(rig, runtime):
    workload = rig.workloads.start("Leak", runtime=runtime, kind="async", count=1000)
    workload.run()
    found = report(rig, dump(rig, workload))
    waiting = {method["name"]: method["count"] for method in found["async_methods"]}
    checkout = "Workloads.LeakCheckout"
    assert waiting == {f"{checkout}.PayAsync": 1000, f"{checkout}.LogAsync": 500}
    first = found["suspects"][0]
    assert (first["kind"], first["count"]) == ("async_method", 1000)
    assert first["path"][0] == "static Workloads.Leak.Reply"


def test_gcdump_ends_with_the_suspects_also_of_a_container(rig):
    workload = rig.workloads.start("Leak", wrap=container())
    workload.run()
    take = ["gcdump", "-p", workload.pid, "-o", rig.scratch / "a.gcdump"]
    suspects = rig.braid.run(*take).stdout.partition("\nSuspects\n")[2]
    assert suspects.startswith("1. 2,000 Workloads.LeakCart retain 2.00 MiB")
    assert all(step in suspects for step in CART_PATH) and "-=" in suspects
    (summary,) = rig.braid.json_lines(*take)
    assert summary["suspects"] == report(rig, take[-1])["suspects"]
    assert rig.braid.json_lines(*take, "--no-suspects")[0]["suspects"] is None


def test_a_list_of_ten_million_needs_no_stack(rig):
    workload = rig.workloads.start("Leak", kind="list", count=10_000_000)
    workload.run()
    file = rig.scratch / "a.gcdump"
    rig.braid.run("gcdump", "-p", workload.pid, "-o", file, "--no-suspects")
    first = report(rig, file, wrap=["prlimit", "--stack=262144"])["suspects"][0]
    assert (first["count"], first["retained_bytes"]) == (10_000_000, 240_000_000)
    assert first["path"] == ["static Workloads.Leak.head"]


def test_both_tools_dumps_give_the_same_sizes(rig, shop):
    ours, theirs = (by_name(report(rig, file)["types"]) for file in (shop.new, shop.theirs))
    for name in ["Workloads.LeakCart", "Workloads.LeakBus", "Workloads.LeakSession"]:
        assert ours[name] == theirs[name]
    cart = ours["Workloads.LeakCart"]
    assert (cart["count"], cart["bytes"]) == (1000, 24_000)
    assert cart["retained_bytes"] == 1000 * CART_BYTES


def test_nested_types_of_one_name_stay_apart(rig, shop):
    def entries(types):
        return {row["name"]: row["count"] for row in types if row["count"] in (100, 200)}

    full = {"Workloads.LeakOrders+Entry": 100, "Workloads.LeakUsers+Entry": 200}
    assert entries(report(rig, shop.new)["types"]).items() >= full.items()
    # As in a dump from before braid wrote full names.
    without_names = edited(shop.new, b"Full names", b"Some words")
    counts = entries(report(rig, without_names)["types"])
    assert {counts["Entry"], counts["Entry #2"]} == {100, 200}


def test_an_assembly_that_was_replaced_lends_no_names(rig):
    app = shutil.copytree(paths.artifact("workload"), rig.scratch / "app")
    command = [paths.dotnet(), app / "Workload.dll", "--controlled", "Leak"]
    workload = rig.workloads.start_program(*command)
    workload.run(kind="namesakes", count=2000)
    take = ["gcdump", "-p", workload.pid, "-o", rig.scratch / "a.gcdump"]
    assert "Workloads.LeakOrders+Entry" in by_name(rig.braid.json_lines(*take)[0]["types"])

    (app / "Workload.dll").unlink()
    shutil.copy(paths.artifact("web") / "Web.dll", app / "Workload.dll")
    (summary,) = rig.braid.json_lines(*take)
    types = by_name(summary["types"])
    assert (types["Entry"]["count"], types["Entry #2"]["count"]) == (2000, 4000)
    assert summary["suspects"][0]["path"][0] == "static Entries"


def test_a_baseline_shows_what_grew_and_through_which_path(rig, shop):
    assert report(rig, shop.new)["suspects"][0]["type"] == "Workloads.LeakSession"
    for new, root in [(shop.new, CART_PATH[0]), (shop.theirs, "static Bus")]:
        found = report(rig, new, "--baseline", shop.old)
        (grown,) = found["suspects"]
        assert (grown["type"], grown["path"]) == ("Workloads.LeakCart", [root, *CART_PATH[1:]])
        assert (grown["count"], grown["delta_count"]) == (1000, 700)
        assert grown["delta_bytes"] == 700 * CART_BYTES
        types = by_name(found["types"])
        assert types["Workloads.LeakCart"]["delta_bytes"] == 700 * 24
        assert types["Workloads.LeakSession"]["delta_count"] == 0
    shrunk = report(rig, shop.old, "--baseline", shop.theirs)
    assert shrunk["suspects"] == []
    assert by_name(shrunk["types"])["Workloads.LeakCart"]["delta_count"] == -700
    assert "(+700)" in rig.braid.run("report", shop.new, "--baseline", shop.old).stdout


def test_type_shows_who_holds_it(rig, shop):
    found = report(rig, shop.new, "--type", "byte[]")
    assert [row["name"] for row in found["types"]] == ["System.Byte[]"]
    holders = [(holder["path"][-1], holder["count"]) for holder in found["suspects"]]
    assert holders[:2] == [("Workloads.LeakSession", 5000), ("Workloads.LeakCart", 1000)]
    for name in ["LeakCart", "Workloads.LeakCart", "akcar"]:
        assert report(rig, shop.new, "--type", name)["suspects"][0]["path"] == CART_PATH
    assert CART_PATH[0] in rig.braid.run("report", shop.new, "--type", "LeakCart").stdout


def test_a_dump_is_known_by_its_bytes_also_in_a_pipe(rig, shop):
    unnamed = shutil.copy(shop.new, rig.scratch / "heap")
    expected = report(rig, shop.new)["suspects"]
    assert report(rig, unnamed)["suspects"] == expected
    for feed in ['cat "$0" | "$@"', '"$@" < "$0"']:
        assert report(rig, "-", wrap=["sh", "-c", feed, shop.new])["suspects"] == expected


@pytest.mark.parametrize(
    ("words", "code", "cause"),
    [
        ("cut.gcdump", 1, "cut.gcdump: the heap dump is cut short"),
        ("text.gcdump", 1, "not a heap dump"),
        ("absent.gcdump", 1, "No such file"),
        ("whole.gcdump --baseline cut.gcdump", 1, "--baseline: cut.gcdump"),
        ("whole.gcdump --baseline /dev/zero", 1, "not a heap dump"),
        ("whole.gcdump --type Nothing.Such", 1, "no object has a type named like"),
        ("whole.gcdump --by alloc", 2, "--by is for a trace"),
        ("whole.gcdump --html whole.gcdump", 2, "whole.gcdump"),
        ("a.nettrace --type Cart", 2, "--type is for a heap dump"),
    ],
)
def test_bad_input_is_refused_with_its_cause(rig, shop, words, code, cause):
    whole = shop.new.read_bytes()
    for name, content in {"whole": whole, "cut": whole[:-999], "text": b"text " * 99}.items():
        (rig.scratch / f"{name}.gcdump").write_bytes(content)
    run = rig.braid.run("report", *words.split(), code=code)
    assert cause in run.stderr and not run.stdout
    assert (rig.scratch / "whole.gcdump").read_bytes() == whole


def test_objects_that_a_dump_lacks_are_told_of(rig, shop):
    lacking = edited(shop.theirs, b"[local vars]", b"[other vars]")
    run = rig.braid.run("report", lacking, "--json")
    assert json.loads(run.stdout)["missing_objects"] and "lacks at least" in run.stderr


def test_the_page_is_a_tree_to_explore_and_names_stay_text(rig, shop):
    name = "</script><b>\x1b[31mA"
    old, new = (edited(file, b"Workloads.LeakCart", name.encode()) for file in (shop.old, shop.new))
    assert name in by_name(report(rig, new)["types"])
    assert "\x1b" not in rig.braid.run("report", new).stdout
    file = rig.scratch / "heap.html"
    rig.braid.run("report", new, "--baseline", old, "--html", file)
    page = Browser(rig)
    page.open(file.as_uri())

    def tree():
        return [row[-1] for row in rows_of(page, "tree")]

    assert "1,000 </script><b>" in text_of(page, "#suspects h3")
    assert tree()[:2] == CART_PATH[:2]
    assert rows_of(page, "tree")[0][0].startswith("+7")
    click(page, find("#tree-rows button", CART_PATH[0]))
    assert CART_PATH[1] not in tree()
    page.press("Enter")
    assert CART_PATH[1] in tree()

    click(page, find("#search"))
    page.press(*"leaksession")
    click(page, find("#type-rows button", "Workloads.LeakSession"))
    assert (tree()[0], tree()[-1]) == ("static Workloads.Leak.Sessions", "Workloads.LeakSession")
    assert "5,000 of 5,000" in text_of(page, "#tree-scope")
    click(page, find("#suspects button"))
    assert tree()[-1].startswith("</script><b>")
    assert not page.evaluate("document.querySelector('b')")
    assert not [event for event in page.events if event["method"] == "Runtime.exceptionThrown"]
