import jsonschema_rs
import pytest

from bus_middleware import Plugin
from bus_middleware.testing import local_bus
from tests.support import tool_call
from workers.generate import generated, json_schema


def test_the_schemas_and_types_match_the_models():
    stale = [path.name for path, text in generated().items() if path.read_text(encoding="utf-8") != text]
    assert not stale, "run `make generated`"


def accepts(name, value):
    return jsonschema_rs.is_valid(json_schema() | {"$ref": f"#/$defs/{name}"}, value)


@pytest.mark.parametrize("result", [None, {"block": True}, {"requireApproval": {"title": "Go on?"}}])
async def test_the_schemas_accept_what_the_bus_really_sends(result):
    plugin = Plugin("one")
    plugin.on("before_tool_call", tools="write", name="check")(lambda event, ctx: result)
    async with local_bus(plugin) as bus:
        verdict = await bus.emit("before_tool_call", tool_call(), approval="ask")
    assert accepts("Manifest", plugin.manifest().wire())
    assert accepts("ToolCallResult", result or {})
    assert accepts("Verdict", verdict.to_json())


def test_the_schemas_refuse_what_the_bus_refuses():
    assert not accepts("ToolCallResult", {"blok": True})
    assert not accepts("Heartbeat", {"v": 1, "replica": "a.b", "revision": "c"})
