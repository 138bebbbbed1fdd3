"""A runtime describes an event only in a session's first user_events record of it."""

from support.diagnostics import CLR

OPTIONS = ("--session", "user-events", "--rundown", "none", "--providers", f"{CLR}:0x8001:5")


def test_traceevent_finds_the_fields_after_every_attach(braid, workloads, traceevent):
    workload = workloads.start("Heap", nodes=1, more=10_000)
    traces = []
    for _ in range(2):
        recorder = braid.start_recording("-p", workload.pid, *OPTIONS)
        workload.run()
        workload.run("Throwing", seconds=0.05)
        workload.run("Gcs", count=1)
        traces.append(recorder.stop())

    for seen in traceevent.read_all(traces, select=["Exception/Start", "GC/AllocationTick"]):
        fields = [event["fields"] for event in seen["selected"]]
        thrown = {found["ExceptionType"] for found in fields if "ExceptionType" in found}
        assert thrown == {"System.TimeoutException"}
        assert "Workloads.HeapLatecomer" in {found.get("TypeName") for found in fields}
        assert {gc["per_heap_histories"] for gc in seen["gcs"]} == {1}
