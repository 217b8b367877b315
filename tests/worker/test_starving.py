"""Nothing that a worker does for one call gets another refused, or run twice."""

import asyncio
import threading

from bus_middleware import Plugin, connect
from bus_middleware.testing import local_bus
from bus_middleware.worker.threads import MAX_THREADS
from tests.support import eventually, tool_call

COMPUTING = """
    import time
    from bus_middleware import Plugin
    plugin = Plugin("scanner")

    @plugin.on("before_tool_call")
    def scan(event, ctx):
        with open("runs", "a") as runs:
            print(ctx.event_id, file=runs)
        end = time.thread_time() + 0.04
        while time.thread_time() < end:
            pass
"""


async def test_observers_that_hang_take_no_place_of_a_guard():
    plugin, hanging = Plugin("both", concurrency=2), []
    plugin.on("before_tool_call", name="guard", timeout_ms=2000)(lambda event, ctx: None)

    @plugin.on("after_tool_call")
    async def hang(event, ctx):
        hanging.append(ctx.event_id)
        await asyncio.Future()

    async with local_bus(plugin) as bus:
        observed = [asyncio.create_task(bus.emit("after_tool_call", tool_call())) for _ in range(4)]
        await eventually(lambda: len(hanging) == 2)
        assert (await bus.emit("before_tool_call", tool_call())).allowed
        for task in observed:
            task.cancel()


async def test_a_burst_on_a_handler_that_computes_is_not_run_on_every_replica(machine):
    machine.up()
    for _ in range(2):
        machine.worker(machine.write("scanner.py", COMPUTING))
    async with connect() as bus:
        assert all(await asyncio.gather(*(bus.emit("before_tool_call", tool_call(n=n)) for n in range(60))))
    assert len((machine.folder / "runs").read_text().split()) < 80


async def test_handlers_that_wait_get_every_thread():
    plugin, together = Plugin("waiting"), threading.Barrier(MAX_THREADS, timeout=12)

    @plugin.on("before_tool_call")
    def meet(event, ctx):
        together.wait()

    async with local_bus(plugin) as bus:
        assert all(await asyncio.gather(*(bus.emit("before_tool_call", tool_call()) for _ in range(MAX_THREADS))))
