"""How long commands take, and what an idle worker costs."""

import asyncio
import json
import time
from statistics import median

from benchmarks.stage import cpu_seconds, resident_mb, stage, start
from benchmarks.timing import target


def timed(run, times=7):
    def once():
        before = time.perf_counter()
        run()
        return (time.perf_counter() - before) * 1000

    return median(once() for _ in range(times))


async def commands():
    """With the starter policy."""
    async with stage() as (machine, _):
        [worker] = await start(machine, "five")
        before = cpu_seconds(worker.pid)
        await asyncio.sleep(5)
        target("an idle worker's memory", resident_mb(worker.pid), at_most=60, unit=" MB")
        target("an idle worker's CPU", (cpu_seconds(worker.pid) - before) / 5 * 100, at_most=1, unit="%")
        machine.processes[0].stop()
        machine.run("init").check_returncode()
        starts = []
        for _ in range(3):
            machine.processes[-1].stop()
            starts.append(timed(machine.up, times=1))
        target("busmw up", median(starts), at_most=1500, unit=" ms")
        line = json.dumps({"hook": "before_tool_call", "event": {"toolName": "exec", "params": {"command": "ls"}}})
        limits = {
            "--help": 150,
            "check": 400,
            "check -c busmw.yaml": 400,
            "status": 400,
            "log": 1000,
            "approvals list": 400,
        }
        for command, limit in limits.items():
            ms = timed(lambda command=command: machine.run(*command.split(), input=line).check_returncode())
            target(f"busmw {command}", ms, at_most=limit, unit=" ms")
