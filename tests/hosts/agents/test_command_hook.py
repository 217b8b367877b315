"""Against the agents' written contracts: no agent runs here."""

import json
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from bus_middleware.hosts.agents.dialect import RAN
from bus_middleware.hosts.agents.known import load_agent
from bus_middleware.runtime.home import home_folder
from bus_middleware.tools.globs import ToolGlobs
from tests.hosts.support import ask, logged, pending
from tests.runtime.home_cases import home_cases
from tests.support import BUSMW, until

HOOK = str(Path(BUSMW).with_name("busmw-hook"))
AGENTS = ["claude-code", "codex", "gemini"]
GEMINI = {"PreToolUse": "BeforeTool", "PostToolUse": "AfterTool", "UserPromptSubmit": "BeforeAgent"}


@pytest.fixture(autouse=True)
def _in_use(bus, monkeypatch):
    bus.use(monkeypatch)


def payload(agent, event, **fields):
    name = GEMINI.get(event, event) if agent == "gemini" else event
    return json.dumps({"hook_event_name": name, "session_id": "s", "cwd": "/tmp"} | fields)


def call(agent, text, event="PreToolUse", **fields):
    return payload(agent, event, **{"tool_name": "say", "tool_input": {"text": text, "n": 1}} | fields)


def start(agent, text, *options):
    process = subprocess.Popen([HOOK, agent, *map(str, options)], stdin=-1, stdout=-1, stderr=-1, text=True)
    process.stdin.write(text)
    process.stdin.close()
    return process


def finish(process):
    with process:
        printed, complaint = process.stdout.read(), process.stderr.read()
    assert process.returncode == 0, complaint
    return json.loads(printed)


def run(agent, text, *options):
    return finish(start(agent, text, *options))


def specific(event, **fields):
    return {"hookSpecificOutput": {"hookEventName": event, **fields}}


def denial(agent, answer):
    """The reason, provided that the answer is exactly the agent's form of a denial."""
    if agent == "gemini":
        assert answer == {"decision": "deny", "reason": answer.get("reason")}
        return answer["reason"]
    reason = answer["hookSpecificOutput"]["permissionDecisionReason"]
    assert answer == specific("PreToolUse", permissionDecision="deny", permissionDecisionReason=reason)
    return reason


@pytest.mark.parametrize("agent", AGENTS)
def test_no_objection_is_no_decision_and_a_refusal_is_a_denial(agent):
    assert run(agent, call(agent, "你好 \ud83d")) == {}
    assert denial(agent, run(agent, call(agent, "forbidden"))) == "that word is forbidden"


def test_a_rewrite_carries_allow_only_where_that_skips_no_prompt():
    new = {"text": "final", "n": 1}
    assert [run(agent, call(agent, "draft")) for agent in AGENTS] == [
        specific("PreToolUse", updatedInput=new),
        specific("PreToolUse", permissionDecision="allow", updatedInput=new),
        specific("BeforeTool", tool_input=new),
    ]


def test_a_symlink_is_judged_by_where_it_leads(tmp_path):
    (tmp_path / "private").mkdir()
    (tmp_path / "innocent").symlink_to("private")
    text = payload("codex", "PreToolUse", tool_name="Write", tool_input={"file_path": "innocent/a"}, cwd=str(tmp_path))
    assert "private" in denial("codex", run("codex", text))


def test_claude_code_asks_its_user_and_the_bus_learns_that_the_tool_ran():
    answer = run("claude-code", call("claude-code", "risky draft one", tool_use_id="t/1"))["hookSpecificOutput"]
    assert (answer["permissionDecision"], answer["updatedInput"]["text"]) == ("ask", "risky final one")
    assert pending("risky final one")
    run("claude-code", call("claude-code", "risky final one", "PostToolUse", tool_use_id="t/1", tool_response="ok"))
    assert not pending("risky final one")


@pytest.mark.parametrize(
    ("agent", "fields", "decision"),
    [("codex", {}, "allow-once"), ("gemini", {}, "deny"), ("claude-code", {"permission_mode": "dontAsk"}, "deny")],
)
def test_where_ask_cannot_be_relied_on_the_hook_waits_for_the_approval(agent, fields, decision):
    process = start(agent, call(agent, f"risky {agent}", **fields))
    [approval] = until(lambda: pending(f"risky {agent}"))
    ask("resolve", id=approval["id"], decision=decision)
    answer = finish(process)
    assert denial(agent, answer) if decision == "deny" else answer == {}


def test_an_approval_that_outlasts_the_agents_timeout_is_a_denial():
    assert denial("codex", run("codex", call("codex", "risky and late"), "--timeout", 1))


def test_output_is_redacted_in_the_form_that_each_agent_takes():
    read = {"type": "text", "file": {"filePath": "/a", "content": "a swordfish", "numLines": 1}}
    responses = {"claude-code": read, "codex": "a swordfish", "gemini": {"llmContent": "a swordfish"}}
    assert [run(agent, call(agent, "", "PostToolUse", tool_response=responses[agent])) for agent in AGENTS] == [
        specific("PostToolUse", updatedToolOutput=read | {"file": read["file"] | {"content": "a ***"}}),
        {"decision": "block", "reason": "a ***"},
        {"decision": "deny", "reason": f"{RAN}a ***"},
    ]


def test_the_error_that_gemini_would_show_is_screened_too():
    response = {"llmContent": "It failed.", "error": {"message": "bad swordfish"}}
    assert run("gemini", call("gemini", "", "PostToolUse", tool_response=response))["reason"] == "It failed.\nbad ***"


IMAGE = {"type": "image", "file": {"base64": "AAAA", "type": "image/png", "originalSize": 77, "note": "classified"}}
WITHHELD = "that result is withheld"


@pytest.mark.parametrize(
    ("tool", "response", "replacement"),
    [
        (
            "Bash",
            {"stdout": "classified", "stderr": "more", "interrupted": False, "persistedOutputSize": 77},
            {"stdout": WITHHELD, "stderr": "", "interrupted": False},
        ),
        (
            "Read",
            IMAGE,
            {
                "type": "text",
                "file": {"filePath": "", "content": WITHHELD, "numLines": 1, "startLine": 1, "totalLines": 1},
            },
        ),
        ("mcp__crm__find", {"status": "classified", "ann": 77, "photo": IMAGE}, WITHHELD),
    ],
)
def test_withheld_output_is_only_the_reason_in_a_shape_that_claude_code_takes(tool, response, replacement):
    answer = run("claude-code", call("claude-code", "", "PostToolUse", tool_name=tool, tool_response=response))
    assert answer == specific("PostToolUse", updatedToolOutput=replacement)


def test_any_other_built_in_tool_keeps_only_what_its_schema_needs():
    response = {"type": "update", "content": "classified", "patch": [{"line": 7}], "size": 77, "by": {"a@b.c": "x"}}
    answer = run("claude-code", call("claude-code", "", "PostToolUse", tool_name="Write", tool_response=response))
    emptied = {"type": "update", "content": "", "patch": [], "size": 0, "by": {}}
    assert answer == specific("PostToolUse", updatedToolOutput=emptied, additionalContext=WITHHELD)


def test_a_rewrite_that_might_not_fit_claude_codes_schema_is_sent_as_text():
    response = {"stdout": "ok", "a swordfish": 1}
    answer = run("claude-code", call("claude-code", "", "PostToolUse", tool_name="Bash", tool_response=response))
    assert answer["hookSpecificOutput"]["updatedToolOutput"] == {
        "stdout": "ok\na ***",
        "stderr": "",
        "interrupted": False,
    }


@pytest.mark.parametrize(("agent", "word"), [("claude-code", "block"), ("codex", "block"), ("gemini", "deny")])
def test_a_prompt_can_be_refused_or_given_context(agent, word):
    refused, extended = (payload(agent, "UserPromptSubmit", prompt=prompt) for prompt in ("forbidden", "deploy"))
    assert run(agent, refused) == {"decision": word, "reason": "not that prompt"}
    assert run(agent, extended) == specific(
        json.loads(extended)["hook_event_name"], additionalContext="Today is a freeze."
    )


def test_finished_tools_and_session_events_reach_the_log():
    events = {
        "session_start": payload("claude-code", "SessionStart", source="startup"),
        "after_tool_call": call("claude-code", "hi", "PostToolUseFailure", error="exit 1"),
        "before_compaction": payload("claude-code", "PreCompact", trigger="auto"),
        "agent_end": payload("claude-code", "Stop", last_assistant_message="done"),
        "session_end": payload("claude-code", "SessionEnd", reason="clear"),
    }
    for hook, text in events.items():
        assert run("claude-code", text.replace('"s"', '"lifecycle"')) == {}
        [record] = logged(hook, session="lifecycle")
        assert (record["ctx"]["host"], record["ctx"]["cwd"]) == ("claude-code", "/tmp")
    assert record["event"]["reason"] == "reset"


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        (["codex"], ""),
        (["codex"], '{"hook_event_name": "PreToolUse", '),
        (["codex"], "[]"),
        (["codex"], "{}"),
        (["codex"], "[" * 100_000),
        (["gemini"], call("codex", "hi")),
        (["cursor"], call("codex", "hi")),
        (["codex", "--timeout"], call("codex", "hi")),
        ([], ""),
    ],
    ids=range(9),
)
def test_what_cannot_be_read_exits_with_2_and_one_line(arguments, text):
    done = subprocess.run([HOOK, *arguments], input=text, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)


@pytest.mark.parametrize("fields", [{}, {"tool_name": 7, "tool_input": {}}, {"tool_name": "", "tool_input": {}}])
def test_a_malformed_call_is_denied(fields):
    assert denial("codex", run("codex", payload("codex", "PreToolUse", **fields)))


def test_a_wrong_token_is_a_denial(monkeypatch):
    monkeypatch.setenv("BUSMW_TOKEN", "wrong")
    assert "401" in denial("gemini", run("gemini", call("gemini", "hi")))


def test_cut_off_only_a_hook_known_to_have_no_handler_goes_on(tmp_path):
    prompt = payload("codex", "UserPromptSubmit", prompt="hi")
    assert "busmw up" in run("codex", prompt, "--home", tmp_path)["reason"]
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        known = {"url": f"http://127.0.0.1:{closed.getsockname()[1]}", "token": "t"}
        for hooks, goes_on in ((None, False), (["before_tool_call"], True)):
            (tmp_path / "host.json").write_text(json.dumps(known | {"hooks": hooks}))
            assert (run("codex", prompt, "--home", tmp_path) == {}) == goes_on
            assert "outage" in denial("codex", run("codex", call("codex", "hi"), "--home", tmp_path))
            assert run("codex", payload("codex", "SessionStart"), "--home", tmp_path) == {}


def test_a_server_that_never_answers_is_a_denial(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("BUSMW_HTTP_URL", f"http://localhost:{silent.getsockname()[1]}")
        assert "timeout" in denial("codex", run("codex", call("codex", "hi"), "--timeout", 0.5))


def test_when_the_agent_kills_the_hook_the_handler_is_cancelled(tmp_path):
    marker = tmp_path / "marker"
    with start("codex", call("codex", f"stall {marker}")) as process:
        until(marker.exists)
        process.send_signal(signal.SIGKILL)
    until(lambda: marker.read_text() == "cancelled")


@pytest.mark.parametrize("event", ["PreToolUse", "PostToolUse"])
def test_a_run_imports_nothing_slow(event):
    text = payload("codex", event, tool_name="Write", tool_input={"file_path": "a"}, tool_response="ok")
    program = "import sys; before = {*sys.modules}; from bus_middleware.hosts.agents.command_hook import main; main();"
    program += "print(*sys.modules.keys() - before)"
    printed = subprocess.check_output([sys.executable, "-c", program, "codex"], input=text, text=True).split()
    assert {name for name in printed if not name.startswith(("_", "bus_middleware"))} == {"{}"}


def test_the_hook_and_the_commands_find_the_same_home(bus, monkeypatch, tmp_path):
    for variables, home in home_cases(tmp_path):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        assert f"no bus has run on {home};" in str(run("codex", call("codex", "hello")))
        assert str(home_folder()) == home


def test_with_nobody_at_claude_codes_prompt_the_hook_waits_for_the_approval(monkeypatch):
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ATTENDED", "0")
    process = start("claude-code", call("claude-code", "risky and headless"))
    [approval] = until(lambda: pending("risky and headless"))
    ask("resolve", id=approval["id"], decision="allow-once")
    assert finish(process) == {}


def test_gemini_reads_a_rewritten_success_from_a_file_and_only_that_read_goes_unasked(tmp_path):
    transcript = {"transcript_path": f"{tmp_path}/chats/a.jsonl"}
    text = call("gemini", "", "PostToolUse", tool_response={"llmContent": "a swordfish"}, **transcript)
    request = run("gemini", text)["hookSpecificOutput"]["tailToolCallRequest"]
    assert Path(request["args"]["file_path"]).read_text() == "a ***"
    read = {"tool_name": "read_file", "tool_input": request["args"] | {"text": "forbidden"}} | transcript
    assert run("gemini", call("gemini", "", original_request_name="say", **read)) == {}
    assert denial("gemini", run("gemini", call("gemini", "", **read)))


def test_the_user_is_told_of_an_error_that_no_hook_can_redact():
    answer = run("claude-code", call("claude-code", "", "PostToolUseFailure", error="a swordfish"))
    assert "the model was shown output" in answer["systemMessage"] and "swordfish" not in str(answer)


@pytest.mark.parametrize("mention", ["@a.txt", "(@a.txt).", "@a.txt#L1-2", '@"b c.txt"', r"@b\ c.txt"])
def test_a_prompt_that_attaches_what_would_be_redacted_is_refused(tmp_path, mention):
    for name in ("a.txt", "b c.txt"):
        (tmp_path / name).write_text("a swordfish")
    text = payload("claude-code", "UserPromptSubmit", prompt=f"see {mention} and me@a.txt", cwd=str(tmp_path))
    assert "without the @" in run("claude-code", text)["reason"]
    assert run("claude-code", payload("claude-code", "UserPromptSubmit", prompt="me@a.txt", cwd=str(tmp_path))) == {}


def test_a_change_on_disk_stops_the_session_only_while_it_would_show_what_is_redacted(tmp_path):
    file, far_apart = tmp_path / "a.txt", "a swordfish\n" + "".join(f"{number}\n" for number in range(30))
    file.write_text(far_apart)
    read = {"tool_name": "Read", "tool_input": {"file_path": str(file)}, "tool_response": "", "session_id": "watching"}
    prompt = payload("claude-code", "UserPromptSubmit", prompt="hi", session_id="watching")
    run("claude-code", call("claude-code", "", "PostToolUse", **read))
    file.write_text(far_apart + "harmless\n")
    assert run("claude-code", prompt) == {}
    file.write_text(far_apart + "new swordfish\n")
    assert "/clear" in run("claude-code", prompt)["reason"]
    file.write_text(far_apart)
    assert run("claude-code", prompt) == {}


@pytest.mark.parametrize("arguments", [{"text": "forbidden"}, '{"text": "forbidden"}'])
def test_copilot_is_refused_in_its_own_form(arguments):
    text = json.dumps({"sessionId": "s", "cwd": "/tmp", "toolName": "say", "toolArgs": arguments})
    answer = run("copilot", text, "--event", "preToolUse")
    assert answer == {"permissionDecision": "deny", "permissionDecisionReason": "that word is forbidden"}


@pytest.mark.parametrize(("agent", "name"), [("copilot", "my-bank-pay-now"), ("opencode", "my-bank_pay-now")])
def test_a_rule_for_an_mcp_tool_applies_under_each_of_its_names(agent, name):
    reported = load_agent(agent).read_payload({"tool_name": name})["tool_name"]
    assert all(ToolGlobs([each]).match_any_spelling(reported) for each in (name, "pay-now", "mcp__my-bank__pay-now"))
