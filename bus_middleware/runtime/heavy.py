"""Work whose time grows with its input. Done on the event loop, a large one would stop heartbeats and other calls."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from bus_middleware.protocol.codec import IN_PIECES

Result = TypeVar("Result")

MAX_INLINE_BYTES = 1024 * 1024


async def off_loop_if_large(size: int, work: Callable[[], Result]) -> Result:
    if size <= MAX_INLINE_BYTES:
        return work()

    def in_pieces() -> Result:
        IN_PIECES.set(True)  # in the thread's copy of the context
        return work()

    return await asyncio.to_thread(in_pieces)
