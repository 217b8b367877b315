import json

import pytest

from bus_middleware.hooks.catalog import HOOKS
from bus_middleware.transport.server import free_port
from tests.support import tool_call

POLICY = """
    validators:
      dates: {use: timestamp, with: {fields: [date]}}
      careful: {use: approval, tools: [deploy]}
"""
NOW = ("--now", "2027-01-02T09:00:00Z")


def line(tool="write", **params):
    return json.dumps({"hook": "before_tool_call", "event": tool_call(tool, **params)})


@pytest.fixture
def check(machine):
    policy = machine.write("policy.yaml", POLICY)
    return lambda text, *arguments: machine.run("check", "-c", policy, *NOW, *arguments, input=text)


@pytest.mark.parametrize(
    ("lines", "code"),
    [([line(date="2027-01-01")], 0), ([line("deploy"), line(date="2026-01-02")], 2), ([line(), line("deploy")], 3)],
)
def test_the_exit_code_is_the_worst_verdict(check, lines, code):
    done = check("\n".join(lines))
    assert (done.returncode, len(done.stdout.splitlines())) == (code, len(lines))


def test_pretty_json_lists_and_windows_files_read_like_json_lines(check):
    pretty = json.dumps(json.loads(line()), indent=2)
    text = "\ufeff" + f"{line()}\n\n{pretty}\n[{line()}, {line()}]\n".replace("\n", "\r\n")
    assert [json.loads(verdict)["outcome"] for verdict in check(text).stdout.splitlines()] == ["allow"] * 4


def test_every_hook_can_be_emitted(check):
    event = {"toolName": "read", "content": "hi", "message": {}, "payload": {}, "unknown": [None]}
    done = check("\n".join(json.dumps({"hook": hook, "event": event, "ctx": {"new": 1}}) for hook in HOOKS))
    assert (done.returncode, len(done.stdout.splitlines())) == (0, 44)


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("", "no events"),
        ("\nhello", "stdin:2: not JSON"),
        ('{"hook": "before_tol_call", "event": {}}', "did you mean before_tool_call?"),
        ('{"hook": "before_tool_call", "event": {"params": {}}}', "event.toolName: is required"),
        ('{"hook": "before_tool_call", "event": {"toolName": "a", "toolName": "b"}}', "twice"),
        ('{"hook": "\\u001b[2J", "event": {}}', "unknown hook '\\x1b[2J'"),
        ("[" * 100_000, "64 levels"),
    ],
    ids=range(7),
)
def test_bad_input_gives_one_line_and_no_verdict(check, text, says):
    done = check(text)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (1, "", 1)
    assert says in done.stderr


@pytest.mark.parametrize("arguments", [["--nope"], ["--now", "soon"], ["gone.jsonl"]])
def test_a_usage_mistake_does_not_look_like_a_verdict(check, arguments):
    done = check(line(), *arguments)
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)


def test_an_unreachable_bus_is_one_line_without_the_password(machine):
    assert "busmw up" in machine.run("check", input=line()).stderr
    done = machine.run("check", input=line(), env={"BUSMW_URL": f"nats://ann:opensesame@127.0.0.1:{free_port()}"})
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (1, "", 1)
    assert "cannot reach NATS" in done.stderr and "opensesame" not in done.stderr
