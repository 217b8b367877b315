"""Expressions in CEL: conditions for `rule` and `when`, and values for `limit`."""

import json
import re
from contextlib import suppress
from functools import cache
from typing import Any, ClassVar

from cel_expr_python import cel
from cel_expr_python.ext import ext_bindings, ext_optional, ext_strings
from google.protobuf.message import DecodeError
from pydantic_core import to_json

from bus_middleware.errors import BusError, LimitError, WrongTypeError
from bus_middleware.hooks.events import Event, ToolCall
from bus_middleware.masking import shorten
from bus_middleware.validators.cel.operations import ARITHMETIC, BOOLEAN, NUMBER, ORDERINGS, TEXT, declarations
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


class _Program:
    """`key` names the expression in errors. Raises ValueError for a source that cannot come to what is wanted."""

    _types: ClassVar[tuple[Any, ...]]
    _kinds: ClassVar[set[str]]
    _wanted: ClassVar[str]

    def __init__(self, key: str, source: str) -> None:
        self._key, self._source = key, source
        try:
            compiled = _compiler().compile(source)
        except RuntimeError as error:
            fault = str(error).partition("\n")[0].rpartition("<input>:")[2].replace(" (in container '')", "")
            hint = " (the variables are event, ctx and now)" if "undeclared" in fault else ""
            raise ValueError(f"{key} is not valid CEL: {fault}{hint}") from None
        if compiled.return_type() not in (*self._types, cel.Type.DYN):
            raise ValueError(f"{key} must be {self._wanted}, not {compiled.return_type().name().lower()}")
        try:
            rewritten, self._optional_keys = rewrite(compiled.serialize(), self._kinds)
            self._program = _runtime().deserialize(rewritten)
        except (DecodeError, RuntimeError):
            raise ValueError(f"{key} is nested too deeply; name its parts with cel.bind, or split it") from None
        self._maps = re.search(r"\.\s*(map|filter)\s*\(", source) is not None

    def _read(self, event: Event, ctx: Context) -> tuple[dict[str, Any], dict[str, Any] | None]:
        """The variables; then, if hosts' nulls could matter, the same without those."""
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
        has_nulls = self._optional_keys and b'":null' in text
        return data, _without_nulls(data, self._optional_keys) if has_nulls else None

    def _run(self, data: dict[str, Any]) -> Any:
        try:
            result = self._program.eval(data=data)
        except RuntimeError as error:
            if "budget" in str(error):
                raise LimitError(f"{self._key}: past the limit of {MAX_ITERATIONS} iterations") from None
            raise self._failure(str(error)) from None
        if result.type() == cel.Type.ERROR:
            raise self._failure(result.value())
        return result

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


class Condition(_Program):
    _types, _wanted = (cel.Type.BOOL,), "true or false"
    _kinds: ClassVar = {BOOLEAN}

    def __call__(self, event: Event, ctx: Context) -> bool:
        """Raises WrongTypeError where the event is at fault, and ConditionError or LimitError for other failures."""
        data, without_nulls = self._read(event, ctx)
        if without_nulls is None:
            return self._evaluate(data)
        # Hosts send null for a field that is left out, and tools read it either way. So both readings are judged.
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
        result = self._run(data)
        if result.type() != cel.Type.BOOL:
            raise ConditionError(f"{self._key} came to {result.type().name().lower()}, not true or false")
        return bool(result.value())


class Scalar(_Program):
    _types, _wanted = (cel.Type.STRING, cel.Type.INT, cel.Type.UINT, cel.Type.DOUBLE), "text or a number"
    _kinds: ClassVar = {TEXT, NUMBER}

    def __call__(self, event: Event, ctx: Context) -> str | int | float | None:
        """None if it comes to anything else. Raises as a `Condition` does."""
        data, without_nulls = self._read(event, ctx)
        result = self._run(without_nulls or data)
        return result.value() if result.type() in self._types else None

    def _failure(self, message: str) -> BusError:
        if message.startswith("NOT_FOUND"):
            return WrongTypeError(f"a field of {self._source} is missing. Send it.")
        return super()._failure(message)


def _without_nulls(value: Any, keys: frozenset[str]) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(item, keys) for key, item in value.items() if item is not None or key not in keys}
    return [_without_nulls(item, keys) for item in value] if isinstance(value, list) else value


def _longest(value: Any) -> int:
    if not isinstance(value, dict | list):
        return 0
    return max([len(value), *map(_longest, value.values() if isinstance(value, dict) else value)])
