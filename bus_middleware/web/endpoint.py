"""One endpoint of the HTTP API, from which both its route and its part of the OpenAPI document are made."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

from pydantic import TypeAdapter, ValidationError
from starlette.responses import Response

from bus_middleware.errors import EventError, did_you_mean, explain
from bus_middleware.hooks.model import Json
from bus_middleware.masking import shorten
from bus_middleware.protocol.tokens import TokenRole
from bus_middleware.web.api import Api
from bus_middleware.web.request import HttpRequest

Answer = Callable[[Api, HttpRequest, Json], Awaitable[Json | Response]]


@dataclass(frozen=True)
class Endpoint:
    method: str
    path: str
    roles: tuple[TokenRole, ...]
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
