"""What a slow shadow handler costs the calls that it watches."""

import asyncio
import time
from collections import Counter
from statistics import median

from benchmarks.stage import stage
from benchmarks.timing import compare, emitter, show, target, workload

TOOLS = {"one": "no shadow handler", "beside": "one in the guard's plugin", "apart": "one in a plugin of its own"}
CALLS, PAUSE_S, ROUNDS = 100, 0.005, 5


async def shadows():
    """One guard, with and without a shadow handler that takes 200 ms."""
    async with stage("one", "beside", "alone", "apart") as (machine, bus):
        decide, latencies = emitter(bus), {tool: [] for tool in TOOLS}
        for _ in range(ROUNDS):
            for tool, found in latencies.items():
                for event, _ in workload(tool, CALLS):
                    before = time.perf_counter()
                    await decide(event)
                    found.append((time.perf_counter() - before) * 1000)
                    await asyncio.sleep(PAUSE_S)
                await asyncio.sleep(0.3)
        print(f"  with {PAUSE_S * 1000:g} ms between calls")
        for tool, name in TOOLS.items():
            print(f"  {name:<44}{median(latencies[tool]):>10.3f} ms")
        without, *others = map(median, latencies.values())
        target("the median with a shadow handler over that without", max(others) / without, at_most=1.25)
        await asyncio.sleep(1)
        records = await asyncio.to_thread(machine.json, "log", "--limit", 3 * CALLS * ROUNDS)
        steps = Counter(step["status"] for record in records for step in record["steps"] if step["handler"] == "shadow")
        target(
            "shadow answers that the log lacks", 2 * CALLS * ROUNDS - steps["pass"] - steps["log"], at_most=0, unit=""
        )

        print("  with no pause, which is more than the shadow handler can take")
        show(await compare({name: (decide, workload(tool)) for tool, name in TOOLS.items()}, rounds=3))
