"""Nothing that a worker does for one call gets another refused, or run twice."""

import asyncio
import statistics
import threading
import time

from bus_middleware import Plugin
from bus_middleware.runtime.heavy import MAX_INLINE_BYTES, off_loop_if_large
from bus_middleware.testing import local_bus
from bus_middleware.worker.threads import MAX_THREADS
from tests.support import eventually, tool_call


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


async def test_handlers_that_compute_get_few_threads_so_that_the_worker_can_say_it_is_alive():
    plugin, running, together = Plugin("scanner"), set(), []

    @plugin.on("before_tool_call")
    def scan(event, ctx):
        running.add(ctx.event_id)
        together.append(len(running))
        end = time.thread_time() + 0.03
        while time.thread_time() < end:
            pass
        running.remove(ctx.event_id)

    async with local_bus(plugin) as bus:
        assert all(await asyncio.gather(*(bus.emit("before_tool_call", tool_call()) for _ in range(MAX_THREADS))))
    assert statistics.median(together) <= MAX_THREADS / 4


async def test_handlers_that_wait_get_every_thread():
    plugin, together = Plugin("waiting"), threading.Barrier(MAX_THREADS, timeout=12)

    @plugin.on("before_tool_call")
    def meet(event, ctx):
        together.wait()

    async with local_bus(plugin) as bus:
        assert all(await asyncio.gather(*(bus.emit("before_tool_call", tool_call()) for _ in range(MAX_THREADS))))


async def test_large_work_leaves_the_loop_free_and_small_work_stays_on_it():
    here = threading.current_thread()
    assert await off_loop_if_large(MAX_INLINE_BYTES, threading.current_thread) is here
    assert await off_loop_if_large(MAX_INLINE_BYTES + 1, threading.current_thread) is not here
