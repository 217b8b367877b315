"""`doctor` reports a setting exactly when the real agent then lets a refused call run."""

import json

import pytest

from tests.agents.rig import for_agents

SETTINGS = {
    "claude-code": [
        ("~/.claude/settings.json", {"cleanupPeriodDays": "30"}),
        ("~/.claude/settings.json", {"permissions": {"allow": ["Bash((", 7]}}),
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
