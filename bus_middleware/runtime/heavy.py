"""Work whose time grows with its input. Done on the event loop, a large one would stop heartbeats and other calls."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

Result = TypeVar("Result")

MAX_INLINE_BYTES = 1024 * 1024


async def off_loop_if_large(size: int, work: Callable[[], Result]) -> Result:
    return await asyncio.to_thread(work) if size > MAX_INLINE_BYTES else work()
