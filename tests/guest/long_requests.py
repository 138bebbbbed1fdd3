"""ASP.NET Core takes minutes to start under emulation, so only `make test-requests` runs this."""

from support import store
from support.isolation import container
from support.store import Store


def test_requests_are_followed_by_user_events_from_a_container(rig):
    service = Store(rig, wrap=container())
    service.get("/timer/1")
    recorder = rig.braid.start_recording(
        "-p", service.pid, "--profile", "requests", "--session", "user-events"
    )
    for path in ("/timer/1", "/timer/2000", "/sleep/2000"):
        service.get(path)
    service.get("/empty")
    trace = recorder.stop()
    (process,) = [each for each in rig.braid.info(trace)["processes"] if each["pid"] == service.pid]
    assert process["sessions"]["user_events"] and not process["sessions"]["stream"]
    (_, timer, sleep, *_), _ = store.read(rig, trace)
    assert "awaiting a timer in Linger" in timer["sentence"]
    assert "sleeping in Store.Timers.Nap" in sleep["sentence"]
