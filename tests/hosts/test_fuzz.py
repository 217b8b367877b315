"""Odd and broken input to each reader of a host's text."""

import json
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bus_middleware import quick_json
from bus_middleware.errors import BusError
from bus_middleware.hosts.setup.settings_file import SettingsFile
from tests.hosts.agents.test_command_hook import AGENTS, HOOK, call, denial
from tests.hosts.mcp.test_mcp import Wire, answered_with, blocks, request

ODD = st.sampled_from(["", "\0", "\ud800", "~nobody/..", "é" * 5000, 2**64, -1, 1e308, "text", "image"])
KEYS = st.sampled_from(["type", "text", "content", "error", "path", "command", "taskId", "", "\udc00"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.floats(allow_nan=False, allow_infinity=False) | st.text(max_size=5) | ODD,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)
PIECES = [*"{}[],:\" \n\r\\/*'1-e.\0\x1f\xa0\ufeff", "//", "/*", "*/", '"a"', '"hooks":', "null", "NaN", "\\ud800"]


def some_of(*names):
    return st.dictionaries(st.sampled_from(names), VALUES, max_size=2)


@st.composite
def damaged(draw, values):
    text = json.dumps(draw(values), indent=draw(st.sampled_from([None, 1])))
    for piece in draw(st.lists(st.sampled_from(PIECES), max_size=2)):
        at = draw(st.integers(0, len(text)))
        text = text[:at] + piece + text[at + draw(st.integers(0, 1)) :]
    return text


@pytest.fixture(scope="module")
def wire(bus):
    with Wire(bus) as wire:
        yield wire


@given(damaged(VALUES))
def test_quick_json_reads_and_writes_what_json_does(text):
    try:
        expected = json.loads(text)
    except ValueError:
        with pytest.raises(ValueError, match="line"):
            quick_json.loads(text.encode())
    else:
        assert quick_json.dumps(quick_json.loads(text.encode())) == json.dumps(expected, separators=(",", ":"))


@given(damaged(st.dictionaries(st.sampled_from(["a", "hooks"]), VALUES)), st.booleans())
def test_a_settings_file_gains_the_entry_and_loses_nothing_or_is_an_error(tmp_path_factory, text, json5):
    path = tmp_path_factory.getbasetemp() / "damaged.json"
    path.write_bytes(text.encode())
    try:
        settings = SettingsFile(path, json5=json5)
        before = settings.value
        settings.append(["hooks", "Pre"], "ours")
    except BusError as error:
        assert str(path) in str(error)
        return
    [change] = settings.changes()
    change.apply()
    expected = before | {"hooks": (before.get("hooks") or {}) | {"Pre": ["ours"]}}
    assert json.dumps(SettingsFile(path, json5=json5).value) == json.dumps(expected)


@given(
    st.sampled_from(AGENTS),
    st.sampled_from(["say", "Bash", "Write", "apply_patch"]),
    some_of("file_path", "command", "cwd"),
    some_of("cwd", "session_id", "tool_use_id", "permission_mode", "agent_id", "turn_id", "tool_name"),
)
def test_whatever_else_a_payload_holds_a_forbidden_call_is_denied(bus, agent, tool, params, fields):
    text = call(agent, "", **{"tool_name": tool, "tool_input": params | {"text": "forbidden"}} | fields)
    done = subprocess.run([HOOK, agent], input=text, env=bus.env, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert denial(agent, json.loads(done.stdout))


@given(st.sampled_from(["say", "write_file"]), some_of("path", "paths"), some_of("_meta", "task", "Name", "name"))
def test_whatever_else_an_mcp_call_holds_a_forbidden_one_is_answered_by_the_proxy(wire, name, arguments, fields):
    reply = wire.ask(request("tools/call", **{"name": name, "arguments": arguments | {"text": "forbidden"}} | fields))
    assert "error" in reply or reply["result"]["isError"]


@given(st.lists(VALUES, max_size=2), some_of("structuredContent", "isError", "_meta", "taskId", "resultType"))
def test_whatever_else_an_mcp_result_holds_it_is_screened(wire, more, fields):
    reply = wire.ask(answered_with(result={"content": [*more, *blocks("swordfish")]} | fields))
    assert reply["id"] == 1 and "swordfish" not in str(reply)
