"""The ASGI application: each endpoint behind the gate, errors as JSON, and the console's files."""

import logging
from collections.abc import Sequence
from pathlib import Path

import msgspec
from starlette.datastructures import Headers, QueryParams
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.routing import Route, Router
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Receive, Scope, Send

from bus_middleware.errors import BusError, LimitError, RequestError, UnavailableError
from bus_middleware.hooks.catalog import HOOKS
from bus_middleware.hooks.model import Json
from bus_middleware.masking import process_masker
from bus_middleware.pieces import encode_in_pieces, encode_json
from bus_middleware.runtime.heavy import MAX_INLINE_BYTES, off_loop_if_large
from bus_middleware.web.api import Api
from bus_middleware.web.connection import BoundedProtocol, leave_unanswered
from bus_middleware.web.endpoint import Endpoint
from bus_middleware.web.endpoints import EMIT, ENDPOINTS
from bus_middleware.web.gate import Gate
from bus_middleware.web.request import HttpRequest

logger = logging.getLogger(__name__)

Header = tuple[bytes, bytes]

CONSOLE = Path(__file__).with_name("console")

_STATUSES = {LimitError: 413, RequestError: 409, UnavailableError: 503}
_API_HEADERS = {"cache-control": "no-store", "x-content-type-options": "nosniff"}
_JSON_HEADERS = Headers(_API_HEADERS | {"content-type": "application/json"}).raw
_JSON_HEAD = b"".join(b"%b: %b\r\n" % header for header in _JSON_HEADERS)
_CONSOLE_HEADERS = _API_HEADERS | {
    "cache-control": "no-cache",
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; font-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "no-referrer",
}


async def _send_json(send: Send, body: bytes, status: int = 200, headers: Sequence[Header] = _JSON_HEADERS) -> None:
    headers = [*headers, (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})


def _encode(reply: Json) -> bytes:
    try:
        return msgspec.json.encode(reply)
    except UnicodeEncodeError:  # a lone surrogate, repeated from the request
        return encode_json(reply).encode()


class _Handler:
    def __init__(self, endpoint: Endpoint, api: Api, gate: Gate) -> None:
        self._endpoint, self._api, self._gate = endpoint, api, gate

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        endpoint, request = self._endpoint, HttpRequest(scope)
        self._gate.admit(request, endpoint.roles)
        body = await request.read_body(receive, endpoint.max_bytes)
        if endpoint.query:
            body = endpoint.read_query({**QueryParams(scope["query_string"]), **request.path_params})
        connection: BoundedProtocol = scope["state"]["connection"]
        reply = await connection.while_connected(endpoint.answer, self._api, request, body)
        if isinstance(reply, Response):
            await reply(scope, receive, send)
        elif request.size > MAX_INLINE_BYTES:  # a verdict can repeat its event
            await _send_json(send, await off_loop_if_large(request.size, lambda: encode_in_pieces(reply).encode()))
        elif not connection.reply_at_once(send, _JSON_HEAD, encoded := _encode(reply)):
            await _send_json(send, encoded)


def build_app(api: Api, gate: Gate) -> ASGIApp:
    files = StaticFiles(directory=CONSOLE, html=True, check_dir=False)

    async def console(scope: Scope, receive: Receive, send: Send) -> None:
        gate.admit(HttpRequest(scope), ())
        if "\0" in scope["path"]:  # Starlette before 1.0 fails on it
            raise HTTPException(404)
        if scope["path"].startswith("/v1/"):
            raise HTTPException(404, "no such endpoint; /openapi.json lists them")
        response = await files.get_response(files.get_path(scope), scope)
        response.headers.update(_CONSOLE_HEADERS)
        await response(scope, receive, send)

    routes = [Route(e.path, _Handler(e, api, gate), methods=[e.method]) for e in ENDPOINTS]
    router = Router(routes, redirect_slashes=False, default=console)
    emit, emit_paths = _Handler(EMIT, api, gate), {EMIT.path.format(hook=name): {"hook": name} for name in HOOKS}

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        scope["app"] = app  # so that the router raises its errors, and they too are JSON
        headers = _JSON_HEADERS
        try:
            if scope["method"] == EMIT.method and (params := emit_paths.get(scope["path"])):
                scope["path_params"] = params
                await emit(scope, receive, send)  # the router would find the same, and add a twentieth to its time
            else:
                await router(scope, receive, send)
            return
        except ClientDisconnect:
            leave_unanswered(send)
            return
        except HTTPException as error:
            text, status, headers = error.detail, error.status_code, headers + Headers(error.headers).raw
        except BusError as error:
            status = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 400)
            text = process_masker().text(str(error))
        except Exception as error:
            logger.exception("answering an HTTP request failed")
            text, status = f"the service failed with {type(error).__name__}; see its log", 500
        await _send_json(send, _encode({"error": text}), status, headers)

    return app
