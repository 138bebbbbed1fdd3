"""What `thread-time` adds to a context switch, beside perf recording switches with stacks."""

import signal
import time

from support.isolation import on_cpus, with_tracefs
from support.measure import interleave, target

ROUNDS = 100_000


def bench_thread_time(rig):
    """Two threads pass a byte through pipes on one CPU; the collectors run on the other."""
    game = rig.workloads.native("ping_pong", ROUNDS, wrap=on_cpus(0))

    def play():
        result = game.run()
        return {"ns a switch": result["ns"] / result["switches"]}

    def with_braid(*options):
        arguments = ["--profile", "thread-time", *options, "-p", game.pid]
        recorder = rig.braid.start_recording(*arguments, wrap=on_cpus(1))
        result = play()
        trace = recorder.stop()
        result["lost"] = rig.braid.info(trace)["lost"]
        trace.unlink()
        return result

    def with_perf():
        events = ["-e", "sched:sched_switch", "-e", "sched:sched_waking"]
        options = ["-g", "--no-buildid", "-o", rig.scratch / "perf.data", "-p", game.pid]
        perf = rig.processes.start(
            "perf", "record", *events, *options, wrap=with_tracefs() + on_cpus(1)
        )
        time.sleep(1)
        result = play()
        perf.signal(signal.SIGINT)
        perf.wait()
        return result

    contenders = {
        "bare": play,
        "braid": with_braid,
        "braid --min-wait 0": lambda: with_braid("--min-wait", "0"),
        "perf -g": with_perf,
    }
    results = interleave(contenders)
    results.show(peer="bare")
    bare = results.best("bare", "ns a switch")
    added = {name: results.best(name, "ns a switch") - bare for name in contenders}
    for name in list(contenders)[1:]:
        print(f"  {name} adds {added[name]:,.0f} ns, at best")
    target("time added, over perf's", added["braid"] / added["perf -g"], at_most=1 / 3)
