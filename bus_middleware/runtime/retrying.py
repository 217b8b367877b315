"""Riding out a service or a store that is restarting, or that died with our request in its hands."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from itertools import count
from time import monotonic
from typing import TypeVar

from bus_middleware.errors import UnavailableError

log = logging.getLogger(__name__)
Reply = TypeVar("Reply")


async def retry(request: Callable[[], Awaitable[Reply]], patience_s: float = 1) -> Reply:
    """Tries for `patience_s`, and at least twice. Only for a request that is safe to repeat."""
    end, attempts = monotonic() + patience_s, count(1)
    while True:
        try:
            return await request()
        except UnavailableError:
            if next(attempts) > 1 and monotonic() > end:
                raise
            await asyncio.sleep(0.1)


async def repeat(chore: Callable[[], Awaitable[object]], pause_s: float) -> None:
    """Does it again and again, whatever it raises. An outage is expected; any other fault is logged when it starts."""
    last_fault = None
    while True:
        try:
            await chore()
            last_fault = None
        except UnavailableError:
            pass
        except Exception as error:
            if type(error) is not last_fault:
                log.exception("a background task failed, and will be tried again")
            last_fault = type(error)
        await asyncio.sleep(pause_s)
