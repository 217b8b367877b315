import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from bus_middleware import connect
from bus_middleware.errors import PolicyError
from bus_middleware.policy import load_policy
from bus_middleware.protocol.operations import UNCOUNT
from bus_middleware.testing import local_bus
from bus_middleware.testing.replay import replaying
from tests.stateful.support import pay
from tests.support import eventually, tool_call

START = datetime(2027, 1, 2, tzinfo=UTC)


async def call(bus, ctx, tool, seconds=None, **params):
    now = None if seconds is None else START + timedelta(seconds=seconds)
    return await bus.emit("before_tool_call", tool_call(tool, **params), ctx, now=now, approval="ask")


async def refund(bus, ctx, amount, seconds=None, customer="ann", **params):
    return await call(bus, ctx, "refund", seconds, amount=amount, customer=customer, **params)


def policy(tmp_path, options):
    (tmp_path / "p.yaml").write_text(f"validators:\n  cap: {{use: limit, with: {options}}}")
    return load_policy(tmp_path / "p.yaml")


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
    assert await call(bus, ctx, "mail", 60)
    assert await call(bus, ctx, "mail", 120)
    assert (await call(bus, ctx, "mail", 180)).reason.startswith("daily: ")


@pytest.mark.parametrize("ending", ["deny", "cancelled", "timeout"])
async def test_a_call_that_is_not_approved_does_not_count(bus, ctx, ending):
    await bus.report_approval(await pay(bus, ctx, "ask", "payroll"), ending)
    assert (await pay(bus, ctx, "ask", "payroll")).outcome == "ask"
    assert (await pay(bus, ctx, "ask", "payroll")).reason.startswith("wages: ")


async def test_identical_calls_in_a_row_are_stopped_until_another_comes(bus, ctx):
    verdicts = [await call(bus, ctx, "poll", job=job) for job in "aaaabaaa"]
    assert [int(verdict.allowed) for verdict in verdicts] == [1, 1, 0, 0, 1, 1, 1, 0]


async def test_a_sum_of_decimals_is_exact_across_replicas(bus, ctx):
    verdicts = await asyncio.gather(*(refund(bus, ctx, 0.4) for _ in range(300)))
    assert sum(verdict.allowed for verdict in verdicts) == 250
    assert await refund(bus, ctx, 0)
    assert not await refund(bus, ctx, "0.000001")
    assert await refund(bus, ctx, 100, customer="bob")


async def test_a_sum_says_what_is_left_and_when_there_is_room(bus, ctx):
    assert await refund(bus, ctx, 30, 0)
    assert await refund(bus, ctx, "59.50", 100)
    assert (await refund(bus, ctx, 50, 200)).reason == (
        "refunds: 50 would pass the limit of 100 per 1d for this agent and customer, of which 10.5 is left. "
        "Try again in 86300s."
    )
    assert "Waiting will not help" in (await refund(bus, ctx, 100.01, 200)).reason
    assert await refund(bus, ctx, 50, 86_500)


async def test_a_refund_that_is_refused_or_denied_is_taken_back_before_the_next(bus, ctx):
    assert (await refund(bus, ctx, 90, fraud=True)).reason.startswith("refund-checks")
    asked = await refund(bus, ctx, 90, ask=True)
    assert not await refund(bus, ctx, 90)
    await bus.report_approval(asked, "deny")
    assert await refund(bus, ctx, 90)
    assert not await refund(bus, ctx, 11)


@pytest.mark.parametrize(
    "amount", [-1, -0.01, "-5", "ten", "1e1", "1,5", "", "５", True, None, [1], {"value": 1}, 1e40]
)
async def test_an_amount_that_is_negative_or_no_number_is_refused(local, ctx, amount):
    reason = (await refund(local, ctx, amount)).reason
    assert reason.startswith("refunds: event.params.amount ") and "later" not in reason


@pytest.mark.parametrize("params", [{"amount": 1}, {"customer": "ann"}, {"amount": 1, "customer": ["ann"]}])
async def test_a_call_without_its_amount_or_its_customer_is_refused(local, ctx, params):
    reason = (await call(local, ctx, "refund", **params)).reason
    assert reason.startswith("refunds: ") and "event.params." in reason


@pytest.mark.parametrize(("first", "second"), [(42, "42"), (42.0, " 042"), ("Ann", "ａｎｎ ")])
async def test_spellings_of_one_customer_share_a_sum(local, ctx, first, second):
    assert await refund(local, ctx, 60, customer=first)
    assert not await refund(local, ctx, 60, customer=second)


async def test_an_amount_may_be_computed(tmp_path):
    options = "{sum: 'event.params.price * event.params.?count.orValue(1)', most: 0.4, per: 1h}"
    async with policy(tmp_path, options).running() as plugin, local_bus(plugin) as bus:
        assert await call(bus, {}, "buy", price=0.1, count=3)
        assert await call(bus, {}, "buy", price=0.1, count=None)
        assert "should send ctx.sessionKey" in (await call(bus, {}, "buy", price=0.1)).reason


@pytest.mark.parametrize(
    ("options", "fault"),
    [
        ("{sum: event.params.x, per: 1h}", "sum and most go together"),
        ("{sum: event.params.x, most: 5}", "sum needs a window"),
        ("{sum: event.params.x, most: -5, per: 1h}", "most: -5 is not an amount"),
        ("{sum: amount, most: 5, per: 1h}", "the variables are event"),
        ("{sum: 'event.params.?x', most: 5, per: 1h}", "orValue|must be text or a number"),
        ("{sum: event.params.x > 1, most: 5, per: 1h}", "must be text or a number"),
        ("{calls: 1, per: 1h, by: [sesion]}", "did you mean session"),
        ("{calls: 1, per: 1h, by: [customer]}", "event.params.customer"),
    ],
)
def test_a_limit_that_cannot_work_does_not_load(tmp_path, options, fault):
    with pytest.raises(PolicyError, match=fault):
        policy(tmp_path, options)


@pytest.mark.restarts
async def test_a_denial_is_taken_back_though_the_service_has_restarted_since_the_question(machine, ctx):
    machine.write(
        "busmw.yaml",
        """
        validators:
          cap: {use: limit, with: {sum: event.params.amount, most: 100, per: 1d}}
          ask: {use: approval, when: event.params.amount > 50}
        """,
    )
    machine.nats()
    service = machine.serve("busmw.yaml")
    machine.worker("busmw.yaml")
    async with connect() as bus:
        asked = await refund(bus, ctx, 90)
        assert not await refund(bus, ctx, 20)
        service.stop()
        machine.serve("busmw.yaml")
        assert machine.run("approvals", "resolve", asked.id, "deny").returncode == 0
        await eventually(lambda: refund(bus, ctx, 50))
        assert not await refund(bus, ctx, 51)


async def test_a_shadow_limit_says_what_it_would_do_of_a_call_that_is_refused_anyway(tmp_path):
    cap = "{use: limit, with: {calls: 1, per: 1h}"
    (tmp_path / "p.yaml").write_text(f"validators:\n  live: {cap}}}\n  next: {cap}, onError: log}}")
    async with load_policy(tmp_path / "p.yaml").running() as plugin, local_bus(plugin) as bus:
        await bus.coordinator.link.call(UNCOUNT, {"ids": [f"{bus.coordinator.id}2"]})  # ahead, as on a live bus
        verdicts = [await call(bus, {}, "buy") for _ in range(2)]
    assert [step.status for step in verdicts[1].steps] == ["log", "block"]


async def test_a_replay_takes_back_what_a_person_denied(tmp_path):
    rules = "cap: {use: limit, with: {sum: event.params.n, most: 250, per: 1d}}"
    rules += "\n  ask: {use: approval, when: event.params.n > 100}"
    (tmp_path / "p.yaml").write_text(f"validators:\n  {rules}")
    common = {"hook": "before_tool_call", "ctx": {}, "steps": [], "result": {}}
    denied = {"outcome": "ask", "approval": {"resolution": "deny", "allowed": False}}
    records = [
        common | {"id": str(at), "at": at, "event": tool_call("refund", n=n), "outcome": "allow"} | more
        for at, (n, more) in enumerate([(200, denied), (100, {}), (100, {}), (100, {})])
    ]
    async with replaying(load_policy(tmp_path / "p.yaml")) as replay:
        results = await replay.judge(records, last=True)
    assert [each.record["id"] for each in results if each.verdict is not None] == ["3"]
