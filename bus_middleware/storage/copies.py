"""A bucket that keeps copies of its values, and never answers from one that may be stale.

Every write to a bucket takes its next revision. So while this service's own writes account for every revision, nobody
else has written, and its copies are right. Any other revision drops them all. A copy is used in two ways:

- A write is made over it, and the store compares the revision.
- A read takes it once the store has named its newest revision. Reads that come together share that request.

A replicated bucket keeps none: a new leader may give an old value for a moment, and a copy would make that last.
"""

import asyncio
from collections.abc import Callable
from typing import Any

from bus_middleware.protocol.codec import unpack
from bus_middleware.storage.buckets import ABSENT, Packed
from bus_middleware.storage.marks import MarkedBucket, Repair
from bus_middleware.storage.shared_work import SharedWork
from bus_middleware.transport.connection import NatsLink

MAX_COPIED_BYTES = 32 * 1024 * 1024
_OVERHEAD_BYTES = 300  # a copy's key, and Python's objects


class _Copies:
    """Each is its key's value at the bucket's revision `newest`, or a later one."""

    def __init__(self, newest: int = 0) -> None:
        self.newest = newest
        self.oldest = 0
        """Revisions before this have aged out, which takes no write."""
        self.by_key: dict[str, Packed] = {}
        self.size = 0

    def get(self, key: str) -> Packed | None:
        copy = self.by_key.get(key)
        return None if copy and 0 < copy[1] < self.oldest else copy

    def keep(self, key: str, packed: Packed) -> None:
        old = self.by_key.get(key)
        self.size += len(packed[0]) + (-len(old[0]) if old else _OVERHEAD_BYTES)
        self.by_key[key] = packed


class CopiedBucket(MarkedBucket):
    def __init__(self, link: NatsLink, name: str, repair: Repair, *, max_age_s: float | None = None) -> None:
        super().__init__(link, name, repair, max_age_s=max_age_s)
        self._copies = _Copies()
        self._confirming: SharedWork[None] = SharedWork(self._confirm)
        self._writes_in_flight = 0
        self._write_ended = asyncio.Event()

    async def update(self, key: str, change: Callable[[Any], Any]) -> tuple[Any, int]:
        if self._opened and (copy := self._copies.get(key)):  # opening it may show that writes are lost
            old = unpack(copy[0])
            if (new := change(old)) != old:
                if written := await self.swap(key, new, copy[1]):
                    return new, written
                self._copies = _Copies()
        return await super().update(key, change)

    async def _read(self, key: str) -> Packed:
        if self._copies.get(key):
            confirmed: _Copies = await self._confirming.add(None)
            if copy := confirmed.get(key):
                return copy
        copies = self._with_room()  # if these are dropped meanwhile, so is what is read
        packed = await super()._read(key)
        if key not in copies.by_key and not self._is_replicated:
            copies.keep(key, packed)
        return packed

    async def _publish(self, key: str, data: bytes, revision: int | None, *, removal: bool = False) -> int | None:
        self._writes_in_flight += 1
        try:
            written = await super()._publish(key, data, revision, removal=removal)
        finally:
            self._writes_in_flight -= 1
            self._write_ended.set()
        if written and not self._is_replicated:
            if written != self._copies.newest + 1:
                self._copies = _Copies()
            copies = self._with_room()
            copies.newest = written
            copies.keep(key, ABSENT if removal else (data, written))
        return written

    async def _confirm(self, _: str, readers: list[None]) -> list[_Copies]:
        known = self._copies.newest
        state = (await self._info()).state
        newest = state.last_seq
        while self._copies.newest < newest and self._writes_in_flight:  # the answer can overtake their acknowledgements
            self._write_ended.clear()
            await self._write_ended.wait()
        if not known <= newest <= self._copies.newest:
            self._copies = _Copies(newest)
        self._copies.oldest = state.first_seq
        return [self._copies] * len(readers)

    def _with_room(self) -> _Copies:
        if self._copies.size > MAX_COPIED_BYTES:
            self._copies = _Copies(self._copies.newest)
        return self._copies

    def _close(self) -> None:
        super()._close()
        self._copies = _Copies()
