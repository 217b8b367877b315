"""Passes over the parts of a large value in which one search finds nothing, so that they are not read text by text."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import msgpack

from bus_middleware.pieces import pack_in_pieces

Container = dict[Any, Any] | list[Any] | tuple[Any, ...]
Suspect = Callable[[bytes], bool]
"""Whether some msgpack may hold what is looked for."""

_STRETCH = 128
_FEW = 4


def suspect_items(value: Container, suspect: Suspect | None) -> Iterator[tuple[Any, Any, Any]]:
    """Each key or index, its item and the item before, except in stretches that `suspect` clears.

    A stretch is searched together with its keys and the text before it, since either may name a secret.
    """
    keys = iter(value if isinstance(value, dict) else range(len(value)))
    items = iter(value.values() if isinstance(value, dict) else value)
    before = None
    while stretch := list(islice(items, _STRETCH)):
        its_keys = list(islice(keys, _STRETCH))
        searched = [its_keys, before if isinstance(before, str) else None, stretch]
        if not suspect or _is_wrapper(stretch) or _may_hold(suspect, searched, is_full=len(stretch) == _STRETCH):
            yield from zip(its_keys, stretch, [before, *stretch], strict=False)
        before = stretch[-1]


def _is_wrapper(items: list[Any]) -> bool:
    """These are not searched whole, or a large value would be packed once for each level around it."""
    return len(items) <= _FEW and sum(isinstance(item, dict | list | tuple) for item in items) == 1


def _may_hold(suspect: Suspect, value: object, *, is_full: bool) -> bool:
    """A full stretch is one of many, and so is a piece already."""
    try:
        return suspect(msgpack.packb(value) if is_full else pack_in_pieces(value))
    except (TypeError, ValueError, OverflowError, RecursionError):
        return True
