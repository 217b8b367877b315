"""Sending a request again while a service is frozen, or it or the store restarts."""

import asyncio
from collections.abc import Awaitable, Callable
from itertools import count
from time import monotonic
from typing import TypeVar

from bus_middleware.errors import UnavailableError

Reply = TypeVar("Reply")

SILENCE_S = 0.25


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


async def first_reply(request: Callable[[], Awaitable[Reply]], usual_s: float = 0) -> Reply:
    """Repeats a request that meets silence, and takes whichever ends first. Only for one that is safe to repeat.

    A frozen service keeps its share of the requests for some seconds, while another could answer them.
    """
    attempts, pause_s = [asyncio.ensure_future(request())], SILENCE_S
    try:
        done, _ = await asyncio.wait(attempts, timeout=usual_s + pause_s)
        while not done:
            attempts.append(asyncio.ensure_future(request()))
            pause_s *= 1.4
            done, _ = await asyncio.wait(attempts, timeout=usual_s + pause_s, return_when=asyncio.FIRST_COMPLETED)
        return min(done, key=lambda attempt: attempt.exception() is not None).result()
    finally:
        for attempt in attempts:
            attempt.cancel()
