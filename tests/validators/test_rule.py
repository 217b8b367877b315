import pytest

from bus_middleware.errors import PolicyError
from tests.policy.support import GITHUB_TOKEN, judge, with_validator


@pytest.mark.parametrize(("amount", "outcome"), [(5, "allow"), (100.5, "ask"), (9007199254740993, "block")])
async def test_deny_goes_before_ask(tmp_path, amount, outcome):
    options = {"deny": "event.params.amount > 1000", "ask": "event.params.amount > 100", "message": "Pay less."}
    verdict = await judge(tmp_path, "rule", options, {"amount": amount})
    assert verdict.outcome == outcome
    assert outcome == "allow" or "v: Pay less." in verdict.reason


async def test_a_rule_sees_the_requester_and_the_events_time(tmp_path):
    options = {"deny": "!ctx.requester.senderIsOwner && now == timestamp('2027-01-02T09:00:00Z')"}
    assert await judge(tmp_path, "rule", options, {}, {"requester": {"senderIsOwner": True}})
    verdict = await judge(tmp_path, "rule", options, {}, {"requester": {"senderIsOwner": False}})
    assert verdict.steps[0].status == "block"


@pytest.mark.parametrize(
    ("deny", "params", "reason"),
    [
        ("event.params.a > 1", {}, "has()"),
        ("event.params.a > 1", {"a": "2"}, "overload"),
        ("event.params.a", {"a": 0}, "not true or false"),
        ("event.params.a", {"a": None}, "not true or false"),
        ("event.params.a.exists(x, x < 0)", {"a": [0] * 20_000}, "limit of 10000 iterations"),
        ("event.params.a.map(x, x).size() < 0", {"a": [0] * 5_000}, "at most 1000 items"),
    ],
)
async def test_anything_but_a_boolean_is_a_failure(tmp_path, deny, params, reason):
    verdict = await judge(tmp_path, "rule", {"deny": deny}, params)
    assert (verdict.outcome, verdict.steps[0].status) == ("block", "error")
    assert reason in verdict.reason


async def test_a_nul_hides_nothing_from_a_rule(tmp_path):
    options = {"deny": r"event.params.a.endsWith(r'drop \u0000')"}
    assert (await judge(tmp_path, "rule", options, {"a": "x\0 drop \\u0000"})).steps[0].status == "block"


async def test_a_rule_refuses_in_the_way_of_its_hook(tmp_path):
    async with with_validator(tmp_path, "rule", {"deny": "event.to == 'all'"}, hooks="message_sending") as bus:
        assert (await bus.emit("message_sending", {"content": "hi", "to": "all"})).outcome == "cancel"


@pytest.mark.parametrize("options", [{}, {"deny": "1 + 1"}, {"deny": "event.a +"}])
async def test_a_rule_that_cannot_work_fails_at_load(tmp_path, options):
    with pytest.raises(PolicyError, match=r"validators\.v\.with: "):
        await judge(tmp_path, "rule", options, {})


async def test_an_approval_shows_the_call_without_its_secrets(tmp_path):
    options = {"message": "Deploys are final.", "severity": "critical", "timeout": "5m"}
    verdict = await judge(tmp_path, "approval", options, {"to": "prod", "key": GITHUB_TOKEN})
    request = verdict.result["requireApproval"]
    assert (verdict.outcome, request["severity"], request["timeoutMs"]) == ("ask", "critical", 300_000)
    assert request["description"] == 'v: Deploys are final.\ntool {"to":"prod","key":"[REDACTED]"}'
