"""The bus for programs with no event loop: the async client, on a thread of its own."""

import asyncio
import atexit
import multiprocessing.util
import os
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from contextlib import AsyncExitStack, suppress
from datetime import datetime
from typing import Any, Self, TypeVar

import uvloop

from bus_middleware.coordinator.bus import Bus, connect
from bus_middleware.errors import UnavailableError
from bus_middleware.hooks.model import Json
from bus_middleware.hooks.results import Resolution
from bus_middleware.hooks.verdict import Verdict
from bus_middleware.protocol.wire import ApprovalMode

Result = TypeVar("Result")

CLOSE_S = 10
_inherited: list[object] = []
"""A parent's loops. Collecting one in a forked child would unregister the parent's own sockets."""


class LoopThread:
    """An event loop that any thread may give work to. `finish` runs on it last, at the process's exit if not before."""

    def __init__(self, finish: Callable[[], Awaitable[object]]) -> None:
        self._finish = finish
        self._pid = os.getpid()
        self._closed = False
        self._lock = threading.Lock()
        self._loop = uvloop.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="busmw", daemon=True)
        self._thread.start()
        atexit.register(self.close)
        # A child of `multiprocessing` exits without running `atexit`.
        self._finalizer = multiprocessing.util.Finalize(None, self.close, exitpriority=0)

    @property
    def inherited(self) -> bool:
        """Whether this is a forked child's copy, which has no thread."""
        return self._pid != os.getpid()

    def submit(self, work: Coroutine[Any, Any, Result]) -> Future[Result]:
        with self._lock:
            if self._closed:
                work.close()
                raise UnavailableError("this connection to the bus is closed")
            return asyncio.run_coroutine_threadsafe(work, self._loop)

    def run(self, work: Coroutine[Any, Any, Result]) -> Result:
        future = self.submit(work)
        try:
            return future.result()
        finally:
            future.cancel()  # Ctrl-C cancels the handlers too

    def close(self) -> None:
        if self.inherited:
            _inherited.append(self)
            return
        with self._lock:
            if self._closed:
                return
            self._closed = True
        atexit.unregister(self.close)
        self._finalizer.cancel()
        try:
            asyncio.run_coroutine_threadsafe(self._wind_down(), self._loop).result()
        finally:
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    async def _wind_down(self) -> None:
        try:
            await asyncio.sleep(0)  # work that was submitted last takes its first step
            with suppress(TimeoutError):  # the recorder says what is left
                await asyncio.wait_for(self._finish(), CLOSE_S)
        finally:
            others = asyncio.all_tasks() - {asyncio.current_task()}
            for task in others:
                task.cancel()
            await asyncio.gather(*others, return_exceptions=True)


class BlockingBus:
    """`Bus`, without `await`. Threads may share one, and a forked child connects again by itself."""

    def __init__(self, url: str | None = None) -> None:
        self._url = url
        self._connection = self._open()

    def emit(
        self,
        hook: str,
        event: Json,
        ctx: Json | None = None,
        *,
        deadline_ms: float | None = None,
        approval: ApprovalMode = "wait",
        now: datetime | None = None,
    ) -> Verdict:
        """See `Bus.emit`."""
        return self._run(lambda bus: bus.emit(hook, event, ctx, deadline_ms=deadline_ms, approval=approval, now=now))

    def wait_for_approval(self, verdict: Verdict) -> Verdict:
        """See `Bus.wait_for_approval`."""
        return self._run(lambda bus: bus.wait_for_approval(verdict))

    def report_approval(
        self, verdict: Verdict, decision: Resolution, *, by: str | None = None, claim: str | None = None
    ) -> Verdict:
        """See `Bus.report_approval`."""
        return self._run(lambda bus: bus.report_approval(verdict, decision, by=by, claim=claim))

    def close(self) -> None:
        """Sends the last records. Exiting does it too."""
        self._connection[0].close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _run(self, work: Callable[[Bus], Coroutine[Any, Any, Verdict]]) -> Verdict:
        thread, bus = self._connection
        if thread.inherited:
            thread.close()
            thread, bus = self._connection = self._open()
        return thread.run(work(bus))

    def _open(self) -> tuple[LoopThread, Bus]:
        stack = AsyncExitStack()
        thread = LoopThread(stack.aclose)
        try:
            return thread, thread.run(stack.enter_async_context(connect(self._url)))
        except BaseException:
            thread.close()
            raise


def connect_blocking(url: str | None = None) -> BlockingBus:
    """As `connect`, for `with`. Raises UnavailableError within 3 s."""
    return BlockingBus(url)
