"""run.py [NAME...]: runs the functions bench_*(rig) of the files tests/bench/bench_*.py.

A NAME selects a file or a function, without its "bench_".
"""

import importlib
import os
import platform
import re
import sys
import time
import traceback
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent))

from support.rig import Rig  # noqa: E402


def benchmarks():
    """Yields the names that select each benchmark, and its function."""
    for file in sorted(HERE.glob("bench_*.py")):
        for name, function in vars(importlib.import_module(file.stem)).items():
            if name.startswith("bench_") and getattr(function, "__module__", "") == file.stem:
                yield [word.removeprefix("bench_") for word in (file.stem, name)], function


def run(names: list[str], function) -> bool:
    summary = (function.__doc__ or "").strip().partition("\n")[0]
    print(f"\n{'/'.join(dict.fromkeys(names))}: {summary}", flush=True)
    started = time.monotonic()
    try:
        with Rig() as rig:
            function(rig)
    except Exception:  # The other benchmarks are still worth running.
        traceback.print_exc()
        return False
    print(f"  ({time.monotonic() - started:.0f} s)")
    return True


def main() -> int:
    wanted = set(sys.argv[1:])
    found = list(benchmarks())
    known = {name for names, _ in found for name in names}
    if wanted - known:
        sys.exit(f"no benchmark is named {min(wanted - known)}; try {', '.join(sorted(known))}")
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(f"{model[1] if model else 'unknown'}, {os.cpu_count()} CPUs, Linux {platform.release()}")
    outcomes = [run(names, f) for names, f in found if not wanted or wanted & set(names)]
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
