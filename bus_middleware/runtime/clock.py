"""The time, and a clock that a test can replace."""

import asyncio
import time
from collections.abc import Callable
from typing import NamedTuple, Protocol


class Timer(Protocol):
    def cancel(self) -> None: ...


class Clock(NamedTuple):
    now: Callable[[], float]
    """Monotonic, in seconds."""
    call_soon: Callable[[Callable[[], None]], object]
    call_later: Callable[[float, Callable[[], None]], Timer]


def loop_clock() -> Clock:
    loop = asyncio.get_running_loop()
    return Clock(time.monotonic, loop.call_soon, loop.call_later)


def clock_ms() -> int:
    """Since 1970."""
    return int(time.time() * 1000)
