"""One request to the store, or one write to disk, for all the callers that wait for it."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Generic, TypeVar

Item = TypeVar("Item")


class SharedWork(Generic[Item]):
    """`work` takes a key and its items, and returns a result or an exception for each item.

    A key has one run at a time. An item never joins a run that has begun.
    """

    def __init__(self, work: Callable[[str, list[Item]], Awaitable[Sequence[Any]]]) -> None:
        self._work = work
        self._waiting: dict[str, list[tuple[Item, asyncio.Future[Any]]]] = {}
        self._running: dict[str, asyncio.Task[None]] = {}

    def add(self, item: Item, key: str = "") -> asyncio.Future[Any]:
        loop = asyncio.get_running_loop()
        result = loop.create_future()
        self._waiting.setdefault(key, []).append((item, result))
        if key not in self._running:
            self._running[key] = loop.create_task(self._run(key))
        return result

    async def _run(self, key: str) -> None:
        try:
            while batch := self._waiting.pop(key, None):
                try:
                    outcomes = await self._work(key, [item for item, _ in batch])
                except Exception as error:
                    outcomes = [error] * len(batch)
                for (_, result), outcome in zip(batch, outcomes, strict=True):
                    if not result.done():
                        (result.set_exception if isinstance(outcome, Exception) else result.set_result)(outcome)
        finally:
            del self._running[key]
