import json

import httpx
import pytest

from bus_middleware.cli.check import policy_bus
from bus_middleware.errors import PolicyError
from bus_middleware.masking import MASK, shorten
from bus_middleware.policy import load_policy
from tests.policy.support import GITHUB_TOKEN, call, judge, with_validator, write
from tests.support import until

CARD, ANN = "4111 1111 1111 1111", "ann.lee@example.com"
OPTIONS = {"kinds": ["card", "email"], "patterns": {"badge": r"EMP-\d{6}"}, "except": ["to", "**.cc", "rows.*.owner"]}


@pytest.mark.parametrize(
    ("params", "reason"),
    [
        ({"to": ANN, "body": f"Pay with {CARD}"}, "body holds a card number. Leave it out"),
        ({"to": ANN, "body": ANN}, "body holds an e-mail address."),
        ({"a": [{"b": 4111111111111111}]}, "a[0].b holds a card number."),
        ({"a": {"to": ANN}}, "a.to holds an e-mail address."),
        ({"rows": [{"owner": ANN, "note": "EMP-123456"}]}, "rows[0].note holds a match of the pattern badge."),
        ({"a": {ANN: 1}}, "a.[REDACTED] holds an e-mail address."),
        ({"to": MASK}, "to would write [REDACTED]"),
        ({"to": [ANN, {"address": ANN}], "cc": ANN, "a": [{"cc": ANN}]}, None),
        ({"body": f"+14155552671 {GITHUB_TOKEN}"}, None),
    ],
)
async def test_a_call_is_blocked_unless_the_field_is_excepted(tmp_path, params, reason):
    verdict = await judge(tmp_path, "pii", OPTIONS, params)
    assert verdict.reason.startswith(f"v: {reason}") if reason else verdict.outcome == "allow"
    assert "ann.lee" not in (verdict.reason or "") and "4111" not in (verdict.reason or "")


async def test_messages_and_results_are_redacted_once(tmp_path):
    async with with_validator(tmp_path, "pii", {"except": "to"}) as bus:
        verdict = await bus.emit("message_sending", {"content": f"Call +14155552671 about {CARD}."})
        assert verdict.result == {"content": f"Call {MASK} about {MASK}."}
        assert (await bus.emit("message_sending", verdict.result)).result == {}
        verdict = await bus.emit("tool_result_persist", {"message": {"details": {"to": ANN, "n": 4111111111111111}}})
        assert verdict.result == {"message": {"details": {"to": MASK, "n": MASK}}}


async def test_each_of_several_validators_keeps_its_own_exceptions(tmp_path):
    validators = {
        "mail": {"use": "pii", "with": {"kinds": ["email"], "except": ["to"]}},
        "cards": {"use": "pii", "with": {"kinds": ["card"]}},
    }
    async with policy_bus(write(tmp_path, {"validators": validators})) as bus:
        assert await call(bus, {"to": ANN})
        assert (await call(bus, {"to": CARD})).reason.startswith("cards: to holds a card number")
        assert shorten(f"{ANN} {CARD}", 99) == f"{MASK} {MASK}"


def test_a_rule_that_is_taken_out_no_longer_masks(tmp_path):
    load_policy(write(tmp_path, {"validators": {"v": {"use": "pii"}}}))
    assert shorten(ANN, 99) == MASK
    load_policy(write(tmp_path, {"validators": {"v": {"use": "secrets"}}}))
    assert shorten(ANN, 99) == ANN


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"kinds": ["cards"]}, "kinds"),
        ({"kinds": []}, "would find nothing"),
        ({"patterns": {"a": "(?<=x)y"}}, "patterns.a: is not a pattern"),
        ({"patterns": {"a": r"\d*"}}, "matches ordinary text"),
        ({"patterns": {"a": r"\w{6}"}}, "matches ordinary text"),
        ({"except": ["a..b"]}, "empty step"),
    ],
)
async def test_bad_options_fail_at_load(tmp_path, options, error):
    with pytest.raises(PolicyError, match=error):
        await judge(tmp_path, "pii", options, {})


PLUGIN = """
    from bus_middleware import Plugin
    plugin = Plugin("careless")

    @plugin.on("before_tool_call", tools="crash")
    async def quote(event, ctx):
        raise KeyError(event.params)
"""


@pytest.mark.restarts
def test_after_a_reload_only_the_approver_sees_an_excepted_value(machine):
    validators = {"ask": {"use": "approval", "tools": "send"}}
    machine.up(json.dumps({"validators": validators}))
    worker = machine.worker(machine.write("careless.py", PLUGIN))
    token = machine.run("token", "operator").stdout.strip()
    with httpx.Client(base_url=machine.status()["http"], headers={"Authorization": f"Bearer {token}"}) as api:

        def emit(tool, **params):
            return api.post("/v1/hooks/before_tool_call", json={"event": {"toolName": tool, "params": params}}).json()

        validators["personal"] = {"use": "pii", "with": OPTIONS}
        machine.write("busmw.yaml", json.dumps({"validators": validators}))
        until(lambda: emit("post", text="EMP-000000")["outcome"] == "block", "the edit")
        until(lambda: emit("crash", probe="EMP-000000") and MASK in worker.output, "the worker to hear of it")

        refused = [emit("post", n=4111111111111111), emit("post", text=CARD), emit("crash", to=ANN, a="EMP-123456")]
        assert [verdict["outcome"] for verdict in refused] == ["block"] * 3
        asked = emit("send", to=ANN, body="Hello")
        assert ANN in asked["result"]["requireApproval"]["description"]
        assert api.get("/v1/approvals").text.count(ANN) >= 2  # in the params and in the description
        api.post(f"/v1/approvals/{asked['id']}/resolve", json={"decision": "allow-always", "by": "bo@corp.example"})
        assert api.get("/v1/grants").json()["grants"][0]["by"] == "bo@corp.example"
        last = emit("post", to=ANN)
        until(lambda: api.get(f"/v1/log/{last['id']}").is_success, "the last record")
        log = api.get("/v1/log?limit=1000").text
        resolutions = until(lambda: api.get(f"/v1/log?hook=audit&subject={asked['id']}").json()["records"])
        assert {record["event"]["by"] for record in resolutions} == {"bo@corp.example"}
        assert "the log masks such a value" in api.get("/v1/log", params={"session": ANN}).json()["error"]

    said = "\n".join([log, json.dumps(refused), *(process.output for process in machine.processes)])
    assert [piece for piece in ("ann.lee", "4111 1111", "41111111", "EMP-123456") if piece in said] == []
