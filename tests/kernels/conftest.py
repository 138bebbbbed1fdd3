from pathlib import Path

import pytest

from support import guest, paths


@pytest.fixture(autouse=True)
def the_kernel_reports_nothing(processes):
    yield
    if not paths.IN_GUEST:
        return
    guest.assert_no_complaint(processes.run("dmesg").stdout)
    if guest.KERNEL.endswith("lockdep"):
        # The checker turns itself off at its first report, and when its tables are full.
        assert "debug_locks: 1" in " ".join(Path("/proc/lockdep_stats").read_text().split())
