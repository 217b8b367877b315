"""Calling users' functions, and turning what they return into an answer."""

import inspect
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from bus_middleware.hooks.model import Model
from bus_middleware.hooks.results import Resolution
from bus_middleware.worker.context import Context
from bus_middleware.worker.plugin import DeclaredHandler
from bus_middleware.worker.threads import Threads

MAX_LISTENER_BYTES = 64 * 1024 * 1024
"""For the events that `onResolution` functions may be holding on to, each counted as 4 KiB or more."""


class Invoker:
    def __init__(self) -> None:
        self._threads: dict[str, Threads] = defaultdict(Threads)
        self._listeners: dict[tuple[str, str], tuple[Callable[[Resolution], object], int]] = {}
        self._listener_bytes = 0

    async def call(self, handler: DeclaredHandler, function: Callable[..., Any], *arguments: object) -> Any:
        if inspect.iscoroutinefunction(function):
            return await function(*arguments)
        result = await self._threads[handler.spec.name].run(function, *arguments)
        return await result if inspect.isawaitable(result) else result

    def to_wire(self, handler: DeclaredHandler, ctx: Context, result: Any, event_bytes: int = 0) -> Any:
        """The result as plain data. An `onResolution` function stays here, and `true` travels in its place."""
        if isinstance(result, Model):
            result = result.wire()
        if not isinstance(result, dict):
            return result
        result = {key: _plain(value) for key, value in result.items()}
        request = result.get("requireApproval")
        if isinstance(request, dict) and callable(listener := request.get("onResolution")):
            key, size = (ctx.event_id, handler.spec.name), event_bytes + 4096
            self._take(key)
            self._listeners[key] = listener, size
            self._listener_bytes += size
            while self._listener_bytes > MAX_LISTENER_BYTES:
                self._take(next(iter(self._listeners)))
            result["requireApproval"] = request | {"onResolution": True}
        return result or None

    async def resolve(self, handler: DeclaredHandler, event: object, ctx: Context, resolution: Resolution) -> None:
        """Tells the handler's `onResolution`. A replica that does not hold it gets it by asking the handler again."""
        key = ctx.event_id, handler.spec.name
        if key not in self._listeners:
            self.to_wire(handler, ctx, await self.call(handler, handler.function, event, ctx))
        if listener := self._take(key):
            await self.call(handler, listener, resolution)

    def close(self) -> None:
        for threads in self._threads.values():
            threads.pool.shutdown(wait=False)

    def _take(self, key: tuple[str, str]) -> Callable[[Resolution], object] | None:
        listener, size = self._listeners.pop(key, (None, 0))
        self._listener_bytes -= size
        return listener


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return value.wire() if isinstance(value, Model) else value
