"""Python values as JSON, and back."""

import dataclasses
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from concurrent.futures import Future
from enum import Enum
from math import isfinite
from typing import Any

from pydantic import BaseModel, TypeAdapter
from pydantic_core import to_jsonable_python

from bus_middleware.errors import BusError

_DEFERRED = (Iterator, AsyncIterator, Awaitable, Future)


def as_json(value: object, describe: Callable[[object], str] = repr) -> Any:
    """A copy in JSON's types. Unlike pydantic's own, it never uses up an iterator or reads a file."""
    if isinstance(value, Enum):
        return as_json(value.value, describe)
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if isfinite(value) else str(value)
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="replace")
    if isinstance(value, Mapping):
        return {str(as_json(key)): as_json(item, describe) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [as_json(item, describe) for item in value]
    if isinstance(value, BaseModel):
        return as_json(value.model_dump(by_alias=True), describe)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: as_json(getattr(value, field.name), describe) for field in dataclasses.fields(value)}
    return describe(value) if isinstance(value, _DEFERRED) else to_jsonable_python(value, fallback=describe)


def describe_result(value: object) -> str:
    """A framework may give the model either the `str` or the `repr` of an object that is not JSON."""
    if isinstance(value, _DEFERRED):
        raise BusError(f"it holds a {type(value).__name__} that cannot be checked; return that alone, or its values")
    return "\n".join(dict.fromkeys([str(value), repr(value)]))


def like(original: object, value: object) -> object:
    """The way back from `as_json`, where the original's type can take `value`. Otherwise it stays JSON."""
    try:
        return TypeAdapter(type(original)).validate_python(value)
    except (ValueError, TypeError, RuntimeError):
        return value
