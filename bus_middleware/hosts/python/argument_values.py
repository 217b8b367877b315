"""An argument as JSON: what the function gets, under the names by which the model gives it."""

import copy
import dataclasses
import io
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from typing import Any, get_type_hints

from pydantic import AliasChoices, AliasPath, BaseModel, RootModel, Secret, SecretBytes, SecretStr
from pydantic.fields import FieldInfo

from bus_middleware.errors import BusError
from bus_middleware.hooks.model import Json
from bus_middleware.hosts.python.values import DEFERRED, Copier, fields_of

COPYABLE_ITERATORS: tuple[type[Any], ...] = (type(iter([])), type(iter(())))
_SECRETS = (Secret, SecretStr, SecretBytes)
_UNREADABLE = (*DEFERRED, *_SECRETS)


def readable(value: Any) -> Any:
    """Pydantic passes the model's list for an `Iterable` as an iterator that cannot be copied. This one can."""
    return iter(list(value)) if type(value).__name__ == "ValidatorIterator" else value


class ArgumentCopier(Copier):
    """Raises BusError for a value that cannot be read without using it up, or that must stay out of the log.

    A default is the program's own and not the model's, so such a value in one goes as its `repr`.
    """

    def __init__(self, parameter: str, *, is_default: bool) -> None:
        self._parameter, self._is_default = parameter, is_default

    def put(self, copy: Json, key: str, item: object) -> None:
        if key in copy and copy[key] != item:
            raise BusError(f"{self._parameter} has two values under one name")
        copy[key] = item

    def record(self, value: Any) -> Any:
        if isinstance(value, RootModel):
            return self._field(value, "root", value.root)
        declared = getattr(value, "__pydantic_fields__", None) or _annotated_fields(value.__class__)
        config = value.model_config if isinstance(value, BaseModel) else getattr(value, "__pydantic_config__", {})
        by_alias = config.get("validate_by_alias", True)
        copied: Json = {}
        for name, item in fields_of(value).items():
            if isinstance(item, _SECRETS) and _is_default(value, name, item):
                continue  # it is the program's own, and a record that is built again gets it back
            *outer, key = _input_path(name, declared.get(name) if by_alias else None)
            holder = copied
            for step in outer:
                holder = holder.setdefault(step, {})
            self.put(holder, key, self._field(value, name, item))
        for name, item in (getattr(value, "__pydantic_extra__", None) or {}).items():
            self.put(copied, name, self.copy(item))
        return copied

    def _field(self, record: object, name: str, item: object) -> Any:
        if (replacement := readable(item)) is not item:
            object.__setattr__(record, name, item := replacement)
        return self.copy(item)

    def other(self, value: Any) -> Any:
        if isinstance(value, Decimal):
            return _number(value)
        if isinstance(value, io.StringIO | io.BytesIO):
            return self.copy(value.getvalue())
        if isinstance(value, COPYABLE_ITERATORS):
            return self.copy(list(copy.copy(value)))
        if isinstance(value, _UNREADABLE) and not self._is_default:
            raise BusError(
                f"{self._parameter} holds a {type(value).__name__} that cannot be checked; "
                "the tool must take a plain value, or name the parameter in skip"
            )
        return super().other(value)


def _number(value: Decimal) -> int | float | str:
    """As the model sent it. One that JSON's numbers would round goes as its digits."""
    if not value.is_finite() or Decimal(repr(number := float(value))) != value:
        return str(value)
    return int(value) if number.is_integer() and abs(number) < 2**63 else number


@lru_cache(maxsize=1024)
def _annotated_fields(kind: type) -> dict[str, FieldInfo]:
    """Of a plain dataclass, in which pydantic honours `Field` too."""
    if not dataclasses.is_dataclass(kind):
        return {}
    hints: dict[str, Any] = {}
    with suppress(NameError, TypeError):
        hints = get_type_hints(kind, include_extras=True)
    return {
        field.name: FieldInfo.from_annotated_attribute(hints.get(field.name, field.type), field.default)
        for field in dataclasses.fields(kind)
    }


def _is_default(record: object, name: str, item: object) -> bool:
    if isinstance(record, BaseModel):
        return name not in record.model_fields_set
    return item is getattr(type(record), name, None)


def _input_path(name: str, field: FieldInfo | None) -> list[str]:
    """Of several aliases, the one that the tool's schema shows: the first that is a plain name."""
    alias = field.validation_alias if field else None
    if alias is None:
        return [name]
    choices = alias.choices if isinstance(alias, AliasChoices) else [alias]
    path = min((choice.path if isinstance(choice, AliasPath) else [choice] for choice in choices), key=len)
    return [str(step) for step in path] if all(isinstance(step, str) for step in path) else [name]
