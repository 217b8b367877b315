"""JSON text from a host. What two parsers could read differently is refused, so that what runs is what was checked."""

import json
from collections import Counter
from typing import Any

from bus_middleware.errors import EventError, LimitError
from bus_middleware.hooks.model import Json
from bus_middleware.masking import shorten
from bus_middleware.protocol.codec import MAX_DEPTH


def unique_keys(pairs: Any) -> Json:
    """An `object_pairs_hook` that raises ValueError for a repeated key."""
    value = dict(pairs)
    if len(value) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {shorten(key, 80)!r} appears twice")
    return value


def _no_constant(name: str) -> None:
    raise ValueError(f"{name} is not a JSON number")


_DECODER = json.JSONDecoder(object_pairs_hook=unique_keys, parse_constant=_no_constant)


def read_json(data: bytes) -> Any:
    try:
        return _DECODER.decode(data.decode())
    except RecursionError:
        raise LimitError(f"nested deeper than the limit of {MAX_DEPTH} levels") from None
    except ValueError as error:
        raise EventError(f"not valid JSON: {error}") from None
