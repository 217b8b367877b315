import asyncio
import json
from datetime import UTC, datetime, timedelta

import pytest

from bus_middleware import connect
from tests.support import tool_call

START = datetime(2027, 1, 2, tzinfo=UTC)


async def call(bus, ctx, tool, seconds=None, **params):
    now = None if seconds is None else START + timedelta(seconds=seconds)
    return await bus.emit("before_tool_call", tool_call(tool, **params), ctx, now=now)


async def finish(bus, ctx, **outcome):
    await bus.emit("after_tool_call", tool_call("run_tests") | outcome, ctx)


async def test_a_tool_is_allowed_right_after_the_first_succeeds_and_until_a_reset(bus, ctx):
    await finish(bus, ctx, result={"details": {"status": "completed", "exitCode": 0}})
    assert await call(bus, ctx, "deploy")
    await bus.emit("before_reset", {}, ctx)
    assert (await call(bus, ctx, "deploy")).reason.endswith("Call that first.")


@pytest.mark.parametrize(
    "outcome",
    [
        {"error": "boom"},
        {"result": {"details": {"status": "blocked"}}},
        {"result": {"details": {"status": "completed", "exitCode": 1}}},
        {"result": {"isError": True}},
        {"result": {"structuredContent": {"returncode": 1}}},
        {"result": {"status": "FAILED"}},
        {"result": {"status": "crashed"}},
        {"result": {"status": 500}},
        {"result": {"exitCode": None}},
        {"result": {"ok": "false"}},
        {"result": [{"passed": False}, {"passed": True}]},
        {"result": '{"status": "failed"}'},
        {"result": False},
    ],
)
async def test_a_blocked_or_failed_first_tool_is_no_success(local, ctx, outcome):
    await call(local, ctx, "run_tests")
    assert "has not come yet" in (await call(local, ctx, "deploy")).reason
    await finish(local, ctx, **outcome)
    assert "did not succeed" in (await call(local, ctx, "deploy")).reason


async def test_a_result_that_the_log_has_cut_still_says_whether_it_failed(machine):
    machine.up("{validators: {tested: {use: sequence, with: {first: run_tests, then: deploy}}}, log: {maxBytes: 4MB}}")
    files = {f"tests/test_{number}.py": "passed" for number in range(600)}
    lines = [f"tests/test_module.py::test_{number} ended" for number in range(80_000)]
    async with connect() as bus:
        for code in (0, 1):
            for number, result in enumerate(
                [{"details": files | {"exitCode": code}}, {"exitCode": code, "all": lines}]
            ):
                ctx = {"sessionKey": f"{code} {number}"}
                await call(bus, ctx, "run_tests")
                await finish(bus, ctx, result=result)
                assert (await call(bus, ctx, "deploy")).allowed == (code == 0)


async def test_first_is_the_tool_as_named_and_then_is_any_spelling_of_it(local, ctx):
    await local.emit("after_tool_call", tool_call("mcp__other__run_tests"), ctx)
    assert "Call that first" in (await call(local, ctx, "mcp__ci__deploy")).reason


async def test_the_second_tool_waits_for_the_firsts_result(live, ctx):
    await call(live, ctx, "run_tests")
    second = asyncio.ensure_future(call(live, ctx, "deploy"))
    assert not await call(live, {"sessionKey": "another"}, "deploy")  # a call with nothing to wait for ends first
    assert not second.done()
    await finish(live, ctx, result="ok")
    assert await second


def test_check_with_a_policy_has_state_and_injections(machine):
    machine.write(
        "busmw.yaml",
        """
        validators:
          tested: {use: sequence, with: {first: run_tests, then: deploy}}
        toolValidationHooks:
          run_tests: {after: ./slow.js}
    """,
    )
    machine.write("slow.js", "module.exports = () => ({valid: false, error: 'too slow'})")
    events = [
        ("before_tool_call", tool_call("deploy")),
        ("after_tool_call", tool_call("run_tests")),
        ("before_tool_call", tool_call("deploy")),
        ("agent_turn_prepare", {}),
    ]
    lines = [json.dumps({"hook": hook, "event": event, "ctx": {"sessionKey": "s"}}) for hook, event in events]
    verdicts = machine.json("check", "-c", "busmw.yaml", input="\n".join(lines))
    assert [verdict["outcome"] for verdict in verdicts] == ["block", "allow", "allow", "allow"]
    assert "too slow" in verdicts[-1]["result"]["prependContext"]
