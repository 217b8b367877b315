"""Keeps bulk content from pushing decisions out of the log.

Once the log is half full, a bulky batch goes whole to a stream of its own, and the log gets its records in brief, with
a header that says where the whole is. Each stream drops its own oldest messages, and no stored message ever changes.
"""

from functools import partial

from bus_middleware.runtime.heavy import off_loop_if_large
from bus_middleware.service.log.chain import hash_of
from bus_middleware.storage.streams import MESSAGE_ID, Stream, StreamMessage

WHOLE_AT = "Busmw-Content"
WHOLE_HASH = "Busmw-Content-Hash"
BULKY_BYTES = 1500
"""A batch is bulky if its records are larger than this on average."""


async def would_crowd(log: Stream, size: int, records: int, on_the_way: int) -> bool:
    """Whether a batch is bulky, and the bytes `on_the_way`, its own among them, would fill over half of the log."""
    if size <= BULKY_BYTES * records:
        return False
    state = await log.state()
    return state.bytes + on_the_way > state.limits.max_bytes // 2


async def whole_of(content: Stream, message: StreamMessage) -> bytes | None:
    """The batch that a message of the log holds in brief, if it does and that is still kept."""
    whole = await _stored_whole(content, message)
    return whole.data if whole and await _is_intact(whole, message) else None


async def is_damaged(content: Stream, message: StreamMessage) -> bool:
    """Whether the whole of a message is kept, and is not what was stored."""
    whole = await _stored_whole(content, message)
    return whole is not None and not await _is_intact(whole, message)


async def _stored_whole(content: Stream, message: StreamMessage) -> StreamMessage | None:
    place = message.headers.get(WHOLE_AT, "")
    whole = await content.get(int(place)) if place.isdecimal() else None
    # A stream that was lost and made again counts from 1.
    return whole if whole and whole.headers.get(MESSAGE_ID) == message.headers.get(MESSAGE_ID) else None


async def _is_intact(whole: StreamMessage, brief: StreamMessage) -> bool:
    expected = brief.headers.get(WHOLE_HASH)
    return not expected or expected == await off_loop_if_large(len(whole.data), partial(hash_of, whole.data, {}))
