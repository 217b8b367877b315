"""Lets one coroutine serve both `invoke` and `ainvoke`."""

from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from bus_middleware.hosts.python.shared_bus import Check

Value = TypeVar("Value")


class AsyncRun:
    async def check(self, check: Check[Value]) -> Value:
        return await check

    async def call(self, plain: Callable[..., Any], awaited: Callable[..., Awaitable[Any]], *args: object) -> Any:
        return await awaited(*args)


class BlockingRun(AsyncRun):
    """Never suspends, so that `finish` needs no event loop."""

    async def check(self, check: Check[Value]) -> Value:
        return check.get()

    async def call(self, plain: Callable[..., Any], awaited: Callable[..., Awaitable[Any]], *args: object) -> Any:
        return plain(*args)


def finish(work: Coroutine[Any, Any, Value]) -> Value:
    try:
        work.send(None)
    except StopIteration as end:
        return end.value  # type: ignore[no-any-return]
    raise RuntimeError("a blocking run has awaited something")
