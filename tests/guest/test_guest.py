"""The guest has what the other tests in it take for granted."""

from pathlib import Path

from support.isolation import as_user, container


def test_kernel_has_user_events_and_swap():
    assert Path("/sys/kernel/tracing/user_events_data").exists()
    assert "/vda" in Path("/proc/swaps").read_text()


def test_containers_work(processes, cgroups):
    group = cgroups.create("cpu")
    group.limit_cpu(50_000)
    wrap = group.wrap + as_user() + container(user=True)
    assert processes.run("sh", "-c", "echo $$ $(id -u)", wrap=wrap).stdout == "1 0\n"
