"""The archive of `make dist` works on other distributions, and with no library at all."""

import os
import re
import shutil
import socketserver
import ssl
import tarfile
import threading
from pathlib import Path

import pytest

from support import paths, pauses
from support.agent import Agent
from support.braid import Braid
from support.isolation import after, namespaces
from support.mock_aws import MockAws
from support.servers import make_certificate

pytestmark = [
    pytest.mark.mostly_waits,
    pytest.mark.unsanitized(reason="it runs another build of braid"),
]

CA_BUNDLES = {
    "Debian and Alpine": "etc/ssl/certs/ca-certificates.crt",
    "RHEL": "etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "Azure Linux": "etc/pki/tls/certs/ca-bundle.crt",
    "SUSE": "etc/ssl/ca-bundle.pem",
}
# Under this, an OpenSSL that cannot load the host's FIPS module has no algorithms.
FIPS_ONLY = "openssl_conf=a\n[a]\nalg_section=b\n[b]\ndefault_properties=fips=yes\n"


@pytest.fixture(scope="module")
def unpacked(module_rig) -> Path:
    make = ["make", "--silent", "-C", paths.ROOT, "dist", f"DIST_OUTPUT={module_rig.scratch}"]
    module_rig.processes.run(*make, timeout=900)
    version = module_rig.braid.run("--version").stdout.split()[1]
    name = f"braid-{version}-{os.uname().machine}"
    module_rig.processes.run("tar", "-xf", f"{name}.tar.gz", cwd=module_rig.scratch)
    return module_rig.scratch / name


class Root(Braid):
    """Runs the archive's braid in a root that has only `mounts`: places, and what is seen there."""

    def __init__(self, rig, unpacked: Path, mounts: dict):
        super().__init__(rig.processes, rig.scratch)
        self.directory = rig.scratch / "root"
        self.write("usr/lib/ssl/openssl.cnf", FIPS_ONLY)
        shutil.copy(unpacked / "bin/braid", self.directory)
        binds = [f"mount --bind {rig.scratch} {self.directory}{rig.scratch}"]
        binds += [f"mount --rbind {seen} {self.directory}{place}" for place, seen in mounts.items()]
        for place in (rig.scratch, *mounts):
            Path(f"{self.directory}{place}").mkdir(parents=True, exist_ok=True)
        self.wrap = [*namespaces(mount=True), *after("; ".join(binds)), "chroot", self.directory]

    def write(self, name: str, text: str) -> Path:
        file = self.directory / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        return file

    def _program(self, options: dict) -> Path:
        options["wrap"] = self.wrap
        return Path("/braid")


KERNEL = {place: place for place in ("/dev", "/proc", "/sys")}


def test_it_records_and_explains_a_pause_on_debian_11(rig, unpacked):
    debian = paths.artifact("debian-11")
    mounts = {f"/{name}": debian / name for name in ("bin", "etc", "lib", "lib64", "usr")}
    root = rig.braid = Root(rig, unpacked, mounts | KERNEL | {paths.cache(): paths.cache()})
    assert rig.processes.run("cat", "/etc/debian_version", wrap=root.wrap).stdout.startswith("11.")

    made = pauses.provoke_throttled(rig, wrap=root.wrap, runtime=8)
    longest = max(made.pauses, key=lambda pause: pause["duration_ns"])
    assert "throttled by the 0.2-CPU limit" in longest["sentence"]


def test_it_reads_a_trace_in_an_empty_root(rig, unpacked):
    trace = rig.braid.record("--", *rig.workloads.command("CpuSplit", seconds=0.3))
    key, locked = rig.scratch / "key", rig.scratch / "locked.nettrace.zst.age"
    rig.processes.run("age-keygen", "-o", key)
    rig.processes.run("zstd", trace)
    rig.processes.run("age", "--encrypt", "-i", key, "-o", locked, f"{trace}.zst")

    root = Root(rig, unpacked, {})
    ours = root.run("report", trace).stdout
    assert "Seventy" in ours and ours == rig.braid.run("report", trace).stdout
    assert root.events(locked, "--identity", key) == rig.braid.events(trace)


def serve_names(rig) -> str:
    """Starts a DNS server that has 127.0.0.1 for every name, and returns its address."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            query, sender = self.request
            question = query[12 : query.index(0, 12) + 5]
            wants_ipv4 = question.endswith(b"\0\1\0\1")
            counts = bytes([0, 1, 0, wants_ipv4, 0, 0, 0, 0])
            answer = bytes.fromhex("c00c 0001 0001 00000000 0004 7f000001") * wants_ipv4
            sender.sendto(query[:2] + b"\x81\x80" + counts + question + answer, self.client_address)

    # resolv.conf has no place for a port, so each run takes an address of its own.
    address = "127." + ".".join(map(str, (os.getpid() + (64 << 16)).to_bytes(3, "big")))
    server = rig.enter_context(socketserver.UDPServer((address, 53), Handler))
    threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
    rig.callback(server.shutdown)
    return address


def test_the_agent_serves_https_and_uploads_by_name_without_a_library(rig, unpacked):
    root = rig.braid = Root(rig, unpacked, KERNEL)
    root.write("etc/resolv.conf", f"nameserver {serve_names(rig)}\n")
    root.write("etc/nsswitch.conf", "hosts: resolve [UNAVAIL=return] files dns\n")
    certificate, key = make_certificate(rig, rig.scratch, name="store.test")
    identity = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    identity.load_cert_chain(certificate, key)
    store = MockAws(rig, tls=identity)
    agent = Agent(
        rig,
        rig.cgroups.create(),
        env=store.lasting_keys(),
        http={"tls": {"certificate_file": str(certificate), "key_file": str(key)}},
        upload={"endpoint": store.url.replace("127.0.0.1", "store.test"), "bucket": "traces"},
    )
    agent.request("/snapshot", "POST", status=201)
    (first,) = agent.artifacts()
    contents = first.read_bytes()
    agent.process.expect("uploading .*not trusted", stderr=True)

    for distribution, place in CA_BUNDLES.items():
        bundle = root.write(place, certificate.read_text())
        agent.request("/snapshot", "POST", status=201)  # A new file cuts the wait short.
        agent.wait(lambda: not list(agent.output.iterdir()), f"the upload on {distribution}")
        bundle.unlink()
    assert store.objects[f"/traces/{first.name}"] == contents
    assert sum(name.endswith(".nettrace") for name in store.objects) == 1 + len(CA_BUNDLES)
    agent.stop()


def test_all_that_is_linked_comes_with_its_licence_and_source(unpacked):
    libraries = paths.artifact(f"static-{os.uname().machine}")
    loaded = re.findall(r"^LOAD (/.*)", (paths.ROOT / "build/static/braid.map").read_text(), re.M)
    assert str(libraries / "lib/libc.a") in loaded
    assert not [file for file in loaded if not file.startswith((str(libraries), "/usr/lib/gcc/"))]

    docs = unpacked / "share/doc/braid"
    listed = re.findall(r"^(\S+) (\d\S*)$", (docs / "licenses/README").read_text(), re.M)
    assert {"glibc", "elfutils", "gnutls28", "curl"} <= dict(listed).keys()
    with tarfile.open(f"{unpacked}-sources.tar") as archive:
        sources = {name.partition("/")[2] for name in archive.getnames()}
    assert {"Makefile", "collector/cli/main.c", "scripts/dist/link"} <= sources
    for name, version in listed:
        assert "opyright" in (docs / "licenses" / name).read_text()
        assert f"debian/{name}/{name}_{version}.dsc" in sources
        assert any(re.match(rf"debian/{name}/.*\.orig\.tar", source) for source in sources)
        assert re.search(rf"^\|.*\b{name}\b", (docs / "docs/install.md").read_text(), re.M), name
    assert (unpacked / "share/man/man1/braid.1").exists()
