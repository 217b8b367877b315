"""The log's messages. docs/log.md describes a stored record field by field."""

from typing import Annotated, Any, Final, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from bus_middleware.hooks.model import Json, Token
from bus_middleware.hooks.verdict import Outcome
from bus_middleware.protocol.codec import pack
from bus_middleware.protocol.wire import Envelope

FORMAT: Final = 1
MAX_BATCH = 1000
"""Records in one message."""
MAX_PAGE = 5000
"""Records in one reply."""

Count = Annotated[int, Field(ge=0, lt=2**53)]


class Records(Envelope):
    """Coordinator to service: events of one hook, decided by one roster. It is sent until it is acknowledged."""

    recorder: Token
    number: Count
    """With `recorder`, it names the batch, however often that is sent."""
    ageMs: Count
    """Since it was first sent."""
    dropped: Count
    """How many records this recorder has lost in all."""
    hook: str
    revisions: dict[str, str]
    entries: Annotated[list[bytes], Field(min_length=1, max_length=MAX_BATCH)]
    """Each is `[[id, at, ms, outcome, reason, result, warnings, steps, more], event, ctx]`, in msgpack of its own.

    A step is an array in the order of `Step`; `more` is nil, or a map with `approval`, `traceId`, `unchecked` or `cut`.
    """


class Query(TypedDict):
    """Operator to service. With `after` it reads forward from there; otherwise back from `before`, or the end."""

    limit: NotRequired[Annotated[int, Field(gt=0)] | None]
    since: NotRequired[Count | None]
    after: NotRequired[Count | None]
    before: NotRequired[Count | None]
    newerThan: NotRequired[Count | None]
    """Reading back stops at this cursor: for a reader that would rather skip records than fall behind."""
    id: NotRequired[str | None]
    hook: NotRequired[str | None]
    tool: NotRequired[str | None]
    agent: NotRequired[str | None]
    session: NotRequired[str | None]
    outcome: NotRequired[Outcome | None]


def cut(value: Any, limit: int) -> Any:
    """`value` within about `limit` bytes. Texts go whole, since half a secret would no longer be recognised."""
    if len(pack(value)) <= limit:
        return value
    for longest in (limit // 4, limit // 64, 256):
        shorter = _without_long_texts(value, max(longest, 256))
        if len(pack(shorter)) <= limit:
            return shorter
    if isinstance(shorter, dict):
        plain: Json = {key: item for key, item in shorter.items() if not isinstance(item, dict | list)}
        return plain if len(pack(plain)) <= limit else {}
    return [] if isinstance(shorter, list) else shorter


def _without_long_texts(value: Any, longest: int) -> Any:
    if isinstance(value, str) and len(value) > longest:
        return f"[cut: {len(value):,} characters]"
    if isinstance(value, list | tuple):
        return [_without_long_texts(item, longest) for item in value]
    if isinstance(value, dict):
        return {key: _without_long_texts(item, longest) for key, item in value.items()}
    return value
