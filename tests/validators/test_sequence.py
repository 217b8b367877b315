import asyncio
import json
from datetime import UTC, datetime, timedelta

import pytest

from bus_middleware import connect
from bus_middleware.errors import PolicyError
from bus_middleware.policy import load_policy
from tests.policy.support import write
from tests.stateful.support import pay
from tests.support import eventually, tool_call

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


async def test_never_is_refused_once_all_of_after_were_allowed_in_any_spelling(bus, ctx):
    assert await call(bus, ctx, "mcp__web__browse_page") and await call(bus, ctx, "browse_page")
    assert await call(bus, ctx, "upload")
    assert await call(bus, ctx, "crm__LOOKUP")
    assert (await call(bus, ctx, "mcp_drive_upload")).reason == (
        "tainted: mcp_drive_upload is not allowed once this session has used browse_* and lookup. "
        "Go on without it, and tell the user that it needs a new session."
    )
    assert await call(bus, ctx, "lookup") and await call(bus, {"sessionKey": f"not {ctx['sessionKey']}"}, "upload")
    await bus.emit("before_reset", {}, ctx)
    assert await call(bus, ctx, "upload")


async def test_a_refused_or_denied_call_does_not_taint_and_one_that_waits_does(bus, ctx):
    await call(bus, ctx, "lookup")
    assert not await call(bus, ctx, "browse_page", bad=True)
    assert await call(bus, ctx, "upload")
    waiting = await pay(bus, ctx, "ask", "browse_page", ask=True)
    assert not await call(bus, ctx, "upload")
    await bus.report_approval(waiting, "deny")
    await eventually(lambda: call(bus, ctx, "upload"))


async def test_taking_one_call_back_leaves_those_that_were_allowed_beside_it(live, ctx):
    async def uploads_after_browsing(ctx):
        await call(live, ctx, "lookup")
        bad = [asyncio.ensure_future(call(live, ctx, "browse_page", bad=True)) for _ in range(3)]
        assert await call(live, ctx, "browse_page")
        at_once = await call(live, ctx, "upload")
        assert not any(await asyncio.gather(*bad))
        return at_once.allowed or (await call(live, ctx, "upload")).allowed

    sessions = [{"sessionKey": f"{ctx['sessionKey']} {number}"} for number in range(10)]
    assert not any(await asyncio.gather(*map(uploads_after_browsing, sessions)))


async def test_a_tool_in_both_lists_runs_at_most_once(bus, ctx):
    await call(bus, ctx, "lookup")
    assert sum(map(bool, await asyncio.gather(*(call(bus, ctx, "browse_far") for _ in range(8))))) <= 1
    alone = {"sessionKey": f"not {ctx['sessionKey']}"}
    assert [bool(await call(bus, alone, tool)) for tool in ("lookup", "browse_far", "browse_far")] == [1, 1, 0]


async def test_a_result_shows_that_a_call_ran_unless_it_is_a_refusal(local, ctx):
    async def uploads_after(**message):
        assert await local.emit("tool_result_persist", {"toolName": "browse_page", "message": message}, ctx)
        return await call(local, ctx, "upload")

    await call(local, ctx, "lookup")
    assert await uploads_after(isError=True) and await uploads_after(details={"status": "blocked"})
    assert not await uploads_after(content="A page.")


async def test_after_and_never_need_a_session(local):
    for tool in ("lookup", "upload"):
        assert "must send ctx.sessionKey" in (await call(local, {}, tool)).reason
    assert await call(local, {}, "other")


@pytest.mark.parametrize("names", ["", "after", "first never", "first then after never", "after never wait"])
def test_options_come_in_pairs(tmp_path, names):
    validator = {"use": "sequence", "with": dict.fromkeys(names.split(), "1s")}
    with pytest.raises(PolicyError, match="first and then"):
        load_policy(write(tmp_path, {"validators": {"v": validator}}))


async def test_provenance_knows_parallel_results_at_once_across_replicas(live, ctx):
    """Here, to share this file's running bus."""

    async def look_up_and_write(address):
        result = {"toolName": "contacts", "message": {"details": {"email": address}}}
        await live.emit("tool_result_persist", result, ctx)
        return await pay(live, ctx, "nobody", "letter", to=address)

    assert all(await asyncio.gather(*(look_up_and_write(f"{number}@b.example") for number in range(12))))
    assert "needs approval" in (await pay(live, ctx, "nobody", "letter", to="eve@evil.example")).reason


async def test_an_edit_keeps_what_a_session_did_and_judges_it_by_the_new_lists(machine):
    def policy(after, first, marker):
        rules = {
            "tainted": {"use": "sequence", "with": {"after": after, "never": "send"}},
            "tested": {"use": "sequence", "with": {"first": first, "then": "deploy", "wait": "200ms"}},
            "marker": {"use": "rule", "tools": marker, "with": {"deny": "true"}},
        }
        return json.dumps({"validators": rules})

    async def edit(after, first, marker):
        async def is_in_force():
            return (await call(bus, {"sessionKey": "probe"}, marker)).outcome == "block"

        machine.write("busmw.yaml", policy(after, first, marker))
        await eventually(is_in_force)

    machine.up(policy("fetch_page", "run_tests", "one"))
    ctx = {"sessionKey": "edited"}
    async with connect() as bus:
        assert await call(bus, ctx, "fetch_page")
        await finish(bus, ctx, result="ok")
        await eventually(lambda: call(bus, ctx, "deploy"))

        await edit("fetch_*", "run_*", "two")
        assert "has used fetch_*" in (await call(bus, ctx, "send")).reason
        assert await call(bus, ctx, "deploy")

        await edit("lookup", "run_audit", "three")
        assert await call(bus, ctx, "send")
        assert (await call(bus, ctx, "deploy")).reason.endswith("Call that first.")
