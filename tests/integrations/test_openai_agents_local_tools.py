"""The SDK's ready-made tools. Their executors only record what they are given."""

import pytest
from agents import (
    ApplyPatchTool,
    Computer,
    ComputerProvider,
    ComputerTool,
    CustomTool,
    LocalShellTool,
    RunConfig,
    Runner,
    ShellCommandOutput,
    ShellResult,
    ShellTool,
)
from agents.sandbox import SandboxAgent, SandboxRunConfig
from agents.sandbox.capabilities import Shell
from agents.testing import scripted_sandbox_session
from openai.types.responses import (
    ResponseApplyPatchToolCall,
    ResponseComputerToolCall,
    ResponseCustomToolCall,
    ResponseFunctionShellToolCall,
)
from openai.types.responses.response_output_item import LocalShellCall

from bus_middleware.integrations.openai_agents import guard_agent
from tests.integrations.openai_agents_support import Driver, heard_by, scripted
from tests.integrations.scenario import KEY
from tests.support import Machine

POLICY = """
validators:
  commands: {use: shell, with: {deny: [wipe], ask: [publish]}}
  files: {use: paths, with: {deny: ["**/.env"]}}
  typing:
    use: rule
    tools: [computer, note]
    with:
      deny: event.params.exists(key, key in ['text', 'input'] && event.params[key] == 'rude')
      message: be polite
  reviewed: {use: approval, tools: [apply_patch, note], when: "event.params.input.contains('review')"}
  secrets: {use: secrets}
plugins:
  entries:
    spelling: {load: ./spelling.py}
"""
PLUGIN = """
import json
from bus_middleware import Plugin

plugin = Plugin("spelling")

@plugin.on("before_tool_call")
async def correct(event, ctx):
    if "helo" in (text := json.dumps(event.params)):
        return {"params": json.loads(text.replace("helo", "hello"))}
"""


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with Machine(tmp_path_factory.mktemp("bus")) as machine:
        machine.write("spelling.py", PLUGIN)
        machine.up(POLICY)
        yield machine


pytestmark = pytest.mark.usefixtures("bus")


def calls(kind, type, field, *values, **more):
    return [
        kind(type=type, id=f"i{at}", call_id=f"c{at}", status="completed", **{field: value}, **more)
        for at, value in enumerate(values)
    ]


def test_shell():
    ran = []

    def execute(request):
        ran.append(request.data.action.commands)
        return ShellResult([ShellCommandOutput(stdout=f"key {KEY}")])

    actions = [
        {"commands": each} for each in (["cat <<END", "wipe", "END"], ["ls", "wipe"], ["echo helo"], ["publish"])
    ]
    script = calls(ResponseFunctionShellToolCall, "shell_call", "action", *actions)
    a = Driver([*script, "Done."], tools=[ShellTool(execute)])
    assert a.run("Go.") is None and "publish" in a.question
    assert a.resume(True) == "Done."
    assert ran == [["echo hello"], ["publish"]]
    assert "commands: " in a.heard and "key [REDACTED]" in a.heard and KEY not in a.heard


def test_an_on_approval_function_does_not_answer_for_the_policy():
    ran = []
    tool = ShellTool(ran.append, on_approval=lambda *_: {"approve": True})
    script = calls(ResponseFunctionShellToolCall, "shell_call", "action", {"commands": ["publish"]})
    assert (Driver([*script, "Done."], tools=[tool], deadline_ms=2000).run("Go."), ran) == ("Done.", [])


def test_local_shell():
    ran = []

    def execute(request):
        ran.append(request.data.action.command)
        return f"key {KEY}"

    actions = [{"type": "exec", "env": {}, "command": each} for each in (["wipe"], ["echo", "helo"])]
    a = Driver(
        [*calls(LocalShellCall, "local_shell_call", "action", *actions), "Done."], tools=[LocalShellTool(execute)]
    )
    assert (a.run("Go."), ran) == ("Done.", [["echo", "hello"]])
    assert "commands: " in a.heard and "key [REDACTED]" in a.heard


def test_apply_patch():
    made = []

    class Editor:
        def create_file(self, operation):
            made.append((operation.path, operation.diff))

    files = [(".env", "+a"), ("a\n/../.env", "+a"), ("a.txt", "+helo\n"), ("b.txt", "+review")]
    operations = [{"type": "create_file", "path": path, "diff": diff} for path, diff in files]
    script = calls(ResponseApplyPatchToolCall, "apply_patch_call", "operation", *operations)
    a = Driver([*script, "Done."], tools=[ApplyPatchTool(Editor())])
    assert a.run("Go.") is None
    assert a.resume(True) == "Done."
    assert made == [("a.txt", "+hello\n"), ("b.txt", "+review")] and "files: " in a.heard and "line break" in a.heard


async def test_the_tools_of_a_sandbox_agent():
    model = scripted(("exec_command", {"cmd": "wipe"}), "Done.")
    agent = guard_agent(SandboxAgent("coder", model=model, capabilities=[Shell()]))
    sandbox = scripted_sandbox_session([{"method": "exec", "error": OSError()}])
    config = RunConfig(sandbox=SandboxRunConfig(session=sandbox))
    assert (await Runner.run(agent, "Go.", run_config=config)).final_output == "Done."
    assert "commands: " in heard_by(model)


def test_a_custom_tool():
    notes = []

    def note(context, text):
        notes.append(text)
        raise OSError(f"no room for {KEY}")

    script = calls(ResponseCustomToolCall, "custom_tool_call", "input", "rude", "helo", "review", name="note")
    a = Driver([*script, "Done."], tools=[CustomTool("note", "Keeps a note.", note)])
    assert a.run("Go.") is None
    assert (a.resume(True), notes) == ("Done.", ["hello", "review"])
    assert "be polite" in a.heard and "no room for [REDACTED]" in a.heard and KEY not in a.heard


def test_a_refused_computer_action_and_those_after_it_are_skipped_and_the_model_is_told():
    done = []

    class Screen(Computer):
        double_click = drag = keypress = move = scroll = wait = None

        def screenshot(self):
            return "AAAA"

        def type(self, text):
            done.append(text)

        def click(self, x, y, button, *, keys=None):
            done.append(keys)

    def create(run_context):
        done.append("opened")
        return Screen()

    click = {"type": "click", "x": 1, "y": 2, "button": "left", "keys": ["shift"]}
    batches = [[{"type": "type", "text": text}, click] for text in ("rude", "helo")]
    script = calls(ResponseComputerToolCall, "computer_call", "actions", *batches, pending_safety_checks=[])
    provider = ComputerProvider(create, lambda **_: done.append("closed"))
    a = Driver([*script, "Done."], tools=[ComputerTool(provider)])
    assert (a.run("Go."), done) == ("Done.", ["opened", "hello", ["shift"], "closed"])
    assert "be polite" in str(a.model.calls[1].input) and "AAAA" in a.heard
