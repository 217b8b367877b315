"""Masks what a handler says about an event. A secret that it has cut, split or escaped has lost its form."""

import re
from collections.abc import Callable, Iterator
from functools import cache
from itertools import groupby
from typing import Any

from bus_middleware.masking.masker import MASK, Labels, Masker, Secret, map_texts

PIECE = 8
"""This many characters in a row of one of the event's secrets are masked."""
_TELLING = re.compile(r"\d|....@")  # the rest of an e-mail address may be an ordinary word or host


def quote_masker(source: Any, masker: Masker) -> Callable[[Any], Any]:
    """Gives a JSON value without its secrets, and without any piece of a secret that the JSON value `source` holds."""

    @cache
    def pieces() -> set[str]:
        """Found only once something is said, since that takes as long as reading `source`."""
        return {piece for text, secret in masker.secrets_in(source).items() for piece in _pieces(text, secret)}

    def without_pieces(text: str, labels: Labels) -> str:
        return _without(pieces(), text) if len(text) >= PIECE and pieces() else text

    return lambda said: map_texts(masker.value(said), without_pieces)


def _pieces(text: str, secret: Secret) -> Iterator[str]:
    for spelling in {text} if " " in text else {text, text.lower()}:  # as a URL's host is quoted
        pieces = (spelling[at : at + PIECE] for at in range(len(spelling) - PIECE + 1))
        yield from filter(_TELLING.search, pieces) if secret.is_personal else pieces


def _without(pieces: set[str], text: str) -> str:
    starts = (at for at in range(len(text) - PIECE + 1) if text[at : at + PIECE] in pieces)
    hidden = {at for start in starts for at in range(start, start + PIECE)}
    runs = groupby(range(len(text)), hidden.__contains__)
    return "".join(MASK if is_hidden else "".join(text[at] for at in run) for is_hidden, run in runs)
