import pytest

from bus_middleware.engine.answers import Failure
from bus_middleware.hooks.catalog import HOOKS
from bus_middleware.protocol.roster import Overrides
from tests.engine.driving import decide, handler

TOOL = {"toolName": "write", "params": {"a": 1, "b": 2}}
TRUSTED = Overrides.model_validate({"entries": {"p": {"hooks": {"allowConversationAccess": True}}}})


def ruling(hook, event, *answers, **spec):
    return decide(hook, event, [handler(answer, **spec) for answer in answers], overrides=TRUSTED)[0].ruling


def test_the_catalog_has_every_hook_and_seven_guard():
    assert len(HOOKS) == 44
    assert sum(hook.guarding for hook in HOOKS.values()) == 7
    assert all(hook.refusal for hook in HOOKS.values() if hook.guarding)


@pytest.mark.parametrize(
    "answer", [None, {}, {"block": False}, {"block": None, "params": False}, {"params": {"a": 1.0}}]
)
def test_no_opinion_allows_with_an_empty_result(answer):
    assert ruling("before_tool_call", TOOL, answer)[:3] == ("allow", None, {})


@pytest.mark.parametrize(
    "answer",
    [
        {"blok": True},
        {"blok": None},
        {"block": "true"},
        {"block": 0},
        {"block_reason": "x"},
        {"params": {"a": b""}},
        False,
        [],
    ],
)
def test_a_malformed_answer_is_an_outage(answer):
    result = ruling("before_tool_call", TOOL, answer)
    assert result.outcome == "block"
    assert "outage" in result.reason and "p/h0" in result.reason


def test_true_in_place_of_one_is_a_rewrite():
    assert ruling("before_tool_call", TOOL, {"params": {"a": True}}).result["params"]["a"] is True


def test_requests_for_approval_become_the_strictest():
    one = {"title": "One", "description": "first", "severity": "info", "timeoutMs": 900, "timeoutBehavior": "allow"}
    two = {"title": "Two", "description": "second", "severity": "critical", "allowedDecisions": ["allow-once"]}
    assert ruling("before_tool_call", TOOL, {"requireApproval": one}, {"requireApproval": two}).result == {
        "requireApproval": {
            "title": "One; Two",
            "description": "first\n\nsecond",
            "severity": "critical",
            "timeoutMs": 900,
            "timeoutBehavior": "deny",
            "allowedDecisions": ["allow-once", "deny"],
        }
    }


def test_a_request_made_with_a_rewrite_survives_the_recheck():
    def careful(event, rewrote):
        return None if rewrote else {"params": {"a": 5}, "requireApproval": {"title": "Changed a"}}

    result = ruling("before_tool_call", TOOL, careful, {"params": {"b": 6}})
    assert (result.outcome, result.result["params"]) == ("ask", {"a": 5, "b": 6})


def test_a_cancelled_message_has_the_standard_reason_and_bounded_metadata():
    answer = {"cancel": True, "cancelReason": "quiet hours", "metadata": {"why": "x" * 9000}}
    outcome, reason, result, _ = ruling("message_sending", {"content": "hi"}, answer)
    assert (outcome, reason) == ("cancel", "cancelled_by_message_sending_hook: quiet hours")
    assert result["cancelReason"] == "quiet hours" and result["metadata"]["truncated"]


def test_a_refused_tool_result_keeps_nothing_of_its_content():
    message = {"role": "toolResult", "toolCallId": "c1", "content": "hidden", "details": {"diff": "hidden"}}
    result = ruling("tool_result_persist", {"message": message}, {"block": True, "blockReason": "too long"}).result
    assert result["message"]["content"] == [{"type": "text", "text": "too long"}]
    assert result["message"]["toolCallId"] == "c1" and "hidden" not in str(result)


def test_a_blocked_run_shows_its_message_and_not_its_reason():
    result = ruling("before_agent_run", {}, {"outcome": "block", "reason": "internal", "message": "Not now"})
    assert (result.outcome, result.reason, result.result["reason"]) == ("block", "Not now", "internal")


def test_install_findings_gather_up_to_a_block():
    a, b = ({"ruleId": rule, "severity": "warn", "message": "m"} for rule in "ab")
    result = ruling("before_install", {}, {"findings": [a]}, {"findings": [b], "block": True}).result
    assert result["findings"] == [a, b] and result["block"]


@pytest.mark.parametrize(
    ("hook", "answers", "merged"),
    [
        (
            "before_agent_start",
            [{"modelOverride": "a", "prependContext": "1"}, {"modelOverride": "b", "prependContext": "2"}],
            {"modelOverride": "a", "prependContext": "1\n\n2"},
        ),
        (
            "before_prompt_build",
            [{"toolsAllow": ["web_*"]}, {"toolsAllow": ["web_x", "exec"]}],
            {"toolsAllow": ["web_x"]},
        ),
        (
            "before_agent_finalize",
            [{"action": "revise", "reason": "a"}, {"action": "finalize"}],
            {"action": "finalize"},
        ),
        (
            "before_agent_finalize",
            [{"action": "revise", "reason": "a", "retry": {"instruction": " i "}}, {"action": "revise", "reason": "b"}],
            {"action": "revise", "reason": "a\n\nb", "retry": {"instruction": "i"}},
        ),
        ("resolve_exec_env", [{"A": "1", "B": "1"}, {"A": "2"}], {"A": "2", "B": "1"}),
        ("subagent_spawning", [{"status": "ok"}, {"status": "error", "error": "e"}], {"status": "error", "error": "e"}),
        ("subagent_delivery_target", [None, {"origin": {"to": "a"}}, {"origin": {"to": "b"}}], {"origin": {"to": "a"}}),
        (
            "before_dispatch",
            [{"handled": False, "text": "a"}, {"handled": True, "text": "b"}],
            {"handled": True, "text": "b"},
        ),
    ],
)
def test_results_merge_as_in_openclaw(hook, answers, merged):
    assert ruling(hook, {}, *answers).result == merged


def test_every_evaluator_is_listed_and_only_a_completed_block_vetoes():
    result = ruling("skill_proposal_evaluate", {}, {"decision": "block"}, None, Failure("error", "failed"))
    assert result.outcome == "block"
    assert [entry["status"] for entry in result.result["evaluations"]] == ["completed", "skipped", "error"]


def test_a_failure_is_skipped_where_nothing_is_guarded():
    assert ruling("before_prompt_build", {}, Failure("timeout", "timed out"), {"appendContext": "x"}).outcome == "allow"


def test_a_handler_that_has_lost_its_permission_is_not_called_and_blocks():
    decision, calls = decide("before_agent_run", {"prompt": "private"}, [handler(None)])
    assert not calls
    assert decision.ruling.outcome == "block" and "allowConversationAccess" in decision.ruling.reason


def test_one_plugins_tiers_travel_together_until_another_plugin_comes_between():
    handlers = [handler(None, plugin, priority=-tier) for tier, plugin in enumerate("pppqp")]
    assert [len(call.leg.tiers) for call in decide("before_tool_call", TOOL, handlers)[1]] == [3, 1, 1]


def test_a_null_inside_a_request_for_approval_is_absent():
    assert ruling("before_tool_call", TOOL, {"requireApproval": {"title": "t", "severity": None}}).outcome == "ask"


@pytest.mark.parametrize(
    ("hook", "answer"), [("subagent_spawning", {"status": "error"}), ("before_agent_run", {"outcome": "block"})]
)
def test_a_warning_leaves_no_refusal_in_the_result(hook, answer):
    assert ruling(hook, {}, answer, on_error="warn")[:3] == ("allow", None, {})
