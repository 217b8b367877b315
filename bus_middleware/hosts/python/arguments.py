"""A Python function's arguments as an event's `params`, and rewritten `params` as its arguments again."""

import inspect
import io
from collections.abc import Collection
from typing import Any

from pydantic import TypeAdapter

from bus_middleware.errors import BusError
from bus_middleware.hooks.model import Json
from bus_middleware.hosts.python.argument_values import COPYABLE_ITERATORS, ArgumentCopier, readable
from bus_middleware.hosts.python.parameters import is_context
from bus_middleware.protocol.codec import same


class Arguments:
    def __init__(self, bound: inspect.BoundArguments, annotations: dict[str, Any], skip: Collection[str]) -> None:
        self.bound, self._annotations = bound, annotations
        parameters = bound.signature.parameters
        given = set(bound.arguments)
        bound.apply_defaults()
        bound.arguments.update({name: readable(value) for name, value in bound.arguments.items()})
        self._rest = next((name for name, each in parameters.items() if each.kind is each.VAR_KEYWORD), None)
        named = {
            name: value
            for name, value in bound.arguments.items()
            if name != self._rest and (value is not None or name in given)
        }
        rest = bound.arguments[self._rest] if self._rest else {}
        if twice := rest.keys() & named.keys():
            raise BusError(f"{min(twice)} is given twice")
        self._hidden = {name for name, value in (named | rest).items() if name in skip or is_context(value)}
        defaults = {name for name, value in named.items() if value is parameters[name].default}
        self.params = {
            name: ArgumentCopier(name, is_default=name in defaults).copy(value)
            for name, value in (named | rest).items()
            if name not in self._hidden
        }

    def rewrite(self, params: Json) -> None:
        """Raises BusError if the function cannot take them."""
        for name, value in params.items():
            if name in self.params and same(value, self.params[name]):
                continue
            is_named = name in self.bound.arguments and name != self._rest
            if name in self._hidden or not (is_named or self._rest):
                raise BusError(f"a handler set {name}, which is not one of its parameters")
            holder = self.bound.arguments if is_named else self.bound.arguments[self._rest or ""]
            holder[name] = self._restore(name, value, holder.get(name))

    def _restore(self, name: str, value: object, old: object) -> object:
        """A `Path` or a model that is rewritten is still one."""
        if type(old) in (str, int, float, bool):
            return value
        if isinstance(old, io.StringIO | io.BytesIO) and isinstance(value, str):
            return io.StringIO(value) if isinstance(old, io.StringIO) else io.BytesIO(value.encode())
        if isinstance(old, COPYABLE_ITERATORS) and isinstance(value, list) and name not in self._annotations:
            return iter(value)
        kind: Any = Any if old is None else type(old)
        if self.bound.signature.parameters.get(name, inspect.Parameter).kind != inspect.Parameter.VAR_POSITIONAL:
            kind = self._annotations.get(name, kind)
        try:
            return TypeAdapter(kind).validate_python(value, by_name=True)
        except (ValueError, TypeError, RuntimeError):
            raise BusError(f"a handler rewrote {name} to a value that does not fit its type") from None
