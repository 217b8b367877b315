"""A call that waits for a person is held to the policy of the moment."""

import asyncio

import pytest

from bus_middleware import connect
from bus_middleware.errors import RequestError
from tests.stateful.support import PASSWORD, first_pending, operator_link, pay
from tests.support import eventually

BEFORE = """
    validators:
      ask: {use: approval}
      secrets: {use: secrets, onError: log, with: {env: [BANK_PASSWORD]}}
      once: {use: limit, tools: [unchanged], with: {calls: 1, per: 1h}}
"""
ADDED = """\
      frozen: {use: rule, tools: [denied], with: {deny: true, message: deploys are frozen}}
      second: {use: approval, tools: [asked_anew]}
"""


async def test_a_reload_ends_each_wait_that_it_would_refuse_and_no_other(machine):
    machine.env["BANK_PASSWORD"] = PASSWORD
    machine.up(BEFORE)
    ctx = {"agentId": "main"}
    async with connect() as bus, operator_link() as operator:
        waiting = asyncio.ensure_future(pay(bus, ctx, tool="denied"))
        denied = await first_pending(operator, ctx)
        prompted, asked_anew, unchanged = [await pay(bus, ctx, "ask", t) for t in ("denied", "asked_anew", "unchanged")]
        masked = await pay(bus, ctx, "ask", "unseen", password=PASSWORD)

        machine.write("busmw.yaml", BEFORE + ADDED)

        async def in_force():
            return "frozen" in (await pay(bus, {}, "nobody", "denied")).reason

        await eventually(in_force)
        with pytest.raises(RequestError, match="deploys are frozen"):
            await operator("resolve", id=denied["id"], decision="allow-always")
        assert "deploys are frozen" in (await waiting).reason
        assert "deploys are frozen" in (await bus.report_approval(prompted, "allow-once")).reason
        for verdict in (asked_anew, masked):
            assert "Send it again" in (await bus.wait_for_approval(verdict)).reason
        assert await bus.report_approval(unchanged, "allow-once")
        assert (await operator("grants"))["grants"] == []
