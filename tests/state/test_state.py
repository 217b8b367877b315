import asyncio
import sys
from datetime import UTC, datetime, timedelta

import pytest

from bus_middleware import connect
from bus_middleware.protocol.roster import Overrides
from bus_middleware.protocol.state import MAX_INJECTIONS, MAX_STATE_BYTES
from bus_middleware.state.plugin_state import PluginState
from bus_middleware.storage.store import MemoryStore
from tests.stateful import plugins
from tests.stateful.support import PASSWORD, POLICY, note, operator_link, turn
from tests.support import eventually, tool_call


async def test_concurrent_updates_in_several_replicas_lose_nothing(live, ctx):
    verdicts = await asyncio.gather(*(live.emit("before_tool_call", tool_call("notes_add"), ctx) for _ in range(200)))
    answers = [verdict.result["params"]["answer"] for verdict in verdicts]
    assert len(set(answers)) == 200
    assert await note(live, ctx, "get") >= max(answers)  # a call that was sent again has added twice


async def test_state_belongs_to_one_plugin_and_one_session(bus, ctx):
    await note(bus, ctx, "set", value={"深": [1]})
    assert await note(bus, ctx, "get") == {"深": [1]}
    assert await note(bus, ctx, "muted_get") == await note(bus, {"sessionKey": "another"}, "get") == 0


@pytest.mark.parametrize(
    ("hook", "reason", "left"),
    [("before_reset", None, 0), ("session_end", "deleted", 0), ("session_end", "shutdown", 7)],
)
async def test_a_reset_or_deletion_removes_state_and_a_shutdown_does_not(bus, ctx, hook, reason, left):
    await note(bus, ctx, "set", value=7)
    await note(bus, ctx, "inject", text="old")
    await bus.emit(hook, {"reason": reason}, ctx)
    assert await note(bus, ctx, "get") == left
    assert bool(await turn(bus, ctx)) == bool(left)
    assert await note(bus, ctx, "add") == left + 1


async def test_an_observer_that_is_behind_writes_nothing_into_the_next_session():
    state = PluginState(MemoryStore(), Overrides)

    def ask(op, number, **fields):
        origin = {"v": 1, "hook": "after_tool_call", "eventId": f"{'c' * 12}{number:x}", "now": 5, "session": "s"}
        return state.answer("busmw.plugin.p.state", origin | {"op": op, "key": "k", **fields})

    await state.reset({"session": "s", "eventId": f"{'c' * 12}f", "now": 5})
    await ask("swap", 14, value="old", revision=0)
    assert not (await ask("inject", 14, text="old"))["enqueued"]
    assert (await ask("swap", 16, value="new", revision=0))["swapped"]
    await state.reset({"session": "s", "eventId": f"{'c' * 12}f", "now": 5})  # sent again
    assert (await ask("get", 17))["value"] == "new"


async def test_state_past_a_limit_or_with_no_session_is_a_failure_that_says_why(bus, ctx):
    large = await bus.emit("before_tool_call", tool_call("notes_set", value="x" * MAX_STATE_BYTES), ctx)
    assert "limited to 262,144 bytes" in large.reason
    unnamed = (await bus.emit("before_tool_call", tool_call("notes_get"))).reason
    assert unnamed.startswith("Set-up error") and "must send ctx.sessionKey" in unnamed and "later" not in unnamed
    for number in range(MAX_INJECTIONS):
        await note(bus, ctx, "inject", text=str(number))
    assert "32 injections" in (await bus.emit("before_tool_call", tool_call("notes_inject", text="more"), ctx)).reason


async def test_injections_reach_the_handlers_and_the_result_once(bus, ctx):
    assert await note(bus, ctx, "inject", text="one", idempotency_key="k")
    assert not await note(bus, ctx, "inject", text="again", idempotency_key="k")
    assert await note(bus, ctx, "inject", text="two", placement="append_context")
    assert not await note(bus, ctx, "muted_inject", text="not permitted")
    assert await turn(bus, ctx, "echo") == {"prependContext": "one\n\nsaw ['one', 'two']", "appendContext": "two"}
    assert await turn(bus, ctx) == {}
    assert await note(bus, ctx, "inject", text="next time", idempotency_key="k")


async def test_an_injection_expires(bus, ctx):
    await note(bus, ctx, "inject", text="brief", ttl_ms=1000)
    await note(bus, ctx, "inject", text="lasting")
    assert await turn(bus, ctx, now=datetime.now(UTC) + timedelta(seconds=2)) == {"prependContext": "lasting"}


async def test_of_racing_turns_on_two_coordinators_one_gets_the_injection(live, ctx):
    await note(live, ctx, "inject", text="once")
    async with connect() as other:
        results = await asyncio.gather(*(turn(each, ctx) for each in [live, other] * 10))
    assert list(filter(None, results)) == [{"prependContext": "once"}]


async def test_retries_are_capped_across_coordinators_for_each_run(live, ctx):
    async def finalize(bus, run):
        return (await bus.emit("before_agent_finalize", {"runId": run}, ctx)).result["action"]

    async with connect() as other:
        actions = await asyncio.gather(*(finalize(each, "r1") for each in [live, other] * 3))
    assert sorted(actions) == ["continue"] * 4 + ["revise"] * 2
    assert await finalize(live, "r2") == "revise"


async def test_a_full_store_refuses_growth_but_still_counts_and_a_reset_makes_room(machine, ctx):
    limited = "import bus_middleware.protocol.state as s; s.MAX_TOTAL_BYTES = 100_000; import bus_middleware.__main__"
    machine.env["BANK_PASSWORD"] = PASSWORD
    machine.nats()
    policy = machine.write("busmw.yaml", POLICY)
    machine.spawn(sys.executable, "-c", limited, "serve", policy, "--port", "0").ready()
    for worker in [machine.start("worker", target) for target in (policy, plugins.__file__)]:
        worker.ready()
    other = {"sessionKey": "other"}
    async with connect() as bus, operator_link() as operator:

        async def is_full():
            return "plugin state is at its limit" in str((await operator("status"))["problems"])

        async def call(tool):
            return await bus.emit("before_tool_call", tool_call(tool), other)

        await note(bus, ctx, "set", value="x" * 150_000)
        await eventually(is_full)
        assert "limit of 100,000 bytes" in (await call("notes_add")).reason
        assert [bool(await call("mail")) for _ in range(2)] == [True, False]
        await bus.emit("before_reset", {}, ctx)
        await eventually(lambda: call("notes_add"))
