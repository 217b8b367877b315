"""Plugin state on the wire. A worker asks on `busmw.plugin.<plugin>.state`; the subject says whose state it is.

An atomic update is `get`, then `swap` with the revision that came back, again until `swapped` is true.
"""

from typing import Annotated, Any, Literal, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from bus_middleware.hooks.model import Json, Token
from bus_middleware.protocol.wire import Envelope

KEEP_MS = 30 * 86_400_000
"""State that nothing has written for this long is removed."""
MAX_STATE_BYTES = 256 * 1024
"""One plugin's values in one session, together; likewise one session's queued injections."""
MAX_INJECTIONS = 32
"""Queued by one plugin in one session."""
MAX_TOTAL_BYTES = 1024**3
"""Past it, no plugin's values or injections may grow."""
MAX_COUNT = 10_000
MAX_SUMMED = 100_000
"""Events in one window of a sum."""
MAX_WAIT_MS = 600_000
MAX_BATCH = 256
BATCHED_OPS = ("get", "count", "sum", "counted")
"""Each gives the same reply when it is repeated."""

Key = Annotated[str, Field(min_length=1, max_length=512)]
Span = Annotated[int, Field(gt=0, le=KEEP_MS)]
AMOUNT = r"[0-9]{1,30}(\.[0-9]{1,30})?"
Amount = Annotated[str, Field(pattern=f"^{AMOUNT}$")]
Placement = Literal["prepend_context", "append_context"]

AFTER_RESET = "-after-"
"""Joins an event's id to that of a reset which came before it, but may not be stored yet. Its state waits for that.

It is in the id since workers in every language send that with each request.
"""

NO_SESSION = "state belongs to a session, and this event's ctx has no sessionKey or sessionId"
"""The error's text. A handler that fails with it, in any language, gives a refusal that says what to send."""


def session_of(fields: Json) -> str | None:
    """The session that a host's `ctx` names."""
    return fields.get("sessionKey") or fields.get("sessionId") or None


class Request(Envelope):
    """Every request repeats `hook`, `eventId` and `now` from the call that its handler is answering."""

    op: Literal["get", "swap", "inject", "count", "sum", "counted"]
    hook: str
    eventId: Token
    now: int
    session: NotRequired[Annotated[str, Field(min_length=1)]]
    """`ctx.sessionKey`, or else `ctx.sessionId`. Only `count` and `sum` may go without."""


class Get(Request):
    """The reply is {value, revision}: null and 0 if there is none. Revisions are below 2^53, and in no order."""

    key: Key
    revision: NotRequired[int]
    waitMs: NotRequired[Annotated[int, Field(ge=0, le=MAX_WAIT_MS)]]
    """Holds the reply back, for up to this long, while the value is still at `revision`."""


class Swap(Request):
    """Writes only over `revision`; null removes. The reply is {swapped, value, revision}, as they now stand."""

    key: Key
    value: Any
    revision: int


class Inject(Request):
    """Queues text for the session's next turn. The reply is {enqueued}, with a `reason` if that is false."""

    text: Annotated[str, Field(min_length=1, max_length=32_768)]
    idempotencyKey: NotRequired[Key]
    ttlMs: NotRequired[Span]
    placement: NotRequired[Placement]


class Count(Request):
    """Counts this event, once, unless `most` others are in the window. The reply is {retryMs}: 0 if it was counted."""

    key: Key
    most: Annotated[int, Field(gt=0, le=MAX_COUNT)]
    windowMs: Span
    streak: NotRequired[Token]
    """Looks only at the latest events, as far back as they all have this label."""


class Sum(Request):
    """Adds this event's decimal amount, once, unless the window would then hold more than `most`.

    The reply is {retryMs}: 0 if it was added. If not, it has the amount that is `left` too.
    """

    key: Key
    amount: Amount
    most: Amount
    windowMs: Span


class PeekCount(Request):
    """Counts nothing. The reply is {counted}: whether any other event stands in the window of that count."""

    key: Key
    windowMs: Span


class RequestBatch(Envelope):
    """Requests of BATCHED_OPS, each without `v`. The reply is {replies}, in order: null for one to send again alone."""

    op: Literal["batch"]
    requests: Annotated[list[Json], Field(min_length=1, max_length=MAX_BATCH)]


class Occasion(TypedDict):
    """Coordinator to service: an event that ends a session or begins a turn."""

    session: str
    eventId: Token
    now: int


class Candidate(TypedDict):
    key: str
    maxAttempts: Annotated[int, Field(gt=0)]


class Retries(Occasion):
    """Coordinator to service: the retries that handlers of `before_agent_finalize` want."""

    run: str
    candidates: list[Candidate]


class ChosenRetry(TypedDict):
    chosen: int | None
    """The first candidate with an attempt left."""


class Injection(TypedDict):
    id: str
    pluginId: str
    text: str
    createdAt: int
    placement: Placement
    ttlMs: int
    idempotencyKey: NotRequired[str]


class Drained(TypedDict):
    injections: list[Injection]


class InjectionQueue(TypedDict):
    queued: list[Injection]
    seen: list[str]
    """The ids of requests that have been taken, so that an event delivered again queues nothing."""
    drainedBy: str | None
    drained: list[Injection]


class StoredReset(TypedDict):
    """The event that last reset a session."""

    eventId: str
    now: int


class StoredState(TypedDict):
    after: str | None
    """The reset that it was written after. After any other, it counts as absent."""
    data: Any
    """A plugin's values, each `[value, revision]` by key; a count's entries; a chunk's hits; or an `InjectionQueue`."""


class StoredPlaces(TypedDict):
    """Where an event that waits for a person is counted."""

    places: list[list[Any]]


class EventIds(TypedDict):
    ids: list[str]


class RefusedEvents(EventIds):
    asked: NotRequired[bool]
    """They have waited for a person."""
