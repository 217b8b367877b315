"""Screens what a guarded function gives: a value at once, and an awaitable's or an iterator's as they come.

Whatever ends a call here reports it, once.
"""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Generator, Iterator
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from functools import partial
from inspect import isawaitable
from typing import Any

from bus_middleware.hosts.python.call import GuardedCall, Tool
from bus_middleware.hosts.python.checked_call import Refused


def deliver(call: GuardedCall, produce: Callable[[], object]) -> Any:
    try:
        with call.reporting_errors():
            with call.screening_errors():
                result = produce()
            if (deferred := _deferred(call, result)) is not None:
                return deferred
            result = call.screen(result).get()
    except Refused as refusal:
        return call.tool.refuse(refusal)
    call.report(result)
    return result


async def deliver_async(call: GuardedCall, produce: Callable[[], Awaitable[object]]) -> Any:
    try:
        with call.reporting_errors():
            async with call.screening_errors_async():
                result = await produce()
            if (deferred := _deferred(call, result)) is not None:
                return deferred
            result = await call.screen(result)
    except Refused as refusal:
        return call.tool.refuse(refusal)
    call.report(result)
    return result


def _deferred(call: GuardedCall, result: object) -> object:
    """What stands in for a result whose values are still to come. None for any other."""
    if isinstance(result, asyncio.Future):
        task = result.get_loop().create_task(deliver_async(call, lambda: result))
        task.add_done_callback(lambda _: result.cancel())  # in case it is cancelled before its first step
        return task
    if isawaitable(result):
        return deliver_async(call, lambda: result)
    if isinstance(result, Future):
        return _screened_future(call, result)
    if isinstance(result, AsyncIterator):

        async def start() -> tuple[GuardedCall, AsyncIterator[Any]]:
            return call, result

        return async_items(call.tool, start)()
    return _items(call, result) if isinstance(result, Iterator) else None


def _screened_future(call: GuardedCall, source: Future[Any]) -> Future[Any]:
    screened: Future[Any] = Future()

    def finish(_: object) -> None:
        with suppress(InvalidStateError):  # it was cancelled
            try:
                screened.set_result(deliver(call, source.result))
            except BaseException as error:
                screened.set_exception(error)

    screened.add_done_callback(lambda _: source.cancel())
    source.add_done_callback(finish)
    return screened


def _items(call: GuardedCall, items: Any) -> Generator[Any, Any, Any]:
    step: Callable[[], object] = items.__next__
    try:
        with call.reporting_errors():
            try:
                while True:
                    with call.screening_errors():
                        try:
                            item = step()
                        except StopIteration as stop:
                            item = stop.value
                            break
                    item = call.screen(item).get()
                    try:
                        sent = yield item
                        step = items.__next__ if sent is None else partial(items.send, sent)
                    except BaseException as error:
                        if isinstance(error, GeneratorExit) or not hasattr(items, "throw"):
                            raise
                        step = partial(items.throw, error)
            finally:
                if hasattr(items, "close"):
                    with call.screening_errors():
                        items.close()
            result = call.screen(item).get()
    except Refused as refusal:
        yield call.tool.refuse(refusal)
        return None
    call.report(result)
    return result


def async_items(
    tool: Tool, start: Callable[..., Awaitable[tuple[GuardedCall, Any]]]
) -> Callable[..., AsyncGenerator[Any, Any]]:
    """An async generator function. `start` takes its arguments, and gives the call and its async iterator."""

    async def screened(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        try:
            call, items = await start(*args, **kwargs)
            step: Callable[[], Awaitable[object]] = items.__anext__
            with call.reporting_errors():
                try:
                    while True:
                        async with call.screening_errors_async():
                            try:
                                item = await step()
                            except StopAsyncIteration:
                                break
                        item = await call.screen(item)
                        try:
                            sent = yield item
                            step = items.__anext__ if sent is None else partial(items.asend, sent)
                        except BaseException as error:
                            if isinstance(error, GeneratorExit) or not hasattr(items, "athrow"):
                                raise
                            step = partial(items.athrow, error)
                finally:
                    if hasattr(items, "aclose"):
                        async with call.screening_errors_async():
                            await items.aclose()
        except Refused as refusal:
            yield tool.refuse(refusal)
        else:
            call.report(None)

    return screened
