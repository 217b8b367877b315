"""The messages between coordinators, workers and the service. docs/protocol.md says who sends what, and when."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Annotated, Any, Final, Literal, NotRequired, TypeVar, cast

from pydantic import Field, TypeAdapter, ValidationError
from typing_extensions import TypedDict

from bus_middleware.errors import ProtocolError, explain
from bus_middleware.hooks.model import Budget, Json, Token
from bus_middleware.hooks.results import Resolution
from bus_middleware.protocol.codec import unpack

VERSION: Final = 1
HEARTBEAT_S = 1.0
LAPSE_S = 3.5
"""A replica that has not been heard for this long is not live."""
POLL_S = 1.0
FRESH_S = 1.5
"""A coordinator whose last poll is older than this polls again before it decides."""
WORKING_S = 0.1
"""How often a worker says that it is still working on a call."""
SILENCE_S = 0.3
"""A call that has had no word for this long is sent again."""
MAX_ERROR = 500
"""The characters that are kept of a handler's error or note."""

ApprovalMode = Literal["wait", "ask", "nobody", "poll", "prompt"]
"""If a person must approve: wait for one, return the `ask` verdict, or apply `timeoutBehavior` at once.

`poll` is `ask` for a host that will wait without a break, until its deadline. `prompt` is `ask` for a host whose own
prompt alone decides; if the request names `approvers`, it is `poll`.
"""

Milliseconds = Annotated[float, Field(ge=0, le=1e9)]
Message = TypeVar("Message")


class Envelope(TypedDict):
    v: Literal[1]


class Wanted(TypedDict):
    name: str
    budgetMs: Budget


class Call(TypedDict):
    id: str
    eventId: str
    now: int
    """The event's time, in milliseconds since 1970."""
    event: bytes
    """A msgpack map of its own, like `ctx`, so that one which cannot be decoded fails alone."""
    ctx: bytes
    rewrote: NotRequired[list[str]]
    traceparent: NotRequired[str]
    resolution: NotRequired[Resolution]
    """Present when the call only reports how an approval that these handlers asked for has ended."""


class Calls(Envelope):
    """Coordinator to worker: calls that want the same handlers. The highest tier comes first."""

    coordinator: Token
    hook: str
    tiers: list[list[Wanted]]
    calls: list[Call]
    takesPassed: NotRequired[bool]
    """The coordinator reads `passed` in an answer."""


class Cancels(Envelope):
    """Coordinator to one replica: nobody waits for these calls any longer."""

    cancel: list[str]


class Answer(TypedDict):
    """All that is known of one call so far. With nothing but its id, it means "still working"."""

    id: str
    results: NotRequired[dict[str, Any]]
    errors: NotRequired[dict[str, str]]
    ms: NotRequired[dict[str, Milliseconds]]
    passed: NotRequired[list[Milliseconds]]
    """In place of `results` and `ms` if every handler of every tier returned null: their times, in the order named."""
    notes: NotRequired[dict[str, str]]
    """What handlers tell the operator about their results. It goes into their steps, and into no reason."""
    overloaded: NotRequired[bool]
    queuedMs: NotRequired[Milliseconds]
    """How long the call waited in the worker before it started. Coordinators steer calls away from a queue."""
    traced: NotRequired[bool]
    """The worker makes the handlers' spans itself."""
    startedNs: NotRequired[dict[str, Annotated[float, Field(ge=0, lt=2**63)]]]
    """When each handler began, in nanoseconds since 1970, so that its span is drawn around its own spans."""
    service: NotRequired[str]
    """The worker's `service.name`, for those spans."""


class Answers(Envelope):
    """Worker to coordinator."""

    replica: Token
    answers: list[Answer]


class Registration(Envelope):
    """Worker to service. The reply holds the `revision`, and `secretVariables` and `personalData` not to print."""

    replica: Token
    manifest: Json
    ageMs: NotRequired[Annotated[int, Field(ge=0)]]
    """Marks a replica that registers again, which never displaces a revision. Its value, its own age, is not used."""
    dryRun: NotRequired[bool]
    """Only checks the manifest, so that a worker can learn its revision and listen before it is announced."""


class Heartbeat(Envelope):
    """Worker to service, each second. A reply with `known: false` asks it to register again."""

    replica: Token
    revision: Token
    leaving: NotRequired[bool]
    problem: NotRequired[Annotated[str, Field(max_length=2000)]]
    """Something that the operator should see in `busmw status`."""


class Poll(TypedDict):
    """Coordinator to service. The reply has the roster only if it is not the one that `have` names."""

    coordinator: Token
    have: str
    atLeast: NotRequired[int]
    inFlight: NotRequired[Annotated[int, Field(ge=0)]]
    leaving: NotRequired[bool]


class Sampling(TypedDict):
    """How a service that exports traces wants events to be chosen."""

    ratio: float
    byParent: bool
    """An event that comes with a trace context is sampled if that is."""
    slowMs: NotRequired[float]
    """If present, an event that took this long, was refused or failed is traced too."""


class Timelines(TypedDict):
    """Coordinator to service. Each is a `Timeline`, in msgpack of its own."""

    timelines: list[bytes]


class PollReply(TypedDict):
    replicas: dict[str, list[str]]
    """The live ones, by revision."""
    version: NotRequired[str]
    roster: NotRequired[Json]
    sampling: NotRequired[Sampling]


class Empty(TypedDict):
    """A request or a reply with no fields."""


class Emit(TypedDict):
    """Host to service. The reply is the verdict."""

    v: NotRequired[Literal[1]]
    event: Json
    ctx: NotRequired[Json]
    deadlineMs: NotRequired[Annotated[int, Field(gt=0)]]
    approval: NotRequired[ApprovalMode]


_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def validate(shape: type[Message], message: object) -> Message:
    try:
        return cast(Message, _adapter(shape).validator.validate_python(message, strict=True))
    except ValidationError as error:
        raise ProtocolError(f"not a valid {shape.__name__} message: {explain(error)}") from None


def fields_of(shape: type[Message], record: Mapping[str, Any]) -> Message:
    """The record without the fields that `shape` does not have."""
    return cast(Message, {key: record[key] for key in shape.__annotations__ if key in record})


def read(shape: type[Message], data: bytes) -> Message:
    return validate(shape, unpack(data))
