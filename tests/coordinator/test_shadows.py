"""Shadow handlers: no verdict waits for one, and its answer is a step of the event's record."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from bus_middleware import Plugin, connect
from bus_middleware.coordinator import held_records, shadows
from bus_middleware.coordinator.bus import Bus
from bus_middleware.testing import local_bus
from tests.support import eventually, tool_call, until

CALL = "before_tool_call"
BLOCK = {"block": True, "blockReason": "no"}


def declare(plugin, name, answer=None, gate=None, hook=CALL, **options):
    """`answer` is the answer itself, or a function of the params."""

    async def handle(event, ctx):
        if gate:
            await gate.wait()
        return answer(event.params) if callable(answer) else answer

    plugin.on(hook, name=name, **options)(handle)
    return plugin


@asynccontextmanager
async def recording(*plugins):
    """A bus as `connect()` makes it, with a list for its log."""
    log = []
    async with local_bus(*plugins) as local:
        bus = Bus(local.coordinator, lambda emission: log.append(emission.verdict), lambda: False)
        yield bus, log
        await bus.close()


def steps(verdict):
    return [(step.handler, step.status) for step in verdict.steps]


@pytest.mark.parametrize("apart", [False, True])
async def test_verdicts_come_while_a_shadow_handler_waits_and_closing_waits_for_its_answers(apart):
    gate, guard = asyncio.Event(), declare(Plugin("p", concurrency=1), "guard", {"params": {"n": 1}})
    watcher = declare(Plugin("q") if apart else guard, "shadow", BLOCK, gate, on_error="log", priority=-1)
    async with recording(*{guard, watcher}) as (bus, log):
        verdicts = [await bus.emit(CALL, tool_call()) for _ in range(3)]
        assert all(verdicts) and not log
        verdicts[0].result["params"]["n"] = "changed by the host"
        asyncio.get_running_loop().call_soon(gate.set)
    assert [(v.id, v.result, steps(v)) for v in log] == [
        (v.id, {"params": {"n": 1}}, [("guard", "rewrite"), ("shadow", "log")]) for v in verdicts
    ]
    assert steps(verdicts[0]) == [("guard", "rewrite")]


async def test_a_hung_shadow_handler_is_a_timeout_and_costs_its_neighbour_no_answer():
    plugin = declare(Plugin("p"), "hung", gate=asyncio.Event(), on_error="log", priority=1, timeout_ms=100)
    declare(plugin, "quick", BLOCK, on_error="log")
    async with recording(plugin) as (bus, log):
        assert await bus.emit(CALL, tool_call())
    assert steps(log[0]) == [("hung", "timeout"), ("quick", "log")]


async def test_a_sessions_records_keep_their_order_unless_an_observer_waits_for_one():
    gate = asyncio.Event()
    plugin = declare(Plugin("p"), "shadow", gate=gate, on_error="log", tools="slow")
    declare(plugin, "observer", hook="after_tool_call")
    async with recording(plugin) as (bus, log):
        held = await bus.emit(CALL, tool_call("slow"), {"sessionKey": "a"})
        behind = await bus.emit(CALL, tool_call(), {"sessionKey": "a"})
        unobserved = await bus.emit("session_start", {}, {"sessionKey": "a"})
        observed = await bus.emit("after_tool_call", tool_call(), {"sessionKey": "a"})
        other = await bus.emit(CALL, tool_call(), {"sessionKey": "b"})
        gate.set()
    assert [v.id for v in log] == [v.id for v in (observed, other, held, behind, unobserved)]


async def test_a_plugin_that_is_behind_gets_no_more_calls_and_others_get_theirs(monkeypatch):
    monkeypatch.setattr(shadows, "MAX_UNANSWERED_BYTES", 2 * shadows.MIN_CALL_BYTES)
    gate, seen = asyncio.Event(), []
    slow = declare(Plugin("p"), "slow", gate=gate, on_error="log")
    async with recording(slow, declare(Plugin("q"), "quick", seen.append, on_error="log")) as (bus, log):
        for number in range(4):
            await bus.emit(CALL, tool_call())
            await eventually(lambda number=number: len(seen) > number)
        gate.set()
        await eventually(lambda: len(log) == 4)
        await bus.emit(CALL, tool_call())
    assert [steps(v) for v in log] == [
        [("slow", status), ("quick", "pass")] for status in ("pass", "pass", "overloaded", "overloaded", "pass")
    ]


async def test_past_the_limit_of_memory_the_oldest_record_leaves_without_its_answers(monkeypatch):
    monkeypatch.setattr(held_records, "MAX_HELD_BYTES", 250_000)
    gate = asyncio.Event()
    async with recording(declare(Plugin("p"), "slow", gate=gate, on_error="log")) as (bus, log):
        verdicts = [await bus.emit(CALL, tool_call(text="x" * 100_000)) for _ in range(3)]
        gate.set()
    assert [(v.id, v.steps[0].status) for v in log] == [
        (v.id, status) for v, status in zip(verdicts, ("overloaded", "pass", "pass"), strict=True)
    ]


async def test_a_shadow_handler_sees_what_it_would_see_if_it_enforced():
    plugin = declare(Plugin("p"), "redact", {"params": {"text": "#"}})
    for name, priority in [("above", 1), ("below", -1)]:
        declare(plugin, name, lambda params: BLOCK | {"blockReason": params["text"]}, on_error="log", priority=priority)
    async with local_bus(plugin) as bus:
        verdict = await bus.emit(CALL, tool_call(text="private"))
    assert verdict.allowed
    assert [(step.handler, step.detail) for step in verdict.steps] == [
        ("above", "private"),
        ("redact", None),
        ("below", "#"),
        ("above", "#"),
    ]


async def test_a_refused_call_goes_to_the_shadow_handlers_that_it_reached_and_its_refusal_is_the_last_step():
    plugin = declare(Plugin("p"), "guard", BLOCK)
    for name, priority in [("above", 1), ("beside", 0), ("below", -1)]:
        declare(plugin, name, on_error="log", priority=priority)
    async with local_bus(plugin) as bus:
        assert steps(await bus.emit(CALL, tool_call())) == [("above", "pass"), ("beside", "pass"), ("guard", "block")]


@pytest.mark.restarts
async def test_shadow_limits_and_sequences_judge_as_they_would_if_they_enforced(machine):
    machine.up("""
        validators:
          no: {use: rule, with: {deny: event.toolName == 'pay' && event.params.n == 0}}
          cap: {use: limit, tools: [pay], priority: 1, onError: log, with: {calls: 1, per: 1h}}
          order: {use: sequence, onError: log, with: {first: [test], then: [deploy]}}
    """)
    session = {"sessionKey": "s"}
    async with connect() as bus:
        for hook, tool in [(CALL, "deploy"), (CALL, "test"), ("after_tool_call", "test"), (CALL, "deploy")]:
            assert await bus.emit(hook, tool_call(tool), session)
        assert not await bus.emit(CALL, tool_call("pay", n=0), session)
    assert [record["steps"][-1]["status"] for record in machine.json("log", "--tool", "deploy")] == ["log", "pass"]

    async with connect() as bus:
        bus.waits_for_shadows = True

        async def cap():
            return (await bus.emit(CALL, tool_call("pay", n=1), session)).steps[0].status

        async def has_room():
            return await cap() == "pass"

        await eventually(has_room, "the refused call to be taken back")
        assert await cap() == "log"


@pytest.mark.restarts
async def test_a_result_that_overtakes_its_held_check_is_not_taken_for_an_unguarded_call(machine):
    machine.write("hung.js", "module.exports = () => new Promise(() => {});")
    machine.up("""
        validators:
          hung: {use: ./hung.js, onError: log}
          observes: {use: sequence, with: {first: [test], then: [deploy]}}
    """)
    async with connect() as bus:
        for hook, tool in [(CALL, "test"), ("after_tool_call", "test"), ("after_tool_call", "unchecked")]:
            await bus.emit(hook, tool_call(tool), {"sessionKey": "s"})
    assert until(lambda: machine.status()["hosts"][0]["unguarded"]) == ["unchecked"]
