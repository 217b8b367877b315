"""Sending a request again while a service is frozen, or it or the store restarts."""

import asyncio
from collections.abc import Awaitable, Callable
from itertools import count
from time import monotonic
from typing import TypeVar

from bus_middleware.errors import UnavailableError

Reply = TypeVar("Reply")

SILENCE_S = 0.25
ELECTION_S = 10
"""A cluster replaces a lost leader in 4 to 9 s."""
_REPEAT_S = 0.4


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


async def first_reply(request: Callable[[], Awaitable[Reply]], usual_s: float = 0, patience_s: float = 1) -> Reply:
    """Repeats a request that meets silence, and takes the first reply. Only for one that is safe to repeat.

    A service that is frozen, or behind a cut route, keeps its share of the requests, while another could answer them.
    nats-server 2.9.10 never gives up a peer to which it is sending, so that can go on for minutes.
    While any attempt waits, the others' outages are passed over, for ELECTION_S. After that it is as `retry`.
    """
    end = monotonic() + ELECTION_S

    async def race() -> Reply:
        attempts = {asyncio.ensure_future(request())}
        due = monotonic() + usual_s + SILENCE_S
        try:
            while True:
                left_s = due - monotonic()
                done, attempts = await asyncio.wait(attempts, timeout=left_s, return_when=asyncio.FIRST_COMPLETED)
                if not done:
                    attempts.add(asyncio.ensure_future(request()))
                    due = monotonic() + usual_s + _REPEAT_S
                    continue
                try:
                    return min(done, key=lambda attempt: attempt.exception() is not None).result()
                except UnavailableError:
                    if not attempts or monotonic() > end:
                        raise
        finally:
            for attempt in attempts:
                attempt.cancel()

    return await retry(race, patience_s)
