"""The same five checks in each SDK."""

import asyncio
from contextlib import AsyncExitStack

from benchmarks.stage import ROOT, stage
from benchmarks.timing import compare, emitter, show, target, workload
from tests.support import BUSMW

WORKERS = {
    "Python": [BUSMW, "worker", ROOT / "workers/python/bench.py"],
    "Node": ["node", ROOT / "workers/node/dist/cli.js", ROOT / "workers/node/examples/bench.mjs"],
    "Go": [ROOT / ".tools/go/bin/bench"],
}


async def sdks():
    """Five checks in a worker in each language, each on a bus of its own."""
    async with AsyncExitStack() as stack:
        contenders = {}
        for language, command in WORKERS.items():
            machine, bus = await stack.enter_async_context(stage())
            await asyncio.to_thread(machine.spawn(*command).ready)
            contenders[language] = emitter(bus), workload()
        timings = await compare(contenders)
    show(timings)
    python = timings.pop("Python")
    for language, timing in timings.items():
        target(f"{language}'s median over Python's", timing.p50 / python.p50, at_most=1)
        target(f"{language}'s throughput over Python's", timing.rate / python.rate, at_least=1)
