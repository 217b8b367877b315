"""What a handler or a host lets slip does not reach the store."""

import json

import pytest

from bus_middleware import connect
from tests.support import Machine, eventually, tool_call

SAID = "my diagnosis is a rare one, so keep it between us"
PLUGIN = """
from bus_middleware import Plugin

plugin = Plugin("careless")

@plugin.on("before_message_write", priority=1, on_error="warn")
async def warns(event, ctx):
    return {"block": True, "blockReason": f"doubtful: {event.message['content'][:30]}..."}

@plugin.on("before_message_write")
async def judges(event, ctx):
    if event.message["role"] == "user":
        raise KeyError(event.message["content"].split()[1])
    return {"block": True, "blockReason": f"too private: {event.message['content']!r}. Leave it out."}

@plugin.on("before_tool_call")
async def asks(event, ctx):
    return {"requireApproval": {"title": "Go on?"}}
"""


@pytest.fixture(scope="module")
def careless(tmp_path_factory):
    with Machine(tmp_path_factory.mktemp("leaks")) as machine:
        machine.up()
        machine.worker(machine.write("careless.py", PLUGIN))
        yield machine


def stored(machine):
    return b"".join(path.read_bytes() for path in machine.home.rglob("*.blk"))


@pytest.mark.parametrize(
    ("role", "kept"), [("user", "failed (KeyError)"), ("assistant", "too private: '[withheld]'. Leave it out.")]
)
async def test_a_handlers_words_are_logged_without_the_conversation(careless, monkeypatch, role, kept):
    careless.use(monkeypatch)
    async with connect() as bus:
        verdict = await bus.emit("before_message_write", {"message": {"role": role, "content": SAID}})
    assert "diagnosis" in verdict.reason
    record = careless.json("log")[-1]
    assert "diagnosis" not in json.dumps(record)
    assert kept in record["reason"]
    assert record["warnings"] == ["doubtful: [withheld]..."]


async def test_an_approval_does_not_store_the_gateways_configuration(careless, monkeypatch):
    careless.use(monkeypatch)
    async with connect() as bus:
        ctx = {"agentId": "configured", "config": {"gateway": {"token": "of-no-known-form"}}}
        assert (await bus.emit("before_tool_call", tool_call(), ctx, approval="ask")).outcome == "ask"
    await eventually(lambda: b"configured" in stored(careless))
    assert b"of-no-known-form" not in stored(careless)
