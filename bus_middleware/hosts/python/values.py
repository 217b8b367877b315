"""Python values as JSON, and back."""

import dataclasses
import inspect
import os
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, ItemsView, Iterator, KeysView, Mapping, ValuesView
from concurrent.futures import Future
from enum import Enum
from functools import lru_cache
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


@lru_cache(maxsize=1024)
def slot_fields(kind: type) -> tuple[str, ...]:
    """The fields of a class that holds just what it was built from, as LangGraph's `Send` does. Empty for any other."""
    slots = tuple(name for name in vars(kind).get("__slots__", ()) if name != "__weakref__")
    init = vars(kind).get("__init__")
    is_plain = inspect.isfunction(init) and not kind.__dictoffset__ and not issubclass(kind, DEFERRED)
    return slots if is_plain and {*slots} == {*inspect.signature(kind).parameters} else ()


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


Restore = Callable[[Any, Any, Any], object]
"""Takes a value, its copy and the rewritten copy."""


def rebuilt(original: Any, old: Any, new: Any, restore: Restore) -> object:
    """The way back from a rewritten copy, where the original's type can take it. `restore` does so for each part."""
    kind: type = type(original)
    if isinstance(old, dict) and isinstance(new, dict):
        if isinstance(original, BaseModel):
            dumped = {field.serialization_alias or name: name for name, field in original.__pydantic_fields__.items()}
            held = fields_of(original) | (original.__pydantic_extra__ or {})
            parts = {key: held[name] for key in old if (name := dumped.get(key, key)) in held}
            return _like(kind, _entries(parts, old, new, restore), new)
        if is_record(original):
            return _constructed(kind, _entries(fields_of(original), old, new, restore), new)
        if isinstance(original, Mapping):
            entries = _mapping(original, old, new, restore)
            return entries if kind is dict else _like(kind, entries, entries)
        if slots := slot_fields(kind):
            parts = {name: getattr(original, name) for name in slots}
            return _constructed(kind, _entries(parts, old, new, restore), new)
    if isinstance(original, COLLECTIONS) and isinstance(old, list) and isinstance(new, list):
        items = _items(list(original), old, new, restore)
        return items if kind is list else _like(kind, items, items)
    return new if kind in SCALARS and type(new) is kind else _like(kind, new, new)


def _entries(parts: dict[str, Any], old: Json, new: Json, restore: Restore) -> Json:
    return {key: restore(parts[key], old[key], item) if key in parts else item for key, item in new.items()}


def _mapping(original: Mapping[Any, Any], old: Json, new: Json, restore: Restore) -> dict[Any, Any]:
    """An entry whose key was rewritten is known by its place."""
    keys = dict(zip(old, original, strict=True))
    before = dict(zip(new, old, strict=True)) if len(new) == len(old) else {}
    return {
        keys.get(key, key): restore(original[keys[was]], old[was], item) if was in old else item
        for key, item in new.items()
        for was in [key if key in old else before.get(key, key)]
    }


def _items(originals: list[Any], old: list[Any], new: list[Any], restore: Restore) -> list[Any]:
    """With items added or dropped, only those that are unchanged can be known."""
    if len(new) == len(old):
        return list(map(restore, originals, old, new))
    unchanged = dict(zip(map(repr, old), originals, strict=True))
    return [restore(unchanged[repr(item)], item, item) if repr(item) in unchanged else item for item in new]


def _constructed(kind: type, fields: Json, otherwise: object) -> object:
    """By its constructor, since a copy of the original would keep whatever that had derived from the old fields."""
    later = (
        [field.name for field in dataclasses.fields(kind) if not field.init] if dataclasses.is_dataclass(kind) else []
    )
    try:
        record = kind(**{name: value for name, value in fields.items() if name not in later})
        for name in later:
            object.__setattr__(record, name, fields[name])
    except Exception:  # the class's own checks may raise anything
        return otherwise
    return record


def _like(kind: type, value: object, otherwise: object) -> object:
    try:
        return TypeAdapter(kind).validate_python(value)
    except (ValueError, TypeError, RuntimeError):
        return otherwise
