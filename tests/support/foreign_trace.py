"""Writes NetTrace version 6 as another tool might, straight from the specification."""

import struct
from pathlib import Path

SYSTEM = "Universal.System"
CLR = "Microsoft-Windows-DotNETRuntime"


def varuint(*values: int) -> bytes:
    out = bytearray()
    for value in values:
        while value >= 0x80:
            out.append(value & 0x7F | 0x80)
            value >>= 7
        out.append(value)
    return bytes(out)


def string(text: str) -> bytes:
    return varuint(len(text.encode())) + text.encode()


def sized(content: bytes) -> bytes:
    return struct.pack("<H", len(content)) + content


def block(kind: int, content: bytes) -> bytes:
    return struct.pack("<I", kind << 24 | len(content)) + content


class ForeignTrace:
    """Every event gets a block, a type, a thread and a stack of its own. Times are in ms."""

    def __init__(self, *, pointer_size=8, ticks_per_second=10**9, second=0):
        self._pointer = "<I" if pointer_size == 4 else "<Q"
        self._ticks_per_ms = ticks_per_second // 1000
        self._count = 0
        self._sequence = 0
        header = struct.pack("<8H", 2025, 1, 3, 1, 0, 0, second, 0)
        header += struct.pack("<QQII", 1000 * self._ticks_per_ms, ticks_per_second, pointer_size, 1)
        header += string("HardwareThreadCount") + string("2")
        self.data = bytearray(b"Nettrace" + struct.pack("<III", 0, 6, 0) + block(1, header))
        self.data += block(6, sized(varuint(0)))

    def event(self, ms, pid, provider, id, payload=b"", *, name="", stack=(), lost=0, version=0):
        self._count += 1
        self._sequence += 1 + lost
        number, ticks = self._count, (1000 + ms) * self._ticks_per_ms
        row = varuint(number) + string(provider) + varuint(id) + string(name) + bytes(4)
        frames = b"".join(struct.pack(self._pointer, address) for address in stack)
        self.data += block(3, bytes(2) + sized(row))
        self.data += block(6, sized(varuint(number, 2, pid, 3, pid)))
        self.data += block(5, struct.pack("<III", number, 1, len(frames)) + frames)
        self.data += block(8, struct.pack("<IIBB", number, 1, 0x8A, version))
        fields = (number, self._sequence, number, 0, 0, number, ticks, number, len(payload))
        row = struct.pack("<IIQQIIQII", *fields) + payload
        self.data += block(2, struct.pack("<HHQQI", 20, 0, ticks, ticks, len(row)) + row)

    def start_process(self, ms, pid, name):
        self.event(ms, pid, SYSTEM, 1, varuint(pid) + sized(name.encode()) + sized(b""))
        mapping = varuint(pid, 0x1000, 0x2000, 0) + sized(f"/bin/{name}".encode()) + varuint(0)
        self.event(ms, pid, SYSTEM, 3, mapping)
        self.event(
            ms, pid, SYSTEM, 4, varuint(1, pid, 0x1000, 0x10FF) + sized(f"in_{name}".encode())
        )

    def sample(self, ms, pid, stack=(0x1010,), **options):
        self.event(ms, pid, "Universal.Events", 9, b"\x01", name="cpu", stack=stack, **options)

    def write(self, path: Path) -> Path:
        path.write_bytes(self.data + block(0, b""))
        return path
