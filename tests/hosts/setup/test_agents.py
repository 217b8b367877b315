"""What `install` does for a coding agent besides adding hooks, and what it asks the agent's program."""

import json
import os
import tomllib
from pathlib import Path

import pytest

from bus_middleware.hosts.agents import asking
from bus_middleware.hosts.agents.known import agent_names, claude_code
from bus_middleware.hosts.setup.hosts import find_installer
from tests.hosts.setup.test_install import apply, write

CONFIG = """# mine
[mcp_servers.a]
command = 'my server'  # kept
args = ["x"]

[mcp_servers]
b = {command = "other", args = []}

[other]
command = "not a server"
"""
THEIRS = {
    ".claude/settings.json": '{\n  "env": {\n    "CLAUDE_CODE_SHELL_PREFIX": "/mine"\n  }\n}\n',
    ".codex/hooks.json": "{}\n",
    ".codex/config.toml": CONFIG,
    ".codex/.env": "A=1\nexport BASH_ENV=/mine",
    ".gemini/settings.json": "{}\n",
    ".copilot/mcp-config.json": '{"mcpServers": {"a": {"command": "my server"}, "b": {"url": "http://localhost"}}}',
}


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "COPILOT_HOME", "XDG_CONFIG_HOME", "BASH_ENV"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "bus").mkdir()
    monkeypatch.setenv("BUSMW_HOME", str(tmp_path / "bus"))
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("PATH", f"{tmp_path}/bin{os.pathsep}{os.defpath}")
    for name, text in THEIRS.items():
        write(tmp_path / "home" / name, text)
    return tmp_path / "home"


def faults(host, project):
    return [fault.text for fault in find_installer(host).faults(project)]


def fake(tmp_path, name, script):
    write(tmp_path / "bin" / name, f"#!/bin/sh\necho >> {tmp_path}/runs\n{script}\n").chmod(0o700)


@pytest.mark.parametrize("host", agent_names())
def test_installing_can_be_repeated_and_removing_leaves_only_what_was_there(home, host):
    apply(find_installer(host).install())
    assert find_installer(host).installed() and find_installer(host).install() == []
    apply(find_installer(host).remove())
    assert {str(path.relative_to(home)): path.read_text() for path in home.rglob("*") if path.is_file()} == THEIRS
    assert not find_installer(host).installed() and not list(home.rglob("busmw*"))


@pytest.mark.parametrize(("host", "file"), [("claude-code", ".claude"), ("gemini", ".gemini")])
def test_an_older_install_is_a_fault_until_it_is_upgraded_in_place(home, host, file):
    event = "PreCompress" if host == "gemini" else "PreCompact"
    old = {"hooks": {event: [{"hooks": [{"type": "command", "command": f"/old/busmw-hook {host}"}]}]}}
    path = write(home / file / "settings.json", json.dumps(old))
    assert faults(host, home)
    apply(find_installer(host).install())
    assert faults(host, home) == [] and "/old/" not in path.read_text()
    assert len(json.loads(path.read_text())["hooks"][event]) == 1


def test_only_the_commands_of_servers_change_in_codexs_config(home):
    apply(find_installer("codex").install())
    config = tomllib.loads((home / ".codex/config.toml").read_text())
    assert Path(config["mcp_servers"]["a"]["command"]).read_text().endswith("""-- 'my server' "$@"\n""")
    assert "/busmw/" in config["mcp_servers"]["b"]["command"] and config["other"]["command"] == "not a server"


@pytest.mark.parametrize(
    ("host", "name", "text"),
    [
        ("claude-code", ".claude/settings.local.json", '{"disableAllHooks": true}'),
        ("claude-code", ".claude/settings.json", '{"env": {"CLAUDE_CODE_SHELL_PREFIX": "/theirs"}}'),
        ("codex", ".codex/config.toml", "features.hooks = false"),
        ("codex", ".codex/config.toml", 'shell_environment_policy.include_only = ["PATH"]'),
        ("codex", ".codex/config.toml", 'shell_environment_policy.set.BASH_ENV = "/theirs"'),
        ("gemini", ".gemini/settings.json", '{"hooksConfig": {"enabled": false}}'),
        ("copilot", ".github/copilot/settings.json", '{"disableAllHooks": true}'),
    ],
)
def test_a_project_that_switches_the_guard_off_is_named(tmp_path, host, name, text):
    apply(find_installer(host).install())
    path = write(tmp_path / "project" / name, text)
    [fault] = [each for each in faults(host, tmp_path / "project") if "does not trust" not in each]
    assert str(path) in fault and ", so " in fault


@pytest.mark.parametrize(
    "policy",
    [
        '[shell_environment_policy]\ninherit = "core"',
        '[shell_environment_policy]\ninclude_only = [\n  "PATH",\n]\nset = { A = "1" }\n',
        '[shell_environment_policy.set]\nA = "1"\n[shell_environment_policy.filters]\nPATH = "include"\n',
        'shell_environment_policy.set.A = "1"\nshell_environment_policy.filters = {PATH = "include"}\n',
        "[shell_environment_policy]\nset = {}\n",
    ],
)
def test_codexs_environment_policy_is_made_to_keep_the_filter_and_is_given_back(home, policy):
    apply(find_installer("codex").install())
    path = write(home / ".codex/config.toml", policy)
    assert "is not redacted" in str(faults("codex", home))
    apply(find_installer("codex").install())
    assert "is not redacted" not in str(faults("codex", home)) and find_installer("codex").install() == []
    apply(find_installer("codex").remove())
    assert path.read_text() == policy


@pytest.mark.parametrize(
    ("host", "name", "value"),
    [
        ("claude-code", "CLAUDE_CODE_RESTRICTED", " On"),
        ("claude-code", "CLAUDE_CODE_USE_COWORK_PLUGINS", "1"),
        ("codex", "POSIXLY_CORRECT", ""),
        ("codex", "SHELLOPTS", "hashall:posix"),
        ("opencode", "OPENCODE_PURE", "yes"),
    ],
)
def test_a_variable_that_no_setting_overrides_is_named(home, monkeypatch, host, name, value):
    apply(find_installer(host).install())
    assert name not in str(faults(host, home))
    monkeypatch.setenv(name, value)
    assert name in str(faults(host, home))


def test_geminis_system_defaults_are_read(home, tmp_path, monkeypatch):
    apply(find_installer("gemini").install())
    monkeypatch.setenv("GEMINI_CLI_SYSTEM_SETTINGS_PATH", str(tmp_path / "settings.json"))
    path = write(tmp_path / "system-defaults.json", '{"hooksConfig": {"enabled": false}}')
    assert str(path) in str(faults("gemini", home))


def test_an_administrator_who_shuts_out_the_users_hooks_is_named(home, tmp_path, monkeypatch):
    apply(find_installer("claude-code").install())
    monkeypatch.setattr(claude_code, "_MANAGED_SETTINGS", [str(tmp_path)])
    path = write(tmp_path / "managed-settings.d/a.json", '{"strictPluginOnlyCustomization": ["hooks"]}')
    assert str(path) in str(faults("claude-code", home))


def test_an_agent_is_asked_again_only_when_its_settings_change(home, tmp_path):
    fake(tmp_path, "claude", 'echo "Invalid settings\n- $CLAUDE_CONFIG_DIR/settings.json › model: Expected string"')
    apply(find_installer("claude-code").install())
    assert all("(model: Expected string)" in faults("claude-code", home)[0] for _ in range(2))
    assert (tmp_path / "runs").read_text() == "\n"
    (home / ".claude/settings.json").touch()
    faults("claude-code", home)
    assert (tmp_path / "runs").read_text() == "\n\n"


def test_an_agent_that_hangs_is_left_alone_and_its_config_is_read_instead(home, tmp_path, monkeypatch):
    monkeypatch.setattr(asking, "PATIENCE_S", 0.5)
    fake(tmp_path, "codex", "sleep 600")
    apply(find_installer("codex").install())
    assert all("does not trust" in faults("codex", home)[0] for _ in range(2))
    assert (tmp_path / "runs").read_text() == "\n"
