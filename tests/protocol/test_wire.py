"""Whatever a peer sends, the worker and the coordinator raise nothing but ProtocolError, and go on."""

import asyncio
from contextlib import suppress
from types import SimpleNamespace

import msgpack
from hypothesis import given, settings
from hypothesis import strategies as st

from bus_middleware import Plugin
from bus_middleware.coordinator.coordinator import Coordinator
from bus_middleware.errors import ProtocolError
from bus_middleware.protocol.codec import pack, unpack
from bus_middleware.protocol.roster import Roster
from bus_middleware.transport.memory import MemoryLink
from bus_middleware.worker.runner import Runners
from tests.support import tool_call

leaves = st.none() | st.booleans() | st.integers(-5, 2**40) | st.floats() | st.text(max_size=3) | st.binary(max_size=3)
names = st.sampled_from(["h", "block", "params", "requireApproval", "title", "toolName"])
junk = st.recursive(leaves, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(names, inner, max_size=3))
plugin = Plugin("p")


@plugin.on("before_tool_call", name="h")
async def refuse(event, ctx):
    return {"block": True}


def message(subject, body):
    return SimpleNamespace(subject=subject, reply="", data=body if isinstance(body, bytes) else msgpack.packb(body))


@settings(max_examples=150)
@given(st.binary(max_size=20) | junk.map(msgpack.packb))
def test_a_call_that_cannot_be_read_fails_alone(event):
    async def main():
        link, answers = MemoryLink(), asyncio.Queue()
        await link.subscribe("busmw.reply.c.p", answers.put_nowait)
        runner = Runners(plugin, link, "r")
        with suppress(ProtocolError):
            runner.receive(message("", event))
        calls = [
            {"id": str(n), "eventId": "e", "now": 0, "event": e, "ctx": b""}
            for n, e in enumerate([event, pack(tool_call())])
        ]
        tiers = [[{"name": "h", "budgetMs": 9000}]]
        runner.receive(
            message("", {"v": 1, "coordinator": "c", "hook": "before_tool_call", "tiers": tiers, "calls": calls})
        )
        bad, good = unpack((await answers.get()).data)["answers"]
        assert "errors" in bad or bad["results"] == {"h": {"block": True}}
        assert good["results"] == {"h": {"block": True}}
        runner.close()
        await link.close()

    asyncio.run(main())


@settings(max_examples=300)
@given(
    st.fixed_dictionaries(
        {}, optional=dict.fromkeys(["results", "errors", "ms", "overloaded"], junk | st.dictionaries(names, junk))
    )
)
def test_an_answer_allows_only_by_naming_its_handler(fields):
    async def main():
        link = MemoryLink()
        await link.subscribe("busmw.call.*", lambda message: None)
        coordinator = Coordinator(link, Roster(manifests=[plugin.manifest()]))
        emission = coordinator.accept("before_tool_call", tool_call(), None)
        deciding = asyncio.create_task(coordinator.decide(emission))
        await asyncio.sleep(0)
        for answer in (fields, {"results": {"h": {"block": True}}}):
            answers = [answer | {"id": call_id} for call_id in coordinator.dispatcher.flights]
            with suppress(ProtocolError):
                coordinator.dispatcher.receive(message("busmw.reply.c.p", {"v": 1, "replica": "r", "answers": answers}))
        await deciding
        assert not emission.verdict.allowed or isinstance(fields["results"]["h"], dict | None)
        coordinator.close()

    asyncio.run(main())
