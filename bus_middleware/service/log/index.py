"""Which messages of the log may hold a record that a filter wants.

A message's header lists a checksum of each hook, tool, agent, session, outcome and run of ids among its records. The
index is those lists end to end: a cache that any service can build again without reading a record.
"""

import asyncio
from array import array
from base64 import b64decode, b64encode
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping
from contextlib import suppress
from zlib import crc32

from bus_middleware.protocol.log import LogRecord
from bus_middleware.storage.streams import Stream, StreamMessage, StreamState

KEYS = "Busmw-Keys"
COUNT = "Busmw-Records"
HEADER_BYTES = 32
"""At most, for each record."""
FILTERS = ("id", "hook", "tool", "agent", "session", "outcome")


def facets(record: LogRecord) -> tuple[object, ...]:
    """What each of FILTERS is compared with."""
    event, ctx = record["event"], record["ctx"]
    session = ctx.get("sessionKey") or ctx.get("sessionId") or event.get("sessionKey") or event.get("sessionId")
    return record["id"], record["hook"], event.get("toolName"), ctx.get("agentId"), session, record["outcome"]


def key(name: str, value: str) -> bytes:
    """Ids count up, so a run of them shares a key. Tools' names match in any letter case."""
    text = value[:-2] if name == "id" else value.lower()
    return crc32(f"{name}={text}".encode(errors="replace")).to_bytes(4)


def headers(records: list[LogRecord]) -> dict[str, str]:
    ids, *others = zip(*map(facets, records), strict=True)
    columns = [{event_id[:-2]: event_id for event_id in ids}.values(), *others]
    keys = {
        key(name, value)
        for name, column in zip(FILTERS, columns, strict=True)
        for value in {value for value in column if type(value) is str}
    }
    return {KEYS: b64encode(b"".join(keys)).decode(), COUNT: str(len(records))}


def keys_of(message: StreamMessage) -> bytes:
    with suppress(ValueError):
        return b64decode(message.headers.get(KEYS, ""))
    return b""


def wanted_keys(filters: Mapping[str, str]) -> list[bytes]:
    return [key(name, value) for name, value in filters.items()]


class Index:
    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._updating = asyncio.Lock()
        self._created: object = None
        self._last = 0
        self._keys = bytearray()
        self._sequences, self._starts = array("Q"), array("Q")  # each message, and where its keys begin

    def _clear(self, created: object) -> None:
        self._created, self._last = created, 0
        self._keys, self._sequences, self._starts = bytearray(), array("Q"), array("Q")

    async def update(self) -> StreamState:
        """Takes in all that was stored before this call."""
        async with self._updating:
            state = await self._stream.state()
            if state.created != self._created or state.last < self._last:
                self._clear(state.created)
            self._forget(state.first)
            while max(self._last, state.first - 1) < state.last and (read := await self._stream.read(self._last + 1)):
                for message in read:
                    self._sequences.append(message.sequence)
                    self._starts.append(len(self._keys))
                    self._keys += keys_of(message)
                self._last = read[-1].sequence
            return state

    def search(self, wanted: list[bytes], last: int) -> Iterator[int]:
        """The messages up to `last` that have every key, newest first."""
        keys, sequences, starts = self._keys, self._sequences, self._starts
        count = bisect_right(sequences, last)  # of the messages still in question
        while count:
            end = starts[count] if count < len(starts) else len(keys)
            earliest = min(keys.rfind(one, 0, end) for one in wanted)
            if earliest >= starts[count - 1]:
                count -= 1
                yield sequences[count]
            else:
                count = bisect_right(starts, earliest)

    def _forget(self, first: int) -> None:
        """Lets go of messages that have expired, once they are many. Searches under way keep the old arrays."""
        gone = bisect_left(self._sequences, first)
        if 0 < len(self._sequences) - gone < 3 * gone:
            offset = self._starts[gone]
            self._keys, self._sequences = self._keys[offset:], self._sequences[gone:]
            self._starts = array("Q", (start - offset for start in self._starts[gone:]))
