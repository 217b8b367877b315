"""Routes to the model, and ways to start, that only one agent has."""

import json
import os
import pty
import select

from tests.agents.drivers import SERVER
from tests.agents.mock_model import NOT_REACHED
from tests.agents.rig import DOTENV_VALUE, KEY, end, for_agents
from tests.support import until


def skill(rig, name, command):
    rig.write(f".claude/skills/{name}/SKILL.md", f"---\nname: {name}\ndescription: d\n---\nIt said: !`{command}`\n")
    return "Skill", {"skill": name}


@for_agents("claude-code")
def test_a_skills_inline_shell_is_judged_and_redacted(rig):
    steps = [skill(rig, "shows", "cat key.txt"), skill(rig, "makes", "touch forbidden-skill")]
    rig.run(steps)
    assert "[REDACTED]" in rig.model.bodies[-1] and not rig.has_leaked()
    assert "blocked by hook: commands: " in rig.model.bodies[-1] and not rig.has("forbidden-skill")


@for_agents("claude-code")
def test_a_turn_stops_before_a_key_is_shown_as_a_change_on_disk(rig):
    agent = rig.agent
    for ending in ("true", "false"):
        steps = [agent.write(f"{ending}.txt"), agent.shell(f"sleep 0.1; echo harmless >> {ending}.txt")]
        steps += [agent.shell(f"cat key.txt >> {ending}.txt; {ending}"), agent.shell("true")]
        shown = rig.run(steps).shown
        assert shown[1] != NOT_REACHED and not rig.has_leaked()


@for_agents("claude-code")
def test_the_shell_filter_keeps_the_folder_the_exit_code_and_what_runs_in_the_background(rig):
    agent = rig.agent
    rig.write("sub/a", "")
    background = "(until [ -e go ]; do sleep 0.1; done; echo late; touch done) &"
    waiting = "touch go; until [ -e done ]; do sleep 0.1; done; pwd"
    shown = rig.run([*map(agent.shell, ["cd sub", background, waiting, "exit 7"])]).shown
    assert str(rig.project / "sub") in shown[2] and "Exit code 7" in shown[3]


@for_agents("claude-code")
def test_claude_codes_own_rules_and_the_users_own_prefix_still_apply(rig):
    settings = rig.home / ".claude/settings.json"
    prefix = rig.write(rig.home / "prefix", f'#!/bin/sh\necho "$1" >> {rig.home}/seen\nexec bash -c "$1"\n')
    prefix.chmod(0o700)
    own = {"env": {"CLAUDE_CODE_SHELL_PREFIX": str(prefix)}, "permissions": {"deny": ["Bash(touch own-rule)"]}}
    with rig.file(settings, json.dumps(own)):
        rig.install()
        rig.run([rig.agent.shell("touch own-rule"), rig.agent.shell("cat key.txt; false")])
    assert not rig.has("own-rule") and not rig.has_leaked()
    assert "eval 'cat key.txt; false'" in (rig.home / "seen").read_text()


@for_agents("claude-code")
def test_a_tool_that_takes_claude_codes_prompts_is_asked_in_place_of_the_bus(rig):
    rig.run([rig.agent.shell("touch asked-tool")], flags=["--permission-prompt-tool", "mcp__demo__permit"])
    assert rig.has("asked-tool") and rig.records("approvals", "list") == []


@for_agents("claude-code")
def test_nothing_runs_when_the_shell_filter_is_gone(rig):
    script = rig.home / ".claude/busmw/shell"
    script.unlink()
    try:
        rig.run([rig.agent.write("forbidden-gone")])
        assert not rig.has("forbidden-gone") and "missing" in str(rig.faults())
    finally:
        rig.install()


@for_agents("codex")
def test_in_codexs_sandbox_commands_work_and_the_user_is_told_of_a_key_that_got_through(rig):
    agent, command = rig.agent, rig.agent.command
    agent.command = ["codex", "exec", "--sandbox", "workspace-write"]
    try:
        shown = rig.run([agent.shell("cat key.txt"), *agent.running("cat key.txt")]).shown
    finally:
        agent.command = command
    assert "[REDACTED]" in shown[0]
    assert KEY in shown[1], "Codex now screens a running command: update the limits in the docs"
    assert "the model was shown output" in rig.model.bodies[-1]


@for_agents("copilot")
def test_copilot_is_answered_before_its_timeout_would_let_a_call_run(rig):
    hooks = rig.home / ".copilot/hooks/busmw.json"
    with rig.file(hooks, hooks.read_text().replace("timeout 600", "timeout 4").replace('Sec": 600', 'Sec": 4')):
        [shown] = rig.run([rig.agent.shell("touch asked-late")]).shown
    assert shown != NOT_REACHED and not rig.has("asked-late")


@for_agents("copilot")
def test_copilots_user_is_told_of_an_error_that_could_not_be_redacted(rig):
    server = json.dumps({"mcpServers": {"later": SERVER | {"tools": ["*"]}}})
    rig.run([("later-fail", {"path": "key.txt"})], flags=["--additional-mcp-config", server])
    assert "the model was shown output" in rig.printed


@for_agents("copilot")
def test_copilots_user_is_told_of_a_key_that_it_read_from_a_background_command_by_itself(rig):
    rig.run([rig.agent.shell("sleep 2; cat key.txt", mode="async")])
    assert rig.has_leaked(), "Copilot CLI now screens this: update the limits in the docs"
    assert "the model was shown output" in rig.printed


@for_agents("gemini")
def test_gemini_is_guarded_in_an_untrusted_folder(rig):
    """It runs there only with a terminal."""
    rig.write("sub/forbidden-read", "")
    prompt, plan = rig.model.plan([rig.agent.read("key.txt"), rig.agent.read("sub/forbidden-read")])
    env = {name: value for name, value in rig.env.items() if name != "GEMINI_CLI_TRUST_WORKSPACE"} | {"TERM": "xterm"}
    ours, theirs = pty.openpty()

    def has_finished():
        while select.select([ours], [], [], 0)[0]:
            os.read(ours, 1 << 16)
        return NOT_REACHED not in plan.shown

    with rig.file(rig.home / ".gemini/trustedFolders.json", json.dumps({str(rig.project): "DO_NOT_TRUST"})):
        agent = rig.start("gemini", "-m", "gemini-2.5-pro", "-i", prompt, env=env, stdin=theirs, stdout=theirs)
        try:
            until(has_finished)
        finally:
            end(agent)
            os.close(ours)
            os.close(theirs)
    assert "[REDACTED]" in plan.shown[0] and "files: " in plan.shown[1]
    assert rig.records("log", "--hook", "before_compaction") == []


@for_agents("claude-code")
def test_a_file_that_a_skill_or_a_command_attaches_is_judged(rig):
    rig.write("plain.txt", "nothing to hide")
    for name, file in (("keyed", "key.txt"), ("plain", "plain.txt")):
        rig.write(f".claude/skills/{name}/SKILL.md", f"---\nname: {name}\ndescription: d\n---\nSee @{file}\n")
    rig.run([("Skill", {"skill": "keyed"}), ("Skill", {"skill": "plain"})])
    assert "nothing to hide" in rig.model.bodies[-1] and not rig.has_leaked()
    rig.write(".claude/commands/review.md", "See @.env")
    rig.run([], prompt="/review")
    assert "was not sent" in rig.printed and not rig.has_leaked()


@for_agents("gemini", "copilot")
def test_a_refusal_holds_when_bash_prints_something_as_it_starts(rig):
    with rig.file(rig.home / ".bashrc", "echo Welcome"):
        for env in ({}, {"BASH_ENV": str(rig.home / ".bashrc")}):
            shown = rig.run([rig.agent.shell("touch forbidden-noisy")], env=env).shown
            assert "commands: " in shown[0] and not rig.has("forbidden-noisy")


@for_agents("opencode")
def test_a_refused_prompt_is_explained_with_no_screen(rig):
    rig.run([], prompt="Read @key.txt")
    assert "was not sent" in rig.printed and not rig.has_leaked()


def plugin(rig, folder, name, text):
    """Its one skill goes by another name than its folder's."""
    rig.write(folder / ".claude-plugin/plugin.json", json.dumps({"name": folder.name}))
    rig.write(folder / "skills/folder/SKILL.md", f"---\nname: {name}\ndescription: d\n---\n{text}\n")


@for_agents("claude-code")
def test_a_file_that_a_plugins_skill_attaches_is_judged(rig):
    market = {"name": "market", "owner": {"name": "o"}, "plugins": [{"name": "kept", "source": "./kept"}]}
    rig.write(rig.home / "market/.claude-plugin/marketplace.json", json.dumps(market))
    plugin(rig, rig.home / "market/kept", "first", "See @key.txt")
    plugin(rig, rig.home / "loose", "second", "See @$ARGUMENTS")
    with rig.file(settings := rig.home / ".claude/settings.json", settings.read_text()):
        for words in (["marketplace", "add", str(rig.home / "market")], ["install", "kept@market"]):
            assert rig.command("claude", "plugin", *words, input="").returncode == 0
        steps = [("Skill", {"skill": "kept:first"}), ("Skill", {"skill": "second", "args": ".env"})]
        shown = rig.run(steps, flags=["--plugin-dir", str(rig.home / "loose")]).shown
        assert ["attaches" in each for each in shown] == [True, True] and not rig.has_leaked()
        rig.run([], prompt="/first")
        assert "was not sent" in rig.printed and not rig.has_leaked()


@for_agents("claude-code")
def test_claude_codes_user_is_told_of_a_key_in_a_file_that_was_attached_unseen(rig):
    rig.write("sub/key.txt", KEY)
    rig.write(".claude/commands/look.md", "See @sub/$ARGUMENTS[0]")
    rig.run([rig.agent.shell("sleep 1")], prompt="/look key.txt", flags=["--output-format=stream-json", "--verbose"])
    assert rig.has_leaked(), "this is now judged: update the limits in the docs"
    assert "the model was shown output" in rig.printed


@for_agents("opencode")
def test_the_inline_shell_of_an_opencode_command_is_judged_and_redacted(rig, monkeypatch):
    lines = ["touch forbidden-inline", "cat key.txt", "touch inline-as-asked", "cat .env"]
    rig.write(".opencode/commands/inline.md", "\n".join([*(f"!`{line}`" for line in lines), "$ARGUMENTS"]))
    monkeypatch.setattr(rig.agent, "command", [*rig.agent.command, "--command", "inline"])
    shown = rig.run([rig.agent.shell("echo in $BASH")]).shown
    assert "was not run: commands: " in rig.model.bodies[-1] and not rig.has("forbidden-inline")
    assert "[REDACTED]" in rig.model.bodies[-1] and not rig.has_leaked()
    assert rig.has("inline-rewritten") and not rig.has("inline-as-asked") and "in /bin/bash" in shown[0]


@for_agents("gemini")
def test_what_a_gemini_command_reads_is_judged(rig):
    rig.write("notes/key.txt", KEY)
    rig.write("settings/forbidden-read", DOTENV_VALUE)
    rig.write("plain.txt", "nothing to hide")
    for path in ("key.txt", "settings/forbidden-read", "notes", "settings", "plain.txt"):
        with rig.file(".gemini/commands/see.toml", f'prompt = "See @{{{path}}} and {{{{args}}}}"'):
            rig.run([], prompt="/see")
        assert ("was not sent" in rig.printed) == (path != "plain.txt") and not rig.has_leaked()
    assert "nothing to hide" in rig.model.bodies[-1]


@for_agents("gemini")
def test_geminis_user_is_told_of_a_commands_inline_shell_and_its_output_is_screened(rig):
    for line, told in (("echo hi", "ran `echo hi` before"), ("cat key.txt", "not sent"), ("cat .env", "already run")):
        with rig.file(".gemini/commands/run.toml", f'prompt = "It said !{{{line}}}"'):
            rig.run([], prompt="/run")
            assert told in rig.printed and not rig.has_leaked()
            assert "run.toml has a !{...}" in str(rig.faults())
