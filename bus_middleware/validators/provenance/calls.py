"""The destinations that a call names."""

import re
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

from bus_middleware.hooks.model import Json
from bus_middleware.tools.fields import FieldError
from bus_middleware.validators.provenance.fields import Fields, Leaf
from bus_middleware.validators.provenance.spelling import EMAIL, links_in, normal

MAX_LEAVES = 50_000
MAX_CHARACTERS = 2 * 1024 * 1024
MAX_DESTINATIONS = 1_000
MAX_WORDS = 12

_LABELS = frozenset({"address", "email", "emailaddress", "id", "kind", "name", "type", "uri", "url", "value"})
"""Keys that only say what their value is. Any other key in a guarded param may itself be the destination."""
_SEPARATOR = re.compile(r"[,;\s]+")


class Destination(NamedTuple):
    field: str
    text: str

    def passes(self, is_trusted: Callable[[str], bool]) -> bool:
        """As a whole, or as words that follow each other in a prompt."""
        if is_trusted(normal(self.text)):
            return True
        words = self.text.split(" ", MAX_WORDS)
        return 1 < len(words) <= MAX_WORDS and all(map(is_trusted, pairs(words)))


def pairs(words: list[str]) -> list[str]:
    """How each two neighbouring words of a prompt are remembered. No value has this as its normal spelling."""
    spelled = {word: normal(word.rstrip(".,")) for word in set(words)}
    return [f" {spelled[word]} {spelled[next_word]}" for word, next_word in pairwise(words)]


def destinations(params: Json, guarded: Fields) -> list[Destination]:
    """Each once: the guarded values, and the links in all other text. Raises FieldError past a limit."""
    found: dict[str, str] = {}
    characters = 0
    for count, leaf in enumerate(guarded.leaves(params)):
        characters += len(leaf.text)
        if count > MAX_LEAVES or characters > MAX_CHARACTERS:
            limits = f"{MAX_LEAVES:,} keys and values, or {MAX_CHARACTERS:,} characters"
            raise FieldError(f"the call is past the limit of {limits}; send less at a time.")
        if not leaf.text or leaf.text.isspace():
            continue
        for text in _each_address(leaf.text) if _is_guarded(leaf) else links_in(leaf.text):
            found.setdefault(text, leaf.path)
            if len(found) > MAX_DESTINATIONS:
                raise FieldError(f"the call is past the limit of {MAX_DESTINATIONS:,} destinations; split it.")
    return [Destination(path[1:].replace("\0", ".") or "params", text) for text, path in found.items()]


def _is_guarded(leaf: Leaf) -> bool:
    if leaf.under and leaf.is_key:
        return bool(leaf.path) and leaf.text.lower().replace("_", "") not in _LABELS
    return bool(leaf.under)


def _each_address(text: str) -> list[str]:
    """A text that is nothing but e-mail addresses is a list of them. Any other is one value."""
    parts = [part for part in _SEPARATOR.split(text) if part] if "@" in text and text.isascii() else []
    return parts if len(parts) > 1 and all(map(EMAIL.fullmatch, parts)) else [text]
