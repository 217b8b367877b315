"""One HTTP connection: what it may cost before it shows a token, and what ends when it does."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from starlette.requests import ClientDisconnect
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from bus_middleware.errors import UnavailableError
from bus_middleware.web.gate import Gate

Result = TypeVar("Result")

MAX_HEAD_BYTES = 64 * 1024
UNKNOWN_S = 10
"""A connection that has shown no token is closed when it has sent no request for this long."""


class _JoiningTransport:
    """uvicorn sends a reply's head and its body apart, and each costs both ends a system call."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self.is_closing, self.close, self.abort = transport.is_closing, transport.close, transport.abort
        self.joins_next = False
        """The next write waits for the one after it."""
        self._head = b""

    def write(self, data: bytes) -> None:
        if self.joins_next:
            self._head, self.joins_next = data, False
        else:
            head, self._head = self._head, b""
            self._transport.write(head + data)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)


class BoundedProtocol(HttpToolsProtocol):
    """Left alone, uvicorn keeps headers of any size, and a connection for any time, before a token is checked."""

    transport: Any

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

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.transport = _JoiningTransport(transport)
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
