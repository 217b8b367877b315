"""Masks what a handler says about an event. A secret that it has cut, split or escaped has lost its form."""

from itertools import groupby
from typing import Any

from bus_middleware.masking.masker import MASK, Masker, map_texts

PIECE = 8
"""This many characters in a row of one of the event's secrets are masked."""


def mask_quotes(said: Any, source: Any, masker: Masker) -> Any:
    """`said` without its secrets, and without any piece of a secret that `source` holds. Both are JSON values."""
    return mask_pieces(said, secret_pieces(source, masker), masker)


def secret_pieces(source: Any, masker: Masker) -> set[str]:
    secrets = masker.secrets_in(source)
    secrets |= {secret.lower() for secret in secrets if " " not in secret}  # as a URL's host is quoted
    return {secret[at : at + PIECE] for secret in secrets for at in range(len(secret) - PIECE + 1)}


def mask_pieces(said: Any, pieces: set[str], masker: Masker) -> Any:
    masked = masker.value(said)
    return map_texts(masked, lambda text, labels: _without(pieces, text)) if pieces else masked


def _without(pieces: set[str], text: str) -> str:
    starts = (at for at in range(len(text) - PIECE + 1) if text[at : at + PIECE] in pieces)
    hidden = {at for start in starts for at in range(start, start + PIECE)}
    runs = groupby(range(len(text)), hidden.__contains__)
    return "".join(MASK if is_hidden else "".join(text[at] for at in run) for is_hidden, run in runs)
