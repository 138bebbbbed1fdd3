"""Reads .gcdump files: through the real dotnet-gcdump, and as a graph."""

import re
import struct
from collections import Counter, deque
from pathlib import Path

from support import paths


def report(processes, file) -> Counter:
    """The objects of each (type, module), as `dotnet-gcdump report` lists them."""
    output = processes.run(*paths.tool("dotnet-gcdump"), "report", file).stdout
    counts = Counter()
    for count, name, module in re.findall(r"^ *[\d,]+ +([\d,]+)  (.+?)  \[(.*)\]$", output, re.M):
        counts[name, module] += int(count.replace(",", ""))
    return counts


class Graph:
    """names[n] is the type of node n, and children[n] the nodes that it refers to."""

    def __init__(self, file: Path):
        self._data = file.read_bytes()
        marker = b"Graphs.MemoryGraph\x06"
        self._at = self._data.index(marker) + len(marker) + 8
        self.root = self._int()
        types = [(self._string(), self._int(), self._string()) for _ in range(self._int())]
        offsets = [self._int() for _ in range(self._int())]
        blob = self._at + 4
        self.names, self.children = [], []
        for node, offset in enumerate(offsets):
            self._at = blob + offset
            type_index, has_size = divmod(self._packed(), 2)
            if has_size:
                self._packed()
            self.names.append(types[type_index][0])
            self.children.append([node + self._packed() for _ in range(self._packed())])

    def _byte(self) -> int:
        self._at += 1
        return self._data[self._at - 1]

    def _int(self) -> int:
        self._at += 4
        return struct.unpack_from("<i", self._data, self._at - 4)[0]

    def _string(self) -> str:
        units = self._int()
        start = self._at
        for _ in range(units):
            first = self._byte()
            self._at += (first >= 0xC0) + (first >= 0xE0)
        return self._data[start : self._at].decode(errors="surrogatepass")

    def _packed(self) -> int:
        byte = self._byte()
        value = (byte & 0x3F) - (byte & 0x40)
        while byte & 0x80:
            byte = self._byte()
            value = value << 7 | byte & 0x7F
        return value

    def nodes_named(self, name: str) -> list[int]:
        return [node for node, found in enumerate(self.names) if found == name]

    def parents(self, name: str) -> set[str]:
        wanted = set(self.nodes_named(name))
        return {self.names[n] for n, children in enumerate(self.children) if wanted & set(children)}

    def reachable(self) -> set[int]:
        seen, waiting = {self.root}, deque([self.root])
        while waiting:
            fresh = set(self.children[waiting.popleft()]) - seen
            seen |= fresh
            waiting.extend(fresh)
        return seen
