"""Conditions in CEL, for `rule` and `when`."""

import json
import re
from functools import cache
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext import ext_bindings, ext_optional, ext_strings
from pydantic_core import to_json

from bus_middleware.errors import BusError, LimitError
from bus_middleware.hooks.events import Event, ToolCall
from bus_middleware.worker.context import Context

MAX_ITERATIONS = 10_000  # the library's own budget
MAX_MAPPED = 1_000  # its map and filter are quadratic, in time and in memory


class ConditionError(BusError):
    """A condition came to neither true nor false."""


@cache
def _environment() -> Any:
    fields = cel.Type.Map(cel.Type.STRING, cel.Type.DYN)
    return cel.NewEnv(
        variables={"event": fields, "ctx": fields, "now": cel.Type.TIMESTAMP},
        extensions=[ext_strings.ExtStrings(), ext_optional.ExtOptional(), ext_bindings.ExtBindings()],
    )


class Condition:
    """`key` names the condition in errors. Raises ValueError for a source that cannot come to a boolean."""

    def __init__(self, key: str, source: str) -> None:
        self._key = key
        try:
            self._program = _environment().compile(source)
        except RuntimeError as error:
            fault = str(error).partition("\n")[0].rpartition("<input>:")[2].replace(" (in container '')", "")
            hint = " (the variables are event, ctx and now)" if "undeclared" in fault else ""
            raise ValueError(f"{key} is not valid CEL: {fault}{hint}") from None
        if self._program.return_type() not in (cel.Type.BOOL, cel.Type.DYN):
            raise ValueError(f"{key} must be true or false, not {self._program.return_type().name().lower()}")
        self._maps = re.search(r"\.\s*(map|filter)\s*\(", source) is not None

    def __call__(self, event: Event, ctx: Context) -> bool:
        fields = event.model_dump(by_alias=True, exclude_unset=True)
        if isinstance(event, ToolCall):
            fields.setdefault("params", {})
        data = _without_nul({"event": fields, "ctx": ctx.wire()})
        if self._maps and _longest(data) > MAX_MAPPED:
            raise LimitError(f"{self._key}: map and filter take events with at most {MAX_MAPPED} items in a list")
        try:
            result = self._program.eval(data=data | {"now": ctx.now})
        except RuntimeError as error:
            if "budget" in str(error):
                raise LimitError(f"{self._key}: past the limit of {MAX_ITERATIONS} iterations") from None
            raise ConditionError(f"{self._key}: {error!s:.200}") from None
        if result.type() == cel.Type.BOOL:
            return bool(result.value())
        if result.type() == cel.Type.ERROR:
            hint = "; test for a field that may be absent with has()" if "NOT_FOUND" in result.value() else ""
            raise ConditionError(f"{self._key}: {result.value():.200}{hint}")
        raise ConditionError(f"{self._key} came to {result.type().name().lower()}, not true or false")


def _without_nul(data: dict[str, Any]) -> Any:
    """The library ends a string at its first NUL, which would hide the rest from the rule. It gets U+FFFD instead."""
    text = to_json(data)
    if rb"\u0000" not in text:
        return data
    return json.loads(text.replace(rb"\\", rb"\u005c").replace(rb"\u0000", rb"\ufffd"))


def _longest(value: Any) -> int:
    if not isinstance(value, dict | list):
        return 0
    return max([len(value), *map(_longest, value.values() if isinstance(value, dict) else value)])
