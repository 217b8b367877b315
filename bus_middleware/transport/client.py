"""nats-py's client, patched where a peer's bytes or a frozen server would stall it or mislead it."""

import random
import re
from types import FunctionType
from typing import Any

from nats.aio.client import Client
from nats.protocol import parser

# The server splits a line at spaces and tabs alone. nats-py splits it at \v and \f too, so it would take the end of
# the subject "busmw.hook.x\v7" for a subscription's number, and hand a host's message to the operator's operations.
_PATTERNS = {
    "MSG_RE": re.compile(rb"\AMSG +([^ \n]+) +([^ \n]+) +(([^ \n]+) +)?(\d+)\r\n"),
    "HMSG_RE": re.compile(rb"\AHMSG +([^ \n]+) +([^ \n]+) +(([^ \n]+) +)?(\d+) +(\d+)\r\n"),
}


class _Parser(parser.Parser):
    # nats-py's own method, reading our patterns in place of its module's, which the application may be using too.
    parse = FunctionType(parser.Parser.parse.__code__, vars(parser) | _PATTERNS, "parse", (b"",))


class PatchedClient(Client):
    """Any exception while reading ends nats-py's read loop, and nothing is received until its pings fail."""

    def __init__(self) -> None:
        super().__init__()
        self._ps = _Parser(self)

    def _build_message(self, sid: int, subject: bytes, reply: bytes, data: bytes, headers: Any) -> Any:
        if subject.isascii() and reply.isascii():
            return self.msg_class(self, subject.decode(), reply.decode(), data, headers, _sid=sid)
        return None

    async def _process_headers(self, headers: bytes | None) -> dict[str, str] | None:
        try:
            return await super()._process_headers(headers) if headers else None
        except (IndexError, ValueError):
            return None

    async def _process_connect_init(self) -> None:
        await super()._process_connect_init()
        # It starts TLS without telling asyncio's reader, which would log a warning each time that the link closes.
        if (writer := getattr(self._transport, "_io_writer", None)) and writer.get_extra_info("ssl_object"):
            writer._protocol._over_ssl = True

    async def _attempt_reconnect(self) -> None:
        # It waits until the old socket has sent all that it holds, which a frozen server never lets it do.
        if writer := getattr(self._transport, "_io_writer", None):
            writer.transport.abort()
        # It would as soon try the server that it has just lost, and wait a second for that one's greeting.
        self._server_pool.sort(key=lambda server: (server is self._current_server, random.random()))
        self.options["dont_randomize"] = True
        await super()._attempt_reconnect()
