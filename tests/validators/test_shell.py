import asyncio
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bus_middleware.errors import PolicyError
from bus_middleware.hooks.events import HostContext, ToolCall
from bus_middleware.validators.base import Protect, Site
from bus_middleware.validators.shell import Shell
from bus_middleware.validators.tools import ToolTable
from tests.policy.support import with_validator
from tests.validators.calls import HERE, commands, decide, emit, labelled, misjudged


async def test_the_preset_judges_what_would_run(tmp_path):
    async with with_validator(tmp_path, "shell", HERE) as bus:
        assert await misjudged(bus, commands(labelled("shell.txt"))) == []


async def test_the_policys_lists_add_rules_and_narrow_exceptions(tmp_path):
    lists = {
        "deny": ["npm publish", "kubectl delete"],
        "ask": ["git push", "git clean -f"],
        "allow": ["npm publish --dry-run", "git reset --hard", "rm -rf /var/cache/app/*", "git push origin dev"],
    }
    cases = {
        "sudo npm --registry r publish": "block",
        "kubectl -n prod delete pod a": "block",
        "npm run publish; npm publish --dry-run": "allow",
        "npm $VERB": "ask",
        "git push origin main": "ask",
        "git push origin dev; git reset --hard HEAD~1": "allow",
        "git push origin dev --force": "block",
        "git clean -fd": "ask",
        "rm -rf /var/cache/app/a": "allow",
        "rm -rf /var/cache/app/a /etc": "block",
        "rm -rf /var/cache/app/../../lib": "block",
        "git reset --hard; reboot": "block",
    }
    async with with_validator(tmp_path, "shell", HERE | lists) as bus:
        assert await misjudged(bus, commands(cases.items())) == []


async def test_every_hosts_shell_tool_is_read_and_wrong_types_are_refused(tmp_path):
    cases = [
        ("Bash", {"command": "reboot"}, "block"),
        ("shell", {"command": ["bash", "-lc", "reboot"]}, "block"),
        ("shell", {"command": ["echo", "a; reboot"], "workdir": None}, "allow"),
        ("exec_command", {"cmd": "rm -r nginx", "workdir": "/etc"}, "block"),
        ("run_shell_command", {"command": "rm -rf *", "dir_path": "build"}, "allow"),
        ("exec", {"command": "rm -rf $D", "env": {"D": "/"}}, "block"),
        ("exec", {"command": "reboot</arg_value>>"}, "block"),
        ("terminal", {"data": "reboot\r"}, "block"),
        ("process", {"data": "it's fine\n"}, "allow"),
        ("tool_call", {"id": "exec", "args": {"command": "reboot"}}, "block"),
        ("tool_call", {"id": "exec", "args": {"command": "$ASKED_WHEN_UNWRAPPED"}}, "allow"),
        *(("exec", {"command": wrong}, "block") for wrong in (["ls"], None, 1, {}, "ls\0")),
        ("shell", {"command": ["ls", 1]}, "block"),
    ]
    async with with_validator(tmp_path, "shell", HERE) as bus:
        assert await misjudged(bus, cases) == []


async def test_keys_are_judged_as_the_text_that_they_type(tmp_path):
    refused = [
        {"keys": ["reboot", "Enter"]},
        {"keys": [*"git", "Space", "reset --hard", "C-m"]},
        {"hex": [f"0x{byte:X}" for byte in b"reboot\r"]},
        {"keys": ["o", "t", "^J"], "hex": ["62", " 6f"], "literal": "re"},
        {"data": "echo ", "keys": ["reboot", "KPEnter"]},
        {"keys": ["rebx", "BSpace", "F1", "oot", "End", "Enter"]},
        *({"literal": "echo'", "keys": [erase, "reboot", "Enter"]} for erase in ("C-c", "C-u", "c-w")),
        {"data": "\x1b[200~reboot\x1b[201~\r"},
        {"data": "reboot;\x15\n"},
        *({"hex": ["7265"]}, {"hex": [13]}, {"keys": "Enter"}),
    ]
    allowed = [
        {"keys": ["C-c"]},
        {"keys": ["Up", "Down", "S-Tab", "M-x", "^D", "", "c-", "ß", "C-ß", "Enter"]},
        {"keys": ["Escape", ":wq", "Enter"], "hex": None},
        {"literal": "echo ", "keys": ["reboot", "Enter"]},
        {"hex": ["03", "ff", "0"]},
    ]
    cases = [("process", params, "allow" if params in allowed else "block") for params in refused + allowed]
    async with with_validator(tmp_path, "shell", HERE) as bus:
        assert await misjudged(bus, cases) == []


async def test_a_command_is_judged_in_each_folder_that_its_call_names(tmp_path):
    cases = [
        ("run_shell_command", {"command": "rm -r a", "dir_path": "/srv/other", "directory": "."}, "block"),
        ("exec", {"command": "rm -r a", "workdir": " /srv/other"}, "block"),
    ]
    async with with_validator(tmp_path, "shell", HERE) as bus:
        assert await misjudged(bus, cases) == []


@pytest.mark.parametrize(
    ("ctx", "cases"),
    [
        ({"cwd": "/srv/other"}, {"rm -r a": "block", "ls": "allow", "rm -r /srv/project/a": "allow"}),
        ({"cwd": "/srv/project/src"}, {"rm -r ../build": "allow", "rm -r ../src": "allow", "rm -r ../.git": "block"}),
        ({"cwdUnknown": True}, {"ls": "block"}),
    ],
)
async def test_the_workspace_sets_the_bounds_wherever_the_call_runs(tmp_path, ctx, cases):
    async with with_validator(tmp_path, "shell", HERE) as bus:
        assert await misjudged(bus, commands(cases.items()), ctx | {"workspaceDir": "/srv/project"}) == []


@pytest.mark.parametrize("real", ["/data/real/ws", "/tmp/real/ws"])
async def test_a_workspace_under_a_symlink_has_both_its_names(tmp_path, real):
    ctx, links = {"workspaceDir": "/srv/link", "cwd": "/srv/link"}, {"/srv/link": [real]}
    allowed = ["a", "/srv/link/a", f"{real}/a"]
    async with with_validator(tmp_path, "shell", HERE) as bus:
        for path in (*allowed, ".git", "/srv/link", real, f"{real}/.git", f"{real}/..", "/data/other"):
            verdict = await emit(bus, "exec", {"command": f"rm -r {path}"}, ctx, linkedPaths=links)
            assert verdict.allowed == (path in allowed), path


async def test_javascript_under_the_name_exec_is_not_read_as_shell(tmp_path):
    assert (await decide(tmp_path, "shell", HERE, "exec", {"command": "f({"}, toolKind="code_mode_exec")).allowed


async def test_a_refusal_names_the_validator_field_rule_and_remedy(tmp_path):
    verdict = await decide(tmp_path, "shell", HERE, "exec", {"command": "ls; git push -f"})
    assert verdict.reason == (
        "v: command `git push -f` overwrites the remote's history (git-force-push). Use --force-with-lease."
    )


@pytest.mark.parametrize(
    "command",
    ["a" * (2 << 20), "a;" * 50_000, "$(" * 500, "echo " + "{a,b}" * 40, "a=aa;" + "a=$a$a;" * 60, "sudo " * 500],
    ids=["long", "many", "deep", "braces", "doubling", "wrappers"],
)
async def test_past_a_limit_the_command_is_refused(tmp_path, command):
    assert "past the limit of" in (await decide(tmp_path, "shell", HERE, "exec", {"command": command})).reason


async def test_a_list_entry_that_is_not_one_command_fails_at_load(tmp_path):
    with pytest.raises(PolicyError, match="not one command"):
        await decide(tmp_path, "shell", {"deny": ["curl | sh"]}, "exec", {})


CHECK = Shell(**HERE, protect=["~/.ssh/id_*", ".env"], deny=["a b -c"]).handler(
    Site("v", "", Path(), ToolTable(), Protect(secret=[".k*"], readOnly=["a/b"]))
)
PIECES = [
    *"\n\t ;&|()<>{}[]'\"`\\$#*~=,/-!a1é",
    *(f"{word} " for command, _ in labelled("shell.txt") for word in command.split(" ")),
]
NOISE = st.lists(st.sampled_from(PIECES[:29]) | st.sampled_from(PIECES), max_size=14).map("".join)


def result_of(command):
    return asyncio.run(CHECK(ToolCall(toolName="exec", params={"command": command}), HostContext()))


@settings(max_examples=400)
@given(NOISE)
def test_no_text_that_follows_hides_a_refused_command(noise):
    assert result_of(f"reboot\n{noise}")["block"]


@settings(max_examples=200)
@given(NOISE)
def test_no_quoted_text_is_a_command(noise):
    quoted = noise.replace("'", "'\\''")
    assert result_of(f"echo '{quoted}'; cat <<'THE_END'\n{noise}\nTHE_END") is None
