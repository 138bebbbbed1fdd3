"""fuse_server.py SOURCE MOUNT_POINT: serves a flat directory read-only, and can stop answering.

The line "hang" makes it take requests without answering them, which the kernel waits for without
even heeding SIGKILL; "resume" answers them. It ends with its input, and that frees all who wait.
"""

import contextlib
import ctypes
import errno
import os
import select
import struct
import sys
from pathlib import Path

LOOKUP, GETATTR, OPEN, READ, STATFS, RELEASE, FLUSH, INIT = 1, 3, 14, 15, 17, 18, 25, 26
OPENDIR, READDIR, RELEASEDIR = 27, 28, 29
WITHOUT_ANSWER = (2, 36, 42)  # FORGET, INTERRUPT and BATCH_FORGET.
DIRECT_IO, KEEP_CACHE = 1, 2
HEADER_SIZE = 40


class Server:
    def __init__(self, source: Path, mount_point: str):
        self.nodes = dict(enumerate([source, *source.iterdir()], start=1))
        self.device = os.open("/dev/fuse", os.O_RDWR | os.O_NONBLOCK)
        options = f"fd={self.device},rootmode=40000,user_id=0,group_id=0,allow_other"
        libc = ctypes.CDLL(None, use_errno=True)
        if libc.mount(b"test", mount_point.encode(), b"fuse", 0, options.encode()):
            raise OSError(ctypes.get_errno(), f"mounting {mount_point}")

    def attributes(self, node: int) -> bytes:
        status = self.nodes[node].stat()
        return struct.pack("<QQ44xII20x", node, status.st_size, status.st_mode, 1)

    def answer(self, operation: int, node: int, body: bytes) -> bytes | int:
        """Names and attributes are valid for no time at all, so every use of them asks again."""
        if operation == INIT:
            return struct.pack("<IIIIHHI40x", 7, 31, 1 << 17, 0, 16, 12, 1 << 16)
        if operation == LOOKUP:
            for number, path in self.nodes.items():
                if path == self.nodes[node] / body.rstrip(b"\0").decode():
                    return struct.pack("<Q32x", number) + self.attributes(number)
            return errno.ENOENT
        if operation == GETATTR:
            return bytes(16) + self.attributes(node)
        if operation in (OPEN, OPENDIR):
            direct = self.nodes[node].name == "direct"
            return struct.pack("<QI4x", 0, DIRECT_IO if direct else KEEP_CACHE)
        if operation == READ:
            _, offset, size = struct.unpack_from("<QQI", body)
            return self.nodes[node].read_bytes()[offset : offset + size]
        if operation == STATFS:
            return bytes(80)
        return b"" if operation in (READDIR, RELEASE, RELEASEDIR, FLUSH) else errno.ENOSYS

    def serve(self, request: bytes) -> None:
        _, operation, unique, node = struct.unpack_from("<IIQQ", request)
        if operation in WITHOUT_ANSWER:
            return
        answer = self.answer(operation, node, request[HEADER_SIZE:])
        error, data = (answer, b"") if isinstance(answer, int) else (0, answer)
        os.write(self.device, struct.pack("<IiQ", 16 + len(data), -error, unique) + data)


def main() -> None:
    server = Server(Path(sys.argv[1]), sys.argv[2])
    print("ready", flush=True)
    hung, taken = False, []
    while True:
        ready, _, _ = select.select([0, server.device], [], [])
        if 0 in ready:
            if not (line := os.read(0, 64)):
                return
            hung = line == b"hang\n"
            print("done", flush=True)
        with contextlib.suppress(BlockingIOError):
            taken.append(os.read(server.device, 1 << 18))
        while taken and not hung:
            server.serve(taken.pop(0))


if __name__ == "__main__":
    main()
