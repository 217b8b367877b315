"""Large values are packed and unpacked in pieces, to the same bytes and values."""

import msgpack
import pytest

from bus_middleware.errors import ProtocolError
from bus_middleware.pieces import encode_in_pieces, encode_json
from bus_middleware.protocol.codec import IN_PIECES, pack, unpack
from bus_middleware.protocol.cutting import cut
from bus_middleware.runtime.heavy import MAX_INLINE_BYTES, off_loop_if_large


def in_a_thread(work):
    return off_loop_if_large(MAX_INLINE_BYTES + 1, work)


def tree(depth):
    return {"left": tree(depth - 1), "right": [None, 1.5, tree(0)]} if depth else "é"


VALUES = {
    "text": "é" * 100_000,
    "wide": {f"key {number}": [number, {}] for number in range(9000)},
    "long": {"rows": [{"a": "x", "b": True}] * 9000, "after": []},
    "deep": tree(30),
}


@pytest.mark.parametrize("name", VALUES)
async def test_pieces_make_the_same_bytes_and_the_same_value(name):
    packed = msgpack.packb(VALUES[name])
    assert await in_a_thread(lambda: (pack(VALUES[name]), unpack(packed))) == (packed, VALUES[name])
    assert not IN_PIECES.get()
    assert encode_in_pieces(VALUES[name]) == encode_json(VALUES[name])


async def test_a_lone_surrogate_is_mended_in_pieces_too():
    assert unpack(await in_a_thread(lambda: pack([*["a"] * 2000, "\ud800"])))[-1] == "\ufffd"


@pytest.mark.parametrize("spoil", [lambda data: data[:-1], lambda data: data + b"\x00", lambda data: b"\xc1" + data])
async def test_what_is_not_one_whole_value_is_refused(spoil):
    with pytest.raises(ProtocolError):
        await in_a_thread(lambda: unpack(spoil(pack(VALUES["long"]))))


def test_cutting_keeps_what_fits_exactly_and_else_the_plain_fields():
    value = {"name": "n", "text": "x" * 5000, "rows": [{"a": "b"}] * 50}
    shorter = value | {"text": "[cut: 5,000 characters]"}
    assert cut(value, len(pack(shorter))) == shorter
    assert cut(value, len(pack(shorter)) - 1) == {"name": "n", "text": "[cut: 5,000 characters]"}
