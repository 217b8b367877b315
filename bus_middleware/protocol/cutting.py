"""Making a value fit a message."""

from typing import Any

from bus_middleware.hooks.model import Json
from bus_middleware.protocol.codec import pack


def cut(value: Any, limit: int) -> Any:
    """`value` within about `limit` bytes. Texts go whole, since half a secret would no longer be recognised."""
    if len(pack(value)) <= limit:
        return value
    for longest in sorted({max(limit // 4, 256), max(limit // 64, 256), 256}, reverse=True):
        shorter = _without_long_texts(value, longest)
        if len(pack(shorter)) <= limit:
            return shorter
    if isinstance(shorter, dict):
        plain: Json = {key: item for key, item in shorter.items() if not isinstance(item, dict | list)}
        return plain if len(pack(plain)) <= limit else {}
    return [] if isinstance(shorter, list) else shorter


def _without_long_texts(value: Any, longest: int) -> Any:
    if isinstance(value, str) and len(value) > longest:
        return f"[cut: {len(value):,} characters]"
    if isinstance(value, list | tuple):
        return [_without_long_texts(item, longest) for item in value]
    if isinstance(value, dict):
        return {key: _without_long_texts(item, longest) for key, item in value.items()}
    return value
