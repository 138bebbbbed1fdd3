"""scripts/demo, as the README tells a new user to run it."""

import re

from support import paths


def test_the_demo_ends_by_explaining_a_throttled_pause(processes):
    output = processes.run(paths.ROOT / "scripts/demo", timeout=300).stdout
    assert "Workloads.Demo.Price" in output
    ending = output.partition("on a fifth of a CPU")[2]
    assert re.search(r"induced .* ms: \d+% throttled by the 0.2-CPU limit of /", ending), ending
    assert "Advice: " in ending
