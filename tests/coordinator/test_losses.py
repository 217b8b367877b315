"""Replicas, services and NATS that die, freeze, leave or are overloaded."""

import asyncio
import signal
from pathlib import Path

import pytest

from bus_middleware import connect
from tests.support import eventually, tool_call

pytestmark = pytest.mark.restarts

PUPPETS = Path(__file__).with_name("puppets.py")


async def puppet(machine, **env):
    return await asyncio.to_thread(machine.worker, PUPPETS, {"PUPPET": "a"} | env)


async def who(bus, **params):
    return await bus.emit("before_tool_call", tool_call("a_who", **params))


async def answered_by(bus, count=40, **params):
    verdicts = await asyncio.gather(*(who(bus, **params) for _ in range(count)))
    assert all(verdicts), [verdict.reason for verdict in verdicts if not verdict]
    return {verdict.result["params"]["pid"] for verdict in verdicts}


async def test_a_frozen_or_killed_replica_costs_no_call(machine):
    machine.up()
    one, two, three = await asyncio.gather(*(puppet(machine) for _ in range(3)))
    async with connect() as bus:
        one.signal(signal.SIGSTOP)
        assert await answered_by(bus, 200) <= {two.pid, three.pid}
        slow = asyncio.create_task(answered_by(bus, 200, sleep=0.5))
        await eventually(lambda: any(flight.replica for flight in bus.coordinator.dispatcher.flights.values()))
        two.kill()
        assert three.pid in await slow


async def test_a_plugin_with_no_replica_blocks_even_after_the_whole_bus_restarts(machine):
    up = machine.up()
    (await puppet(machine)).kill()
    async with connect() as bus:
        assert (await who(bus)).steps[0].status == "unavailable"
        up.kill()
        await eventually(lambda: bus.coordinator.link.down_since)
        assert "cut off" in (await who(bus)).reason
        assert "cut off" in (await bus.emit("before_tool_call", tool_call("unguarded"))).reason
        assert await bus.emit("message_sending", {"content": "no handler was on this hook"})

        await asyncio.to_thread(machine.up)
        await eventually(lambda: bus.coordinator.link.down_since is None)
        async with connect() as newcomer:
            assert "a/who has no live replica" in (await who(newcomer)).reason
        await puppet(machine)
        assert await who(bus)


async def test_a_rolling_upgrade_and_its_rollback_refuse_no_call(machine):
    machine.up()
    old = await puppet(machine, VERSION="1")
    verdicts = []

    async def traffic():
        while True:
            verdicts.append(await who(bus, sleep=0.01))

    async def version():
        return (await who(bus)).result["params"]["version"]

    async with connect() as bus:
        load = [asyncio.create_task(traffic()) for _ in range(8)]
        new = await puppet(machine, VERSION="2")
        assert await version() == "2"
        assert await asyncio.to_thread(new.stop) == 0
        assert await version() == "1"
        new = await puppet(machine, VERSION="2")
        await asyncio.to_thread(old.stop)
        assert await version() == "2"
        for task in load:
            task.cancel()
    assert verdicts and [verdict.reason for verdict in verdicts if not verdict] == []


async def test_a_crashed_revision_gives_way_only_when_it_is_removed_or_the_old_one_is_started_anew(machine):
    machine.up()
    await puppet(machine, VERSION="1")
    async with connect() as bus:
        for remedy in (
            lambda: puppet(machine, VERSION="1"),
            lambda: asyncio.to_thread(machine.json, "plugins", "remove", "a"),
        ):
            (await puppet(machine, VERSION="2")).kill()
            assert "no live replica" in (await who(bus)).reason
            await remedy()
            assert (await who(bus)).result["params"]["version"] == "1"
    assert "still running" in machine.run("plugins", "remove", "a").stderr


async def test_the_last_replica_finishes_its_calls_before_it_leaves(machine):
    machine.up()
    worker = await puppet(machine)
    async with connect() as bus:
        slow = asyncio.create_task(who(bus, sleep=1))
        await eventually(lambda: any(flight.replica for flight in bus.coordinator.dispatcher.flights.values()))
        assert await asyncio.to_thread(worker.stop) == 0
        assert await slow


async def test_decisions_go_on_with_no_service_but_a_newcomer_has_no_roster(machine):
    machine.nats()
    service = machine.serve()
    await puppet(machine)
    async with connect() as bus:
        service.kill()
        await bus.coordinator.view.refresh()
        assert await who(bus)
        async with connect() as newcomer:
            assert "no roster" in (await who(newcomer)).reason


async def test_a_host_whose_loop_was_blocked_knows_a_plugin_that_became_ready_meanwhile(machine):
    machine.up()
    async with connect() as bus:
        machine.worker(PUPPETS, {"PUPPET": "a"})
        assert (await who(bus)).steps


async def test_an_overloaded_replica_says_so_and_the_call_goes_to_another(machine):
    machine.up("plugins: {entries: {a: {hooks: {timeoutMs: 3000}}}}")
    narrow = await puppet(machine, CONCURRENCY="1")
    async with connect() as bus:

        async def flood():
            """Keeps its one place busy, then piles calls behind it."""
            busy = asyncio.create_task(who(bus, sleep=0.5))
            await eventually(lambda: any(flight.replica for flight in bus.coordinator.dispatcher.flights.values()))
            return await asyncio.gather(busy, *(who(bus, sleep=0.02) for _ in range(200)))

        await who(bus, sleep=0.5)
        refused = [verdict for verdict in await flood() if not verdict]
        assert refused and all(verdict.steps[0].status == "overloaded" for verdict in refused)
        wide = await puppet(machine)
        assert await answered_by(bus, 600, sleep=0.05) == {narrow.pid, wide.pid}


async def test_a_resend_does_not_repeat_the_tiers_that_have_answered(machine):
    machine.up()
    first = await puppet(machine)
    trail = machine.write("trail", "")
    async with connect() as bus:
        event = tool_call("a", trail=str(trail), text="x", **{"a.low": {"until": "go on", "refuse": "x"}})
        deciding = asyncio.create_task(bus.emit("before_tool_call", event))
        flights = bus.coordinator.dispatcher.flights
        await eventually(lambda: any(flight.emission.decision.index == 2 for flight in flights.values()))
        await puppet(machine)
        first.kill()
        await eventually(lambda: trail.read_text().count("a.low saw") > 1)
        trail.write_text(trail.read_text() + "go on")
        assert (await deciding).reason == "a.low refuses x"
    assert trail.read_text().count("a.high saw") == 1
