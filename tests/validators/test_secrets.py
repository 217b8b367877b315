import pytest

from bus_middleware.errors import PolicyError
from bus_middleware.policy import load_policy
from tests.policy.support import GITHUB_TOKEN, judge, with_validator


@pytest.mark.parametrize(
    ("params", "field"), [({"a": [{"b": f"用{GITHUB_TOKEN}吧"}]}, "a[0].b"), ({"a": {GITHUB_TOKEN: 1}}, "a.[REDACTED]")]
)
async def test_a_call_with_a_secret_is_blocked_without_repeating_it(tmp_path, params, field):
    verdict = await judge(tmp_path, "secrets", None, params)
    assert verdict.reason.startswith(f"v: {field} holds a GitHub token.")
    assert GITHUB_TOKEN not in str(verdict.to_json())


@pytest.mark.parametrize(
    ("hook", "event"),
    [
        ("message_sending", lambda text: {"content": text}),
        ("reply_payload_sending", lambda text: {"payload": {"text": text}}),
        ("tool_result_persist", lambda text: {"message": {"content": [{"type": "text", "text": text}]}}),
    ],
)
async def test_messages_and_results_are_redacted_once(tmp_path, monkeypatch, hook, event):
    monkeypatch.setenv("GUARDED", "plum-otter\n")
    async with with_validator(tmp_path, "secrets", {"env": ["GUARDED"]}) as bus:
        verdict = await bus.emit(hook, event(f"plum-otter, {GITHUB_TOKEN}"))
        assert (verdict.outcome, verdict.result) == ("allow", event("[REDACTED], [REDACTED]"))
        assert (await bus.emit(hook, verdict.result)).result == {}
    assert load_policy(tmp_path / "busmw.json").overrides.secret_variables == ["GUARDED"]


async def test_a_value_too_short_to_guard_fails_at_load(tmp_path, monkeypatch):
    monkeypatch.setenv("GUARDED", "1")
    with pytest.raises(PolicyError, match="GUARDED is too short"):
        await judge(tmp_path, "secrets", {"env": ["GUARDED"]}, {})


@pytest.mark.parametrize(
    "params",
    [
        {"config": {"apiKey": "[REDACTED]"}},
        {"content": "A=1\nAPI_KEY=[REDACTED]\n"},
        {"content": "db:\n  password: [REDACTED]  # live\n"},
        {"content": "密钥: [REDACTED]\r\n"},
        {"content": "token = '[REDACTED]'"},
        {"content": '{"keys": ["[REDACTED]"]}'},
        {"content": '{"keys": [\n  "[REDACTED]",\n]}'},
        {"content": "key: |\n  [REDACTED]\n"},
        {"content": "url: postgres://app:[REDACTED]@db/app"},
        {"content": "hook: https://hooks.slack.com/services/T1/B2/[REDACTED]"},
        {"content": "key: ${AWS_SECRET_ACCESS_KEY:-[REDACTED]}"},
        {"content": "Access key ID,Secret access key\n[REDACTED],[REDACTED]\n"},
        {"command": "aws configure set aws_secret_access_key [REDACTED]"},
        {"content": "<password>[REDACTED]</password>"},
        {"command": 'echo "{\\"key\\": \\"[REDACTED]\\"}" > a.json'},
        {"command": "curl -H 'Authorization: Bearer [REDACTED]' example.com"},
        {"command": "curl -H 'x-api-key: [REDACTED]' example.com"},
        {"command": "openclaw config set a.apiKey '[REDACTED]'"},
        {"command": "sed -E -i.bak 's/KEY=.*/KEY=[REDACTED]/' .env"},
        {"command": "grep -q KEY .env || echo KEY=[REDACTED] | tee -a .env"},
        {"content": '{"model": "acme/[REDACTED]"}'},
        {"edits": [{"oldText": "a", "newText": "KEY=[REDACTED]"}]},
        {"input": "*** Begin Patch\n*** Update File: a\n+key: [REDACTED]\n*** End Patch"},
    ],
)
async def test_the_mask_is_not_written_back_as_a_value(tmp_path, params):
    assert "would write [REDACTED]" in (await judge(tmp_path, "secrets", None, params)).reason


async def test_openclaws_own_mask_is_not_written_back_either(tmp_path):
    verdict = await judge(tmp_path, "secrets", None, {"content": '{"apiKey": "__OPENCLAW_REDACTED__"}'})
    assert "would write __OPENCLAW_REDACTED__" in verdict.reason


@pytest.mark.parametrize(
    "params",
    [
        {"content": "Note: [REDACTED] stands for a secret. The log shows this: `[REDACTED]`."},
        {"content": 'MASK = "[REDACTED]"\nassert line == "[REDACTED]"'},
        {"command": "grep -rF '[REDACTED]' logs"},
        {"command": "env | sed 's/KEY=.*/KEY=[REDACTED]/'"},
        {"content": "The log shows `token=[REDACTED]` for these."},
        {"pattern": "[REDACTED]"},
        {"message": "Your file has KEY=[REDACTED]"},
        {"old_string": "KEY=[REDACTED]", "new_string": "KEY=${KEY}"},
        {"input": "*** Begin Patch\n*** Update File: a\n-KEY=[REDACTED]\n+KEY=\n*** End Patch"},
    ],
)
async def test_the_mask_may_be_mentioned_searched_for_and_removed(tmp_path, params):
    assert await judge(tmp_path, "secrets", None, params)


async def test_a_parameter_with_a_well_known_name_is_blocked(tmp_path):
    verdict = await judge(tmp_path, "secrets", None, {"env": {"AWS_SECRET_ACCESS_KEY": "Zq3Lm8Rt5V" * 4}})
    assert verdict.reason.startswith("v: env.AWS_SECRET_ACCESS_KEY holds an AWS secret key.")
