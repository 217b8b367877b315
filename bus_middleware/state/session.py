"""One session's records in the store.

They share its digest as their first token, so that they can be found together. `reset.<session>`
names the event that last reset it, and each record names the reset that it was written after. So a reset is one
write: older records are never read again, whether or not their removal is finished.
"""

from collections.abc import Callable
from math import inf
from typing import Any, Self, TypeVar

from bus_middleware.errors import LimitError
from bus_middleware.hooks.catalog import find_hook
from bus_middleware.protocol.codec import pack
from bus_middleware.protocol.digest import digest
from bus_middleware.protocol.state import Occasion, Request, StoredReset, StoredState
from bus_middleware.storage.store import Store
from bus_middleware.storage.table import Table

Result = TypeVar("Result")

_SHARED = "shared"


def key_for(value: object) -> str:
    return digest(value)[:32]


class SessionRecords:
    def __init__(self, store: Store, group: str, reset: StoredReset | None) -> None:
        self._records = Table(store, StoredState, f"{group}.")
        self.group = group
        self._store, self._reset = store, reset

    @classmethod
    async def open(cls, store: Store, session: str | None) -> Self:
        """With no session, the records that all sessions share."""
        return await cls.of_group(store, _SHARED if session is None else key_for(session))

    @classmethod
    async def of_group(cls, store: Store, group: str) -> Self:
        return cls(store, group, None if group == _SHARED else await Table(store, StoredReset, "reset.").get(group))

    @classmethod
    async def reset(cls, store: Store, occasion: Occasion) -> None:
        group, reset = key_for(occasion["session"]), StoredReset(eventId=occasion["eventId"], now=occasion["now"])
        await Table(store, StoredReset, "reset.").update(group, lambda _: reset)
        session = cls(store, group, reset)
        for name in await session._records.keys():
            await session._records.remove_if(name, lambda record: not session._data(record))

    async def read(self, name: str) -> Any:
        return self._data(await self._records.get(name))

    async def change(self, name: str, change: Callable[[Any], tuple[Any, Result]], limit: float = inf) -> Result:
        """While the whole store holds more than `limit` bytes, the record may not grow."""

        def apply(record: StoredState | None) -> tuple[StoredState | None, Result]:
            new, result = change(old := self._data(record))
            if new is old or not (new or old):
                return record, result
            if self._store.held_bytes > limit and len(pack(new)) > len(pack(old)):
                raise LimitError(f"all plugins' state together is at its limit of {limit:,} bytes")
            return StoredState(after=self._reset["eventId"] if self._reset else None, data=new), result

        return await self._records.transact(name, apply)

    async def remove(self, name: str) -> None:
        await self._records.remove(name)

    def predates_reset(self, request: Request) -> bool:
        """Whether this is an observer, catching up on an event of the session that has since been reset."""
        if not self._reset or find_hook(request["hook"]).kind != "observe":
            return False
        ours, theirs = request["eventId"], self._reset["eventId"]
        if request["now"] == self._reset["now"] and ours[:12] == theirs[:12]:  # one coordinator's ids count up
            return (len(ours), ours) <= (len(theirs), theirs)
        return request["now"] < self._reset["now"]

    def _data(self, record: StoredState | None) -> Any:
        return None if not record or (self._reset and record["after"] != self._reset["eventId"]) else record["data"]
