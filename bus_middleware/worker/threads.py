"""The threads of one plain `def` handler, so that one which hangs starves no other.

Threads that compute share one interpreter with the event loop. With many of them the loop cannot
say "still working", and their calls are sent to other replicas too. So few run at first, and more
only while the loop is on time.
"""

import asyncio
import contextvars
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

MAX_THREADS = 32
MIN_THREADS = 2
_TICK_S = 0.002
_LATE_S = 0.004
"""Less than the 5 ms for which a thread that computes keeps the interpreter."""
_STUCK_S = 0.25
"""With no call started for this long, one more starts, so that a long one holds up no short one."""


class Threads:
    """Work waits here and not in the executor's queue, which would keep it even after it is cancelled."""

    def __init__(self) -> None:
        self.pool = ThreadPoolExecutor(MAX_THREADS, "busmw-handler")
        self._loop = asyncio.get_running_loop()
        self._waiting: deque[asyncio.Future[None]] = deque()
        self._running, self._limit, self._started_at = 0, MIN_THREADS, 0.0
        self._timer: asyncio.TimerHandle | None = None

    async def run(self, function: Callable[..., Any], *arguments: object) -> Any:
        def call() -> Any:
            try:
                return function(*arguments)
            except StopIteration as error:  # no future can hold one
                raise RuntimeError("StopIteration") from error

        def release(_: object) -> None:
            with suppress(RuntimeError):  # the loop has closed
                self._loop.call_soon_threadsafe(self._release)

        turn = self._loop.create_future()
        self._waiting.append(turn)
        self._start_waiting()
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self._release()
            raise
        running = self.pool.submit(contextvars.copy_context().run, call)
        running.add_done_callback(release)
        return await asyncio.wrap_future(running)

    def _release(self) -> None:
        self._running -= 1
        if not self._running and not self._waiting:
            self._limit = MIN_THREADS
        self._start_waiting()

    def _start_waiting(self) -> None:
        while self._waiting and (self._running < self._limit or self._waiting[0].done()):
            if not (turn := self._waiting.popleft()).done():
                self._running, self._started_at = self._running + 1, self._loop.time()
                turn.set_result(None)
        if self._waiting and self._running < MAX_THREADS and self._timer is None:
            self._timer = self._loop.call_later(_TICK_S, self._adjust, self._loop.time() + _TICK_S)

    def _adjust(self, due: float) -> None:
        now, self._timer = self._loop.time(), None
        if now - due < _LATE_S:
            self._limit = min(2 * self._limit, MAX_THREADS)
        elif now - self._started_at > _STUCK_S:
            self._limit = self._running + 1
        else:
            self._limit = max(self._limit // 2, MIN_THREADS)
        self._start_waiting()
