"""`make install` and `make deb` give a braid that works without the checkout."""

from support import paths
from support.isolation import after, namespaces

MAKE = ["make", "--silent", "-C", paths.ROOT]


def check_records_without_the_checkout(rig, program):
    hidden = namespaces(mount=True) + after(f"mount -t tmpfs tmpfs {paths.ROOT}")
    workload = rig.workloads.command("CpuSplit", seconds=0.5)
    trace = rig.scratch / "installed.nettrace"
    rig.processes.run(program, "record", "-o", trace, "--", *workload, wrap=hidden, cwd="/")
    assert "Seventy" in rig.processes.run(program, "report", trace, wrap=hidden, cwd="/").stdout


def test_make_install(rig, scratch):
    rig.processes.run(*MAKE, "install", f"DESTDIR={scratch}/root", "PREFIX=/opt/x", timeout=300)
    prefix = scratch / "root/opt/x"
    assert list(prefix.rglob("*.gcschema")) and list(prefix.rglob("*.service"))
    check_records_without_the_checkout(rig, prefix / "bin/braid")


def test_make_deb(rig, scratch):
    rig.processes.run(*MAKE, "deb", timeout=300)
    version = rig.braid.run("--version").stdout.split()[1]
    (package,) = (paths.ROOT / "build").glob(f"braid_{version}_*.deb")
    assert "libbpf" in rig.processes.run("dpkg-deb", "--field", package, "Depends").stdout
    rig.processes.run("dpkg-deb", "--extract", package, scratch / "root")
    check_records_without_the_checkout(rig, scratch / "root/usr/bin/braid")
