"""The texts in a call's params or a result's data, and which of them lie under the fields that a policy names."""

import re
from collections.abc import Iterator
from enum import IntEnum
from typing import Any, NamedTuple

_MAX_PATH = 256
"""Only the end of a path is kept, so that long keys cost no more for each value under them."""


class Under(IntEnum):
    NO_FIELD = 0
    FIELD = 1
    """The field's own value, an item of its list, or a key of its object."""
    PART_OF_FIELD = 2


class Leaf(NamedTuple):
    path: str
    """The keys that lead to it, each after a NUL. Lists add nothing."""
    under: Under
    text: str
    """Empty for null, a boolean, a list or an object, which are given so that callers can bound their work."""
    is_key: bool = False


def check_field(name: str) -> str:
    steps = name.split(".")
    if len(name) > 100 or not all(step == "*" or re.fullmatch(r"(?!\d+\Z)[^*?\[\]]+", step) for step in steps):
        raise ValueError(f"{name!r:.100} is not a field (try email, owner.email, or * for every field)")
    return name


class Fields:
    """A name matches at any depth. `owner.email` is an `email` in an `owner`, and `*` is any one key or none."""

    def __init__(self, names: list[str], *, ignore_case: bool) -> None:
        any_name = "|".join(map(_pattern, names)) or "(?!)"
        self._ends = re.compile(rf"(?:{any_name})\Z", re.IGNORECASE if ignore_case else 0).search

    def leaves(self, data: Any) -> Iterator[Leaf]:
        """Every key and value, in the order written."""
        pending = [("", Under.FIELD if self._ends("") else Under.NO_FIELD, iter([(None, data)]))]
        while pending:
            holder, holder_under, items = pending[-1]
            for key, value in items:
                path, under = holder, holder_under
                if key is not None:
                    yield Leaf(path, under, key, is_key=True)
                    path = f"{path}\0{key.strip()}"[-_MAX_PATH:]
                    under = Under.FIELD if self._ends(path) else Under.PART_OF_FIELD if under else Under.NO_FIELD
                yield Leaf(path, under, _text(value))
                if isinstance(value, dict | list):
                    parts: Any = iter(value.items()) if isinstance(value, dict) else ((None, item) for item in value)
                    pending.append((path, under, parts))
                    break
            else:
                pending.pop()


def _pattern(name: str) -> str:
    """A dot in a name also matches one inside a key."""
    return "".join(
        r"(?:\0[^\0]*)?" if step == "*" else (r"[\0.]" if at else r"\0") + re.escape(step)
        for at, step in enumerate(name.split("."))
    )


def _text(value: object) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value) if type(value) in (int, float) else ""
