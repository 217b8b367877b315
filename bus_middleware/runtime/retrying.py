"""Sending a request again while the service or the store restarts."""

import asyncio
from collections.abc import Awaitable, Callable
from itertools import count
from time import monotonic
from typing import TypeVar

from bus_middleware.errors import UnavailableError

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
