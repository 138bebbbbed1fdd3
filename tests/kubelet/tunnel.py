"""Carries TCP connections from the guest's loopback to the host's, through their shared folder."""

import contextlib
import itertools
import socket
import threading
import time
from pathlib import Path

POLL_SECONDS = 0.2


def _in_background(function, *arguments) -> None:
    threading.Thread(target=function, args=arguments, daemon=True).start()


def _to_file(connection: socket.socket, path: Path) -> None:
    with contextlib.suppress(OSError), path.open("ab", buffering=0) as file:
        while data := connection.recv(1 << 16):
            file.write(data)
    with contextlib.suppress(FileNotFoundError):  # The folder goes when the test ends.
        Path(f"{path}.end").touch()


def _from_file(path: Path, connection: socket.socket) -> None:
    with contextlib.suppress(OSError), path.open("rb", buffering=0) as file:
        while True:
            ended = Path(f"{path}.end").exists()
            if data := file.read():
                connection.sendall(data)
            elif ended:
                connection.shutdown(socket.SHUT_RDWR)
                return
            else:
                time.sleep(POLL_SECONDS)


def listen(share: Path, port: int) -> None:
    """In the guest."""
    listener = socket.create_server(("127.0.0.1", port))

    def accept() -> None:
        for number in itertools.count():
            connection, _ = listener.accept()
            up, down = share / f"{number}.up", share / f"{number}.down"
            down.touch()
            _in_background(_to_file, connection, up)
            _in_background(_from_file, down, connection)

    _in_background(accept)


def forward(share: Path, port: int) -> None:
    """On the host."""

    def connect() -> None:
        for number in itertools.count():
            up, down = share / f"{number}.up", share / f"{number}.down"
            while not up.exists():
                time.sleep(POLL_SECONDS)
            connection = socket.create_connection(("127.0.0.1", port))
            _in_background(_from_file, up, connection)
            _in_background(_to_file, connection, down)

    _in_background(connect)
