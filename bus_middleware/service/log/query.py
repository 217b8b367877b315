"""Reads the log, a page at a time. A cursor is a record's place: its message, then its place in that."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import aclosing
from time import monotonic

from bus_middleware.errors import RequestError
from bus_middleware.protocol.codec import pack
from bus_middleware.protocol.log import (
    MAX_BATCH,
    MAX_PAGE,
    Damage,
    LogPage,
    LogRecord,
    Query,
    count_by_rule,
    shadow_rules,
    time_order,
)
from bus_middleware.runtime.heavy import off_loop_if_large
from bus_middleware.service.log import chain
from bus_middleware.service.log.content import whole_of
from bus_middleware.service.log.filters import Filter
from bus_middleware.service.log.index import SHADOW, Index, keys_of
from bus_middleware.service.log.reading import BatchReader, damage_at, merged
from bus_middleware.service.log.records import stored_records
from bus_middleware.service.log.store import LogStore
from bus_middleware.storage.streams import StreamMessage
from bus_middleware.tools.outcomes import has_failed

DEFAULT_LIMIT = 50
PAGE_BYTES = 2 * 1024 * 1024
PAGE_S = 2.0
"""After searching for this long, a page ends with what it has."""
_MAX_DAMAGE = 100

AddResolutions = Callable[[list[LogRecord]], Awaitable[None]]


class Search:
    """One query, and the page that answers it."""

    def __init__(
        self, query: Query, store: LogStore, index: Index, add_resolutions: AddResolutions, max_payload: int
    ) -> None:
        self._query, self._store, self._index, self._add_resolutions = query, store, index, add_resolutions
        self._filter, self._reader = Filter(query), BatchReader(store.events)
        self._records: list[LogRecord] = []
        self._damage: list[Damage] = []
        self._counted = Counter[str]()
        self._in_headers: list[tuple[int, dict[str, int]]] = []
        self._only_counts = bool(query.get("count"))
        if self._only_counts and (not self._filter.shadow or query.get("after") is not None):
            raise RequestError("`count` needs `shadow`, and cannot go with `after`")
        self._room = min(PAGE_BYTES, max_payload // 2)
        self._limit = min(query.get("limit") or DEFAULT_LIMIT, MAX_PAGE)
        self._ends = monotonic() + PAGE_S

    async def page(self) -> LogPage:
        after = self._query.get("after")
        page = await (self._read_back() if after is None else self._read_forward(after))
        if not self._filter.refused:
            await self._add_resolutions(page["records"])
        for record in page["records"]:
            if record["hook"] == "after_tool_call" and has_failed(record["event"]):
                record["toolFailed"] = True
        if "session" in self._filter.values:
            page["records"].sort(key=time_order)
        if self._filter.shadow:
            page["byRule"] = dict(self._counted + count_by_rule(page["records"]))
        damage = self._damage
        if missing := self._reader.missing:
            first = (await self._store.events.state()).first
            damage += [damage_at("missing", max(m["first"], first), m["last"]) for m in missing if m["last"] >= first]
            if after and missing[0]["first"] < first:
                page.setdefault("overtaken", "expired")
        if damage:
            page["damage"] = merged(damage)[-_MAX_DAMAGE:]
        return page

    async def _read_forward(self, after: int) -> LogPage:
        mark, since = self._query.get("mark"), self._filter.since
        state = await (self._index.update() if mark or (since and not after) else self._store.events.state())
        page = LogPage(records=self._records, cursor=after, end=_end_of(state.last))
        try:
            marked = chain.BatchLink.parse(mark) if mark else None
        except ValueError:
            raise RequestError("`mark` must be that of an earlier page") from None
        if after > page["end"] or (marked and self._index.contradicts(marked)):
            # What was written before the reader's last batch, and is still here, it has had.
            resume = self._index.first_written_after(marked.written_ms) if marked and marked.written_ms else 0
            page["overtaken"], after, mark = "replaced", max(_end_of(resume - 1), 0), None
        elif after and (after + 1) // MAX_BATCH < state.first:
            page["overtaken"] = "expired"
        elif since and not after:
            after = _end_of(self._index.first_since(since) - 1)
        first = max((after + 1) // MAX_BATCH, state.first)
        messages, last = await self._reader.forward(first, state.last, self._room)

        async def fill() -> int:
            for message in messages:
                for cursor, record in await self._matches(message):
                    if cursor > after and not self._take(record):
                        return cursor - 1
            return _end_of(last)

        page["cursor"] = await fill()
        page["end"] = max(page["end"], page["cursor"])
        self._reader.missing = [each for each in self._reader.missing if _end_of(each["last"]) <= page["cursor"]]
        if read := [message for message in messages if message.sequence <= page["cursor"] // MAX_BATCH]:
            mark = str(chain.link_to(read[-1].sequence, read[-1].headers))
        return page | {"mark": mark} if mark else page

    async def _read_back(self) -> LogPage:
        wanted, before, newer_than = self._filter, self._query.get("before"), self._query.get("newerThan") or 0
        state = await (self._index.update() if wanted.narrows else self._store.events.state())
        end = _end_of(state.last)
        before = end + 1 if before is None else min(before, end + 1)
        newer_than = newer_than if newer_than <= end else 0
        first, last = max(state.first, (newer_than + 1) // MAX_BATCH), (before - 1) // MAX_BATCH
        if wanted.narrows:
            found = self._index.search(wanted.keys, first, last, wanted.since, wanted.until)
            if self._only_counts and wanted.keys == [SHADOW] and not wanted.text:
                found = self._uncounted(found, newer_than, before)
            batches = self._reader.backward(found)
        else:
            batches = self._reader.each(range(last, first - 1, -1))

        async def fill() -> int | None:
            """Returns where an older page would start."""
            async with aclosing(batches):
                async for message in batches:
                    for cursor, record in reversed(await self._matches(message)):
                        if newer_than < cursor < before and not self._take(record):
                            return cursor + 1
                    if (len(self._records) >= self._limit or monotonic() > self._ends) and message.sequence > first:
                        return message.sequence * MAX_BATCH
            return None

        older = await fill()
        for sequence, counts in self._in_headers:
            if sequence >= (older or 0) // MAX_BATCH:  # the reader looks ahead of where the page ends
                self._counted.update(counts)
        reached = max(first, (older or 0) // MAX_BATCH)
        gaps = [*self._reader.missing, *self._index.gaps]
        self._reader.missing = [gap for gap in gaps if gap["last"] >= reached and gap["first"] <= last]
        return {"records": self._records[::-1], "cursor": end, "end": end, "older": older}

    def _uncounted(self, found: Iterator[tuple[int, int]], newer_than: int, before: int) -> Iterator[tuple[int, int]]:
        """Those whose counts the index cannot give."""
        for sequence, size in found:
            is_whole = newer_than < sequence * MAX_BATCH and _end_of(sequence) < before
            if is_whole and (counts := self._index.by_rule(sequence, self._filter.since, self._filter.until)):
                self._in_headers.append((sequence, counts))
            else:
                yield sequence, size

    async def _matches(self, message: StreamMessage) -> list[tuple[int, LogRecord]]:
        """The wanted records of a message, each with its cursor."""
        await asyncio.sleep(0)
        keys, text = keys_of(message), self._filter.text
        if not all(key in keys for key in self._filter.keys):
            return []
        whole = await whole_of(self._store.content, message) if text else None
        found = await off_loop_if_large(len(whole or message.data), lambda: self._wanted_in(message, whole))
        if not text and any("cut" in r for _, r in found) and (whole := await whole_of(self._store.content, message)):
            found = await off_loop_if_large(len(whole), lambda: self._wanted_in(message, whole))
        if self._filter.refused:
            await self._add_resolutions([record for _, record in found])
            found = [(place, record) for place, record in found if self._filter.is_refusal(record)]
        return [(message.sequence * MAX_BATCH + place, record) for place, record in found]

    def _wanted_in(self, message: StreamMessage, whole: bytes | None) -> list[tuple[int, LogRecord]]:
        data, wanted = whole or message.data, self._filter
        if not wanted.may_hold_text(data):
            return []
        if chain.is_changed(message):
            self._damage.append(damage_at("changed", message.sequence))
            return []
        if (named := max((link.sequence for link in chain.followed(message.headers)), default=0)) >= message.sequence:
            self._damage.append(damage_at("cut", message.sequence, named))
        return [(place, record) for place, record in stored_records(data, wanted.may_want) if wanted.wants(record)]

    def _take(self, record: LogRecord) -> bool:
        """False if the page is full."""
        if self._only_counts:
            self._counted.update(shadow_rules(record))
            return True
        self._room -= len(pack(record))
        if len(self._records) >= self._limit or (self._records and self._room < 0):
            return False
        record["ms"] = round(record["ms"], 3)  # here and not on the way in, where every microsecond counts
        for step in record["steps"]:
            step["ms"], step["endMs"] = round(step["ms"], 3), round(step["endMs"], 3)
        self._records.append(record)
        return True


def _end_of(sequence: int) -> int:
    return (sequence + 1) * MAX_BATCH - 1
