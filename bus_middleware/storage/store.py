"""The interface of a key-value store, which is a JetStream bucket or is in memory."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from itertools import count
from typing import Any, TypeVar

from bus_middleware.errors import BusError
from bus_middleware.storage.shared_work import SharedWork

Result = TypeVar("Result")
Change = Callable[[Any], tuple[Any, Any]]


class Store(ABC):
    """Values are JSON data, which callers must not edit in place; keys are tokens, joined by dots."""

    def __init__(self) -> None:
        self.held_bytes = 0
        """Its size when it was last measured, if it is measured."""
        self._writes = SharedWork(self._write)

    @abstractmethod
    async def get(self, key: str) -> tuple[Any, int]:
        """The value and its revision, or (None, 0)."""

    @abstractmethod
    async def swap(self, key: str, value: Any, revision: int) -> int | None:
        """Writes only over that revision. Returns the new one, or None if another writer came first."""

    @abstractmethod
    async def keys(self, group: str) -> list[str]:
        """Those whose first token is `group`. Some may have been removed."""

    @abstractmethod
    async def remove(self, key: str, revision: int | None = None) -> None:
        """Given a revision, it leaves any other alone."""

    async def update(self, key: str, change: Callable[[Any], Any]) -> tuple[Any, int]:
        """Applies `change` atomically. It may run several times."""
        while True:
            old, revision = await self.get(key)
            if (new := change(old)) == old:
                return old, revision
            if written := await self.swap(key, new, revision):
                return new, written

    async def transact(self, key: str, change: Callable[[Any], tuple[Any, Result]]) -> Result:
        """Like `update`, for a busy key: changes that wait for it share one write.

        `change` returns the new value and a result for the caller, or raises BusError to change nothing.
        """
        result: Result = await self._writes.add(change, key)
        return result

    async def _write(self, key: str, changes: list[Change]) -> list[Any]:
        outcomes: list[Any] = []

        def apply_all(value: Any) -> Any:
            outcomes.clear()
            for change in changes:
                try:
                    value, outcome = change(value)
                except BusError as error:
                    outcome = error
                outcomes.append(outcome)
            return value

        await self.update(key, apply_all)
        return outcomes


class MemoryStore(Store):
    def __init__(self) -> None:
        super().__init__()
        self._groups: dict[str, dict[str, tuple[Any, int]]] = {}
        self._revisions = count(1)

    async def get(self, key: str) -> tuple[Any, int]:
        return self._groups.get(key.partition(".")[0], {}).get(key, (None, 0))

    async def swap(self, key: str, value: Any, revision: int) -> int | None:
        if (await self.get(key))[1] != revision:
            return None
        written = next(self._revisions)
        self._groups.setdefault(key.partition(".")[0], {})[key] = value, written
        return written

    async def keys(self, group: str) -> list[str]:
        return list(self._groups.get(group, ()))

    async def remove(self, key: str, revision: int | None = None) -> None:
        group, held = key.partition(".")[0], (await self.get(key))[1]
        if held and revision in (None, held):
            del self._groups[group][key]
            if not self._groups[group]:
                del self._groups[group]
