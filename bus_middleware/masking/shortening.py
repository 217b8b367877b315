"""The one way to shorten text that may hold a secret, and the secrets that this process knows by value."""

from collections.abc import Iterable
from functools import cache

from bus_middleware.masking.masker import Masker

_named: set[str] = set()


def name_secrets(values: Iterable[str]) -> None:
    """From now on this process masks these too. None is forgotten: calls under an earlier policy may still hold it."""
    if new := set(values) - _named:
        _named.update(new)
        process_masker.cache_clear()


@cache
def process_masker() -> Masker:
    return Masker(tuple(_named))


def shorten(text: str, limit: int) -> str:
    """Masks the whole text, then cuts it to `limit` characters. Half of a secret would no longer be recognised."""
    masked = process_masker().text(text)
    return masked if len(masked) <= limit else f"{masked[: limit - 1]}…"
