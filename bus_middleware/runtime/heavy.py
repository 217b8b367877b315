"""Work whose time grows with its input. Done on the event loop, a large one would stop heartbeats and other calls."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

from bus_middleware.protocol.codec import IN_PIECES

Result = TypeVar("Result")

MAX_INLINE_BYTES = 1024 * 1024
_MAX_MODEST_BYTES = 8 * MAX_INLINE_BYTES
_for_the_largest = ThreadPoolExecutor(2, "busmw-large")
"""Work that takes seconds queues here, and leaves the loop's own threads to the rest."""


async def off_loop_if_large(size: int, work: Callable[[], Result]) -> Result:
    if size <= MAX_INLINE_BYTES:
        return work()
    context = copy_context()
    context.run(IN_PIECES.set, True)
    threads = _for_the_largest if size > _MAX_MODEST_BYTES else None
    return await asyncio.get_running_loop().run_in_executor(threads, context.run, work)
