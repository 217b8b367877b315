import asyncio
from contextvars import ContextVar

import pytest

from bus_middleware import Plugin
from bus_middleware.errors import PluginError
from bus_middleware.hooks.results import ApprovalRequest, ToolCallResult
from bus_middleware.testing import local_bus
from tests.support import tool_call


@pytest.mark.parametrize(
    ("hook", "options", "says"),
    [
        ("before_tol_call", {}, "did you mean before_tool_call"),
        ("message_sending", {"tools": ["x"]}, "name no tool"),
        ("before_tool_call", {"tools": []}, "tools"),
        ("before_tool_call", {"timeout_ms": 600_001}, "600000"),
        ("before_tool_call", {"on_error": "ignore"}, "'reject', 'warn' or 'log'"),
    ],
)
def test_a_bad_declaration_fails_at_load_and_names_its_place(hook, options, says):
    with pytest.raises(PluginError, match=f"plugin p, handler h: .*{says}"):
        Plugin("p").on(hook, name="h", **options)(lambda event, ctx: None)


def test_a_handler_must_take_two_arguments_and_a_plugin_needs_a_plain_name():
    with pytest.raises(PluginError, match="two arguments"):
        Plugin("p").on("before_tool_call")(lambda event: None)
    with pytest.raises(PluginError, match="name"):
        Plugin("a.b")


async def test_a_typed_result_is_its_wire_form():
    plugin = Plugin("p")

    @plugin.on("before_tool_call")
    def careful(event, ctx):
        request = ApprovalRequest(title="Sure?", on_resolution=print)
        return ToolCallResult(params={"gone": None}, require_approval=request)

    async with local_bus(plugin) as bus:
        verdict = await bus.emit("before_tool_call", tool_call(gone=1))
    assert (verdict.outcome, verdict.result["params"]) == ("ask", {"gone": None})


async def test_one_handlers_own_timeout_touches_no_other():
    plugin, timed_out = Plugin("p"), asyncio.Event()

    @plugin.on("before_tool_call")
    async def impatient(event, ctx):
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0.01):
                await asyncio.Future()
        timed_out.set()

    @plugin.on("before_tool_call")
    async def patient(event, ctx):
        await timed_out.wait()

    async with local_bus(plugin) as bus:
        assert [step.status for step in (await bus.emit("before_tool_call", tool_call())).steps] == ["pass", "pass"]


async def test_no_more_calls_run_at_once_than_the_cap():
    plugin, running, peaks = Plugin("p", concurrency=3), set(), []

    @plugin.on("before_tool_call")
    async def count(event, ctx):
        running.add(ctx.event_id)
        peaks.append(len(running))
        await asyncio.sleep(0.001)
        running.remove(ctx.event_id)

    async with local_bus(plugin) as bus:
        assert all(await asyncio.gather(*(bus.emit("before_tool_call", tool_call()) for _ in range(50))))
    assert max(peaks) == 3


async def test_a_context_variable_does_not_reach_the_next_event():
    plugin, admin = Plugin("p"), ContextVar("admin", default=False)

    @plugin.on("before_tool_call")
    async def admins_only(event, ctx):
        if ctx.agent_id == "root":
            admin.set(True)
        return {"block": not admin.get()}

    async with local_bus(plugin) as bus:
        verdicts = [await bus.emit("before_tool_call", tool_call(), {"agentId": who}) for who in ("root", "guest")]
    assert [verdict.allowed for verdict in verdicts] == [True, False]


async def test_a_hasty_shadow_handler_costs_no_queued_call():
    plugin = Plugin("p", concurrency=1)
    plugin.on("before_tool_call", name="slow")(lambda event, ctx: asyncio.sleep(0.05))
    plugin.on("before_tool_call", name="shadow", on_error="log", timeout_ms=20)(lambda event, ctx: None)
    async with local_bus(plugin) as bus:
        assert all(await asyncio.gather(*(bus.emit("before_tool_call", tool_call()) for _ in range(6))))


async def test_a_closed_bus_refuses():
    async with local_bus(Plugin("p")) as bus:
        assert await bus.emit("before_tool_call", tool_call())
    assert "shutting down" in (await bus.emit("before_tool_call", tool_call())).reason
