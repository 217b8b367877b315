"""Making a value fit a message."""

from contextlib import suppress
from typing import Any

from bus_middleware.hooks.model import Json
from bus_middleware.protocol.codec import pack

_SHORT = 256


class _TooLargeError(Exception):
    pass


def cut(value: Any, limit: int) -> Any:
    """`value` within about `limit` bytes. Texts go whole, since half a secret would no longer be recognised."""
    if len(pack(value)) <= limit:
        return value
    if not isinstance(value, dict | list | tuple):
        return _without_long_text(value, max(limit // 4, _SHORT))
    for longest in sorted({max(limit // 4, _SHORT), max(limit // 64, _SHORT), _SHORT}, reverse=True):
        with suppress(_TooLargeError):
            if len(pack(shorter := _without_long_texts(value, longest, limit))) <= limit:
                return shorter
    if not isinstance(value, dict):
        return []
    with suppress(_TooLargeError):
        scalars = {key: item for key, item in value.items() if not isinstance(item, dict | list | tuple)}
        plain: Json = _without_long_texts(scalars, _SHORT, limit)
        if len(pack(plain)) <= limit:
            return plain
    return {}


def _without_long_text(value: Any, longest: int) -> Any:
    return f"[cut: {len(value):,} characters]" if isinstance(value, str) and len(value) > longest else value


def _without_long_texts(whole: Any, longest: int, room: int) -> Any:
    """Gives up as soon as what it has kept is sure to be past `room` bytes."""

    def shorter(value: Any) -> Any:
        nonlocal room
        if isinstance(value, str):
            value = _without_long_text(value, longest)
            room -= len(value)
        elif isinstance(value, list | tuple):
            value = [shorter(item) for item in value]
        elif isinstance(value, dict):
            room -= sum(map(len, value)) + len(value)
            value = {key: shorter(item) for key, item in value.items()}
        room -= 1
        if room < 0:
            raise _TooLargeError
        return value

    return shorter(whole)
