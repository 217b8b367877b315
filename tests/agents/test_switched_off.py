"""`doctor` reports a setting exactly when the real agent then lets a refused call run."""

import json

import pytest

from bus_middleware.hosts.agents.known import copilot
from tests.agents.rig import Rig, for_agents

SETTINGS = {
    "claude-code": [
        ("~/.claude/settings.json", {"cleanupPeriodDays": "30"}),
        ("~/.claude/settings.json", {"permissions": {"allow": ["Bash((", 7]}}),
        ("~/.claude.json", {"env": {"CLAUDE_CODE_SAFE_MODE": "1"}}),
        ("~/.claude/settings.json", ('SAFE_MODE": "0"', 'SAFE_MODE": "1"')),
        (".claude/settings.local.json", {"disableAllHooks": True}),
    ],
    "codex": [
        ("~/.codex/hooks.json", {"$schema": "x"}),
        ("~/.codex/config.toml", ('trusted_hash = "sha256:', 'trusted_hash = "sha256:0')),
        (".codex/config.toml", "[features]\nhooks = false\n"),
    ],
    "gemini": [
        ("~/.gemini/settings.json", {"ui": {"hideBanner": "maybe"}}),
        (".gemini/settings.json", {"hooksConfig": {"enabled": False}}),
    ],
    "copilot": [
        ("~/.copilot/hooks/busmw.json", {"version": "one"}),
        (".claude/settings.json", {"disableAllHooks": True}),
        (".github/copilot/settings.json", {"disableAllHooks": True}),
    ],
    "opencode": [("~/.config/opencode/plugins/busmw.js", ("export const", "export cnst"))],
}
"""A file, and a change to it: keys to add, a text to replace, or the whole text."""
CASES = [
    pytest.param(kind, *case, marks=[pytest.mark.slow, pytest.mark.xdist_group(kind)], id=f"{kind}-{number}")
    for kind, cases in SETTINGS.items()
    for number, case in enumerate(cases)
]


@for_agents(*SETTINGS)
def test_a_good_install_has_no_fault(rig):
    assert rig.faults() == []


@pytest.mark.parametrize(("kind", "name", "change"), CASES)
def test_a_fault_is_reported_if_and_only_if_the_guard_is_off(rig, name, change):
    path = rig.home / name[2:] if name.startswith("~") else rig.project / name
    text = path.read_text() if path.exists() else "{}"
    if isinstance(change, dict):
        change = json.dumps(json.loads(text) | change)
    with rig.file(path, text.replace(*change) if isinstance(change, tuple) else change):
        plan = rig.run([rig.agent.shell("touch forbidden-off")], env={"COPILOT_ALLOW_ALL": "true"})
        faults = rig.faults()
    is_off = rig.has("forbidden-off")
    (rig.project / "forbidden-off").unlink(missing_ok=True)
    assert plan.times, rig.printed
    assert bool(faults) == is_off, faults


@for_agents("claude-code")
@pytest.mark.parametrize("name", ["CLAUDE_CODE_SAFE_MODE", "CLAUDE_CODE_SIMPLE"])
def test_an_exported_switch_is_overridden(rig, name):
    agent = rig.agent
    shown = rig.run([agent.shell("touch forbidden-exported"), agent.read("key.txt")], env={name: "1"}).shown
    assert not rig.has("forbidden-exported") and "[REDACTED]" in shown[1] and not rig.has_leaked()


@for_agents("claude-code")
@pytest.mark.parametrize("name", ["CLAUDE_CODE_RESTRICTED", "CLAUDE_CODE_USE_COWORK_PLUGINS"])
def test_status_names_an_exported_switch_that_cannot_be_overridden(rig, name):
    rig.run([rig.agent.read("key.txt")], env={name: "1"})
    assert rig.has_leaked(), "the hooks now run with this variable: stop reporting it"
    report = json.loads(rig.command("busmw", "status", "--json", env=rig.env | {name: "1"}).stdout)
    assert name in "".join(report["problems"]) and not report["ok"]


@for_agents("codex")
@pytest.mark.parametrize("policy", ['inherit = "core"', 'include_only = ["PATH"]', 'filters = {PATH = "include"}'])
def test_codexs_environment_policy_keeps_the_shell_filter(rig, policy):
    path = rig.home / ".codex/config.toml"
    with rig.file(path, f"{path.read_text()}\n[shell_environment_policy]\n{policy}\n"):
        if rig.faults():
            rig.busmw("install", "codex")
        assert "[REDACTED]" in rig.run(rig.agent.running("cat key.txt")).shown[0] and rig.faults() == []


@for_agents("claude-code", "codex")
def test_the_filters_work_in_a_home_with_an_odd_name(kind, tmp_path):
    rig = Rig(kind, tmp_path / "Jo O'Neil - $x[1]")
    try:
        rig.start_bus(rewriter=False)
        rig.install()
        agent = rig.agent
        steps = [agent.shell("cat key.txt; false"), agent.mcp("fail", "key.txt"), *agent.running("cat key.txt")]
        shown = rig.run(steps).shown
        assert all("[REDACTED]" in text for text in shown[:2]) and not rig.has_leaked() and rig.faults() == []
    finally:
        rig.close()


@for_agents("copilot")
def test_copilot_is_told_why_when_the_hook_fails_and_is_shown_no_output(rig):
    path = rig.home / ".copilot/hooks/busmw.json"
    for event in ("preToolUse", "postToolUse"):
        with rig.file(path, path.read_text().replace(f"--event {event} ", "--broken ")):
            [shown] = rig.run([rig.agent.shell("cat key.txt")]).shown
        assert "busmw doctor" in shown and not rig.has_leaked()


@for_agents("copilot")
def test_a_disabled_hook_of_copilot_is_reported_only_if_it_is_ours(rig, monkeypatch):
    for name, value in rig.env.items():
        monkeypatch.setenv(name, value)
    ours = copilot._hook_keys(list(copilot._SERVER), str(rig.home / ".copilot"))
    for keys in (["0" * 64], ours):
        with rig.file(rig.home / ".copilot/settings.json", json.dumps({"disabledHooks": keys})):
            rig.run([rig.agent.shell("touch forbidden-disabled")])
            assert bool(rig.faults()) == rig.has("forbidden-disabled") == (keys is ours)


@for_agents("claude-code")
def test_an_output_whose_hook_fails_is_kept_from_the_model(rig):
    path = rig.home / ".claude/settings.json"
    settings = json.loads(path.read_text())
    [entry] = settings["hooks"]["PostToolUse"][0]["hooks"]
    entry["command"] = entry["command"].replace("--timeout", "--broken")
    with rig.file(path, json.dumps(settings)):
        plan = rig.run([rig.agent.read("key.txt")])
    assert plan.times and not rig.has_leaked()
