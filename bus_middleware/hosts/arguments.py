"""A Python function's arguments as an event's `params`, and rewritten `params` as its arguments again."""

import dataclasses
import inspect
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from enum import Enum
from math import isfinite
from typing import Any, get_type_hints

from pydantic import BaseModel, TypeAdapter
from pydantic_core import to_jsonable_python

from bus_middleware.hooks.codec import same
from bus_middleware.hooks.model import Json

_FRAMEWORKS = ("agents", "fastmcp", "google", "langchain", "langgraph", "llama_index", "mcp", "pydantic_ai")
_CONTEXTS = ("Context", "RunContext", "RunContextWrapper", "ToolContext", "ToolRuntime")


def as_json(value: object) -> Any:
    """A copy in JSON's types. Unlike pydantic's own, it never uses up an iterator or reads a file."""
    if isinstance(value, Enum):
        return as_json(value.value)
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if isfinite(value) else str(value)
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="replace")
    if isinstance(value, Mapping):
        return {str(as_json(key)): as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [as_json(item) for item in value]
    if isinstance(value, BaseModel):
        return as_json(value.model_dump(by_alias=True))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: as_json(getattr(value, field.name)) for field in dataclasses.fields(value)}
    return repr(value) if isinstance(value, Iterator) else to_jsonable_python(value, fallback=repr)


def like(original: object, value: object) -> object:
    """The way back from `as_json`, where the original's type can take `value`. Otherwise it stays JSON."""
    try:
        return TypeAdapter(type(original)).validate_python(value)
    except (ValueError, TypeError, RuntimeError):
        return value


def _is_context(value: object) -> bool:
    """What a framework passes beside the model's arguments. It holds the conversation, and often credentials."""
    kind = type(value)
    return kind.__name__ in _CONTEXTS and kind.__module__.partition(".")[0] in _FRAMEWORKS


class Arguments:
    def __init__(self, function: Callable[..., Any], bound: inspect.BoundArguments, skip: Collection[str]) -> None:
        self._function, self.bound = function, bound
        parameters = bound.signature.parameters
        given = set(bound.arguments)
        bound.apply_defaults()
        self._rest = next((name for name, each in parameters.items() if each.kind is each.VAR_KEYWORD), None)
        named = {
            name: value
            for name, value in bound.arguments.items()
            if name != self._rest and (value is not None or name in given)
        }
        rest = bound.arguments[self._rest] if self._rest else {}
        if twice := rest.keys() & named.keys():
            raise ValueError(f"{min(twice)} is given twice")
        self._hidden = {name for name, value in (named | rest).items() if name in skip or _is_context(value)}
        self.params = {name: as_json(value) for name, value in (named | rest).items() if name not in self._hidden}

    def rewrite(self, params: Json) -> None:
        """Raises ValueError if the function cannot take them."""
        for name, value in params.items():
            if name in self.params and same(value, self.params[name]):
                continue
            is_named = name in self.bound.arguments and name != self._rest
            if name in self._hidden or not (is_named or self._rest):
                raise ValueError(f"a handler set {name}, which is not one of its parameters")
            holder = self.bound.arguments if is_named else self.bound.arguments[self._rest or ""]
            holder[name] = self._restore(name, value, holder.get(name))

    def _restore(self, name: str, value: object, old: object) -> object:
        """A `Path` or a model that is rewritten is still one."""
        if type(old) in (str, int, float, bool):
            return value
        kind: Any = Any if old is None else type(old)
        with suppress(NameError, TypeError):
            if self.bound.signature.parameters.get(name, inspect.Parameter).kind != inspect.Parameter.VAR_POSITIONAL:
                kind = get_type_hints(self._function).get(name, kind)
        try:
            return TypeAdapter(kind).validate_python(value)
        except (ValueError, TypeError, RuntimeError):
            raise ValueError(f"a handler rewrote {name} to a value that does not fit its type") from None
