"""Conditions in CEL, for `rule` and `when`."""

import json
import re
from contextlib import suppress
from functools import cache
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext import ext_bindings, ext_optional, ext_strings
from google.protobuf.message import DecodeError
from pydantic_core import to_json

from bus_middleware.errors import BusError, LimitError, WrongTypeError
from bus_middleware.hooks.events import Event, ToolCall
from bus_middleware.masking import shorten
from bus_middleware.validators.cel.operations import ARITHMETIC, ORDERINGS, declarations
from bus_middleware.validators.cel.rewriting import rewrite
from bus_middleware.worker.context import Context

MAX_ITERATIONS = 10_000  # the library's own budget
MAX_MAPPED = 1_000  # its map and filter are quadratic, in time and in memory


class ConditionError(BusError):
    """A condition came to neither true nor false."""


def _environment(functions: list[Any]) -> Any:
    ours = cel.CelExtension("busmw", functions)  # only an extension may add overloads to an operator
    fields = cel.Type.Map(cel.Type.STRING, cel.Type.DYN)
    return cel.NewEnv(
        variables={"event": fields, "ctx": fields, "now": cel.Type.TIMESTAMP},
        extensions=[ext_strings.ExtStrings(), ext_optional.ExtOptional(), ext_bindings.ExtBindings(), ours],
    )


@cache
def _compiler() -> Any:
    """Its checker lets integers and doubles mix, as they do once a condition is rewritten."""
    mixed = {"int_double": [cel.Type.INT, cel.Type.DOUBLE], "double_int": [cel.Type.DOUBLE, cel.Type.INT]}
    results = dict.fromkeys(ARITHMETIC, cel.Type.DYN) | dict.fromkeys(ORDERINGS, cel.Type.BOOL)
    return _environment(
        [
            cel.FunctionDecl(name, [cel.Overload(name + key, result, types) for key, types in mixed.items()])
            for name, result in results.items()
        ]
    )


@cache
def _runtime() -> Any:
    return _environment(declarations())


class Condition:
    """`key` names the condition in errors. Raises ValueError for a source that cannot come to a boolean."""

    def __init__(self, key: str, source: str) -> None:
        self._key, self._source = key, source
        try:
            compiled = _compiler().compile(source)
        except RuntimeError as error:
            fault = str(error).partition("\n")[0].rpartition("<input>:")[2].replace(" (in container '')", "")
            hint = " (the variables are event, ctx and now)" if "undeclared" in fault else ""
            raise ValueError(f"{key} is not valid CEL: {fault}{hint}") from None
        if compiled.return_type() not in (cel.Type.BOOL, cel.Type.DYN):
            raise ValueError(f"{key} must be true or false, not {compiled.return_type().name().lower()}")
        try:
            rewritten, self._optional_keys = rewrite(compiled.serialize())
            self._program = _runtime().deserialize(rewritten)
        except (DecodeError, RuntimeError):
            raise ValueError(f"{key} is nested too deeply; name its parts with cel.bind, or split it") from None
        self._maps = re.search(r"\.\s*(map|filter)\s*\(", source) is not None

    def __call__(self, event: Event, ctx: Context) -> bool:
        """Raises WrongTypeError where the event is at fault, and ConditionError or LimitError for other failures."""
        fields = event.model_dump(by_alias=True, exclude_unset=True)
        if isinstance(event, ToolCall):
            fields.setdefault("params", {})
        data: dict[str, Any] = {"event": fields, "ctx": ctx.wire()}
        text = to_json(data)
        if rb"\u0000" in text:  # the library ends a string at its first NUL, which would hide the rest from the rule
            data = json.loads(text.replace(rb"\\", rb"\u005c").replace(rb"\u0000", rb"\ufffd"))
        if self._maps and _longest(data) > MAX_MAPPED:
            raise LimitError(f"{self._key}: map and filter take events with at most {MAX_MAPPED} items in a list")
        data["now"] = ctx.now
        if not (self._optional_keys and b'":null' in text):
            return self._evaluate(data)
        # Hosts send null for a field that is left out, and tools read it either way. So both readings are judged.
        without_nulls = _without_nulls(data, self._optional_keys)
        try:
            holds = self._evaluate(data)
        except WrongTypeError as wrong:
            try:
                return self._evaluate(without_nulls)
            except ConditionError:
                raise wrong from None
        with suppress(ConditionError):
            holds = holds or self._evaluate(without_nulls)
        return holds

    def _evaluate(self, data: dict[str, Any]) -> bool:
        try:
            result = self._program.eval(data=data)
        except RuntimeError as error:
            if "budget" in str(error):
                raise LimitError(f"{self._key}: past the limit of {MAX_ITERATIONS} iterations") from None
            raise self._failure(str(error)) from None
        if result.type() == cel.Type.ERROR:
            raise self._failure(result.value())
        if result.type() != cel.Type.BOOL:
            raise ConditionError(f"{self._key} came to {result.type().name().lower()}, not true or false")
        return bool(result.value())

    def _failure(self, message: str) -> BusError:
        if message.startswith("NOT_FOUND"):
            return ConditionError(
                f"{self._key}: {shorten(message, 200)}; test for a field that may be absent with has()"
            )
        if named := re.search(f"{WrongTypeError.__name__}: (.*)", message, re.DOTALL):
            return WrongTypeError(shorten(named[1], 600))
        if "No matching overloads" in message:
            return WrongTypeError(f"a field has the wrong type for {self._source} ({shorten(message, 200)}).")
        return ConditionError(f"{self._key}: {shorten(message, 200)}")


def _without_nulls(value: Any, keys: frozenset[str]) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(item, keys) for key, item in value.items() if item is not None or key not in keys}
    return [_without_nulls(item, keys) for item in value] if isinstance(value, list) else value


def _longest(value: Any) -> int:
    if not isinstance(value, dict | list):
        return 0
    return max([len(value), *map(_longest, value.values() if isinstance(value, dict) else value)])
