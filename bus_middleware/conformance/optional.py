"""What a worker may leave out and still be safe. Each docstring is the line that the report shows."""

import re
import signal

from bus_middleware.conformance.rig import Rig, expect
from bus_middleware.protocol import wire

_SLOW = {"sleepMs": 3000}
_READY = re.compile(r"\bready\b")


async def ready(rig: Rig) -> None:
    """Prints a line with "ready" once its registration is answered."""
    await rig.until(lambda: _READY.search(rig.printed()), "it did not print it")
    expect(not _READY.search(rig.early_output), "it printed that before the reply came")


async def still_working(rig: Rig) -> None:
    """Says "still working" while a call is slow."""
    rig.send(call := rig.call({"a": {"sleepMs": 1000}}))
    reminders = (await rig.answered(call)).reminders
    expect(reminders >= 1 / wire.SILENCE_S, f"it said so {reminders} times in a second; coordinators would send again")


async def at_once(rig: Rig) -> None:
    """Runs a tier's handlers at once, and sends each answer when it is ready."""
    rig.send(call := rig.call({"a": _SLOW}), tiers="ab")
    expect((await rig.answered(call, "b")).names == {"b"}, "the answer of b waited for that of a")


async def cancel(rig: Rig) -> None:
    """Stops a handler whose call is cancelled."""
    rig.send(call := rig.call({"a": _SLOW}))
    await rig.noted(call, "started")
    rig.link.notify(rig.replica_subject, {"cancel": [call["id"]]})
    await rig.noted(call, "cancelled")


async def budget(rig: Rig) -> None:
    """Stops a handler at the end of its budget, and gives no result for it."""
    rig.send(call := rig.call({"a": _SLOW}), tiers="a c", budget_ms=400)
    await rig.noted(call, "cancelled")
    await rig.settle()
    expect(not rig.heard[call["id"]].results, f"results has {sorted(rig.heard[call['id']].results)}")


async def resend(rig: Rig) -> None:
    """Does not start a call again while it is working on it, though the resend names fewer tiers."""
    call = rig.call({"c": {"sleepMs": 1000}})
    rig.send(call, tiers="a c")
    await rig.noted(call, "started", "c")
    rig.send(call, tiers="c", to=rig.replica_subject)
    await rig.answered(call, "ac")
    expect(await rig.noted(call, "started", "c") == 1, "the handler ran twice")


async def large_results(rig: Rig) -> None:
    """Splits answers that outgrow a message, and fails a result that alone does."""
    half, whole = ({"do": "fill", "size": int(rig.link.max_payload * share)} for share in (0.6, 1.1))
    fits, too_large = rig.call({"a": half, "b": half}), rig.call({"a": whole})
    rig.send(fits, too_large, tiers="ab")
    expect(not (await rig.answered(fits, "ab")).errors, "a result that fits in a message failed")
    expect((await rig.answered(too_large, "ab")).errors.keys() == {"a"}, "only the result that is too large may fail")


async def resolution(rig: Rig) -> None:
    """Tells a handler how its approval ended, even one that another replica asked for."""
    params = {"a": {"do": "ask"}}
    result = await rig.result(params, eventId="asked")
    request = result.get("requireApproval") if isinstance(result, dict) else None
    expect(isinstance(request, dict) and request.get("onResolution") is True, "its request lacks onResolution: true")
    for event_id in ("asked", "elsewhere"):
        expect(await rig.result(params, eventId=event_id, resolution="deny") is None, "it answered with a result")
        await rig.noted({"eventId": event_id}, "deny")


async def state(rig: Rig) -> None:
    """Updates plugin state atomically."""
    count = (await rig.params({"a": {"do": "count"}})).get("count")
    expect(count == rig.stored["value"] == 42, f"another replica wrote 41 first, and it counted {count!r:.50}")


async def drain(rig: Rig) -> None:
    """On SIGTERM says that it is leaving, finishes its calls, and exits."""
    rig.send(call := rig.call({"a": {"sleepMs": 1000}}))
    await rig.noted(call, "started")
    rig.signal(signal.SIGTERM)
    await rig.until(lambda: any(beat.get("leaving") for beat in rig.heartbeats), "no heartbeat said leaving")
    expect(not (await rig.answered(call)).errors, "the call in hand failed")
    await rig.until(lambda: rig.process.returncode is not None, "it did not exit")


CHECKS = (ready, still_working, at_once, cancel, budget, resend, large_results, resolution, state, drain)
