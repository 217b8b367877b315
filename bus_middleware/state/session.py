"""One session's records in the store.

They share its digest as their first token, so that they can be found together. `reset.<session>`
names the event that last reset it, and each record names the reset that it was written after. So a reset is one
write: older records are never read again, whether or not their removal is finished.

A reset may come late, from a service that was frozen or a host that was cut off. Counts only restrict, so they keep the
events that followed it.
"""

from collections.abc import Callable
from functools import partial
from math import inf
from typing import Any, Self, TypeVar

from bus_middleware.errors import LimitError
from bus_middleware.hooks.catalog import find_hook
from bus_middleware.protocol.codec import pack
from bus_middleware.protocol.digest import digest
from bus_middleware.protocol.state import AFTER_RESET, Occasion, Request, StoredReset, StoredState
from bus_middleware.storage.store import Store
from bus_middleware.storage.table import Table

Result = TypeVar("Result")

COUNT = "count."
"""Starts the name of each count, whose entries start with an id and a time."""
_SHARED = "shared"
_COORDINATOR = 12
"""The characters of an event's id that name its coordinator. The rest counts up."""


def key_for(value: object) -> str:
    return digest(value)[:32]


def _have_one_coordinator(event_id: str, reset: StoredReset) -> bool:
    return event_id[:_COORDINATOR] == reset["eventId"][:_COORDINATOR]


def _since(reset: StoredReset, event_id: str, now: int) -> int:
    """Above 0 for an event after the reset, and below 0 for one before it. Clocks order only different coordinators."""
    if not _have_one_coordinator(event_id, reset):
        return now - reset["now"]
    ours, theirs = event_id.partition(AFTER_RESET)[0], reset["eventId"]
    return len(ours) - len(theirs) or (ours > theirs) - (ours < theirs)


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

        def latest(stored: StoredReset | None) -> StoredReset:
            if stored and _have_one_coordinator(stored["eventId"], reset):
                return stored if _since(stored, reset["eventId"], reset["now"]) < 0 else reset
            return reset

        session = cls(store, group, await Table(store, StoredReset, "reset.").update(group, latest))
        for name in await session._records.keys():
            await session._records.remove_if(name, partial(session._is_gone, name))

    async def read(self, name: str) -> Any:
        return self._data(name, await self._records.get(name))

    async def change(self, name: str, change: Callable[[Any], tuple[Any, Result]], limit: float = inf) -> Result:
        """While the whole store holds more than `limit` bytes, the record may not grow."""

        def apply(record: StoredState | None) -> tuple[StoredState | None, Result]:
            new, result = change(old := self._data(name, record))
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
        is_the_reset = request["eventId"] == self._reset["eventId"]
        return is_the_reset or _since(self._reset, request["eventId"], request["now"]) < 0

    def lacks_reset(self, request: Request) -> bool:
        """Whether a reset that came before this event is still on its way."""
        awaited = request["eventId"].partition(AFTER_RESET)[2]
        return bool(awaited) and (not self._reset or _since(self._reset, awaited, request["now"]) > 0)

    def _is_gone(self, name: str, record: StoredState) -> bool:
        return not self._data(name, record)

    def _data(self, name: str, record: StoredState | None) -> Any:
        reset = self._reset
        if not record or not reset or record["after"] == reset["eventId"]:
            return record and record["data"]
        return [entry for entry in record["data"] if _since(reset, *entry[:2]) > 0] if name.startswith(COUNT) else None
