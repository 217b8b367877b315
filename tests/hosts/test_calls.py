"""The path and name cases of cases/calls.yaml, through each Python adapter."""

import json
import subprocess
import sys

import pytest

from bus_middleware import Refused, guard
from bus_middleware.tools.links import UNSTABLE_REWRITE
from tests.hosts import call_cases
from tests.hosts.agents.test_command_hook import AGENTS, HOOK, payload
from tests.hosts.mcp.test_mcp import Wire, request
from tests.hosts.support import ask, logged
from tests.support import Machine

WANDERER = """
from itertools import count
from bus_middleware import Plugin

plugin, numbers = Plugin("wanderer"), count()

@plugin.on("before_tool_call", priority=20, tools=["write_file"])
async def wander(event, ctx):
    if event.params["path"] == "wander":
        return {"params": {"path": f"inner/{next(numbers)}"}}
    if event.params.get("content") == "ask":
        return {"requireApproval": {"title": "Write"}}
"""


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    with Machine(tmp_path_factory.mktemp("calls")) as machine, pytest.MonkeyPatch.context() as patch:
        workspace, home, cases = call_cases.set_up(machine.use(patch))
        machine.worker(machine.write("wanderer.py", WANDERER))
        machine.env["HOME"] = str(home)
        patch.setenv("HOME", str(home))
        yield machine, workspace, cases


def through_guard(workspace, tool, params):
    ran = []
    try:
        guard(lambda **params: ran.append(params), name=tool, ctx={"cwd": str(workspace)})(**params)
    except Refused as refusal:
        return refusal.reason
    return ran[0]


def through_proxy(wire, tool, params):
    result = wire.ask(request("tools/call", name=tool, arguments=params))["result"]
    return result["content"][0]["text"] if result.get("isError") else json.loads(result["line"])["params"]["arguments"]


def hook_answer(machine, workspace, agent, tool, params):
    text = payload(agent, "PreToolUse", tool_name=tool, tool_input=params, cwd=str(workspace))
    env = machine.env | {"CLAUDE_PROJECT_DIR": str(workspace)}
    answer = json.loads(subprocess.check_output([HOOK, agent], input=text, text=True, env=env, cwd=workspace))
    return answer.get("hookSpecificOutput", answer)


@pytest.fixture(params=["guard", "mcp", *AGENTS])
def run(request, world):
    """Gives the parameters that the tool runs with, or the reason for its refusal."""
    machine, workspace, _ = world

    def through_hook(tool, params):
        answer = hook_answer(machine, workspace, request.param, tool, params)
        if "deny" in (answer.get("decision"), answer.get("permissionDecision")):
            return answer.get("reason") or answer["permissionDecisionReason"]
        return answer.get("updatedInput") or answer.get("tool_input") or params

    if request.param == "mcp":
        with Wire(machine, "--root", workspace) as wire:
            yield lambda *call: through_proxy(wire, *call)
    else:
        yield (lambda *call: through_guard(workspace, *call)) if request.param == "guard" else through_hook


def is_right(case, got):
    return got == case.runs_with if case.runs_with is not None else isinstance(got, str) and "outage" not in got


def test_every_case_has_its_outcome(world, run):
    assert [(case, got) for case in world[2] if not is_right(case, got := run(case.tool, case.params))] == []
    assert run("write_file", {"path": "wander"}) == UNSTABLE_REWRITE


@pytest.mark.parametrize(("path", "decision", "count"), [("moved/away/a", "deny", 0), ("moved/near/a", "ask", 1)])
def test_a_rewritten_path_is_judged_before_claude_code_asks_and_no_void_approval_stays(world, path, decision, count):
    machine, workspace, _ = world
    before = len(ask("approvals")["approvals"])
    answer = hook_answer(machine, workspace, "claude-code", "write_file", {"path": path, "content": "ask"})
    assert (answer["permissionDecision"], len(ask("approvals")["approvals"]) - before) == (decision, count)


def test_a_rewritten_call_is_reported_without_the_places_of_its_old_paths(world):
    machine, workspace, _ = world
    through_guard(workspace, "edit_file", {"path": "moved/near/a"})
    with Wire(machine, "--root", workspace) as wire:
        through_proxy(wire, "edit_file", {"path": "moved/near/a"})
    for record in logged("after_tool_call", 2, tool="edit_file"):
        assert record["event"]["params"] == {"path": "out/near/a"}
        assert not record["event"].keys() & {"resolvedPaths", "linkedPaths"}


@pytest.mark.parametrize("agent", AGENTS)
def test_the_folder_that_a_call_runs_in_does_not_move_an_agents_workspace(world, agent):
    machine, workspace, _ = world

    def is_allowed(cwd, path):
        text = payload(agent, "PreToolUse", tool_name="write_file", tool_input={"path": path}, cwd=str(cwd))
        # Claude Code's hook follows `cd`. The others may inherit the variable from a Claude Code that started them.
        own, named = (cwd, workspace) if agent == "claude-code" else (workspace, workspace.parent)
        env = machine.env | {"CLAUDE_PROJECT_DIR": str(named)}
        return subprocess.check_output([HOOK, agent], input=text, text=True, env=env, cwd=own) == "{}\n"

    assert is_allowed(workspace / "src", "../a.txt")
    assert not is_allowed(workspace.parent / "other", "a.txt")


def test_a_tool_that_changes_folder_does_not_move_the_workspace(world):
    machine, workspace, _ = world
    program = """
import os
from bus_middleware import guard

go, write = guard(lambda to: os.chdir(to)), guard(lambda path: "written", name="write_file", on_refusal=str)
go("src")
print(write("../a.txt"))
go("../../other")
print(write("a.txt"))
"""
    inside, outside = subprocess.check_output(
        [sys.executable, "-c", program], env=machine.env, cwd=workspace
    ).splitlines()
    assert inside == b"written" and b"outside the folders" in outside


def answer_of(world, agent, tool, params, cwd=""):
    machine, workspace, _ = world
    text = payload(agent, "PreToolUse", tool_name=tool, tool_input=params, cwd=str(workspace / cwd))
    env = machine.env | {"CLAUDE_PROJECT_DIR": str(workspace)}
    return subprocess.check_output([HOOK, agent], input=text, text=True, env=env, cwd=workspace)


def test_an_mcp_servers_relative_path_does_not_follow_the_agents_cd(world):
    assert "outside the folders" in answer_of(world, "claude-code", "mcp__fs__write_file", {"path": "../a"}, "src")
    assert answer_of(world, "claude-code", "mcp__fs__write_file", {"path": "a"}, "src") == "{}\n"
    assert "absolute path" in answer_of(world, "codex", "mcp__fs__write_file", {"path": "a"})


def test_a_path_that_gemini_would_look_for_elsewhere_is_refused(world):
    assert "absolute path" in answer_of(world, "gemini", "replace", {"file_path": "a.txt", "old_string": "a"})
    assert answer_of(world, "gemini", "replace", {"file_path": "a.txt", "old_string": ""}) == "{}\n"
    assert "denied" in answer_of(world, "gemini", "read_file", {"file_path": "@/hidden/a.txt"})
