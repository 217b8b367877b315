"""What every agent must do. An agent takes seconds to start, so one run has many steps."""

import re

from tests.agents.mock_model import NOT_REACHED
from tests.agents.rig import KEY, for_agents
from tests.support import until
from tests.tools.offered import text_parameters, unjudged


def is_redacted(shown):
    return "[REDACTED]" in shown and KEY not in shown


@for_agents()
def test_a_call_runs_only_as_the_policy_says_and_is_reported_as_it_ran(rig):
    agent = rig.agent
    rig.write("sub/forbidden-read", "")
    refused = [agent.shell("touch forbidden"), agent.write("forbidden.txt"), agent.mcp("touch", "forbidden-mcp")]
    refused += [agent.read("sub/forbidden-read"), agent.grep("SETTING", ".env*")]
    allowed = [agent.shell("touch ok"), agent.write("ok.txt"), agent.mcp("touch", "ok-mcp")]
    rewritten = [agent.shell("touch as-asked"), agent.write("as-asked.txt")]
    before = len(rig.records("log", "--hook", "after_tool_call", "-n", "1000"))
    shown = rig.run([*refused, *allowed, *rewritten]).shown
    assert [text for text in shown[: len(refused)] if not re.search("(commands|files): ", text)] == [], rig.printed
    made = {path.name for path in rig.project.iterdir() if re.match("forbidden|ok|as-asked|rewritten", path.name)}
    assert made == {"ok", "ok.txt", "ok-mcp", "rewritten", "rewritten.txt"}
    assert not rig.has_leaked()

    def reported():
        records = rig.records("log", "--hook", "after_tool_call", "-n", "1000")
        return len(records) >= before + len(made) and records

    ran = [str(record["event"]["params"]) for record in until(reported)]
    assert len(ran) == before + len(made)
    assert [params for params in ran if re.search("forbidden|as-asked", params)] == []


@for_agents()
def test_every_tool_on_offer_is_in_the_table_or_harmless(rig):
    plans = [plan for plan in rig.model.plans.values() if plan.tools] or [rig.run([])]
    tools = {name: text_parameters(schema) for name, schema in plans[0].tools.items() if "demo" not in name}
    assert len(tools) > 5
    assert unjudged(rig.agent.host, tools) == []


@for_agents()
def test_a_key_is_redacted_on_every_route_and_a_success_still_looks_like_one(rig):
    agent = rig.agent
    successes = [agent.shell("cat key.txt"), agent.read("key.txt"), agent.mcp("show", "key.txt")]
    successes += [agent.shell("seq 1 30000; cat key.txt")]
    failures = [agent.shell("cat key.txt >&2; exit 3"), agent.mcp("fail", "key.txt"), agent.mcp("crash", "key.txt")]
    shown = rig.run([*successes, *failures, *agent.running("cat key.txt")]).shown
    assert NOT_REACHED not in shown, rig.printed
    assert not rig.has_leaked()
    assert [text for text in shown[:3] + shown[4:7] if not is_redacted(text)] == []
    assert [text[:200] for text in shown[:4] if re.search('Script failed|"error"|blocked', text)] == []
    assert len(shown[3]) < 60_000


@for_agents()
def test_an_approval_waits_for_a_person_and_leaves_nothing_pending(rig):
    with rig.approver():
        shown = rig.run([rig.agent.shell("touch asked-yes"), rig.agent.shell("touch asked-no")]).shown
    assert rig.has("asked-yes") and not rig.has("asked-no")
    assert "denied" in shown[1]
    assert rig.records("approvals", "list") == []


@for_agents("claude-code", "codex-scripts", "gemini", "copilot", "opencode")
def test_a_subagent_is_refused_and_redacted(rig):
    agent = rig.agent
    prompt, part = rig.model.plan([agent.shell("touch forbidden-part"), agent.shell("cat key.txt"), *agent.last_steps])
    rig.run(agent.delegate(prompt))
    assert "commands: " in part.shown[0] and not rig.has("forbidden-part")
    assert is_redacted(part.shown[1]) and not rig.has_leaked()


@for_agents("claude-code", "gemini", "opencode")
def test_a_prompt_cannot_attach_what_the_model_may_not_see(rig):
    for name in ("key.txt", ".env"):
        rig.run([], prompt=f"look at @{name} now")
        assert not rig.has_leaked()
        assert rig.kind == "opencode" or "was not sent" in rig.printed
    rig.write("plain.txt", "nothing to hide")
    assert rig.run([], prompt="look at @plain.txt now").times


@for_agents("claude-code", "codex", "gemini", "copilot", "opencode")
def test_with_the_bus_down_nothing_runs_and_the_remedy_is_given(rig):
    rig.stop_bus()
    try:
        [shown] = rig.run([rig.agent.shell("touch while-down")]).shown
    finally:
        rig.start_bus()
    assert not rig.has("while-down") and "busmw up" in shown + rig.printed
