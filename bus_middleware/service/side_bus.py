"""A second coordinator, in a thread with its own loop and connection, for large events.

Checking one and folding its rewrites takes seconds, for which every other host of the service would otherwise wait.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from contextvars import Context
from threading import Thread
from typing import TypeVar

from bus_middleware.coordinator.bus import Bus, open_bus
from bus_middleware.coordinator.emission import Emission
from bus_middleware.coordinator.recorder import Entry, Recorder
from bus_middleware.errors import UnavailableError
from bus_middleware.protocol.codec import IN_PIECES
from bus_middleware.transport.address import Address
from bus_middleware.transport.connection import open_link
from bus_middleware.transport.link import Link

Result = TypeVar("Result")


class _HandingOver(Recorder):
    """Gives its entries to the service's own recorder, so that a host's large and small records stay in order."""

    def __init__(self, link: Link, main: Recorder, main_loop: asyncio.AbstractEventLoop) -> None:
        super().__init__(link)
        self._main, self._main_loop = main, main_loop

    def enqueue(self, emission: Emission, entry: Entry, size: int) -> None:
        self._main_loop.call_soon_threadsafe(self._main.enqueue, emission, entry, size, context=Context())

    def is_behind(self) -> bool:
        return self._main.is_behind()


class SideBus:
    """It costs nothing until it is first opened."""

    def __init__(self, address: Address, recorder: Recorder) -> None:
        self._address, self._recorder, self._main_loop = address, recorder, asyncio.get_running_loop()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._opening, self._opened = asyncio.Lock(), AsyncExitStack()
        self._bus: Bus | None = None

    async def open(self) -> bool:
        """Whether it can be used: it cannot begin while NATS is away."""
        if not self._bus:
            with suppress(UnavailableError):
                await self._in_thread(self._open())
        return self._bus is not None

    async def run(self, work: Callable[[Bus], Awaitable[Result]]) -> Result:
        """Cancelling this cancels `work`."""
        assert self._bus
        return await self._in_thread(work(self._bus))

    async def close(self) -> None:
        if self._loop:
            await self._in_thread(self._opened.aclose())
            self._loop.call_soon_threadsafe(self._loop.stop)

    async def _open(self) -> None:
        async with self._opening:
            if not self._bus:
                link = await self._opened.enter_async_context(open_link(self._address))
                recorder = _HandingOver(link, self._recorder, self._main_loop)
                self._bus = await self._opened.enter_async_context(open_bus(link, recorder))

    def _in_thread(self, work: Awaitable[Result]) -> Awaitable[Result]:
        async def in_pieces() -> Result:
            IN_PIECES.set(True)
            return await work

        if not self._loop:
            self._loop = asyncio.new_event_loop()
            Thread(target=self._loop.run_forever, name="busmw-large-events", daemon=True).start()
        return asyncio.wrap_future(asyncio.run_coroutine_threadsafe(in_pieces(), self._loop))
