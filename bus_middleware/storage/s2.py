"""Reads the end of an S2 stream, which is how nats-server compresses a snapshot. Snappy's decoders cannot read S2."""

from collections import deque

_COMPRESSED, _PLAIN = 0, 1
_HEADER, _CHECKSUM = 4, 4
_LONG_REPEATS = {5: (1, 4), 6: (2, 1 << 8), 7: (3, 1 << 16)}
"""By length code: how many more bytes hold the length, and what is added to them."""


class S2Tail:
    """Keeps the last two frames of what it is fed. Each is decoded on its own, and all but the last hold 1 MiB."""

    def __init__(self) -> None:
        self._unread = bytearray()
        self._frames: deque[tuple[int, bytes]] = deque(maxlen=2)

    def feed(self, data: bytes) -> None:
        unread = self._unread
        unread += data
        while len(unread) >= (end := _HEADER + int.from_bytes(unread[1:_HEADER], "little")):
            if unread[0] in (_COMPRESSED, _PLAIN):
                self._frames.append((unread[0], bytes(unread[_HEADER + _CHECKSUM : end])))
            del unread[:end]

    def last(self, size: int) -> bytes:
        """Empty if the stream stops inside a frame."""
        tail = b""
        for kind, frame in reversed(self._frames):
            if len(tail) < size and not self._unread:
                tail = (frame if kind == _PLAIN else _decode(frame)) + tail
        return tail[-size:]


def _decode(block: bytes) -> bytes:
    out, offset = bytearray(), 1
    at = next(index for index, byte in enumerate(block) if byte < 0x80) + 1  # past the decoded length, a varint

    def take(size: int) -> int:
        nonlocal at
        at += size
        return int.from_bytes(block[at - size : at], "little")

    while at < len(block):
        code, kind = divmod(take(1), 4)
        if kind == 0:  # literal bytes; the other kinds copy from earlier output
            length = 1 + (code if code < 60 else take(code - 59))
            out += block[at : at + length]
            at += length
            continue
        if kind > 1:
            length, offset = code + 1, take(2 if kind == 2 else 4)
        elif near := (code >> 3) << 8 | take(1):
            length, offset = (code & 7) + 4, near
        else:  # from the same offset as last time
            size, base = _LONG_REPEATS.get(code, (0, code))
            length = take(size) + base + 4
        start = len(out) - offset
        out += (out[start : start + length] * (length // offset + 1))[:length]
    return bytes(out)
