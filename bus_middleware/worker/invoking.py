"""Calling users' functions, and turning what they return into an answer."""

import asyncio
import contextvars
import inspect
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from bus_middleware.hooks.model import Model
from bus_middleware.hooks.results import Resolution
from bus_middleware.worker.context import Context
from bus_middleware.worker.plugin import Handler

THREADS = 32
"""For each plain `def` handler, so that one which hangs starves no other."""
MAX_LISTENERS = 10_000


class Invoker:
    def __init__(self) -> None:
        self._pools: dict[str, ThreadPoolExecutor] = defaultdict(lambda: ThreadPoolExecutor(THREADS, "busmw-handler"))
        self._listeners: dict[tuple[str, str], Callable[[Resolution], object]] = {}

    async def call(self, handler: Handler, function: Callable[..., Any], *arguments: object) -> Any:
        if inspect.iscoroutinefunction(function):
            return await function(*arguments)
        pool, context = self._pools[handler.spec.name], contextvars.copy_context()
        result = await asyncio.get_running_loop().run_in_executor(pool, context.run, function, *arguments)
        return await result if inspect.isawaitable(result) else result

    def to_wire(self, handler: Handler, ctx: Context, result: Any) -> Any:
        """The result as plain data. An `onResolution` function stays here, and `true` travels in its place."""
        if isinstance(result, Model):
            result = result.wire()
        if not isinstance(result, dict):
            return result
        result = {key: _plain(value) for key, value in result.items()}
        request = result.get("requireApproval")
        if isinstance(request, dict) and callable(listener := request.get("onResolution")):
            if len(self._listeners) >= MAX_LISTENERS:
                del self._listeners[next(iter(self._listeners))]
            self._listeners[ctx.event_id, handler.spec.name] = listener
            result["requireApproval"] = request | {"onResolution": True}
        return result or None

    async def resolve(self, handler: Handler, event: object, ctx: Context, resolution: Resolution) -> None:
        """Tells the handler's `onResolution`. A replica that does not hold it gets it by asking the handler again."""
        key = ctx.event_id, handler.spec.name
        if key not in self._listeners:
            self.to_wire(handler, ctx, await self.call(handler, handler.function, event, ctx))
        if listener := self._listeners.pop(key, None):
            await self.call(handler, listener, resolution)

    def close(self) -> None:
        for pool in self._pools.values():
            pool.shutdown(wait=False, cancel_futures=True)


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return value.wire() if isinstance(value, Model) else value
