"""Background loops. Each goes on whatever its step raises."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import NamedTuple

from bus_middleware.errors import UnavailableError

log = logging.getLogger(__name__)

STOP_S = 2


class Loop(NamedTuple):
    step: Callable[[], Awaitable[object]]
    pause_s: float
    """After each step."""


@asynccontextmanager
async def running(*loops: Loop) -> AsyncIterator[None]:
    """Runs the loops until the block ends."""
    tasks = [asyncio.create_task(repeat(*loop)) for loop in loops]
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        if tasks:
            await asyncio.wait(tasks, timeout=STOP_S)


async def repeat(step: Callable[[], Awaitable[object]], pause_s: float) -> None:
    """An outage is expected. Any other fault is logged when it starts."""
    last_fault = None
    while True:
        try:
            await step()
            last_fault = None
        except UnavailableError:
            pass
        except Exception as error:
            if type(error) is not last_fault:
                log.exception("a background task failed, and will be tried again")
            last_fault = type(error)
        await asyncio.sleep(pause_s)
