"""A process that plays a broken .NET runtime, or one that only notes what it is asked.

    python3 -m support.fake_runtime BEHAVIOUR [PATH or N]

It serves the usual socket in its TMPDIR, and prints "command JSON" for each command that it gets.
"""

import contextlib
import json
import os
import signal
import socket
import struct
import sys
import threading
from pathlib import Path

from support import diagnostics as ipc
from support.paths import ROOT

BAD_ENCODING, UNKNOWN_COMMAND, FAILED = 0x80131384, 0x80131385, 0x80004005
LATE_SESSION_ID = bytes(range(1, 9))


def start(workloads, behaviour: str, *arguments, wrap=()):
    command = [sys.executable, "-m", "support.fake_runtime", behaviour, *arguments]
    return workloads.start_program(*command, env={"PYTHONPATH": ROOT / "tests"}, wrap=wrap)


def commands(fake) -> list[dict]:
    lines = [line for line in fake.stdout.splitlines() if line.startswith("command ")]
    return [json.loads(line.partition(" ")[2]) for line in lines]


def description() -> bytes:
    texts = ("fake", "Linux", "x64", "Fake", "11.0.0")
    return struct.pack("<Q16x", os.getpid()) + b"".join(map(ipc.string, texts))


def relay(connection: socket.socket, real_path: str, command: int, payload: bytes) -> None:
    with ipc.connect(real_path) as real:
        real.sendall(ipc.message(command, payload))
        while piece := real.recv(1 << 16):
            connection.sendall(piece)


def answer(connection: socket.socket, behaviour: str) -> None:
    command, payload = ipc.receive(connection)
    os.write(1, f"command {json.dumps({'id': command, 'hex': payload.hex()})}\n".encode())
    if behaviour == "garbage":
        connection.sendall(bytes(range(256)))
    elif behaviour == "half":
        connection.sendall(ipc.message(ipc.OK, description())[:30])
        connection.recv(1)
    elif behaviour == "silent":
        connection.recv(1)
    elif command == ipc.PROCESS_INFO2:
        connection.sendall(ipc.message(ipc.OK, description()))
    elif behaviour == "rejecting-block" and command == ipc.COLLECT_TRACING6:
        connection.sendall(ipc.message(ipc.ERROR, struct.pack("<I", BAD_ENCODING)))
    elif behaviour == "rejecting-block":
        relay(connection, sys.argv[2], command, payload)
    elif behaviour == "late-block" and command == ipc.COLLECT_TRACING6:
        signal.sigwait([signal.SIGUSR1])
        connection.sendall(ipc.message(ipc.OK, LATE_SESSION_ID))
        signal.sigwait([signal.SIGUSR1])
    elif behaviour == "late-block":
        relay(connection, sys.argv[2], command, payload)
    elif behaviour == "rejecting":
        connection.sendall(ipc.message(ipc.ERROR, struct.pack("<I", BAD_ENCODING)))
    elif behaviour == "exiting":
        connection.sendall(ipc.message(ipc.ERROR, struct.pack("<I", FAILED)))
        with contextlib.suppress(ConnectionError):
            connection.recv(1)
        os._exit(0)
    elif behaviour == "dying":
        os._exit(1)
    elif behaviour == "garbage-events":
        connection.sendall(ipc.message(ipc.OK, bytes(8)) + bytes(range(256)))
        connection.recv(1)
    elif command >> 8 == 2 and command - 0x201 > int(sys.argv[2]):
        connection.sendall(ipc.message(ipc.ERROR, struct.pack("<I", UNKNOWN_COMMAND)))
    else:  # "accepting", up to CollectTracing<n>
        connection.sendall(ipc.message(ipc.OK, bytes(8)))


def serve_one(connection: socket.socket, behaviour: str) -> None:
    with connection, contextlib.suppress(ConnectionError):
        answer(connection, behaviour)


def serve(server: socket.socket, behaviour: str) -> None:
    while True:
        threading.Thread(target=serve_one, args=[server.accept()[0], behaviour]).start()


def main() -> None:
    behaviour = sys.argv[1]
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    started = Path("/proc/self/stat").read_text().rpartition(")")[2].split()[19]
    path = Path(os.environ["TMPDIR"]) / f"dotnet-diagnostic-{os.getpid()}-{started}-socket"
    if behaviour == "fifo":
        os.mkfifo(path)
    elif behaviour == "link":
        path.symlink_to(sys.argv[2])
    else:
        threading.Thread(target=serve, args=[ipc.listen(path), behaviour]).start()
    threading.Thread(target=threading.Event().wait).start()
    os.write(1, b"ready {}\n")
    sys.stdin.read()
    os._exit(0)


if __name__ == "__main__":
    main()
