"""A server over streamable HTTP. Up to 2025-11-25 it may have a session; from 2026-07-28 each request stands alone.

Every request gets one answer, if only our own error. One that the server may have acted on is never sent again.
"""

import asyncio
import json
import logging
import os
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import httpx

from bus_middleware.errors import BusError, LimitError
from bus_middleware.hooks.model import Json
from bus_middleware.hosts.mcp import messages
from bus_middleware.hosts.mcp.credentials import Credentials
from bus_middleware.hosts.mcp.endpoint import RemoteEndpoint
from bus_middleware.hosts.mcp.event_stream import EventStream
from bus_middleware.hosts.mcp.messages import MAX_BYTES, Id, encode, id_of, method_of, object_at, revision_of
from bus_middleware.hosts.mcp.routing_headers import routing_headers
from bus_middleware.hosts.mcp.server import GRACE_S, STOP_S, TOO_LONG
from bus_middleware.hosts.mcp.tool_list import ToolList

log = logging.getLogger(__name__)

CONNECT_S = 15
_MAX_REDIRECTS = 3
_MAX_RESUMES = 3
"""In a row, with no new event."""
_MAX_LISTEN_PAUSE_S = 30
_INITIALIZED = {"jsonrpc": "2.0", "method": "notifications/initialized"}
_SESSION = "mcp-session-id"
_ADVICE = {401: "check its --header", 403: "check its --header", 404: "check its --url", 405: "check its --url"}


class _SessionEnded(BusError):
    pass


@dataclass
class _Post:
    message: Any
    line: bytes
    is_own: bool = False
    """The client does not get its answer."""
    method: str | None = field(init=False)
    unanswered: set[Id | None] = field(init=False)

    def __post_init__(self) -> None:
        self.method = method_of(object_at(self.message))
        self.unanswered = {id_of(each) for each in _each(self.message) if "method" in each} - {None}


class RemoteServer:
    is_remote = True
    _tools: ToolList

    def __init__(self, endpoint: RemoteEndpoint) -> None:
        self._url, self._credentials, self._http = endpoint.url, Credentials(endpoint), _client(endpoint)
        self._lines: asyncio.Queue[bytes | None] = asyncio.Queue(16)
        self._posts: dict[asyncio.Task[None], _Post] = {}
        self._session: dict[str, str] = {}
        """The headers that `initialize` has settled."""
        self._initialize: _Post | None = None
        self._handshake = asyncio.Lock()
        self._listening: asyncio.Task[None] | None = None

    async def start(self, tools: ToolList) -> None:
        self._tools = tools

    def send(self, line: bytes) -> None:
        post = _Post(json.loads(line), line)
        if post.method == "notifications/cancelled":
            self._hang_up(id_of(post.message.get("params"), "requestId"))
            if not self._initialize:  # from 2026-07-28, hanging up is all that there is to it
                return
        task = asyncio.create_task(self._deliver(post))
        self._posts[task] = post
        task.add_done_callback(self._posts.pop)

    async def drain(self) -> None:
        """Each message has a connection of its own, so none waits for another."""

    async def end_requests(self) -> None:
        if ending := [task for task, post in self._posts.items() if post.method != "subscriptions/listen"]:
            await asyncio.wait(ending, timeout=GRACE_S)
        await self._lines.put(None)

    async def lines(self) -> AsyncIterator[bytes]:
        while line := await self._lines.get():
            yield line

    async def stop(self) -> int:
        tasks = [*self._posts, *filter(None, [self._listening])]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        if _SESSION in self._session:
            with suppress(httpx.HTTPError, BusError, TimeoutError):
                async with asyncio.timeout(STOP_S), self._open("DELETE", self._session):
                    pass
        await self._http.aclose()
        return 0

    def _hang_up(self, request_id: Id | None) -> None:
        for task, post in self._posts.items():
            if post.unanswered == {request_id}:
                task.cancel()

    async def _deliver(self, post: _Post) -> None:
        try:
            await self._post_in_session(post)
            problem = "the server's reply ended with no answer, and it may have acted on the request"
        except Exception as error:
            problem = _problem(error)
            log.warning("%s", problem)
        for request_id in post.unanswered:
            await self._lines.put(encode(messages.error(request_id, messages.INTERNAL_ERROR, problem)))

    async def _post_in_session(self, post: _Post) -> None:
        async with self._handshake:  # nothing may overtake it
            if post.method in ("initialize", _INITIALIZED["method"]):
                await self._shake_hands(post)
                return
            session = self._session
        try:
            await self._post(post, session)
        except _SessionEnded:
            # A client on stdio knows of no session, so it would never start another.
            async with self._handshake:
                if self._session is session and (first := self._initialize):
                    await self._shake_hands(_Post(first.message, first.line, is_own=True))
                    await self._shake_hands(_Post(_INITIALIZED, encode(_INITIALIZED)))
                    self._tools.note_change()
            await self._post(post, self._session)

    async def _shake_hands(self, post: _Post) -> None:
        if post.method == "initialize":
            self._initialize, session = post, dict[str, str]()
            await self._post(post, session)
            self._session = session
            return
        await self._post(post, self._session)
        if self._listening:
            self._listening.cancel()
        self._listening = asyncio.create_task(self._listen(self._session))

    async def _post(self, post: _Post, session: dict[str, str]) -> None:
        """`initialize` fills in `session`."""
        stands_alone = revision_of(post.message) is not None
        headers = routing_headers(post.message, self._tools) if stands_alone else session
        stream = EventStream()
        async with self._open("POST", headers | {"content-type": "application/json"}, post.line) as response:
            if response.status_code == 404 and _SESSION in headers:
                raise _SessionEnded("the server has ended its session")
            if not response.is_success:
                await self._take_failure(response, post)
                return
            if post.method == "initialize" and _SESSION in response.headers:
                session[_SESSION] = response.headers[_SESSION]
            if post.unanswered:
                with suppress(httpx.TransportError):
                    await self._read(response, stream, post, session)
        tries = 0
        while post.unanswered and stream.last_id and not stands_alone and tries < _MAX_RESUMES:
            before = stream.last_id
            await asyncio.sleep(stream.retry_s)
            await self._get(stream, post, session)
            tries = tries + 1 if stream.last_id == before else 0

    async def _listen(self, session: dict[str, str]) -> None:
        """For what the server says outside any request."""
        stream, pause = EventStream(), 0.0
        with suppress(BusError):
            while (status := await self._get(stream, None, session)) not in range(300, 500):
                pause = stream.retry_s if status == 200 else min(pause * 2 + 1, _MAX_LISTEN_PAUSE_S)
                await asyncio.sleep(pause)
                self._tools.note_change()  # word of one may have been missed

    async def _get(self, stream: EventStream, post: _Post | None, session: dict[str, str]) -> int | None:
        """Gives the status, if the server was reached."""
        resume = {"last-event-id": stream.last_id.decode("ascii", "ignore")} if stream.last_id else {}
        with suppress(httpx.HTTPError):
            async with self._open("GET", session | resume) as response:
                if response.is_success:
                    await self._read(response, stream, post, session)
                return response.status_code
        return None

    @asynccontextmanager
    async def _open(
        self, method: str, headers: dict[str, str], body: bytes | None = None
    ) -> AsyncIterator[httpx.Response]:
        """The user's headers follow no redirect to another origin."""
        url = self._url
        for _ in range(_MAX_REDIRECTS + 1):
            async with self._http.stream(method, url, headers=headers, content=body) as response:
                if response.status_code not in (307, 308) or not response.next_request:
                    yield response
                    return
                url = response.next_request.url
            if (url.scheme, url.netloc) != (self._url.scheme, self._url.netloc):
                break
        raise BusError("the server redirects elsewhere; give its final address as --url")

    async def _read(
        self, response: httpx.Response, stream: EventStream, post: _Post | None, session: dict[str, str]
    ) -> None:
        if not response.headers.get("content-type", "").lower().startswith("text/event-stream"):
            await self._take(await _body(response), post, session)
            return
        async with aclosing(stream.messages(response.aiter_bytes())) as events:
            async for data in events:
                await self._take(data, post, session)
                if post and not post.unanswered:
                    return

    async def _take(self, data: bytes, post: _Post | None, session: dict[str, str]) -> None:
        if not (received := _each(message := _parsed(data))):
            return
        for each in received:
            each.update(self._credentials.masked(each))
            if post and "method" not in each and id_of(each) in post.unanswered:
                post.unanswered.remove(id_of(each))
                if post.method == "initialize" and (revision := object_at(each, "result").get("protocolVersion")):
                    session["mcp-protocol-version"] = str(revision)
        if not (post and post.is_own):
            await self._lines.put(encode(message))

    async def _take_failure(self, response: httpx.Response, post: _Post) -> None:
        """Only a JSON-RPC error is passed on. It may have no id, and a client picks its revision by the code."""
        error = object_at(_parsed(await _body(response)), "error")
        if post.is_own or not post.unanswered or not isinstance(error.get("code"), int) or "message" not in error:
            advice = _ADVICE.get(status := response.status_code)
            raise BusError(f"the server answers HTTP {status}" + (f"; ask the user to {advice}" if advice else ""))
        for request_id in list(post.unanswered):
            await self._take(encode({"jsonrpc": "2.0", "id": request_id, "error": error}), post, {})


def _client(endpoint: RemoteEndpoint) -> httpx.AsyncClient:
    limits = httpx.Limits(max_connections=None, max_keepalive_connections=20)
    try:
        return httpx.AsyncClient(
            headers=endpoint.headers | {"accept": "application/json, text/event-stream"},
            timeout=httpx.Timeout(None, connect=CONNECT_S),
            limits=limits,
            transport=httpx.AsyncHTTPTransport(limits=limits) if endpoint.is_loopback else None,  # past any HTTP_PROXY
        )
    except OSError as error:
        if not (path := os.environ.get("SSL_CERT_FILE")):
            raise
        raise BusError(f"SSL_CERT_FILE: cannot read certificates from {path}: {error.strerror}") from error


def _each(message: object) -> list[Json]:
    return [each for each in (message if isinstance(message, list) else [message]) if isinstance(each, dict)]


def _parsed(data: bytes) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(data.decode("utf-8-sig", "replace"))
    return None


async def _body(response: httpx.Response) -> bytes:
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > MAX_BYTES:
            raise LimitError(TOO_LONG)
    return bytes(body)


def _problem(error: Exception) -> str:
    """httpx's own words may quote the address or a header."""
    if isinstance(error, BusError):
        return str(error)
    if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout):
        why = "its certificate is not trusted" if "CERTIFICATE_VERIFY_FAILED" in str(error) else type(error).__name__
        return f"the server cannot be reached ({why})"
    return f"the request failed ({type(error).__name__}), and the server may have acted on it"
