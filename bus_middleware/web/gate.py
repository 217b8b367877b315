"""What every request passes first: whose page it came from, whose token it bears, and how large it is."""

import asyncio
import os
import re
from collections.abc import Collection
from ipaddress import ip_address
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from bus_middleware.errors import EventError, LimitError
from bus_middleware.hooks.model import Json
from bus_middleware.protocol.strict_json import read_json
from bus_middleware.protocol.tokens import TokenRole
from bus_middleware.runtime.heavy import off_loop_if_large
from bus_middleware.service.tokens import Bearer, Tokens

MAX_HEAD_BYTES = 64 * 1024
UNKNOWN_S = 10
"""A connection that has shown no token is closed when it has sent no request for this long."""
_LOCAL_NAME = re.compile(r"localhost|[\d.]+|\[[\da-f:.]+\]")  # these do not depend on DNS
_PORT = re.compile(r":\d+$")


class Gate:
    def __init__(self, tokens: Tokens, address: str) -> None:
        self._tokens = tokens
        self._names = set(os.environ.get("BUSMW_HTTP_HOSTS", "").lower().replace(",", " ").split())
        self._any_name = not self._names and not ip_address(address).is_loopback

    def bearer_in(self, authorization: str) -> Bearer | None:
        scheme, _, token = authorization.partition(" ")
        return self._tokens.bearer_of(token.strip()) if scheme.lower() == "bearer" else None

    def admit(self, request: Request, roles: Collection[TokenRole]) -> None:
        """With no `roles`, no token is needed. Otherwise `request.user` is then its `Bearer`."""
        headers = request.headers
        host = headers.get("host", "localhost").lower()
        name = _PORT.sub("", host)
        if not (self._any_name or name in self._names or _LOCAL_NAME.fullmatch(name)):
            raise HTTPException(403, "this service does not go by that name; list it in BUSMW_HTTP_HOSTS")
        if origin := headers.get("origin"):
            site = origin.lower().partition("://")[2]
            if site != host and site not in self._names:
                raise HTTPException(403, "pages of another origin may not call this service")
        if not roles:
            return
        bearer = request.scope["user"] = self.bearer_in(headers.get("authorization", ""))
        role = bearer and bearer.role
        if role not in roles:
            remedy = f"send `Authorization: Bearer TOKEN` with what `busmw token {next(iter(roles))}` prints"
            if role:
                raise HTTPException(403, f"the {role} token may not do this: {remedy}")
            if "busmw_approver_" in headers.get("authorization", ""):
                remedy = "this one may have been replaced or revoked, so ask the operator for a new one"
            raise HTTPException(401, f"no valid token: {remedy}", {"WWW-Authenticate": "Bearer"})


async def read_body(request: Request, limit: int) -> Json:
    """Holds no more than `limit` bytes of it, and leaves its size in `request.state.size`."""
    chunks, size = [], 0
    declared = int(request.headers.get("content-length", 0))
    if declared <= limit:
        async for chunk in request.stream():
            size += len(chunk)
            if size > limit:
                break
            chunks.append(chunk)
    if max(declared, size) > limit:
        raise LimitError(f"the body is past the limit of {limit:,} bytes; send less at a time")
    request.state.size = size
    body = await off_loop_if_large(size, lambda: read_json(b"".join(chunks))) if size else {}
    if not isinstance(body, dict):
        raise EventError("the body must be a JSON object")
    return body


class BoundedProtocol(HttpToolsProtocol):
    """Left alone, uvicorn keeps headers of any size, and a connection for any time, before a token is checked."""

    def __init__(self, gate: Gate, **options: Any) -> None:
        super().__init__(**options)
        self._gate, self._head_bytes = gate, 0
        self._unknown: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._unknown = self.loop.call_later(UNKNOWN_S, transport.abort)

    def connection_lost(self, exc: Exception | None) -> None:
        self._keep()
        super().connection_lost(exc)

    def on_headers_complete(self) -> None:
        if self._unknown:
            self._keep()
            if not self._gate.bearer_in(dict(self.headers).get(b"authorization", b"").decode("latin-1")):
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
