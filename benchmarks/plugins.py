"""The plugins that are timed. Each answers to the tool of its own name."""

import asyncio

from benchmarks.timing import is_stale
from bus_middleware import Plugin


async def year(event, ctx):
    if is_stale(event.params["fields"]["date"]):
        return {"block": True, "blockReason": "the date is more than a year off"}
    return None


def after(seconds):
    async def slow(event, ctx):
        await asyncio.sleep(seconds)
        return await year(event, ctx)

    return slow


def plugin(name, priorities, function=year, tool=None, timeout_ms=None, **options):
    made = Plugin(name, **options)
    for index, priority in enumerate(priorities):
        made.on("before_tool_call", name=f"h{index}", priority=priority, tools=[tool or name], timeout_ms=timeout_ms)(
            function
        )
    return made


one = plugin("one", [0])
five = plugin("five", [0] * 5, tool="five*")
tiers = plugin("tiers", range(5))
capped = plugin("capped", [0], after(0.02), concurrency=8, timeout_ms=1000)
slow0, slow1, slow2, slow3, slow4 = (plugin(f"slow{n}", [0], after(0.01), tool="slow") for n in range(5))
beside = plugin("beside", [0])
beside.on("before_tool_call", name="shadow", tools=["beside"], on_error="log")(after(0.2))
alone = plugin("alone", [0], tool="apart")
apart = Plugin("apart")
apart.on("before_tool_call", name="shadow", tools=["apart"], on_error="log")(after(0.2))
crowd = Plugin("crowd")
for number in range(995):
    crowd.on("before_tool_call", name=f"h{number}", priority=number % 10, tools=[f"other_{number}_*"])(year)
