"""The ASGI application: each endpoint behind the gate, errors as JSON, and the console's files."""

import asyncio
import logging
from collections.abc import Awaitable, Mapping
from functools import partial
from pathlib import Path

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route, Router
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Receive, Scope, Send

from bus_middleware.errors import BusError, LimitError, RequestError, UnavailableError
from bus_middleware.hooks.model import Json
from bus_middleware.masking import process_masker
from bus_middleware.pieces import encode_in_pieces, encode_json
from bus_middleware.runtime.heavy import MAX_INLINE_BYTES, off_loop_if_large
from bus_middleware.web.api import Api
from bus_middleware.web.endpoint import Endpoint
from bus_middleware.web.endpoints import ENDPOINTS
from bus_middleware.web.gate import Gate, read_body

logger = logging.getLogger(__name__)

CONSOLE = Path(__file__).with_name("console")

_STATUSES = {LimitError: 413, RequestError: 409, UnavailableError: 503}
_API_HEADERS = {"cache-control": "no-store", "x-content-type-options": "nosniff"}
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


def _response(text: str, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(text, status, _API_HEADERS | dict(headers or {}), "application/json")


def _error(text: str, status: int, headers: Mapping[str, str] | None = None) -> Response:
    return _response(encode_json({"error": text}), status, headers)


class _Handler:
    def __init__(self, endpoint: Endpoint, api: Api, gate: Gate) -> None:
        self._endpoint, self._api, self._gate = endpoint, api, gate

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        endpoint, request = self._endpoint, Request(scope, receive)
        self._gate.admit(request, endpoint.roles)
        body = await read_body(request, endpoint.max_bytes)
        if endpoint.query:
            body = endpoint.read_query({**request.query_params, **request.path_params})
        reply = await _while_connected(endpoint.answer(self._api, request, body), receive)
        if not isinstance(reply, Response):  # a verdict can repeat its event
            encode = encode_in_pieces if request.state.size > MAX_INLINE_BYTES else encode_json
            reply = _response(await off_loop_if_large(request.state.size, partial(encode, reply)))
        await reply(scope, receive, send)


async def _while_connected(work: Awaitable[Json | Response], receive: Receive) -> Json | Response:
    """Cancels `work`, and with it any running handlers, when the client hangs up."""
    task = asyncio.current_task()
    assert task

    async def watch() -> None:
        await receive()  # the body has been read, so only a disconnection is left
        task.cancel()

    watcher = asyncio.create_task(watch())
    try:
        return await work
    except asyncio.CancelledError:
        if watcher.done():
            raise ClientDisconnect from None
        raise UnavailableError("the service stopped before it had an answer") from None
    finally:
        watcher.cancel()


def build_app(api: Api, gate: Gate) -> ASGIApp:
    files = StaticFiles(directory=CONSOLE, html=True, check_dir=False)

    async def console(scope: Scope, receive: Receive, send: Send) -> None:
        gate.admit(Request(scope), ())
        if "\0" in scope["path"]:  # Starlette before 1.0 fails on it
            raise HTTPException(404)
        if scope["path"].startswith("/v1/"):
            raise HTTPException(404, "no such endpoint; /openapi.json lists them")
        response = await files.get_response(files.get_path(scope), scope)
        response.headers.update(_CONSOLE_HEADERS)
        await response(scope, receive, send)

    routes = [Route(e.path, _Handler(e, api, gate), methods=[e.method]) for e in ENDPOINTS]
    router = Router(routes, redirect_slashes=False, default=console)

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        scope["app"] = app  # so that the router raises its errors, and they too are JSON
        try:
            await router(scope, receive, send)
            return
        except ClientDisconnect:
            return
        except HTTPException as error:
            response = _error(error.detail, error.status_code, error.headers)
        except BusError as error:
            status = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 400)
            response = _error(process_masker().text(str(error)), status)
        except Exception as error:
            logger.exception("answering an HTTP request failed")
            response = _error(f"the service failed with {type(error).__name__}; see its log", 500)
        await response(scope, receive, send)

    return app
