"""Which messages of the log may hold a record that a filter wants.

A message's headers list a checksum of each hook, tool, agent, session, outcome and run of ids among its records, and
the span of their times. The index is those lists end to end: a cache that any service can build again without reading
a record.
"""

import asyncio
import json
import sys
from array import array
from base64 import b64decode, b64encode
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple
from zlib import crc32

from bus_middleware.protocol.audit import AUDIT_HOOK, is_resolution
from bus_middleware.protocol.log import Damage, LogRecord, count_by_rule
from bus_middleware.runtime.clock import clock_ms
from bus_middleware.service.log import chain
from bus_middleware.service.log.reading import BatchReader
from bus_middleware.service.log.saved_head import SavedHead
from bus_middleware.storage.streams import Stream, StreamMessage, StreamState

KEYS = "Busmw-Keys"
COUNT = "Busmw-Records"
TIMES = "Busmw-Times"
RESOLVES = "Busmw-Resolves"
BY_RULE = "Busmw-Shadow"
_MAX_BY_RULE = 512
FIXED_HEADER_BYTES = 512 + _MAX_BY_RULE
_SIZE = "Nats-Msg-Size"
_LATEST_MS = 2**63 - 1
HEADER_BYTES = 32
"""At most, for each record."""
FILTERS = ("id", "hook", "tool", "agent", "session", "outcome", "subject")


def facets(record: LogRecord) -> tuple[object, ...]:
    """What each of FILTERS is compared with."""
    event, ctx = record["event"], record["ctx"]
    session = ctx.get("sessionKey") or ctx.get("sessionId") or event.get("sessionKey") or event.get("sessionId")
    subject = event.get("subject") if record["hook"] == AUDIT_HOOK else None
    return record["id"], record["hook"], event.get("toolName"), ctx.get("agentId"), session, record["outcome"], subject


def key(name: str, value: str) -> bytes:
    """Ids count up, so a run of them shares a key. Tools' names match in any letter case."""
    text = value[:-2] if name == "id" else value.lower()
    return crc32(f"{name}={text}".encode(errors="replace")).to_bytes(4)


REFUSED, SHADOW = key("refused", ""), key("shadow", "")
"""Of a message with a record that `refused` or `shadow` may want."""


def headers(records: list[LogRecord]) -> dict[str, str]:
    ids, *others = zip(*map(facets, records), strict=True)
    columns = [{event_id[:-2]: event_id for event_id in ids}.values(), *others]
    keys = {
        key(name, value)
        for name, column in zip(FILTERS, columns, strict=True)
        for value in {value for value in column if type(value) is str}
    }
    resolved = records[0]["event"]["subject"] if is_resolution(records[0]) else None
    if resolved or any(key("outcome", outcome) in keys for outcome in ("block", "cancel", "ask")):
        keys.add(REFUSED)
    if by_rule := count_by_rule(records):
        keys.add(SHADOW)
    times = [record["at"] for record in records]
    found = {KEYS: b64encode(b"".join(keys)).decode(), COUNT: str(len(records)), TIMES: f"{min(times)} {max(times)}"}
    if by_rule and len(counts := json.dumps(by_rule)) <= _MAX_BY_RULE:
        found[BY_RULE] = counts
    return found | {RESOLVES: resolved} if resolved else found


def keys_of(message: StreamMessage) -> bytes:
    """A message with no TIMES is from before there were keys for `refused` and `shadow`."""
    with suppress(ValueError):
        return b64decode(message.headers.get(KEYS, "")) + (b"" if TIMES in message.headers else REFUSED + SHADOW)
    return b""


def count_of(message: StreamMessage) -> int:
    count = message.headers.get(COUNT, "")
    return int(count) if count.isdecimal() else 0


def _times_of(message: StreamMessage) -> tuple[int, int]:
    try:
        earliest, latest = (min(max(int(at), 0), _LATEST_MS) for at in message.headers[TIMES].split())
    except (KeyError, ValueError):
        return 0, message.at_ms  # a restore can only make that later
    return earliest, latest


class _Columns(NamedTuple):
    """Each has a number for each message."""

    sequences: "array[int]"
    starts: "array[int]"
    """Where its keys begin."""
    sizes: "array[int]"
    earliest: "array[int]"
    latest: "array[int]"
    written: "array[int]"
    hashes: "array[int]"
    """A checksum of its hash."""


def _no_columns() -> _Columns:
    return _Columns(*(array("q") for _ in _Columns._fields))


class Index:
    def __init__(self, stream: Stream, head: SavedHead) -> None:
        """It tells `head` of every message, so that this service's batches name those of the others."""
        self.gaps: list[Damage] = []
        self.damaged_at_ms = 0
        """When this service last found batches missing or lost from the end."""
        self.is_cut_short = False
        """Whether the log now ends before a known batch. A leader may only be behind; the next batch shows a loss."""
        self.resolutions: dict[str, int] = {}
        """The message that has each approval's."""
        self._by_rule: dict[int, str] = {}
        self._stream, self._head = stream, head
        self._updating = asyncio.Lock()
        self._created_ms = self._last = 0
        self._keys, self._columns = bytearray(), _no_columns()

    async def update(self) -> StreamState:
        """Takes in all that was stored before this call."""
        async with self._updating:
            await self._head.open()
            known = max((link.sequence for link in self._head.links), default=0)
            state = await self._stream.state()
            if state.created_ms != self._created_ms or state.last < self._last:
                self._created_ms, self._last, self.gaps, self.resolutions = state.created_ms, 0, [], {}
                self._keys, self._columns, self._by_rule = bytearray(), _no_columns(), {}
            self._forget(state.first)
            while (first := max(self._last + 1, state.first)) <= state.last:
                reader = BatchReader(self._stream)
                messages, self._last = await reader.forward(first, state.last, None)
                self.gaps += reader.missing
                for message in messages:
                    self._add(message)
                if reader.missing or any(map(chain.is_after_cut, messages)):
                    self.damaged_at_ms = clock_ms()
            self.is_cut_short = known > state.last
            return state

    def search(
        self, wanted: list[bytes], first: int, last: int, since: int | None = None, until: int | None = None
    ) -> Iterator[tuple[int, int]]:
        """The number and size of each message that has every key and reaches into that time, newest first."""
        keys, (sequences, starts, sizes, earliest, latest, *_) = self._keys, self._columns
        since, until = since or 0, _LATEST_MS if until is None else until
        floor, count = bisect_left(sequences, first), bisect_right(sequences, last)  # of the messages still in question
        while count > floor:
            if latest[count - 1] < since or earliest[count - 1] >= until:
                count -= 1
                continue
            end = starts[count] if count < len(starts) else len(keys)
            found = min((keys.rfind(one, starts[floor], end) for one in wanted), default=end)
            if found >= starts[count - 1]:
                count -= 1
                yield sequences[count], sizes[count]
            else:
                count = bisect_right(starts, found)

    def by_rule(self, sequence: int, since: int | None, until: int | None) -> dict[str, int] | None:
        """A message's shadow counts, if its headers have them and all its records are of that time."""
        columns = self._columns
        if text := self._by_rule.get(sequence):
            row = bisect_left(columns.sequences, sequence)
            if (since or 0) <= columns.earliest[row] and (until is None or columns.latest[row] < until):
                with suppress(ValueError):
                    return dict(json.loads(text))
        return None

    def first_since(self, at_ms: int) -> int:
        """The first message with a record of that time or later."""
        return self._first_over(self._columns.latest, at_ms - 1)

    def first_written_after(self, at_ms: int) -> int:
        return self._first_over(self._columns.written, at_ms)

    def contradicts(self, link: chain.BatchLink) -> bool:
        """Whether another message has that one's number."""
        sequences, hashes = self._columns.sequences, self._columns.hashes
        row = bisect_left(sequences, link.sequence)
        return row < len(sequences) and sequences[row] == link.sequence and hashes[row] != crc32(link.hash.encode())

    def _first_over(self, column: "array[int]", bound: int) -> int:
        return next((n for n, at in zip(self._columns.sequences, column, strict=True) if at > bound), self._last + 1)

    def _add(self, message: StreamMessage) -> None:
        sequence, headers = message.sequence, message.headers
        link, size = chain.link_to(sequence, headers), len(message.data) or int(headers.get(_SIZE, 0))
        size += sum(map(len, [*headers, *headers.values()]))
        row = sequence, len(self._keys), size, *_times_of(message), link.written_ms, crc32(link.hash.encode())
        for column, value in zip(self._columns, row, strict=True):
            column.append(value)
        self._keys += keys_of(message)
        self._head.note(sequence, headers)
        if BY_RULE in headers:
            self._by_rule[sequence] = sys.intern(headers[BY_RULE])
        if RESOLVES in headers:
            self.resolutions[headers[RESOLVES]] = sequence

    def _forget(self, first: int) -> None:
        """Lets go of messages that have expired, once they are many. Searches under way keep the old arrays."""
        gone = bisect_left(self._columns.sequences, first)
        if 0 < len(self._columns.sequences) - gone < 3 * gone:
            offset, kept = self._columns.starts[gone], _Columns(*(column[gone:] for column in self._columns))
            self._keys = self._keys[offset:]
            self._columns = kept._replace(starts=array("q", (start - offset for start in kept.starts)))
            self.gaps = [gap for gap in self.gaps if gap["last"] >= first]
            self._by_rule = {number: text for number, text in self._by_rule.items() if number >= first}
            self.resolutions = {name: number for name, number in self.resolutions.items() if number >= first}
