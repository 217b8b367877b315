"""msgpack and JSON a piece at a time: until one call into C ends, no other thread can run."""

import json
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import msgpack

PIECE_BYTES = 64 * 1024
_WIDE = 1000
_PIECE_ITEMS = 4096
_MAX_PIECES = 100_000
"""About how many pieces a value of narrow containers is divided into."""

encode_json = json.JSONEncoder(separators=(",", ":")).encode


def encode_in_pieces(value: Any, most: int = _MAX_PIECES) -> str:
    """What `encode_json` gives."""
    if most < 2 or not (value and isinstance(value, dict | list | tuple)):
        return encode_json(value)
    is_map, share = isinstance(value, dict), most // len(value)
    items = iter(value.items() if isinstance(value, dict) else value)
    if len(value) > _WIDE:
        stretches = iter(lambda: (dict if is_map else list)(islice(items, _PIECE_ITEMS)) or None, None)
        parts = [encode_json(stretch)[1:-1] for stretch in stretches]
    elif is_map:
        parts = [f"{encode_json(key)}:{encode_in_pieces(item, share)}" for key, item in items]
    else:
        parts = [encode_in_pieces(item, share) for item in items]
    return ("{%s}" if is_map else "[%s]") % ",".join(parts)


def pack_in_pieces(value: Any) -> bytes:
    return b"".join(_pieces(value, msgpack.Packer(), _MAX_PIECES))


def _pieces(value: Any, packer: msgpack.Packer, most: int) -> Iterator[bytes]:
    if most < 2 or not isinstance(value, dict | list | tuple):
        yield packer.pack(value)
        return
    is_map = isinstance(value, dict)
    yield packer.pack_map_header(len(value)) if is_map else packer.pack_array_header(len(value))
    items = chain.from_iterable(value.items()) if isinstance(value, dict) else iter(value)
    if len(value) > _WIDE:
        while some := list(islice(items, _PIECE_ITEMS)):
            yield b"".join(map(packer.pack, some))
    else:
        for item in items:
            yield from _pieces(item, packer, most // len(value))


class _Reader:
    """Unlike BytesIO's, its `read` is Python, where threads can take turns."""

    def __init__(self, data: bytes) -> None:
        self._data, self._place = data, 0

    def read(self, size: int) -> bytes:
        self._place += size
        return self._data[self._place - size : self._place]


def unpack_in_pieces(data: bytes, **options: Any) -> Any:
    """Raises as `msgpack.unpackb` does."""
    if len(data) <= PIECE_BYTES:
        return msgpack.unpackb(data, **options)
    reader: Any = _Reader(data)
    unpacker = msgpack.Unpacker(reader, read_size=PIECE_BYTES, max_buffer_size=len(data), **options)
    value = unpacker.unpack()
    if unpacker.tell() != len(data):
        raise ValueError("more follows the value")
    return value
