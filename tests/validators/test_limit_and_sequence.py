import asyncio
import json
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bus_middleware import connect
from bus_middleware.state.counts import Window
from tests.stateful.support import pay
from tests.support import eventually, tool_call

START = datetime(2027, 1, 2, tzinfo=UTC)


async def call(bus, ctx, tool, seconds=None, **params):
    now = None if seconds is None else START + timedelta(seconds=seconds)
    return await bus.emit("before_tool_call", tool_call(tool, **params), ctx, now=now)


async def finish(bus, ctx, **outcome):
    await bus.emit("after_tool_call", tool_call("run_tests") | outcome, ctx)


async def test_a_limit_is_exact_across_replicas_and_sessions(bus, ctx):
    verdicts = await asyncio.gather(*(call(bus, ctx | {"sessionKey": str(n)}, "search") for n in range(200)))
    assert sum(verdict.allowed for verdict in verdicts) == 20
    assert all(verdict.reason.startswith("rate: ") for verdict in verdicts if not verdict)
    assert await call(bus, {"agentId": f"not {ctx['agentId']}"}, "search")


async def test_a_limit_says_when_to_retry_and_is_right(bus, ctx):
    assert await call(bus, ctx, "mail", 0)
    refused = await call(bus, ctx, "mail", 15)
    assert refused.reason == "burst: the limit of 1 call per 1m for this session is reached. Try again in 45s."
    assert await call(bus, ctx, "mail", 60)


async def test_calls_that_another_limit_refuses_do_not_count(bus, ctx):
    assert [bool(await call(bus, ctx, "mail", seconds)) for seconds in (0, 1, 2, 3)] == [True, False, False, False]
    assert await eventually(lambda: call(bus, ctx, "mail", 60))


async def test_a_call_that_a_person_denies_does_not_count(bus, ctx):
    await bus.report_approval(await pay(bus, ctx, "ask", "payroll"), "deny")

    async def asked_again():
        return (await pay(bus, ctx, "ask", "payroll")).outcome == "ask"

    await eventually(asked_again)
    assert (await pay(bus, ctx, "ask", "payroll")).reason.startswith("wages: ")


async def test_identical_calls_in_a_row_are_stopped_until_another_comes(bus, ctx):
    verdicts = [await call(bus, ctx, "poll", job=job) for job in "aaaabaaa"]
    assert [int(verdict.allowed) for verdict in verdicts] == [1, 1, 0, 0, 1, 1, 1, 0]


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(1, 3))), st.integers(1, 5))
def test_a_window_admits_what_a_full_history_would_however_often_events_are_delivered(arrivals, most):
    hits, admitted, now = None, [], 0
    for number, (gap, deliveries) in enumerate(arrivals):
        now += gap
        recent = [at for at in admitted if at > now - 100]
        expected = recent[0] + 100 - now if len(recent) == most else 0
        for _ in range(deliveries):
            hits, retry_ms = Window(most, 100).add(hits, str(number), now, now)
            assert retry_ms == expected
        admitted += [] if expected else [now]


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
