"""More replicas, and more load than they can take."""

import asyncio
import time

from benchmarks.stage import resident_mb, stage, start
from benchmarks.timing import CTX, drive, emitter, target, workload


async def replicas():
    """A 20 ms handler with a cap of 8, with 32 callers for each replica."""
    async with stage() as (machine, bus):
        rates = {}
        for count in (1, 2, 4, 8):
            await start(machine, *["capped"] * (count - count // 2))
            _, rates[count] = await drive(emitter(bus), workload("capped"), 5, at_once=32 * count)
            print(f"  {count} replicas: {rates[count]:,.0f} a second")
        target(
            "the worst share of linear",
            min(rate / count / rates[1] for count, rate in rates.items()) * 100,
            at_least=90,
            unit="%",
        )


async def overload():
    """One such replica, with a budget of 1 s, offered ten times its capacity."""
    async with stage() as (machine, bus):
        [worker], events = await start(machine, "capped"), [pair for pair in workload("capped") if pair[1]]
        _, peak = await drive(emitter(bus), events, 2, at_once=32)
        calls, memory, begin = [], [], time.monotonic()
        while (spent := time.monotonic() - begin) < 10:
            while len(calls) < spent * peak * 10:
                calls.append(
                    asyncio.create_task(bus.emit("before_tool_call", events[len(calls) % len(events)][0], CTX))
                )
            memory.append(resident_mb(worker.pid))
            await asyncio.sleep(0.005)
        useful = sum(map(bool, await asyncio.gather(*calls))) / (time.monotonic() - begin)
        target("useful throughput against its peak", useful / peak * 100, at_least=80, unit="%")
        target("the worker's growth after the first 2 s", memory[-1] - memory[len(memory) // 5], at_most=2, unit=" MB")
