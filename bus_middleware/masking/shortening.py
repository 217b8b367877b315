"""The one way to shorten text that may hold a secret, and the secrets that this process knows by value."""

import os
from collections.abc import Iterable
from functools import cache

from bus_middleware.masking.masker import Masker

MIN_LENGTH = 6
"""Of a named secret. A shorter value would be found in ordinary text."""

_named: set[str] = set()


def name_secret_variables(names: Iterable[str]) -> None:
    """From now on this process masks their values too. None is forgotten: a call that is under way may hold it."""
    if new := {value for name in names if len(value := os.environ.get(name, "").strip()) >= MIN_LENGTH} - _named:
        _named.update(new)
        process_masker.cache_clear()


@cache
def process_masker() -> Masker:
    return Masker(tuple(_named))


def shorten(text: str, limit: int) -> str:
    """Masks the whole text, then cuts it to `limit` characters. Half of a secret would no longer be recognised."""
    masked = process_masker().text(text)
    return masked if len(masked) <= limit else f"{masked[: limit - 1]}…"
