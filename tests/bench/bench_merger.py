import json

from support import paths
from support.measure import interleave


def bench_merger(rig):
    """Synthetic per-CPU sources through the merger; one source is the peer."""
    program = paths.ROOT / "build/bench/merge_sources"

    def replay(sources):
        return lambda: json.loads(rig.processes.run(program, sources, 5_000_000).stdout)

    results = interleave({f"{n} sources": replay(n) for n in (1, 2, 16, 128)})
    results.show(peer="1 sources")
    rate = 1e3 / results.median("128 sources", "merge ns a record")
    print(f"  at 128 sources one thread orders {rate:.1f} million records a second")
