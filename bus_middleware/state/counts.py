"""Counts in the store: adding an event, sealing older ones into chunks, and taking a refused event back.

Every service hears of each refusal, and takes back what it counted itself. It also remembers the refusal, so that a
count which is still on its way adds nothing, and the host's next call is not held up by one not yet taken back.
"""

import asyncio
import secrets
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from bus_middleware.errors import BusError
from bus_middleware.protocol import operations
from bus_middleware.protocol.state import MAX_TOTAL_BYTES, EventIds, RefusedEvents, StoredPlaces
from bus_middleware.protocol.wire import Empty
from bus_middleware.runtime.retrying import retry
from bus_middleware.state import window
from bus_middleware.state.session import SessionRecords
from bus_middleware.state.window import Entry, Room, Unseal, Window
from bus_middleware.storage.store import Store
from bus_middleware.storage.table import Table
from bus_middleware.transport.answering import answers

Result = TypeVar("Result")
Place = tuple[str, str, int]
"""Where an event is counted: its session's group, the count's name, and the event's time."""

MAX_REMEMBERED = 50_000
_CACHED_CHUNKS = 1_000
_TAKE_BACK_S = 60
_MAX_BYTES = 2 * MAX_TOTAL_BYTES
"""As much again as the rest of the state, so that `limit` goes on working when that is full."""


class _UnreadChunkError(BusError):
    pass


class Counts:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._held = Table(store, StoredPlaces, "held.")
        self._places: OrderedDict[str, set[Place]] = OrderedDict()  # by event; if this is lost, counts merely stand
        self._refused: OrderedDict[str, None] = OrderedDict()
        self._chunks: OrderedDict[str, list[Entry]] = OrderedDict()
        self._sealing: set[tuple[str, str]] = set()

    async def add(self, records: SessionRecords, name: str, limit: Window, event_id: str, now: int, clock: int) -> Room:
        def add(entries: list[Entry], unseal: Unseal) -> tuple[list[Entry], Room]:
            new, room = limit.add(window.without(entries, self._refused, now, unseal), event_id, now, clock, unseal)
            return entries if event_id in self._refused else new, room  # a shadow handler still wants its answer

        _remember(self._places, event_id, self._places.get(event_id, set()) | {(records.group, name, now)})
        return await self._change(records, name, add)

    async def has_others(self, records: SessionRecords, name: str, span_ms: int, event_id: str, now: int) -> bool:
        def look(entries: list[Entry], unseal: Unseal) -> tuple[list[Entry], bool]:
            others = window.without(window.without(entries, self._refused, now, unseal), {event_id}, now, unseal)
            return entries, bool(Window(1, span_ms).room(others, now, unseal).retry_ms)

        return await self._change(records, name, look)

    @answers(operations.HOLD_COUNTS)
    async def hold(self, asked: EventIds) -> Empty:
        """A person may take longer to answer than this service runs, so the event's places go into the store."""

        def add(held: StoredPlaces | None) -> StoredPlaces:
            return StoredPlaces(places=[*(held["places"] if held else ()), *map(list, places)])

        for event_id in asked["ids"]:
            if places := self._places.get(event_id, set()):
                await self._held.update(event_id, add)
        return {}

    @answers(operations.UNCOUNT)
    async def uncount(self, refused: RefusedEvents) -> Empty:
        for event_id in refused["ids"]:
            _remember(self._refused, event_id, None)
        places = {(event_id, place) for event_id in refused["ids"] for place in self._places.pop(event_id, ())}
        for event_id in refused["ids"] if refused.get("asked") else ():
            held = await self._held.get(event_id)
            places |= {(event_id, (group, name, at)) for group, name, at in (held["places"] if held else ())}
        if places:
            await asyncio.gather(*(self._take_back(event_id, *place) for event_id, place in places))
        return {}

    async def _take_back(self, event_id: str, group: str, name: str, at: int) -> None:
        async def take_back() -> None:
            records = await SessionRecords.of_group(self._store, group)
            await self._change(records, name, lambda old, unseal: (window.without(old, {event_id}, at, unseal), None))

        await retry(take_back, _TAKE_BACK_S)

    async def _change(
        self, records: SessionRecords, name: str, change: Callable[[list[Entry], Unseal], tuple[list[Entry], Result]]
    ) -> Result:
        """Runs `change` again until it has every chunk that it needs."""
        read: dict[str, list[Entry] | None] = {}

        def unseal(summary: Entry) -> list[Entry]:
            chunk_id = summary[0]
            if hits := read.get(chunk_id) or self._chunks.get(chunk_id):
                return hits
            if chunk_id in read:  # it has aged out of the store, while its summary has not: that stands whole
                return [summary[:4]]
            raise _UnreadChunkError(chunk_id)

        def apply(stored: list[Entry] | None) -> tuple[list[Entry] | None, tuple[list[Entry], list[Entry], Result]]:
            new, result = change(old := stored or [], unseal)
            return stored if new is old else new, (old, new, result)

        while True:
            try:
                old, new, result = await records.change(name, apply, _MAX_BYTES)
                break
            except _UnreadChunkError as unread:
                chunk_id = str(unread)
                hits = read[chunk_id] = await records.read(f"chunk.{chunk_id}")
                if hits:
                    _remember(self._chunks, chunk_id, hits, _CACHED_CHUNKS)
        if new is not old:
            with suppress(BusError):  # the change is made; a later one seals, and a stray chunk ages out
                for chunk_id in window.chunk_ids(old) - window.chunk_ids(new):
                    await records.remove(f"chunk.{chunk_id}")
                await self._seal(records, name, new)
        return result

    async def _seal(self, records: SessionRecords, name: str, entries: list[Entry]) -> None:
        if (count := (records.group, name)) in self._sealing:
            return
        self._sealing.add(count)
        try:
            while hits := window.sealable(entries):
                entries = await self._seal_one(records, name, hits)
        finally:
            self._sealing.remove(count)

    async def _seal_one(self, records: SessionRecords, name: str, hits: list[Entry]) -> list[Entry]:
        """The chunk is stored before its summary is."""
        chunk_id = secrets.token_hex(8)

        def summarise(stored: list[Entry] | None) -> tuple[list[Entry] | None, list[Entry]]:
            entries = stored and window.sealed(stored, hits, chunk_id)
            return entries, entries or []

        await records.change(f"chunk.{chunk_id}", lambda _: (hits, None))
        _remember(self._chunks, chunk_id, hits, _CACHED_CHUNKS)
        entries = await records.change(name, summarise)
        if chunk_id not in window.chunk_ids(entries):
            await records.remove(f"chunk.{chunk_id}")
        return entries


def _remember(memory: OrderedDict[str, Any], key: str, value: object, most: int = MAX_REMEMBERED) -> None:
    memory[key] = value
    if len(memory) > most:
        memory.popitem(last=False)
