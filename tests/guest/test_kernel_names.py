"""Kernel names where a test may change the kernel's settings."""

from pathlib import Path

from support import names

RESTRICTION = Path("/proc/sys/kernel/kptr_restrict")


def test_hidden_addresses_cost_only_the_kernels_names(rig, braid, workloads):
    rig.callback(RESTRICTION.write_text, RESTRICTION.read_text())
    RESTRICTION.write_text("2")
    workload = workloads.native("run_code")
    recorder = braid.start_recording(*names.SAMPLING, "-p", workload.pid)
    names.tell(workload, *["native"] * 3)
    methods = names.hot_methods(braid, recorder.stop())
    kernel = [method for method in methods if method["kind"] == "kernel"]
    assert kernel
    assert all(method["name"].startswith("vmlinux+0x") for method in kernel)
    assert "shop::Cart::add" in {method["name"] for method in methods}
    assert recorder.stderr.count("kptr_restrict") == 1
