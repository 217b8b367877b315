"""What the OpenClaw plugin adds to a hook, at 1 KB and 1 MB. It runs under a bare `api`, so it needs only Node."""

import asyncio
import json
import subprocess
import sys
from pathlib import Path
from statistics import median
from time import perf_counter

import uvloop

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks.stage import stage
from benchmarks.timing import target
from bus_middleware.hosts.setup.openclaw import SOURCE

PLUGIN = """
from bus_middleware import Plugin
plugin = Plugin("bench")

@plugin.on("before_tool_call")
@plugin.on("tool_result_persist")
async def look(event, ctx):
    pass
"""
SIZES = {"1 KB": (1024, 50), "1 MB": (1024 * 1024, 2)}
"""Bytes, and calls in a turn."""
ROUNDS = 12
WARM_UP = 1000
"""Node compiles a path only after many calls."""


def through_plugin(node, hook, size, count):
    print(hook, size, count, file=node.stdin, flush=True)
    return json.loads(node.stdout.readline())


async def embedded(bus, hook, size, count):
    body = {"text": "x" * size}
    event = {"toolName": "say", "params": body} if hook == "before_tool_call" else {"message": body}
    times = []
    for _ in range(count):
        started = perf_counter()
        verdict = await bus.emit(hook, event)
        times.append((perf_counter() - started) * 1000)
        assert verdict.allowed and verdict.steps, verdict.reason
    return times


async def main():
    async with stage(files={"plugin.py": PLUGIN}) as (machine, bus):
        await asyncio.to_thread(machine.worker, "plugin.py")
        command = ["node", Path(__file__).with_suffix(".mjs"), SOURCE / "index.js"]
        with subprocess.Popen(
            command, env=machine.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as node:
            print(f"{'OpenClaw plugin':<22}{'size':<6}{'adds ms':>9}{'p50 ms':>9}  over")
            adds = {}
            for label, (size, count) in SIZES.items():
                for hook in ("before_tool_call", "tool_result_persist"):
                    await asyncio.to_thread(through_plugin, node, hook, 1024, WARM_UP if size == 1024 else 1)
                    ours, baseline = [], []
                    for _ in range(ROUNDS):  # they take turns, so that noise falls on both
                        ours += await asyncio.to_thread(through_plugin, node, hook, size, count)
                        baseline += await embedded(bus, hook, size, count)
                    adds[hook, label] = added = median(ours) - median(baseline)
                    print(f"{hook:<22}{label:<6}{added:>9.2f}{median(ours):>9.2f}  embedded emit", flush=True)
    target("a tool call of 1 KB through the plugin adds", adds["before_tool_call", "1 KB"], at_most=1, unit=" ms")


if __name__ == "__main__":
    uvloop.run(main())
