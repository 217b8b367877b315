"""Values on the bus: msgpack holding JSON's types only, within the limits that every language can keep."""

import json
import re
from contextvars import ContextVar
from math import isfinite
from typing import Any

import msgpack
import msgspec

from bus_middleware.errors import EventError, LimitError, ProtocolError
from bus_middleware.pieces import PIECE_BYTES, pack_in_pieces, unpack_in_pieces

MAX_DEPTH = 64
MAX_EVENT_BYTES = 32 * 1024 * 1024
IN_PIECES = ContextVar("in_pieces", default=False)
"""Set by a thread that works on a large value, so that `pack` and `unpack` let other threads run."""

_encode = msgspec.msgpack.Encoder().encode
_PLAIN = frozenset({str, int, bool, type(None)})
_SURROGATE = re.compile("[\ud800-\udfff]")


def check(value: Any, room: int = MAX_DEPTH) -> None:
    """Raises unless `value` is JSON data, at most `room` levels deep."""
    if isinstance(value, dict):
        if not room:
            raise LimitError(f"nested deeper than the limit of {MAX_DEPTH} levels")
        for key, item in value.items():
            if not isinstance(key, str):
                raise EventError(f"a key of type {type(key).__name__} is not JSON; use strings")
            if type(item) not in _PLAIN:
                check(item, room - 1)
    elif isinstance(value, list | tuple):
        if not room:
            raise LimitError(f"nested deeper than the limit of {MAX_DEPTH} levels")
        for item in value:
            if type(item) not in _PLAIN:
                check(item, room - 1)
    elif isinstance(value, float):
        if not isfinite(value):
            raise EventError(f"the number {value} is not JSON")
    elif value is not None and not isinstance(value, str | int):
        raise EventError(f"a value of type {type(value).__name__} is not JSON")


def pack(value: Any) -> bytes:
    """A lone surrogate, which a model's cut-off emoji leaves and UTF-8 cannot hold, becomes U+FFFD."""
    try:
        return pack_in_pieces(value) if IN_PIECES.get() else msgpack.packb(value)
    except UnicodeEncodeError:
        return pack(_well_formed(value))
    except OverflowError:
        raise LimitError("an integer is past the limit of 64 bits; send it as a string") from None


def unpack(data: bytes) -> Any:
    try:
        return unpack_in_pieces(data) if len(data) > PIECE_BYTES and IN_PIECES.get() else msgpack.unpackb(data)
    except (ValueError, TypeError, msgpack.UnpackException) as error:
        raise ProtocolError(f"not msgpack ({type(error).__name__})") from None


def pack_own(value: Any) -> bytes:
    """As `pack`, three times as fast, for a value that holds no object of a user's, such as a subclass of dict."""
    try:
        return pack_in_pieces(value) if IN_PIECES.get() else _encode(value)
    except UnicodeEncodeError:
        return pack(value)


unpack_checked = msgspec.msgpack.Decoder().decode
"""As `unpack`, twice as fast, for a small value that passed `check` before it was packed. Raises ValueError."""


def same(left: Any, right: Any) -> bool:
    """Equality as JSON has it: 1 is 1.0, since JavaScript cannot tell them apart, but 1 is not true."""
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(same(item, right[key]) for key, item in left.items())
    if isinstance(left, list | tuple) and isinstance(right, list | tuple):
        return len(left) == len(right) and all(map(same, left, right))
    return bool(left == right) and isinstance(left, bool) == isinstance(right, bool)


def bounded(value: Any, limit: int) -> Any:
    """`value`, or a note of its size if its JSON is longer than `limit`."""
    size = len(json.dumps(value))
    return value if size <= limit else {"truncated": True, "originalBytes": size}


def _well_formed(value: Any) -> Any:
    if isinstance(value, str):
        return _SURROGATE.sub("\ufffd", value)
    if isinstance(value, list | tuple):
        return [_well_formed(item) for item in value]
    if isinstance(value, dict):
        mended = {_well_formed(key): _well_formed(item) for key, item in value.items()}
        if len(mended) < len(value):
            raise EventError("two keys differ only in lone surrogates")
        return mended
    return value
