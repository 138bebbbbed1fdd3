"""On a kernel that our programs could hang, braid takes the safe path and says so once."""

import json
import subprocess
from pathlib import Path

import pytest

from support import stacks

# The release, the version, what the warning says, and where scheduling then comes from.
KERNELS = {
    "usercopy": (
        "6.1.0-9-amd64",
        "#1 SMP PREEMPT_DYNAMIC Debian 6.1.27-1 (2023-05-08)",
        "Linux 6.1.27 can deadlock when BPF copies a stack",
        "full",
    ),
    "real time": (
        "6.1.0-13-rt-amd64",
        "#1 SMP PREEMPT_RT Debian 6.1.55-1 (2023-09-29)",
        "can deadlock a real-time kernel",
        "switches",
    ),
}


@pytest.fixture(scope="module")
def other_kernel(module_rig):
    library = module_rig.scratch / "other_kernel.so"
    source = Path(__file__).parent / "preload/other_kernel.c"
    subprocess.check_call(["cc", "-shared", "-fPIC", "-o", library, source])
    return library


@pytest.mark.unsanitized(reason="it preloads a library")
@pytest.mark.parametrize("name", KERNELS)
def test_samples_come_from_perf_and_one_line_says_why(braid, workloads, other_kernel, name):
    release, version, cause, scheduling = KERNELS[name]
    env = {"LD_PRELOAD": other_kernel, "OTHER_RELEASE": release, "OTHER_VERSION": version}
    busy = workloads.native("stack_shapes", "deep", 100, 3)
    napping = workloads.native("stack_shapes", "naps", 0, 100_000)
    options = ["--profile", "cpu-sampling,thread-time", "--frequency", 199, "--min-wait", 0]
    recorder = braid.start_recording(*options, "-p", busy.pid, "-p", napping.pid, env=env)
    stacks.let_run(busy.pid, 0.3)
    trace = recorder.stop()

    warnings = [line for line in recorder.stderr.splitlines() if "warning" in line]
    (warning,) = [line for line in warnings if " lost by " not in line]
    assert cause in warning
    assert braid.info(trace)["configurations"][0]["settings"]["scheduling"] == scheduling
    switches = braid.events(trace, "-p", napping.pid, event="cswitch")
    assert switches and not any(switch["stack"] for switch in switches)
    assert stacks.whole_share(stacks.samples(braid, trace, "-p", busy.pid)) >= 0.95
    check = json.loads(braid.run("doctor", "--json", env=env).stdout)["checks"]["wait_stacks"]
    assert cause in check["cause"]
    assert "kernel" in check["remedy"]
