"""One HTTP connection: what it may cost before it shows a token, and what ends when it does."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from starlette.requests import ClientDisconnect
from starlette.types import Send
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

from bus_middleware.errors import UnavailableError
from bus_middleware.web.gate import Gate

Result = TypeVar("Result")

MAX_HEAD_BYTES = 64 * 1024
UNKNOWN_S = 10
"""A connection that has shown no token is closed when it has sent no request for this long."""
_CLOSE = (b"connection", b"close")


def _cycle_of(send: Send) -> RequestResponseCycle:
    return send.__self__  # type: ignore[attr-defined, no-any-return]


def leave_unanswered(send: Send) -> None:
    """After a hang-up. Of several requests sent end to end, uvicorn takes only the last for one that needs no reply."""
    _cycle_of(send).disconnected = True


class BoundedProtocol(HttpToolsProtocol):
    """Left alone, uvicorn keeps headers of any size, and a connection for any time, before a token is checked."""

    def __init__(self, gate: Gate, **options: Any) -> None:
        super().__init__(**options)
        self._gate, self._head_bytes = gate, 0
        self._unknown: asyncio.TimerHandle | None = None
        self._answering: asyncio.Task[Any] | None = None
        self._is_lost = False
        self.app_state = {"connection": self}  # each request's scope gets it as "state"

    async def while_connected(self, work: Callable[..., Awaitable[Result]], *arguments: object) -> Result:
        """Cancels `work`, and with it any running handlers, when the client hangs up."""
        if self._is_lost:
            raise ClientDisconnect
        self._answering = asyncio.current_task()
        try:
            return await work(*arguments)
        except asyncio.CancelledError:
            if self._is_lost:
                raise ClientDisconnect from None
            raise UnavailableError("the service stopped before it had an answer") from None
        finally:
            self._answering = None

    def reply_at_once(self, send: Send, headers: bytes, body: bytes) -> bool:
        """A 200 in one write, or False unless it is for a POST on a connection that stays open and has room.

        uvicorn would check each header anew, and send the head and the body in a system call each.
        """
        cycle = _cycle_of(send)
        stays_open = cycle.keep_alive and _CLOSE not in cycle.scope["headers"]  # older uvicorn looks only as it sends
        if cycle.scope["method"] != "POST" or not stays_open or self.flow.write_paused or self._is_lost:
            return False
        for header in cycle.default_headers:
            headers += b"%b: %b\r\n" % header
        self.transport.write(b"HTTP/1.1 200 OK\r\n%bcontent-length: %d\r\n\r\n%b" % (headers, len(body), body))
        cycle.response_started = cycle.response_complete = True
        self.on_response_complete()
        return True

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._unknown = self.loop.call_later(UNKNOWN_S, transport.abort)

    def connection_lost(self, exc: Exception | None) -> None:
        self._keep()
        self._is_lost = True
        if self._answering:
            self._answering.cancel()
        super().connection_lost(exc)

    def on_headers_complete(self) -> None:
        if self._unknown:
            self._keep()
            if not self._gate.bearer_in(dict(self.headers).get(b"authorization", b"")):
                self._unknown = self.loop.call_later(UNKNOWN_S, self.transport.abort)
        super().on_headers_complete()

    def _keep(self) -> None:
        if self._unknown:
            self._unknown.cancel()
            self._unknown = None

    def data_received(self, data: bytes | memoryview) -> None:
        self._head_bytes += len(data)
        super().data_received(data)
        if self._head_bytes > MAX_HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response(f"the headers are past the limit of {MAX_HEAD_BYTES:,} bytes")

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._head_bytes = 0
        super().on_message_complete()
