"""The fixtures of the live, interop and guest tests. docs/testing.md shows their use."""

import pytest

pytest.register_assert_rewrite("support")

from support import guest, paths  # noqa: E402
from support import traceevent as traceevent_module  # noqa: E402
from support.rig import Rig  # noqa: E402


def pytest_configure(config):
    guest.register(config)


@pytest.fixture
def rig():
    with Rig() as fresh:
        yield fresh
        print(fresh.processes.complaints())  # pytest shows it only for a failure.


@pytest.fixture(scope="module")
def module_rig():
    """For a fixture that makes one recording for all the tests of a file."""
    with Rig() as fresh:
        yield fresh


@pytest.fixture
def scratch(rig):
    return rig.scratch


@pytest.fixture
def processes(rig):
    return rig.processes


@pytest.fixture
def braid(rig):
    return rig.braid


@pytest.fixture
def workloads(rig):
    return rig.workloads


@pytest.fixture
def cgroups(rig):
    return rig.cgroups


@pytest.fixture(scope="session")
def traceevent():
    return traceevent_module


@pytest.fixture(scope="session")
def public_traces():
    if not paths.PUBLIC_TRACES.is_dir():
        pytest.skip(f"PerfView's test traces are not in {paths.PUBLIC_TRACES}")
    return paths.PUBLIC_TRACES
