"""The one way to shorten text that may hold a secret, and what this process masks beside the known formats."""

import os
from collections.abc import Iterable
from functools import cache
from typing import Literal

from bus_middleware.masking.masker import Masker
from bus_middleware.masking.personal import PersonalRule

MIN_LENGTH = 6
"""Of a named secret. A shorter value would be found in ordinary text."""

_named: set[str] = set()
_personal: dict[str, tuple[PersonalRule, ...]] = {}


def name_secret_variables(names: Iterable[str]) -> None:
    """From now on this process masks their values too. None is forgotten: a call that is under way may hold it."""
    if new := {value for name in names if len(value := os.environ.get(name, "").strip()) >= MIN_LENGTH} - _named:
        _named.update(new)
        process_masker.cache_clear()


def name_personal_data(source: Literal["file", "roster"], rules: Iterable[PersonalRule]) -> None:
    """This process masks by the last rules from each source, so an edit that is not yet in force takes none away."""
    if (rules := tuple(rules)) != _personal.get(source, ()):
        _personal[source] = rules
        process_masker.cache_clear()


@cache
def process_masker() -> Masker:
    return Masker(tuple(_named), [rule for rules in tuple(_personal.values()) for rule in rules])


def shorten(text: str, limit: int, masker: Masker | None = None) -> str:
    """Masks the whole text, then cuts it to `limit` characters. Half of a secret would no longer be recognised."""
    masked = (masker or process_masker()).text(text)
    return masked if len(masked) <= limit else f"{masked[: limit - 1]}…"
