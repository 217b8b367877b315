"""The HTTP API: the service's operations that have a route, and the endpoints that only HTTP has."""

import asyncio
from typing import Annotated, Any

from pydantic import Field
from typing_extensions import TypedDict

from bus_middleware.hooks.model import Json
from bus_middleware.hooks.verdict import Verdict
from bus_middleware.protocol.codec import MAX_EVENT_BYTES
from bus_middleware.protocol.log import LogRecord
from bus_middleware.protocol.operations import OPERATIONS, Operation
from bus_middleware.protocol.tokens import TokenRole
from bus_middleware.protocol.wire import Emit
from bus_middleware.web.api import Api
from bus_middleware.web.endpoint import Endpoint
from bus_middleware.web.wanted_hooks import HookList

MAX_EMIT_BYTES = 2 * MAX_EVENT_BYTES
"""Escapes make an event's JSON longer than the event."""

_HOST: tuple[TokenRole, ...] = ("host", "operator")
_APPROVER: tuple[TokenRole, ...] = ("operator", "approver")
_OPERATOR: tuple[TokenRole, ...] = ("operator",)


class HooksQuery(TypedDict, total=False):
    wait: Annotated[float, Field(ge=0, description="Seconds to wait for a change from `If-None-Match`, up to 60.")]


def _endpoint(operation: Operation[Any, Any], route: str) -> Endpoint:
    method, path = route.split()
    has_fields = any(f"{{{field}}}" not in path for field in operation.request.__annotations__)
    return Endpoint(
        method,
        path,
        {"host": _HOST, "approver": _APPROVER}.get(operation.caller, _OPERATOR),
        lambda api, request, body: api.operate(operation, request, body),
        operation.summary,
        query=operation.request if has_fields and method != "POST" else None,
        body=operation.request if method == "POST" else None,
        reply=operation.reply,
    )


async def _document(*_: object) -> Json:
    from bus_middleware.web.openapi import describe

    return await asyncio.to_thread(describe, ENDPOINTS)


EMIT = Endpoint(
    "POST", "/v1/hooks/{hook}", _HOST, Api.emit, "Decide one event", body=Emit, reply=Verdict, max_bytes=MAX_EMIT_BYTES
)
# fmt: off
ENDPOINTS = (
    EMIT,
    Endpoint("GET", "/v1/hooks", _HOST, Api.hooks, "List the hooks that the bus wants",
             query=HooksQuery, reply=HookList),
    *(_endpoint(operation, operation.route) for operation in OPERATIONS if operation.route),
    Endpoint("GET", "/v1/log/{id}", _OPERATOR, Api.decision, "Read one decision", reply=LogRecord),
    Endpoint("GET", "/metrics", ("metrics", "operator"), Api.metrics, "Read metrics in Prometheus's format", reply=str),
    Endpoint("GET", "/healthz", (), Api.health, "Check that the service runs"),
    Endpoint("GET", "/readyz", (), Api.readiness, "Check that the service can decide"),
    Endpoint("GET", "/readyz/store", (), Api.store_readiness, "Check that it can decide, and that its store works"),
    Endpoint("GET", "/openapi.json", (), _document, "Read this document"),
)
# fmt: on
