"""The rig does what the other tests take for granted."""

import os
from pathlib import Path

import pytest

from support import paths
from support.isolation import NOBODY, as_user, container


@pytest.mark.parametrize("runtime", paths.RUNTIMES)
def test_workload_runs_on_the_runtime_asked_for(workloads, runtime):
    workload = workloads.start("Gcs", runtime=runtime, count=3)
    assert workload.ready["runtime"].startswith(f"{runtime}.")
    assert workload.run()["gcs"] == 3
    assert workload.run("Numbered", count=5)["count"] == 5
    workload.quit()


def test_wrappers_add_up(workloads, cgroups):
    group = cgroups.create("cpu")
    workload = workloads.start(wrap=group.wrap + container(time_offset=1000) + as_user())
    assert workload.ready["pid"] == 1
    assert os.stat(f"/proc/{workload.pid}").st_uid == NOBODY
    assert str(workload.pid) in group.read("cgroup.procs").split()
    assert list(Path(f"/proc/{workload.pid}/root/tmp").glob("dotnet-diagnostic-1-*"))
