"""The engine against OpenClaw's own hook runner. They may differ only as docs/semantics.md says."""

import json
import subprocess

import pytest

from bus_middleware.engine.answers import Failure
from bus_middleware.hooks.catalog import HOOKS
from bus_middleware.protocol.roster import Overrides
from tests.engine.driving import decide, handler
from tests.hosts.openclaw.cases import EVENT, PLUGINS, THREADED, cases
from tests.hosts.openclaw.support import HERE, NODE_24, OPENCLAW, isolated

pytestmark = pytest.mark.slow

RETIRED = {"before_agent_start", "subagent_spawning"}
REASONS = {"blockReason", "cancelReason", "reason"}
EVERYTHING = {"*"}
PERMITTED = Overrides.model_validate(
    {"entries": {name: {"hooks": {"allowConversationAccess": True}} for name in PLUGINS}}
)


def said(case, field):
    return [each["answer"][field] for each in case["handlers"] if field in (each["answer"] or {})]


def refusers(case):
    refusal = HOOKS[case["hook"]].refusal
    return [each for each in case["handlers"] if (each["answer"] or {}).get(refusal.field) == refusal.value]


def bystanders_said(case, fields):
    guarding = HOOKS[case["hook"]].guarding
    return guarding and any(fields & set(h["answer"] or ()) for h in case["handlers"] if h not in refusers(case))


# The start of each row in the docs, the cases that it concerns, and the fields in which those may differ.
DIFFERENCES = {
    "On `before_tool_call` and `message_sending` each handler sees the original": (
        lambda case: len(said(case, "params") + said(case, "content")) > 1,
        {"params", "content"},
    ),
    "The first request for approval wins, and freezes `params`": (
        lambda case: said(case, "requireApproval") and len(said(case, "requireApproval") + said(case, "params")) > 1,
        {"requireApproval", "params"},
    ),
    "A `blockReason` or `cancelReason` from a handler that did not refuse": (
        lambda case: bystanders_said(case, REASONS),
        REASONS,
    ),
    "A failure on `message_sending`, `reply_payload_sending` or the two transcript hooks": (
        lambda case: case["hook"] in (*THREADED, "message_sending") and any(h["fails"] for h in case["handlers"]),
        EVERYTHING,
    ),
    "On `before_agent_run`, null or `{}` blocks": (
        lambda case: (
            case["hook"] == "before_agent_run"
            and any(h["answer"] in ({}, {"outcome": "block"}) for h in case["handlers"])
        ),
        EVERYTHING,
    ),
    "`tool_result_persist` cannot refuse": (
        lambda case: case["hook"] == "tool_result_persist" and refusers(case),
        EVERYTHING,
    ),
    "`toolsAllow` expands tool groups": (lambda case: ["group:fs"] in said(case, "toolsAllow"), {"toolsAllow"}),
    "A cancellation carries the last `metadata`": (lambda case: bystanders_said(case, {"metadata"}), {"metadata"}),
    "An evaluator that answers `{}`": (lambda case: any(h["answer"] == {} for h in case["handlers"]), {"evaluations"}),
    "`retryCandidates` is hidden from JSON": (lambda case: len(said(case, "retry")) > 1, {"retryCandidates"}),
}


def ours(case):
    def answering(number, spec):
        def answer(event, rewrote):
            asked.add(number)
            if spec["fails"]:
                return Failure("error", "broken")
            if rewrote:
                return None
            if field := spec["appends"]:
                return (spec["answer"] or {}) | {field: {"text": f"{event[field]['text']}+{number}"}}
            return spec["answer"]

        return handler(answer, spec["plugin"], priority=spec["priority"])

    asked = set()
    handlers = [answering(*each) for each in enumerate(case["handlers"])]
    ruling = decide(case["hook"], EVENT, handlers, overrides=PERMITTED)[0].ruling
    if "Validator outage" in (ruling.reason or ""):
        return {"failedClosed": True}
    # Where a handler gives no reason, the engine writes one; OpenClaw does so after its runner.
    result = {key: value for key, value in ruling.result.items() if "refused by" not in str(value)}
    return effect(case["hook"], result, asked)


def theirs(case, outcome):
    if "failedClosed" in outcome:
        return {"failedClosed": True}
    result = outcome["result"]
    if case["hook"] == "skill_proposal_evaluate":
        result = {"evaluations": result} if result else {}
    result = result.get("decision", result)
    if request := result.get("requireApproval"):
        del request["pluginId"]
    return effect(case["hook"], result, set(outcome["asked"]))


def effect(name, result, asked):
    """What a host would do on a result. Two ways to write the same thing come out equal."""
    hook = HOOKS[name]
    effect = {key: value for key, value in result.items() if value is not False and (key, value) != ("findings", [])}
    if hook.refusal and result.get(hook.refusal.field) == hook.refusal.value:
        unused = {hook.rewrites, "requireApproval", *(REASONS if name == "before_message_write" else ())}
        return {key: value for key, value in effect.items() if key not in unused}
    if hook.refusal:
        effect = {key: value for key, value in effect.items() if key not in (*REASONS, "metadata")}
    if field := hook.rewrites:
        effect[field] = EVENT[field] | result.get(field, {}) if field == "params" else result.get(field, EVENT[field])
    if name == "before_agent_finalize" and "action" not in effect:
        effect = {}
    if "toolsAllow" in effect:
        effect["toolsAllow"] = sorted(effect["toolsAllow"])
    return effect if hook.kind == "claim" and effect else effect | {"asked": asked}


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runner")
    every = [case for hook in HOOKS for case in cases(hook)]
    env = isolated(folder) | {"OPENCLAW_LOG_LEVEL": "silent"}
    command = [NODE_24, HERE / "runner.mjs", folder / "outcomes.json"]
    subprocess.run(command, input=json.dumps(every), text=True, cwd=OPENCLAW, env=env, check=True)
    return list(zip(every, json.loads((folder / "outcomes.json").read_text()), strict=True))


@pytest.fixture(scope="module")
def disagreements(outcomes):
    """Each with its case, both effects, and the fields that differ."""
    pairs = ((case, ours(case), theirs(case, outcome)) for case, outcome in outcomes if outcome)
    return [(case, a, b, {key for key in a | b if a.get(key) != b.get(key)}) for case, a, b in pairs if a != b]


def unexplained(disagreements, rows):
    for case, a, b, fields in disagreements:
        excused = {field for concerns, each in map(DIFFERENCES.get, rows) if concerns(case) for field in each}
        if not (fields <= excused or excused >= EVERYTHING):
            yield case["hook"], case["handlers"], {"ours": a, "theirs": b}


def test_openclaw_has_every_hook_but_the_retired(outcomes):
    assert {case["hook"] for case, outcome in outcomes if not outcome} == RETIRED


@pytest.mark.parametrize("hook", [hook for hook in HOOKS if hook not in RETIRED])
def test_the_engine_agrees_with_openclaw(disagreements, hook):
    found = list(unexplained([each for each in disagreements if each[0]["hook"] == hook], DIFFERENCES))
    assert not found, f"{len(found)} cases, such as {min(found, key=lambda each: len(str(each)))}"


@pytest.mark.parametrize("row", DIFFERENCES)
def test_each_excuse_is_in_the_docs_and_is_needed(disagreements, row):
    assert f"\n| {row}" in (HERE.parents[2] / "docs/semantics.md").read_text()
    assert any(unexplained(disagreements, DIFFERENCES.keys() - {row}))
