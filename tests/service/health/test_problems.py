"""Each way in which the guard can be off is a problem, whose remedy works."""

import json
import os
import signal
from pathlib import Path

import pytest

from tests.support import tool_call, until
from tests.web.clients import Site

pytestmark = pytest.mark.restarts

SHELL = "validators: {commands: {use: shell}}"


def problems(machine):
    return {problem["kind"]: problem for problem in machine.status()["problemDetails"]}


def check(machine, *events):
    lines = (json.dumps({"hook": "before_tool_call", "event": event}) for event in events)
    return [verdict["outcome"] for verdict in machine.json("check", input="\n".join(lines))]


def test_one_list_feeds_the_status_the_doctor_and_the_metrics(machine):
    site = Site(machine, machine.up(SHELL))
    assert problems(machine) == {}
    machine.run("plugins", "disable", "policy")
    [problem] = problems(machine).values()
    assert (problem["kind"], problem["remedy"]) == ("plugin-disabled", "run `busmw plugins enable policy`")
    assert "no problems" not in machine.run("status").stdout
    assert problem["text"] in machine.run("doctor", env={"HOME": str(machine.folder)}).stdout
    assert not site.operator.get("/v1/status").json()["ok"]
    assert 'busmw_problems{kind="plugin-disabled"} 1' in site.operator.get("/metrics").text
    machine.run("plugins", "enable", "policy")
    assert problems(machine) == {}


@pytest.mark.parametrize(
    "policy",
    [
        None,
        "validators: {keys: {use: secrets, hooks: [message_sending]}}",
        "validators: {commands: {use: shell, onError: log}}",
    ],
)
def test_nothing_that_can_refuse_a_tool_call_is_a_problem(machine, policy):
    machine.up(policy)
    assert list(problems(machine)) == ["nothing-checks"]


@pytest.mark.parametrize(("on_failure", "meaning"), [("block", "are refused"), ("skip", "without its check")])
def test_a_handler_that_fails_on_most_calls_is_a_problem_until_it_works(machine, on_failure, meaning):
    machine.up(f"validators: {{big: {{use: rule, onFailure: {on_failure}, with: {{deny: event.params.n > 5}}}}}}")
    check(machine, *[tool_call(n=1)] * 3, tool_call(), tool_call())
    until(lambda: len(machine.json("log")) == 5)
    assert problems(machine) == {}
    check(machine, *[tool_call()] * 4)
    assert meaning in until(lambda: problems(machine).get("handler-failing"))["text"]
    check(machine, *[tool_call(n=1)] * 5)
    until(lambda: problems(machine) == {})


def test_a_named_secret_that_is_not_set_is_a_problem(machine):
    machine.up("validators: {keys: {use: secrets, with: {env: [SET_ONE, OTHER_ONE]}}}", env={"SET_ONE": "plum-otter"})
    [problem] = machine.status()["problemDetails"]
    assert (problem["kind"], problem["text"].split()[0]) == ("secret-unset", "OTHER_ONE")


def test_a_policy_file_in_this_folder_that_is_not_in_force_is_a_problem(machine):
    machine.write("other.yaml", SHELL)
    machine.start("up", "other.yaml", "--port", "0").ready()
    machine.write("busmw.yaml", SHELL)
    assert problems(machine) == {}
    machine.write("busmw.yaml", "validators: {keys: {use: secrets}}")
    assert str(machine.folder / "busmw.yaml") in problems(machine)["policy-not-in-force"]["text"]
    machine.folder = machine.write("elsewhere/busmw.yaml", SHELL).parent
    assert "policy-not-in-force" in problems(machine)


def test_a_broken_policy_with_no_worker_is_said_to_refuse_calls_until_it_is_mended(machine):
    up = machine.up(SHELL)
    machine.write("busmw.yaml", "validators: {commands: {use: shel}}")
    until(lambda: "kept the last good policy" in str(problems(machine)))
    children = Path(f"/proc/{up.pid}/task/{up.pid}/children").read_text().split()
    [worker] = [pid for pid in children if b"\0worker\0" in Path(f"/proc/{pid}/cmdline").read_bytes()]
    os.killpg(int(worker), signal.SIGKILL)
    until(lambda: "plugin-down" in problems(machine))
    [said] = machine.status()["problems"]
    assert "are refused" in said and "mend the file" in said and "shel" in said
    assert "last good policy" not in said and "plugins remove" not in said
    machine.write("busmw.yaml", SHELL)
    until(lambda: problems(machine) == {})
    assert check(machine, tool_call("exec", command="ls")) == ["allow"]


def test_an_installed_host_is_a_problem_until_it_sends_a_call_and_while_its_hooks_are_off(machine):
    site = Site(machine, machine.up(SHELL))
    machine.run("install", "claude-code", env={"HOME": str(machine.folder), "CLAUDE_CONFIG_DIR": f"{machine.folder}/c"})
    assert list(problems(machine)) == ["host-silent"]
    site.host.post("/v1/hooks/before_tool_call", json={"event": tool_call(), "ctx": {"host": "claude-code"}})
    until(lambda: problems(machine) == {})

    settings = machine.write(".claude/settings.local.json", '{"disableAllHooks": true}')
    assert "disableAllHooks" in problems(machine)["host-settings"]["text"]
    assert not site.operator.get("/v1/status").json()["ok"]
    settings.unlink()
    (machine.folder / "c/settings.json").write_text("{}")
    assert problems(machine)["host-settings"]["remedy"] == "run `busmw install claude-code`"
    machine.run("install", "claude-code", "--remove", env={"CLAUDE_CONFIG_DIR": f"{machine.folder}/c"})
    assert problems(machine) == {}
