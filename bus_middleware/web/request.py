"""One HTTP request. Starlette's own costs more to read than an event does to decide."""

from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope

from bus_middleware.errors import EventError, LimitError
from bus_middleware.hooks.model import Json
from bus_middleware.protocol.strict_json import read_json
from bus_middleware.runtime.heavy import MAX_INLINE_BYTES, off_loop_if_large
from bus_middleware.service.tokens import Bearer


class HttpRequest:
    def __init__(self, scope: Scope) -> None:
        self.headers: dict[bytes, bytes] = dict(reversed(scope["headers"]))
        """By their names in lower case. Of two with one name, the first stands."""
        self.path_params: dict[str, str] = scope.get("path_params", {})
        self.bearer: Bearer | None = None
        """Once the gate has checked its token."""
        self.size = 0
        """Of the body, once that is read."""

    async def read_body(self, receive: Receive, limit: int) -> Json:
        """Holds no more than `limit` bytes of it."""
        chunks, size, more = [], 0, True
        declared = int(self.headers.get(b"content-length", 0))
        while more and declared <= limit and size <= limit:
            message = await receive()
            if message["type"] == "http.disconnect":
                raise ClientDisconnect
            chunks.append(message["body"])
            size, more = size + len(message["body"]), message["more_body"]
        if declared > limit or size > limit:
            raise LimitError(f"the body is past the limit of {limit:,} bytes; send less at a time")
        if not size and b"upgrade" in self.headers and (declared or b"transfer-encoding" in self.headers):
            raise EventError("the body of a request with an Upgrade header is not read; set your client to HTTP/1.1")
        self.size = size
        if size > MAX_INLINE_BYTES:
            body = await off_loop_if_large(size, lambda: read_json(b"".join(chunks)))
        else:
            body = read_json(b"".join(chunks)) if size else {}
        if not isinstance(body, dict):
            raise EventError("the body must be a JSON object")
        return body
