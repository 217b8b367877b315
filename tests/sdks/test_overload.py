import asyncio
from collections import Counter

import pytest

from bus_middleware import connect
from bus_middleware.coordinator.balance import Balance
from tests.support import eventually, tool_call

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("language", ["python", "node", "go"])]

MAX_QUEUED = 10_000


def hold(bus, gate, calls):
    """Calls that their handler holds until the file `gate` exists."""
    return [asyncio.ensure_future(bus.emit("before_tool_call", tool_call(hold=str(gate)))) for _ in range(calls)]


async def test_calls_past_the_cap_wait_and_those_past_the_queue_are_refused_at_once(machine, probe, language):
    machine.up()
    probe(language, concurrency=3, budget_ms=600_000).ready()
    gate = machine.folder / "gate"
    async with connect() as bus:
        calls = hold(bus, gate, 3 + MAX_QUEUED + 50)
        await eventually(lambda: sum(call.done() for call in calls) >= 50)
        assert {call.result().steps[0].status for call in calls if call.done()} == {"overloaded"}
        gate.touch()
        verdicts = await asyncio.gather(*calls)
    reasons = Counter(verdict.reason for verdict in verdicts if verdict.steps[0].status != "overloaded")
    assert reasons.keys() == {"1 at once", "2 at once", "3 at once"}
    assert reasons.total() >= MAX_QUEUED


async def test_a_call_that_waited_says_so(machine, probe, language, monkeypatch):
    machine.up()
    probe(language, concurrency=1).ready()
    noted = []
    monkeypatch.setattr(Balance, "note", lambda *_, queued, now: noted.append(queued))
    async with connect() as bus:
        calls = hold(bus, gate := machine.folder / "gate", 2)
        flights = bus.coordinator.dispatcher.flights.values()
        await eventually(lambda: sum(bool(flight.replica) for flight in flights) == 2, "both to be in hand")
        gate.touch()
        await asyncio.gather(*calls)
    assert noted[-1]


async def test_a_shadow_handler_that_hangs_takes_no_place_of_a_guard(machine, probe, language, monkeypatch):
    machine.up()
    probe(language, handlers="check shadow", concurrency=1).ready()
    noted = []
    monkeypatch.setattr(Balance, "note", lambda *_, queued, now: noted.append(queued))
    async with connect() as bus:
        for _ in range(5):
            assert await bus.emit("before_tool_call", tool_call(hold=str(machine.folder / "gate"), holder="shadow"))
        assert not any(noted), "a guard's call waited for a place"
        (machine.folder / "gate").touch()
    records = await asyncio.to_thread(machine.json, "log")
    assert [[step["status"] for step in record["steps"]] for record in records] == [["pass", "log"]] * 5


async def test_a_call_that_is_stuck_in_the_queue_goes_to_another_replica_in_time(machine, probe, language):
    machine.up()
    probe(language, concurrency=1, budget_ms=4000).ready()
    spare = machine.folder / "spare"
    async with connect() as bus:
        [stuck] = hold(bus, machine.folder / "never", 1)
        await asyncio.to_thread(lambda: probe(language, concurrency=1, budget_ms=4000).ready())
        spare.touch()
        verdicts = await asyncio.gather(*[call for _ in range(40) for call in hold(bus, spare, 1)])
        assert {verdict.reason for verdict in verdicts} == {"1 at once"}
        assert (await stuck).steps[0].status == "timeout"


async def test_observers_that_hang_take_no_place_of_a_guard(machine, probe, language):
    machine.up()
    worker = probe(language, concurrency=2, OBSERVES="1").ready()
    async with connect() as bus:
        for _ in range(4):
            await bus.emit("after_tool_call", tool_call())
        await eventually(lambda: worker.output.count("hanging") == 2)
        assert (await bus.emit("before_tool_call", tool_call())).allowed
    assert worker.output.count("hanging") == 2
