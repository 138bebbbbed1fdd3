"""The diagnostics protocol as far as tests need it, and readers for the Numbered workload."""

import re
import socket
import struct
from pathlib import Path

from support.process import wait_until

MAGIC = b"DOTNET_IPC_V1\0"
STOP_TRACING, COLLECT_TRACING2, COLLECT_TRACING5, COLLECT_TRACING6 = 0x201, 0x203, 0x206, 0x207
PROCESS_INFO2, OK, ERROR = 0x404, 0xFF00, 0xFFFF

CLR = "Microsoft-Windows-DotNETRuntime"
NUMBERED = ("--providers", "Braid-Numbered", "--runtime-stacks", "false")


def message(command: int, payload: bytes = b"") -> bytes:
    return MAGIC + struct.pack("<H", 20 + len(payload)) + struct.pack(">HH", command, 0) + payload


def string(text: str) -> bytes:
    return struct.pack("<I", len(text) + 1) + f"{text}\0".encode("utf-16-le")


def receive(connection: socket.socket) -> tuple[int, bytes]:
    """The command and the payload of one message."""
    header = connection.recv(20, socket.MSG_WAITALL)
    if len(header) < 20:
        raise ConnectionError("the peer closed the connection")
    size = struct.unpack_from("<H", header, 14)[0] - 20
    payload = connection.recv(size, socket.MSG_WAITALL) if size else b""
    return struct.unpack_from(">H", header, 16)[0], payload


def connect(path: Path | str) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(str(path))
    return connection


def listen(path: Path | str) -> socket.socket:
    server = socket.socket(socket.AF_UNIX)
    server.bind(str(path))
    server.listen()
    return server


def socket_of(workload) -> Path:
    (path,) = workload.tmpdir.glob("dotnet-diagnostic-*-socket")
    return path


def take_all_sessions(workload) -> list[socket.socket]:
    """Starts sessions until the runtime refuses, and returns their connections."""
    payload = struct.pack("<IIBIQI", 1, 1, 0, 1, 0, 0) + string("Nobody") + bytes(4)
    taken = []
    while True:
        connection = connect(socket_of(workload))
        connection.sendall(message(COLLECT_TRACING2, payload))
        if receive(connection)[0] != OK:
            connection.close()
            return taken
        taken.append(connection)


def session_threads(pid: int) -> int:
    """The streaming sessions in .NET 8 or later, but for those opened while the runtime started."""
    names = []
    for comm in Path(f"/proc/{pid}/task").glob("*/comm"):
        try:
            names.append(comm.read_text())
        except OSError:
            continue
    return names.count(".NET EventPipe\n") - 1


def _start_of(thread: Path) -> int:
    try:
        return int((thread / "stat").read_text().rpartition(")")[2].split()[19])
    except OSError:
        return 2**64


def _waits_on_a_futex(thread: Path) -> bool:
    return "futex" in (thread / "wchan").read_text()


def _keeps(condition, what: str) -> None:
    seen = []
    wait_until(lambda: seen.append(condition()) or seen[-3:] == [True] * 3, what)


def await_blocked(pid: int) -> None:
    """Waits until a main thread that writes events flat out waits for room instead."""
    _keeps(lambda: _waits_on_a_futex(Path(f"/proc/{pid}")), "the writer to block")


def await_walk(workload) -> None:
    """Waits until a heap walk, which runs on the diagnostics server's thread, waits for room."""
    threads = sorted(Path(f"/proc/{workload.pid}/task").iterdir(), key=_start_of)
    server = next(t for t in threads if (t / "comm").read_text() == ".NET EventPipe\n")
    _keeps(lambda: _waits_on_a_futex(server), "the walk to block")


def numbers_by_pid(braid, trace, **options) -> dict[int, list[int]]:
    """The Numbered events in the trace's order. Parsing a million lines as JSON is slow."""
    output = bytes(braid.run("events", "--json", trace, **options).out.data)
    found: dict[int, list[int]] = {}
    for pid, number in re.findall(rb'"pid": ?(\d+),[^\n]*?"number": ?(\d+)', output):
        found.setdefault(int(pid), []).append(int(number))
    return found


def gc_numbers(braid, trace, pid: int | None = None) -> list[int]:
    starts = braid.events(trace, provider=CLR, event="GC/Start")
    return [event["fields"]["Count"] for event in starts if pid in (None, event["pid"])]


def counted_gcs(result: dict) -> list[int]:
    """What gc_numbers should give for a run of the Gcs workload."""
    return list(range(result["first"], result["last"] + 1))


def warnings(process) -> list[str]:
    return [line for line in process.stderr.splitlines() if "warning" in line]
