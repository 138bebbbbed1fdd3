"""The callers that the scenarios StackShapes and LongLoops must show."""

import re
from collections import Counter

from support import stacks

# The innermost of the scenario's methods, and what must lie above it.
CALLERS = {
    "Tiny": [["Unframed", "Framed", "Frameless"], ["Replaced"]],
    "Unframed": [["Framed", "Frameless"]],
    "Framed": [["Frameless"]],
    "Replaced": [[]],
    "Spin": [
        [*["Descend"] * 300, "Deep"],
        ["Compare", "Native"],
        ["Handler", "Handler"],
        ["Fault", "First", "Fault"],
    ],
}


def shape_methods(sample):
    found = (re.search(r"StackShapes\.(\w+)\(", name) for name in stacks.names(sample))
    return [match[1] for match in found if match]


def check_shapes(samples):
    assert stacks.whole_share(samples) >= 0.99, stacks.cut_at(samples)
    seen, cut = set(), set()
    for sample in samples:
        if (methods := tuple(shape_methods(sample))) and methods[0] in CALLERS:
            (seen if stacks.is_whole(sample) else cut).add(methods)
    wanted = {(leaf, *above, "Run") for leaf, ways in CALLERS.items() for above in ways}
    assert seen - wanted == set()
    assert cut - {whole[: len(part)] for whole in wanted for part in cut} == set()
    assert {methods for methods in wanted if methods[0] == "Spin"} <= seen
    assert len(seen) >= 7


def loops_in(sample):
    found = (
        re.search(r"LongLoops\.(Endless|Lengthy|Winding|Run)\(", n) for n in stacks.names(sample)
    )
    return tuple(match[1] for match in found if match)


def check_loops(braid, trace):
    assert b"LongLoops::Endless()[OptimizedTier1OSR]" in trace.read_bytes()
    samples = [sample for sample in stacks.samples(braid, trace) if loops_in(sample)]
    assert stacks.whole_share(samples) >= 0.95, stacks.cut_at(samples)
    seen = Counter(loops_in(sample) for sample in samples if stacks.is_whole(sample))
    wanted = {("Endless", "Run"), ("Lengthy", "Run"), ("Winding", "Winding", "Winding", "Run")}
    on_the_way = {("Run",), ("Winding", "Run"), ("Winding", "Winding", "Run")}
    assert set(seen) - on_the_way == wanted
