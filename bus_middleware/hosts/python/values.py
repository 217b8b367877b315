"""Python values as JSON, and back."""

import dataclasses
import os
from collections import deque
from collections.abc import AsyncIterator, Awaitable, ItemsView, Iterator, KeysView, Mapping, ValuesView
from concurrent.futures import Future
from enum import Enum
from math import isfinite
from typing import Any

from pydantic import BaseModel, TypeAdapter
from pydantic_core import to_jsonable_python

from bus_middleware.hooks.model import Json

DEFERRED = (Iterator, AsyncIterator, Awaitable, Future)
"""Reading one uses it up, or waits."""
COLLECTIONS = (list, tuple, set, frozenset, deque, KeysView, ValuesView, ItemsView)
SCALARS = frozenset([str, int, bool, type(None)])


def is_record(value: object) -> bool:
    return isinstance(value, BaseModel) or (dataclasses.is_dataclass(value) and not isinstance(value, type))


def fields_of(record: Any) -> dict[str, Any]:
    """What a model or a dataclass holds, by attribute, whatever its serializers would make of it."""
    if isinstance(record, BaseModel):
        return {name: value for name, value in vars(record).items() if name in record.__pydantic_fields__}
    return {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}


class Copier:
    """Makes copies in JSON's types. Unlike pydantic, it never uses up an iterator or reads a file."""

    def copy(self, value: Any) -> Any:
        if type(value) in SCALARS:
            return value
        if isinstance(value, Enum):
            return self.copy(value.value)
        if isinstance(value, str | int):
            return value
        if isinstance(value, float):
            return value if isfinite(value) else str(value)
        if isinstance(value, bytes | bytearray | memoryview):
            return bytes(value).decode(errors="replace")
        if is_record(value):
            return self.record(value)
        if isinstance(value, Mapping):
            copy: Json = {}
            for key, item in value.items():
                self.put(copy, key if type(key) is str else self.key(key), self.copy(item))
            return copy
        if isinstance(value, COLLECTIONS):
            return [self.copy(item) for item in value]
        if isinstance(value, os.PathLike):
            return self.copy(os.fspath(value))
        return self.other(value)

    def key(self, key: object) -> str:
        return str(self.copy(key))

    def put(self, copy: Json, key: str, item: object) -> None:
        """Keys such as 1 and "1" are one key in JSON, so the later one is numbered."""
        while key in copy:
            key = f"{key} {len(copy)}"
        copy[key] = item

    def record(self, value: Any) -> Any:
        return self.copy(value.model_dump(by_alias=True) if isinstance(value, BaseModel) else fields_of(value))

    def other(self, value: object) -> Any:
        return (
            self.describe(value) if isinstance(value, DEFERRED) else to_jsonable_python(value, fallback=self.describe)
        )

    def describe(self, value: object) -> str:
        return repr(value)


def like(original: object, value: object) -> object:
    """The way back from a copy, where the original's type can take `value`. Otherwise it stays JSON."""
    try:
        return TypeAdapter(type(original)).validate_python(value)
    except (ValueError, TypeError, RuntimeError):
        return value
