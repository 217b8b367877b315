"""What must last, through kill -9 of each part."""

import asyncio
import json
import sys

import pytest

from bus_middleware import connect
from bus_middleware.errors import UnavailableError
from tests.stateful import plugins
from tests.stateful.support import first_pending, note, operator_link, pay, told, turn
from tests.support import eventually, tool_call

pytestmark = pytest.mark.restarts

HOST = """
import asyncio, json, sys
from bus_middleware import connect

async def main():
    async with connect() as bus:
        await asyncio.gather(*(bus.emit("before_tool_call", *call) for call in json.loads(sys.argv[1])))

asyncio.run(main())
"""


@pytest.fixture
def parts(machine):
    machine.write("busmw.yaml", "plugins: {entries: {notes: {hooks: {allowConversationAccess: true}}}}")
    nats, service = machine.nats(), machine.serve("busmw.yaml")
    policy, worker = [machine.start("worker", target) for target in ("busmw.yaml", plugins.__file__)]
    policy.ready()
    return nats, service, worker.ready()


async def answered(request):
    async def attempt():
        try:
            return await request()
        except UnavailableError:
            return None

    return await eventually(attempt)


async def test_approvals_and_state_outlast_every_process(machine, parts, ctx, tmp_path):
    async with connect() as bus, operator_link() as operator:
        await bus.report_approval(await pay(bus, ctx, "ask", to="granted"), "allow-always")
        await note(bus, ctx, "set", value=7)
        await note(bus, ctx, "inject", text="kept")
        brief = ctx | {"agentId": "brief"}
        calls = [
            [tool_call("pay", tell=str(tmp_path / "decided")), ctx],
            [tool_call("pay", tell=str(tmp_path / "expired"), terms={"timeoutMs": 2000}), brief],
        ]
        host = machine.spawn(sys.executable, "-c", HOST, json.dumps(calls))
        approval = await first_pending(operator, ctx)
        await first_pending(operator, brief)
    for process in (host, *reversed(parts)):
        process.kill()

    machine.nats(port=machine.nats_port)
    service = machine.serve("busmw.yaml")
    async with operator_link() as operator:
        assert await first_pending(operator, ctx) == approval
        await operator("resolve", id=approval["id"], decision="deny")
    service.kill()  # with the asker still to be told
    machine.serve("busmw.yaml")
    machine.worker(plugins.__file__)
    assert await told(tmp_path / "decided") == ["deny"]
    assert await told(tmp_path / "expired") == ["timeout"]
    async with connect() as bus:
        assert await pay(bus, ctx, "ask", to="granted")
        assert await note(bus, ctx, "get") == 7
        assert [await turn(bus, ctx), await turn(bus, ctx)] == [{"prependContext": "kept"}, {}]


async def test_a_waiting_host_outlasts_nats_and_its_service(machine, parts, ctx, tmp_path):
    nats, service, _ = parts
    machine.serve("busmw.yaml")
    async with connect() as bus, operator_link() as operator:
        waiting = asyncio.ensure_future(pay(bus, ctx, tell=str(tmp_path / "told")))
        approval = await first_pending(operator, ctx)
        service.kill()
        nats.kill()
        await asyncio.to_thread(machine.nats, port=machine.nats_port)
        await answered(lambda: operator("approvals"))
        await operator("resolve", id=approval["id"], decision="allow-once")
        assert await waiting
    assert await told(tmp_path / "told") == ["allow-once"]


async def test_an_outage_allows_nothing_and_loses_no_reset(machine, parts, ctx):
    lenient = {"timeoutMs": 1000, "timeoutBehavior": "allow"}
    async with connect() as bus:
        await note(bus, ctx, "set", value=7)
        first, second = [await pay(bus, ctx, "ask", terms=lenient) for _ in range(2)]
        parts[1].kill()
        refused = await asyncio.gather(
            bus.wait_for_approval(first), *(pay(bus, ctx, mode, terms=lenient) for mode in ("wait", "ask", "nobody"))
        )
        finalized = await bus.emit("before_agent_finalize", {}, ctx)
        assert (finalized.result, len(finalized.warnings)) == ({"action": "continue"}, 1)
        reset = await bus.emit("before_reset", {}, ctx)
        assert (await bus.emit("before_tool_call", tool_call("ls"), ctx)).id.endswith(f"-after-{reset.id}")

        await asyncio.to_thread(machine.serve, "busmw.yaml")
        for verdict in [*refused, await bus.wait_for_approval(second)]:
            assert verdict.outcome == "block"
            assert verdict.reason.startswith("Approval outage")
        assert await note(bus, ctx, "get") == 0
