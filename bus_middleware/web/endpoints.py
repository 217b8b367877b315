"""The HTTP API as one table, from which both the routes and the OpenAPI document are made."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter, ValidationError
from starlette.requests import Request
from starlette.responses import Response
from typing_extensions import TypedDict

from bus_middleware.errors import EventError, did_you_mean, explain
from bus_middleware.hooks.model import Json
from bus_middleware.hooks.verdict import Verdict
from bus_middleware.masking import shorten
from bus_middleware.protocol import approvals
from bus_middleware.protocol import log as records
from bus_middleware.protocol.codec import MAX_EVENT_BYTES
from bus_middleware.protocol.wire import Emit
from bus_middleware.service.health.stats import Stats, StatsQuery
from bus_middleware.web.api import Api
from bus_middleware.web.tokens import Role
from bus_middleware.web.wanted_hooks import HookList

Answer = Callable[[Api, Request, Json], Awaitable[Json | Response]]

MAX_EMIT_BYTES = 2 * MAX_EVENT_BYTES
"""Escapes make an event's JSON longer than the event."""

_HOST: tuple[Role, ...] = ("host", "operator")
_OPERATOR: tuple[Role, ...] = ("operator",)


class HooksQuery(TypedDict, total=False):
    wait: Annotated[float, Field(ge=0, description="Seconds to wait for a change from `If-None-Match`, up to 60.")]


@dataclass(frozen=True)
class Endpoint:
    method: Literal["GET", "POST", "DELETE"]
    path: str
    roles: tuple[Role, ...]
    """Whose tokens open it; none if it needs no token."""
    answer: Answer
    summary: str
    _: KW_ONLY
    query: Any = None
    body: Any = None
    reply: Any = Json
    max_bytes: int = 64 * 1024

    @cached_property
    def _query(self) -> TypeAdapter[Json]:
        return TypeAdapter(self.query)

    def read_query(self, given: Mapping[str, str]) -> Json:
        known = self.query.__annotations__
        for name in given.keys() - known:
            raise EventError(f"unknown query parameter {shorten(name, 80)!r}{did_you_mean(name, known)}")
        try:
            return self._query.validate_strings(dict(given))
        except ValidationError as error:
            raise EventError(explain(error, "query")) from None


def _verb(name: str) -> Answer:
    return lambda api, request, body: api.service.verbs[name](body | request.path_params)


async def _document(*_: object) -> Json:
    from bus_middleware.web.openapi import describe

    return await asyncio.to_thread(describe, ENDPOINTS)


# fmt: off
ENDPOINTS = (
    Endpoint("POST", "/v1/hooks/{hook}", _HOST, Api.emit, "Decide one event",
             body=Emit, reply=Verdict, max_bytes=MAX_EMIT_BYTES),
    Endpoint("GET", "/v1/hooks", _HOST, Api.hooks, "List the hooks that the bus wants",
             query=HooksQuery, reply=HookList),
    Endpoint("POST", "/v1/approvals/{id}/wait", _HOST, Api.wait, "Wait for the host's own approval to be resolved",
             body=approvals.Wait),
    Endpoint("POST", "/v1/approvals/{id}/report", _HOST, _verb("host-resolve"), "Report how the host's prompt ended",
             body=approvals.Report),
    Endpoint("GET", "/v1/approvals", _OPERATOR, _verb("approvals"), "List pending approvals", query=approvals.Listing),
    Endpoint("POST", "/v1/approvals/{id}/resolve", _OPERATOR, _verb("resolve"), "Allow or deny a call",
             body=approvals.Resolve),
    Endpoint("GET", "/v1/grants", _OPERATOR, _verb("grants"), "List allow-always grants", query=approvals.Listing),
    Endpoint("DELETE", "/v1/grants/{id}", _OPERATOR, _verb("revoke"), "Revoke a grant"),
    Endpoint("GET", "/v1/log", _OPERATOR, _verb("log"), "List decisions", query=records.Query),
    Endpoint("GET", "/v1/log/{id}", _OPERATOR, Api.decision, "Read one decision"),
    Endpoint("GET", "/v1/status", _OPERATOR, _verb("status"), "Read plugins, hosts and problems"),
    Endpoint("GET", "/v1/stats", _OPERATOR, _verb("stats"), "Read the last minutes' rates and latencies",
             query=StatsQuery, reply=Stats),
    Endpoint("GET", "/metrics", ("metrics", "operator"), Api.metrics, "Read metrics in Prometheus's format", reply=str),
    Endpoint("GET", "/healthz", (), Api.health, "Check that the service runs"),
    Endpoint("GET", "/readyz", (), Api.readiness, "Check that the service can decide"),
    Endpoint("GET", "/openapi.json", (), _document, "Read this document"),
)
# fmt: on
