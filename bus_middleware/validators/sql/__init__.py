"""`sql`: lets a query through only if it reads, or does what `allow` adds."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import Field

from bus_middleware.hooks.events import ToolCall
from bus_middleware.hooks.model import Json
from bus_middleware.runtime.heavy import off_loop_if_large
from bus_middleware.tools.fields import FieldError, walk, wrong_type
from bus_middleware.validators.base import Check, Site, Validator
from bus_middleware.validators.refusals import RuleError
from bus_middleware.validators.sql.judge import QueryJudge
from bus_middleware.validators.sql.kinds import Kind
from bus_middleware.validators.sql.lexer import Budget, DialectName
from bus_middleware.validators.units import DottedPaths
from bus_middleware.worker.context import Context

MAX_CHARACTERS = 200_000  # in all the queries of a call
_WEIGHT = 200  # a character of SQL takes about as long to parse as this many bytes take to mask


class Sql(Validator):
    fields: DottedPaths = Field(description="Dotted paths of the params that hold SQL; one may end in `?` if optional.")
    dialect: DialectName | None = Field(None, description="Without one, only SQL that all databases read alike passes.")
    allow: list[Kind] = Field([], description="Kinds of statement that may run, besides reads.")
    functions: list[Annotated[str, Field(pattern=r"^[\w$*.]+$")]] = Field(
        [], description="Globs of functions that may be called, besides the built-in ones that only compute."
    )

    def handler(self, site: Site) -> Check:
        judge = QueryJudge(self.dialect, self.allow, self.functions, site)

        def inspect(queries: list[tuple[str, str]]) -> None:
            budget = Budget()
            for field, query in queries:
                try:
                    judge.check(query, budget)
                except FieldError as error:
                    raise RuleError(f"{field} {error}", getattr(error, "note", None)) from None

        async def check(event: ToolCall, ctx: Context) -> Json | None:
            try:
                queries = list(self._queries(event.params))
                if not queries:
                    raise FieldError(f"{' or '.join(self.fields).replace('?', '')} is missing; send the SQL there.")
                if (size := sum(len(query) for _, query in queries)) > MAX_CHARACTERS:
                    raise FieldError(f"{queries[-1][0]} is past the limit of {MAX_CHARACTERS:,} characters; send less.")
                await off_loop_if_large(size * _WEIGHT, lambda: inspect(queries))
            except FieldError as error:
                ctx.note = getattr(error, "note", None)
                return {"block": True, "blockReason": f"{site.name}: {error}"}
            return None

        return check

    def _queries(self, params: Json) -> Iterator[tuple[str, str]]:
        for path in self.fields:
            for field, value in _present(params, path):
                if not isinstance(value, str):
                    raise wrong_type(field, value, "the SQL as text")
                yield field, value


def _present(params: Json, path: str) -> list[tuple[str, object]]:
    """The values at a path. Raises FieldError where a step with no `?` is absent, even in one element of a list."""
    found: list[tuple[str, object]] = [("", params)]
    for step in path.split("."):
        parents, found = found, []
        for field, value in parents:
            parts = list(walk(value, step, field))
            if not (parts or step.endswith("?")):
                raise FieldError(f"{f'{field}.{step}'.lstrip('.')} is missing; send the SQL there.")
            found += parts
    return found
