"""Reads the log, a page at a time. A cursor is a record's place: its message, then its place in that."""

import asyncio
from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing
from itertools import islice, takewhile
from time import monotonic
from typing import cast

from bus_middleware.hooks.catalog import find_hook
from bus_middleware.protocol.codec import pack
from bus_middleware.protocol.log import MAX_BATCH, MAX_PAGE, LogPage, LogRecord, Query
from bus_middleware.runtime.heavy import off_loop_if_large
from bus_middleware.service.log.content import whole_of
from bus_middleware.service.log.index import FILTERS, Index, facets, keys_of, wanted_keys
from bus_middleware.service.log.records import stored_records
from bus_middleware.storage.streams import Stream, StreamMessage

DEFAULT_LIMIT = 50
PAGE_BYTES = 2 * 1024 * 1024
PAGE_S = 2.0
"""After searching for this long, a page ends with what it has."""


class Page:
    def __init__(self, query: Query, max_payload: int, content: Stream) -> None:
        self._content = content
        self.records: list[LogRecord] = []
        self.since = query.get("since")
        self.filters = {name: cast(str, value) for name in FILTERS if (value := query.get(name)) is not None}
        if "hook" in self.filters:
            find_hook(self.filters["hook"])
        self.keys = wanted_keys(self.filters)
        self._rarest = pack(next((self.filters[n] for n in ("id", "session", "agent") if n in self.filters), "id"))
        self.room = min(PAGE_BYTES, max_payload // 2)
        self._limit = min(query.get("limit") or DEFAULT_LIMIT, MAX_PAGE)
        self._ends = monotonic() + PAGE_S

    @property
    def over(self) -> bool:
        return len(self.records) >= self._limit or monotonic() > self._ends

    async def matches(self, message: StreamMessage) -> list[tuple[int, LogRecord]]:
        """The wanted records of a message, each with its cursor."""
        keys = keys_of(message)
        if not all(key in keys for key in self.keys):
            return []
        found = await off_loop_if_large(len(message.data), lambda: self._wanted_in(message.data))
        if any("cut" in record for _, record in found) and (whole := await whole_of(self._content, message)):
            found = await off_loop_if_large(len(whole), lambda: self._wanted_in(whole))
        return [(message.sequence * MAX_BATCH + place, record) for place, record in found]

    def take(self, record: LogRecord) -> bool:
        """False if the page is full."""
        self.room -= len(pack(record))
        if len(self.records) >= self._limit or (self.records and self.room < 0):
            return False
        record["ms"] = round(record["ms"], 3)  # here and not on the way in, where every microsecond counts
        for step in record["steps"]:
            step["ms"], step["endMs"] = round(step["ms"], 3), round(step["endMs"], 3)
        self.records.append(record)
        return True

    def _wanted_in(self, data: bytes) -> list[tuple[int, LogRecord]]:
        return [(place, record) for place, record in stored_records(data, self._rarest) if self._wants(record)]

    def _wants(self, record: LogRecord) -> bool:
        if self.since is not None and record["at"] < self.since:
            return False
        if not self.filters:
            return True
        has = dict(zip(FILTERS, facets(record), strict=True))
        return all(
            str(has[name]).lower() == value.lower() if name == "tool" else has[name] == value
            for name, value in self.filters.items()
        )


async def read_forward(stream: Stream, page: Page, after: int) -> LogPage:
    state = await stream.state()
    end = _end_of(state.last)
    if after > end:  # a cursor from a store that was lost
        after = 0
    first = max((after + 1) // MAX_BATCH, state.first)
    since_ms = None if after else page.since
    messages = await stream.read(first, since_ms=since_ms, max_bytes=page.room) if first <= state.last else []
    for message in messages:
        for cursor, record in await page.matches(message):
            if cursor > after and not page.take(record):
                return {"records": page.records, "cursor": cursor - 1, "end": max(end, cursor)}
        await asyncio.sleep(0)
    if messages:
        cursor = _end_of(messages[-1].sequence)
    elif first <= state.last and since_ms is None:
        cursor = end = after  # the replica that we read has not got them yet
    else:
        cursor = end
    return {"records": page.records, "cursor": cursor, "end": max(end, cursor)}


async def read_back(stream: Stream, index: Index, page: Page, before: int | None, newer_than: int) -> LogPage:
    state = await (index.update() if page.keys else stream.state())
    end = _end_of(state.last)
    before = end + 1 if before is None else min(before, end + 1)
    newer_than = newer_than if newer_than <= end else 0
    first, last = max(state.first, (newer_than + 1) // MAX_BATCH), (before - 1) // MAX_BATCH
    candidates = index.search(page.keys, last) if page.keys else range(last, 0, -1)

    async def fill() -> int | None:
        """Returns where an older page would start."""
        async with aclosing(_get_each(stream, takewhile(lambda n: n >= first, candidates))) as messages:
            async for message in messages:
                if page.since is not None and message.at_ms < page.since:
                    break
                for cursor, record in reversed(await page.matches(message)):
                    if newer_than < cursor < before and not page.take(record):
                        return cursor + 1
                if page.over and message.sequence > first:
                    return message.sequence * MAX_BATCH
        return None

    older = await fill()
    return {"records": page.records[::-1], "cursor": end, "end": end, "older": older}


async def _get_each(stream: Stream, sequences: Iterable[int]) -> AsyncGenerator[StreamMessage, None]:
    """Small messages are fetched several at a time."""
    sequences, count = iter(sequences), 1
    while some := list(islice(sequences, count)):
        messages = [message for message in await asyncio.gather(*map(stream.get, some)) if message]
        count = min(2 * count, 16) if sum(len(message.data) for message in messages) < PAGE_BYTES // 16 else 1
        for message in messages:
            yield message


def _end_of(sequence: int) -> int:
    return (sequence + 1) * MAX_BATCH - 1
