"""Whether the values that a guarded function gives tell of a failure."""

from collections.abc import Mapping
from enum import Enum
from typing import Any

from bus_middleware.hosts.python.values import SCALARS
from bus_middleware.tools.outcomes import FIELDS, INNER_RESULTS, reports_failure


class Outcome:
    """Reads each value as the tool gave it. The report lacks a generator's items, and has only an object's `repr`."""

    def __init__(self) -> None:
        self._has_failed = False
        self._is_unfinished = False

    @property
    def failed(self) -> bool:
        return self._has_failed or self._is_unfinished

    def add(self, value: object) -> None:
        if value is None or self._has_failed:
            return
        try:
            summary = _summary(value)
            self._is_unfinished = reports_failure(summary)
            self._has_failed = self._is_unfinished and reports_failure(summary, is_last=False)
        except Exception:  # a property of the tool's own object may raise anything
            self.fail()

    def fail(self) -> None:
        self._has_failed = True


def _summary(value: Any) -> Any:
    """The fields that tell how a call went, whether they are keys or attributes."""
    if type(value) in SCALARS or type(value) is float:
        return value
    if isinstance(value, BaseException):
        return False
    if isinstance(value, Enum):
        return _summary(value.value)
    if isinstance(value, str):
        return value
    if isinstance(value, Mapping):
        return {name: _field(name, value[name]) for name in FIELDS if name in value}
    if isinstance(value, list | tuple) and not hasattr(value, "_fields"):
        return [_summary(item) for item in value]
    found = {name: getattr(value, name) for name in FIELDS if hasattr(value, name)}
    return {name: _field(name, item) for name, item in found.items() if not callable(item)}


def _field(name: str, value: object) -> object:
    return _summary(value) if name in INNER_RESULTS or isinstance(value, Enum) else value
