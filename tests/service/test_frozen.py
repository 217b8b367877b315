import asyncio
import signal

from bus_middleware import connect
from tests.support import tool_call

POLICY = """
validators:
  mail: {use: limit, tools: [mail], with: {calls: 12, per: 1h, by: []}}
  tested: {use: sequence, with: {first: run_tests, then: [publish], wait: 12s}}
  deploys: {use: approval, tools: [deploy]}
"""


async def test_with_one_service_of_two_frozen_calls_that_need_the_store_go_on_and_count_once(machine):
    machine.nats()
    machine.write("busmw.yaml", POLICY)
    _, frozen = machine.serve("busmw.yaml"), machine.serve("busmw.yaml")
    machine.worker("busmw.yaml")
    async with connect() as bus:

        async def outcomes(tool):
            calls = (
                bus.emit("before_tool_call", tool_call(tool), {"sessionKey": f"s{n}"}, approval="ask")
                for n in range(12)
            )
            return {verdict.outcome for verdict in await asyncio.gather(*calls)}

        frozen.signal(signal.SIGSTOP)
        assert await asyncio.gather(*map(outcomes, ["mail", "run_tests", "deploy"])) == [{"allow"}, {"allow"}, {"ask"}]
        for n in range(12):
            await bus.emit("after_tool_call", tool_call("run_tests"), {"sessionKey": f"s{n}"})
        publishing = (bus.emit("before_tool_call", tool_call("publish"), {"sessionKey": f"s{n}"}) for n in range(12))
        assert {verdict.reason for verdict in await asyncio.gather(*publishing)} == {None}
        frozen.signal(signal.SIGCONT)
        assert await outcomes("mail") == {"block"}
