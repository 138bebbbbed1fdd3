"""`make install` and `make deb` give a braid that works without the checkout; other builds."""

import re

import pytest

from support import paths
from support.isolation import after, namespaces

pytestmark = [
    pytest.mark.mostly_waits,
    pytest.mark.unsanitized(reason="it runs other builds of braid"),
]

MAKE = ["make", "--silent", "-C", paths.ROOT]


def check_records_without_the_checkout(rig, program):
    hidden = namespaces(mount=True) + after(f"mount -t tmpfs tmpfs {paths.ROOT}")
    workload = rig.workloads.command("CpuSplit", seconds=0.5)
    trace = rig.scratch / "installed.nettrace"
    rig.processes.run(program, "record", "-o", trace, "--", *workload, wrap=hidden, cwd="/")
    assert "Seventy" in rig.processes.run(program, "report", trace, wrap=hidden, cwd="/").stdout


def check_links_of_the_docs(prefix):
    pages = list((prefix / "share/doc/braid").rglob("*.md"))
    assert pages
    for page in pages:
        for link in re.findall(r"\]\(([\w./-]+)[#)]", page.read_text()):
            assert (page.parent / link).exists(), f"{page.name} links to {link}"


def test_make_install(rig, scratch):
    places = [f"DESTDIR={scratch}/new root", "PREFIX=/opt/x"]
    rig.processes.run(*MAKE, "install", *places, timeout=300)
    prefix = scratch / "new root/opt/x"
    assert list(prefix.rglob("*.gcschema")) and list(prefix.rglob("*.service"))
    check_links_of_the_docs(prefix)
    check_records_without_the_checkout(rig, prefix / "bin/braid")

    (prefix / "bin/another").touch()
    rig.processes.run(*MAKE, "uninstall", *places, timeout=300)
    left = [path for path in prefix.rglob("*") if not path.is_dir() or "braid" in path.name]
    assert left == [prefix / "bin/another"]


def test_the_build_names_all_that_is_missing_or_too_old(rig, scratch):
    (scratch / "libbpf.pc").write_text("Name: libbpf\nDescription: old\nVersion: 0.5.0\n")
    make = [*MAKE, f"BUILD={scratch}/build", "BPFTOOL=no-bpftool"]
    said = rig.processes.run(*make, env={"PKG_CONFIG_LIBDIR": scratch}, code=2).stderr
    assert "libbpf 1.0 or later, and this is 0.5.0" in said
    assert "libcurl 7.85.0 or later, which pkg-config does not find" in said
    assert "the program no-bpftool, which is not found" in said
    assert not (scratch / "build").exists()


def test_a_packagers_flags_reach_every_command(rig, scratch):
    flags = ["CPPFLAGS=-D_FORTIFY_SOURCE=3", "CFLAGS=-Os", "LDFLAGS=-Lhere", "LDLIBS=-lmore"]
    make = [*MAKE, "--dry-run", f"BUILD={scratch}", "CC=gcc -pipe", "WERROR=", *flags]
    commands = rig.processes.run(*make).stdout.replace("\\\n", "").splitlines()
    compiles = [line for line in commands if line.startswith("gcc -pipe") and " -c " in line]
    links = [line for line in commands if line.startswith("gcc -pipe") and " -c " not in line]
    assert compiles and len(links) == 2
    for line in compiles:
        assert re.findall(r"_FORTIFY_SOURCE=(\d)", line) == ["3"] and " -Os " in line, line
    assert all(" -Lhere " in line and " -lmore" in line for line in links)
    assert not any("-Werror" in line for line in commands)


def test_make_deb(rig, scratch):
    rig.processes.run(*MAKE, "deb", timeout=300)
    version = rig.braid.run("--version").stdout.split()[1]
    (package,) = (paths.ROOT / "build").glob(f"braid_{version}_*.deb")
    assert "libbpf" in rig.processes.run("dpkg-deb", "--field", package, "Depends").stdout
    rig.processes.run("dpkg-deb", "--extract", package, scratch / "root")
    check_links_of_the_docs(scratch / "root/usr")
    check_records_without_the_checkout(rig, scratch / "root/usr/bin/braid")


def test_the_build_with_sanitizers_has_every_command(rig):
    rig.processes.run(*MAKE, "-j2", "build/asan/braid", timeout=600)
    sanitized = rig.processes.run(paths.ROOT / "build/asan/braid", "--help")
    assert sanitized.stdout == rig.braid.run("--help").stdout
