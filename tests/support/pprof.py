"""Reads profiles by way of `go tool pprof`."""

import itertools
import re
from dataclasses import dataclass, field

from support.agent import TOKEN

_numbers = itertools.count()


@dataclass
class Sample:
    values: dict[str, int]
    labels: dict[str, str] = field(default_factory=dict)
    frames: list[str] = field(default_factory=list)  # Innermost first.
    addresses: list[int] = field(default_factory=list)


class Profile:
    """From the output of `-raw`."""

    def __init__(self, text: str):
        self.text = text
        head, samples, locations, mappings = re.split(
            r"^(?:Samples:|Locations|Mappings)\n", text, flags=re.M
        )
        self.comments = re.findall(r"^Comment: (.*)", head, re.M)
        self.head = dict(re.findall(r"^(\w+): (.*)", head, re.M))
        self.builds = set(re.findall(r"^\d+: \S+ (\S+) (\w+) \[FN\]", mappings, re.M))
        code = {
            number: (int(address, 16), name)
            for number, address, name in re.findall(
                r"^ *(\d+): (0x\w+) (?:M=\d+ )?(.*) :0\b", locations, re.M
            )
        }
        types, *lines = samples.splitlines()
        self.types = types.replace("[dflt]", "").split()
        names = [each.partition("/")[0] for each in self.types]
        self.samples: list[Sample] = []
        for line in lines:
            if found := re.fullmatch(r"([ \d]+): ([ \d]*)", line):
                sample = Sample(dict(zip(names, map(int, found[1].split()), strict=True)))
                sample.addresses = [code[number][0] for number in found[2].split()]
                sample.frames = [code[number][1] for number in found[2].split()]
                self.samples.append(sample)
            else:
                self.samples[-1].labels |= dict(re.findall(r"(\w+):\[(.*?) ?\]", line))

    def total(self, value: str, method: str = "", **labels) -> int:
        wanted = {key: str(text) for key, text in labels.items()}
        return sum(
            sample.values[value]
            for sample in self.samples
            if wanted.items() <= sample.labels.items() and method in " ".join(sample.frames)
        )

    def labels(self, key: str) -> set[str | None]:
        return {sample.labels.get(key) for sample in self.samples}


def pprof(rig, *arguments, code: int = 0):
    home = rig.scratch / f"pprof{next(_numbers)}"
    env = {"HOME": home, "GOCACHE": rig.scratch / "go", "no_proxy": "*"}
    return rig.processes.run("go", "tool", "pprof", *arguments, env=env, code=code)


def url_of(agent, name: str, token: str = TOKEN) -> str:
    return f"http://pprof:{token}@127.0.0.1:{agent.port}/debug/pprof/{name}"


def scrape(agent, name: str) -> Profile:
    """pprof itself fetches it."""
    return Profile(pprof(agent.rig, "-raw", url_of(agent, name)).stdout)
