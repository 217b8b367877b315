import asyncio
import json
import os
import pty
import subprocess

import pytest

from bus_middleware import connect
from bus_middleware.errors import RequestError
from bus_middleware.protocol.approvals import MAX_PENDING
from tests.stateful.support import PASSWORD, first_pending, pay, pending, told
from tests.support import BUSMW, eventually, tool_call, until


async def test_emit_waits_for_a_person_who_sees_the_final_parameters_masked(live, operator, running, ctx, tmp_path):
    waiting = asyncio.ensure_future(pay(live, ctx, to=PASSWORD, tell=str(tmp_path / "told")))
    approval = await first_pending(operator, ctx)
    assert (approval["params"]["currency"], approval["params"]["to"]) == ("EUR", "[REDACTED]")
    assert PASSWORD not in json.dumps(approval)
    assert approval["expiresAt"] - approval["createdAt"] == 120_000
    assert not waiting.done()

    await asyncio.to_thread(running.json, "approvals", "resolve", approval["id"], "allow-once")
    verdict = await waiting
    assert (verdict.outcome, list(verdict.result)) == ("allow", ["params"])
    assert verdict.result["params"]["to"] == PASSWORD
    assert await told(tmp_path / "told") == ["allow-once"]
    assert not await pending(operator, ctx)


async def test_no_secret_reaches_the_store(live, running, ctx):
    await live.report_approval(await pay(live, ctx, "ask", to=PASSWORD), "allow-always")
    stored = b"".join(path.read_bytes() for path in running.home.rglob("*.blk"))
    assert ctx["agentId"].encode() in stored
    assert PASSWORD.encode() not in stored


async def test_a_denial_says_who_decided(live, operator, ctx):
    asked = await pay(live, ctx, "ask")
    await operator("resolve", id=asked.approval["id"], decision="deny", by="ops-oncall")
    verdict = await live.wait_for_approval(asked)
    assert verdict.result == {"block": True, "blockReason": verdict.reason}
    assert "denied by ops-oncall" in verdict.reason


async def test_of_racing_resolutions_exactly_one_wins(live, operator, ctx, tmp_path):
    asked = await pay(live, ctx, "ask", tell=str(tmp_path / "told"))
    racers = [operator("resolve", id=asked.id, decision=decision) for decision in ["deny", "allow-once"] * 10]
    replies = await asyncio.gather(*racers, return_exceptions=True)
    (winner,) = [reply["resolution"] for reply in replies if not isinstance(reply, RequestError)]
    late = await live.report_approval(asked, "allow-always")
    assert (late.approval["resolution"], late.allowed) == (winner, winner == "allow-once")
    assert await told(tmp_path / "told") == [winner]
    assert (await pay(live, ctx, "ask", tell=str(tmp_path / "told"))).outcome == "ask"


@pytest.mark.parametrize(("behavior", "outcome"), [("deny", "block"), ("allow", "allow")])
async def test_a_timeout_does_what_the_asker_said(live, ctx, behavior, outcome):
    verdict = await pay(live, ctx, terms={"timeoutMs": 50, "timeoutBehavior": behavior})
    assert (verdict.outcome, verdict.approval["resolution"]) == (outcome, "timeout")


@pytest.mark.parametrize(("behavior", "outcome"), [("deny", "block"), ("allow", "allow")])
async def test_with_nobody_to_ask_the_timeout_behavior_applies_at_once(bus, ctx, tmp_path, behavior, outcome):
    terms = {"timeoutMs": 3_600_000, "timeoutBehavior": behavior}
    assert (await pay(bus, ctx, "nobody", terms=terms, tell=str(tmp_path / "told"))).outcome == outcome
    assert await told(tmp_path / "told") == ["timeout"]


async def test_a_cancelled_emit_resolves_as_cancelled(live, operator, ctx, tmp_path):
    waiting = asyncio.ensure_future(pay(live, ctx, tell=str(tmp_path / "told")))
    await first_pending(operator, ctx)
    waiting.cancel()
    assert await told(tmp_path / "told") == ["cancelled"]


async def test_closing_the_bus_refuses_and_cancels_what_it_waits_for(operator, ctx):
    async with connect() as bus:
        asked = await pay(bus, ctx, "ask", terms={"timeoutBehavior": "allow"})
        waiting = asyncio.ensure_future(bus.wait_for_approval(asked))
        await first_pending(operator, ctx)
    assert (await waiting).outcome == "block"
    assert not await pending(operator, ctx)


async def test_the_log_shows_a_later_resolution(live, operator, ctx):
    asked = await pay(live, ctx, "ask")
    await live.report_approval(asked, "deny", by="ops-oncall")

    async def records():
        return (await operator("log", id=asked.id))["records"]

    (record,) = await eventually(records)
    assert (record["approval"]["resolution"], record["approval"]["by"]) == ("deny", "ops-oncall")


async def test_the_hosts_deadline_refuses_even_where_a_timeout_would_allow(live, ctx, tmp_path):
    call = tool_call("pay", terms={"timeoutBehavior": "allow"}, tell=str(tmp_path / "told"))
    verdict = await live.emit("before_tool_call", call, ctx, deadline_ms=700)
    assert (verdict.outcome, verdict.approval["resolution"]) == ("block", "cancelled")
    assert await told(tmp_path / "told") == ["cancelled"]


async def test_only_the_asking_host_can_report_and_the_log_has_no_token(live, operator, ctx):
    asked = await pay(live, ctx, "ask")
    with pytest.raises(RequestError, match="not the token"):
        await operator("host-resolve", id=asked.id, token="another", decision="allow-once")

    async def records():
        return (await operator("log", agent=ctx["agentId"]))["records"]

    assert asked.approval["token"] not in json.dumps([await eventually(records), await pending(operator, ctx)])


async def test_a_decision_that_the_asker_did_not_offer_is_turned_down(bus, ctx):
    asked = await pay(bus, ctx, "ask", terms={"allowedDecisions": ["allow-once"]})
    with pytest.raises(RequestError, match="takes only allow-once or deny"):
        await bus.report_approval(asked, "allow-always")


async def test_a_grant_is_narrow_and_never_overrides_a_block(bus, ctx, tmp_path):
    params = {"to": PASSWORD, "sum": 5, "tell": str(tmp_path / "told")}
    assert await bus.report_approval(await pay(bus, ctx, "ask", **params), "allow-always")
    again = await pay(bus, ctx | {"sessionKey": "later"}, "ask", **dict(reversed(params.items())) | {"sum": 5.0})
    assert again.allowed
    assert again.approval["grant"]
    await eventually(lambda: (tmp_path / "told").exists() and (tmp_path / "told").read_text().count("always") == 2)

    others = [
        await pay(bus, ctx, "ask", **params | {"to": "[REDACTED]"}),
        await pay(bus, ctx, "ask", **params | {"sum": 6}),
        await pay(bus, ctx | {"agentId": "other"}, "ask", **params),
        await pay(bus, ctx, "ask", tool="payment", **params),
        await pay(bus, ctx | {"frozen": True}, "ask", **params),
    ]
    assert [verdict.outcome for verdict in others] == ["ask"] * 4 + ["block"]


async def test_a_grant_is_listed_and_can_be_revoked(live, running, ctx):
    await live.report_approval(await pay(live, ctx, "ask"), "allow-always")
    (grant,) = [each for each in running.json("approvals", "grants") if each["agentId"] == ctx["agentId"]]
    assert (grant["askers"], grant["params"]) == (["gate/ask"], {"currency": "EUR"})
    running.json("approvals", "revoke", grant["id"])
    assert grant not in running.json("approvals", "grants")
    assert (await pay(live, ctx, "ask")).outcome == "ask"


async def test_large_calls_are_listed_whole_across_pages(live, running, ctx):
    asked = [await pay(live, ctx, "ask", memo="x " * 150_000) for _ in range(3)]
    listed = [each for each in running.json("approvals", "list") if each["agentId"] == ctx["agentId"]]
    assert [(each["id"], len(each["params"]["memo"])) for each in listed] == [(each.id, 300_000) for each in asked]
    await asyncio.gather(*(live.report_approval(each, "cancelled") for each in asked))


async def test_past_the_limit_of_pending_approvals_a_call_is_refused(local, ctx, monkeypatch):
    monkeypatch.setattr("bus_middleware.approvals.store.MAX_PENDING", 2)
    *asked, refused = [await pay(local, ctx, terms={"timeoutBehavior": "allow"}) for _ in range(3)]
    assert refused.outcome == "block"
    assert "limit" in refused.reason
    await local.report_approval(asked[0], "deny")
    assert (await pay(local, ctx)).outcome == "ask"


async def test_a_local_bus_never_waits_and_never_fills_up(local, ctx):
    verdicts = [await pay(local, ctx) for _ in range(MAX_PENDING + 1)]
    assert {verdict.outcome for verdict in verdicts} == {"ask"}
    assert len({verdict.approval["id"] for verdict in verdicts}) == len(verdicts)


async def test_watch_asks_in_a_terminal_that_the_call_cannot_drive(live, operator, running, ctx):
    for left in (await operator("approvals"))["approvals"]:
        await operator("resolve", id=left["id"], decision="deny")
    asked = await pay(live, ctx, "ask", to="\x1b[2Jeve")
    ours, theirs = pty.openpty()
    shown = bytearray()
    with subprocess.Popen([BUSMW, "approvals", "watch"], env=running.env, stdin=theirs, stdout=theirs) as watch:
        try:
            until(lambda: shown.extend(os.read(ours, 4096)) or b"skip: " in shown)
            os.write(ours, b"o\n")
            assert await live.wait_for_approval(asked)
        finally:
            watch.kill()
            os.close(ours)
            os.close(theirs)
    assert b"eve" in shown
    assert b"\x1b[2J" not in shown


async def test_a_grant_holds_for_its_host_agent_and_workspace(bus, ctx):
    here = ctx | {"host": "codex", "workspaceDir": "/srv/shop", "cwd": "/srv/shop"}
    await bus.report_approval(await pay(bus, here, "ask"), "allow-always")
    for same in ({"sessionKey": "another"}, {"cwd": "/srv/shop/infra"}):
        assert await pay(bus, here | same, "ask")
    elsewhere = [{"host": "gemini"}, {"agentId": None}, {"workspaceDir": "/srv/bank", "cwd": "/srv/bank"}]
    elsewhere += [{"cwd": "/srv/bank"}, {"cwd": "/srv/shop/../bank"}, {"workspaceDir": None, "cwd": "/srv/shop2"}]
    for other in elsewhere:
        assert (await pay(bus, here | other, "ask")).outcome == "ask", other
    through_a_link = tool_call("pay") | {"linkedPaths": {"/srv/shop/out": ["/srv/bank"]}}
    verdict = await bus.emit("before_tool_call", through_a_link, here | {"cwd": "/srv/shop/out"}, approval="ask")
    assert verdict.outcome == "ask"


async def test_a_revoked_grant_can_be_made_again(live, operator, ctx):
    await live.report_approval(await pay(live, ctx, "ask"), "allow-always")
    await operator("revoke", id=(await pay(live, ctx, "ask")).approval["grant"])
    await live.report_approval(await pay(live, ctx, "ask"), "allow-always")
    assert await pay(live, ctx, "ask")
