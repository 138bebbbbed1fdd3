"""Growth and an OOM kill, on each kernel that users have and in cgroup v2."""

import json

from support.memory import MIB


def test_a_kill_has_its_limit_and_the_function_that_touched_the_memory(braid, workloads, cgroups):
    group = cgroups.create("memory")
    group.limit_memory(48 * MIB)
    group.write("memory.swap.max", 0)
    workload = workloads.native("touch_pages", "fresh", 100, wrap=group.wrap)
    watcher = braid.start("memory", "-p", workload.pid, "--duration", "1h", "--json")
    workload.go()
    assert watcher.wait() == 0, watcher.describe()
    told = json.loads(watcher.stdout)
    assert told["exit"] == {"code": None, "signal": "SIGKILL", "oom_killed": True}
    assert told["limit_bytes"] == 48 * MIB
    assert "main" in told["growth"]["methods"][0]["stack"]
    assert told["findings"][-1]["id"] == "memory_limit"
