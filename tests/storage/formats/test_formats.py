"""A store that an earlier release wrote must still open. Never edit 1.json: a new format gets a file of its own."""

import json
from datetime import UTC, datetime
from pathlib import Path

from bus_middleware import connect
from bus_middleware.protocol.codec import pack
from bus_middleware.storage.buckets import Bucket
from bus_middleware.storage.streams import Limits, Stream
from bus_middleware.transport.address import locate
from bus_middleware.transport.connection import open_link
from tests.stateful import plugins
from tests.stateful.support import note, operator_link, pay, turn
from tests.support import tool_call

STORED = json.loads(Path(__file__).with_name("1.json").read_text())
POLICY = "validators: {rate: {use: limit, tools: [search], with: {calls: 1, per: 1h}}}"
CTX = {"agentId": "main", "sessionKey": "one"}
SOON_AFTER = datetime(2027, 1, 2, 9, 1, tzinfo=UTC)


async def restore():
    async with open_link(locate("service")) as link:
        for name, values in STORED["buckets"].items():
            for key, value in values.items():
                await Bucket(link, name).swap(key, value, 0)
        log = Stream(link, "log", link.subjects.event("*"))
        await log.ensure(Limits(3600, 0), update=False)
        await log.publish("busmw.event.before_tool_call", pack(STORED["log"]["message"]), STORED["log"]["headers"])


async def test_a_store_of_format_1_means_what_it_did(machine):
    machine.nats()
    await restore()
    machine.serve()
    async with connect() as bus, operator_link() as operator:
        [old] = STORED["log"]["message"]["records"]
        [record] = (await operator("log", id=old["id"], tool="search", session="one", outcome="block"))["records"]
        assert record == old

        assert bus.coordinator.view.plan.revisions == old["revisions"]
        assert bus.coordinator.view.plan.roster.overrides.permits("notes", "allowConversationAccess")
        assert "gate/ask has no live replica" in (await pay(bus, CTX)).reason

        [approval] = (await operator("approvals"))["approvals"]
        assert (approval["title"], approval["params"]) == ("Pay?", {"to": "bank", "currency": "EUR"})

        targets = machine.write("busmw.yaml", POLICY), plugins.__file__
        for worker in [machine.start("worker", target) for target in targets]:
            worker.ready()
        reply = await operator("host-resolve", id=approval["id"], token="the host's", decision="allow-once")
        assert reply["allowed"]

        [grant] = (await operator("grants"))["grants"]  # it names no workspace, so it is listed and asks once more
        assert (grant["params"], grant["lapsed"]) == ({"to": "shop", "currency": "EUR"}, True)
        assert (await pay(bus, CTX, "ask", to="shop")).outcome == "ask"
        await operator("revoke", id=grant["id"])
        assert (await operator("grants"))["grants"] == []

        assert await note(bus, CTX, "add") == 42
        assert await turn(bus, CTX, now=SOON_AFTER) == {"prependContext": "mind the date"}
        limited = await bus.emit("before_tool_call", tool_call("search"), CTX, now=SOON_AFTER)
        assert limited.reason.endswith("Try again in 3540s.")
