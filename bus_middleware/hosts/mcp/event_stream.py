"""Reads server-sent events."""

import re
from collections.abc import AsyncGenerator, AsyncIterator

from bus_middleware.errors import LimitError
from bus_middleware.hosts.mcp.messages import MAX_BYTES
from bus_middleware.hosts.mcp.server import TOO_LONG

_LINE_END = re.compile(rb"\r\n|\r|\n")


class EventStream:
    """One stream, which may take several connections."""

    def __init__(self) -> None:
        self.last_id = b""
        self.retry_s = 1.0

    async def messages(self, chunks: AsyncIterator[bytes]) -> AsyncGenerator[bytes, None]:
        data, kind, event_id = bytearray(), b"", self.last_id
        async for line in _lines(chunks):
            name, _, value = line.removeprefix(b"\xef\xbb\xbf").partition(b":")
            value = value.removeprefix(b" ")
            if not line:
                self.last_id = event_id
                if data.strip() and kind in (b"", b"message"):
                    yield bytes(data)
                data, kind = bytearray(), b""
            elif name == b"data":
                data += value + b"\n"
                if len(data) > MAX_BYTES:
                    raise LimitError(TOO_LONG)
            elif name == b"event":
                kind = value
            elif name == b"id":
                event_id = value
            elif name == b"retry" and value.isdigit():
                self.retry_s = max(float(value) / 1000, 0.05)


async def _lines(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """httpx's own reader also ends a line at characters such as U+2028, which a JSON string may hold."""
    line, after_return = bytearray(), False
    async for chunk in chunks:
        *ended, rest = _LINE_END.split(chunk.removeprefix(b"\n") if after_return else chunk)
        after_return = chunk.endswith(b"\r")
        for piece in ended:
            yield bytes(line) + piece
            line.clear()
        line += rest
        if len(line) > MAX_BYTES:
            raise LimitError(TOO_LONG)
