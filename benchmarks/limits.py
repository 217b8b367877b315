"""What a `limit` costs, which is one write to the store for each call."""

from itertools import cycle

from benchmarks.stage import stage
from benchmarks.timing import CTX, compare, emitter, show, target, workload

POLICY = """
validators:
  by-session: {use: limit, tools: [five_session], with: {calls: 10000, per: 1h}}
  by-agent: {use: limit, tools: [five_agent], with: {calls: 10000, per: 1h, by: [agent]}}
  no-write: {use: limit, tools: [five_zero], with: {sum: "0", most: 1, per: 1h}}
"""


async def limits():
    """Five checks, with and without a limit that has 1,000 keys."""
    contexts = [CTX | {"agentId": f"agent{number}", "sessionKey": f"session{number}"} for number in range(1000)]
    async with stage("five", policy=POLICY) as (_, bus):
        decide = emitter(bus, cycle(contexts))
        limited = {"five_session": "a limit by session", "five_agent": "a limit by agent"}
        names = {"five": "no limit", "five_zero": "a limit with nothing to count"} | limited
        timings = await compare({name: (decide, workload(tool)) for tool, name in names.items()}, seconds=0.5)
    show(timings)
    for name in limited.values():
        ratio = timings[name].rate / timings["no limit"].rate
        target(f"throughput with {name}, over that with none", ratio, at_least=0.33)
