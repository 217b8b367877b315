"""Bulk content gives way before decisions do."""

import pytest

from bus_middleware import connect
from bus_middleware.protocol.operations import READ_LOG
from bus_middleware.transport.address import locate
from bus_middleware.transport.connection import open_link
from tests.support import eventually, tool_call

POLICY = """
    validators:
      refuse: {use: rule, tools: [drop], with: {deny: "true", message: "never"}}
    log: {maxBytes: 4MB}
"""
OBSERVER = """
    from bus_middleware import Plugin
    plugin = Plugin("sizes")

    @plugin.on("after_tool_call", tools=["last"])
    async def note(event, ctx):
        print("observed", len(event.result), flush=True)
"""


@pytest.mark.restarts
async def test_refusals_outlast_huge_results_and_a_flood_of_medium_ones(machine):
    machine.up(POLICY)
    observer = machine.worker(machine.write("sizes.py", OBSERVER))
    async with connect() as bus:

        async def result(size, tool="read"):
            event = tool_call(tool) | {"result": "x " * (size // 2)}
            return await bus.emit("after_tool_call", event, {"agentId": "bulk"})

        first = await bus.emit("before_tool_call", tool_call("drop", name="orders"), {"agentId": "other"})
        huge = [await result(1_800_000) for _ in range(4)]
        large = await bus.emit("before_tool_call", tool_call("drop", name="x " * 400_000), {"agentId": "other"})
        medium = [await result(20_000) for _ in range(300)]
        last = await result(20_000, "last")
    await eventually(lambda: "observed 20000" in observer.output)

    async with open_link(locate("operator")) as link:

        async def find(**query):
            return (await link.call(READ_LOG, query, 30))["records"]

        small, brief = await find(agent="other", outcome="block")
        assert (small["id"], small["event"], small.get("cut")) == (first.id, tool_call("drop", name="orders"), None)
        assert (brief["id"], brief["reason"], brief["cut"]) == (large.id, large.reason, ["event"])
        assert brief["event"] == tool_call("drop", name="[cut: 800,000 characters]")
        assert brief["steps"][0]["status"] == "block"
        for verdict in (huge[1], medium[0]):
            assert [record["cut"] for record in await find(id=verdict.id, tool="read")] == [["event"]]
        [newest] = await find(id=last.id)
        assert (len(newest["event"]["result"]), newest.get("cut")) == (20_000, None)
