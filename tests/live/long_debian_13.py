"""`make test-debian-13`: braid builds there as a package would, passes `check`, and records."""

import os

from support import paths
from support.isolation import after, as_user, namespaces

PACKAGERS_FLAGS = [
    "CFLAGS=-g -O2 -fstack-protector-strong -fstack-clash-protection -Werror=format-security",
    "CPPFLAGS=-Wdate-time -D_FORTIFY_SOURCE=3",
    "LDFLAGS=-Wl,-z,relro",
]


def test_it_builds_and_works_on_debian_13(rig):
    root, build = rig.scratch / "root", paths.ROOT / "build/debian-13"
    root.mkdir()
    build.mkdir(exist_ok=True)
    build.chmod(0o1777)
    script = [f"mount -t tmpfs tmpfs {root}", f"cd {root}", "mkdir -p -m 1777 tmp var/tmp"]
    places = {name: paths.artifact("debian-13") / name for name in ("usr", "etc")}
    places |= {name: f"/{name}" for name in ("dev", "proc", "sys")}
    for place, seen in (places | {"source": paths.ROOT, "build": build}).items():
        script += [f"mkdir {place}", f"mount --rbind {seen} {place}"]
    script += ["ln -s usr/bin usr/lib usr/lib64 usr/sbin ."]
    inside = [*after("; ".join(script)), "chroot", root, "env", "PATH=/usr/bin:/usr/sbin"]
    offline = namespaces(mount=True, net=True) + inside + as_user()

    make = ["make", "--silent", f"--jobs={os.cpu_count()}", "-C", "/source", "BUILD=/build"]
    make += ["WERROR=-Werror", "--keep-going", *PACKAGERS_FLAGS]
    for goals in (["all"], ["check"], ["install", "DESTDIR=/build/root", "prefix=/usr"]):
        rig.processes.run(*make, *goals, wrap=offline, env={"MAKEFLAGS": ""}, timeout=3600)

    braid, wrap = "/build/root/usr/bin/braid", namespaces(mount=True) + inside
    busy = ["python3", "-c", "sum(i * i for i in range(10_000_000))"]
    (build / "busy.nettrace").unlink(missing_ok=True)
    options = ["-o", "/build/busy.nettrace", "--profile", "cpu-sampling,sched"]
    rig.processes.run(braid, "record", *options, "--", *busy, wrap=wrap)
    events = rig.braid.events(build / "busy.nettrace")
    assert "cswitch" in {event["event"] for event in events}
    frames = {frame["name"] for event in events for frame in event.get("stack") or ()}
    assert "Py_BytesMain" in frames
