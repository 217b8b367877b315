"""The log's messages and records. docs/log.md describes a stored record field by field."""

from collections import Counter
from collections.abc import Iterable
from typing import Annotated, Final, Literal, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from bus_middleware.hooks.model import Json, Token
from bus_middleware.hooks.verdict import Outcome, Status

FORMAT: Final = 1
MAX_BATCH = 1000
"""Records in one message."""
MAX_PAGE = 5000
"""Records in one reply."""

Natural = Annotated[int, Field(ge=0, lt=2**53)]


class Records(TypedDict):
    """Coordinator to service: events of one hook, decided by one roster. It is sent until it is acknowledged."""

    recorder: Token
    number: Natural
    """With `recorder`, it names the batch, however often that is sent."""
    ageMs: Natural
    """Since it was first sent."""
    dropped: Natural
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
    since: NotRequired[Natural | None]
    until: NotRequired[Natural | None]
    """Records of this very time are left out."""
    after: NotRequired[Natural | None]
    mark: NotRequired[Annotated[str, Field(max_length=128)] | None]
    """That of the page whose cursor is `after`. It tells whether the log is still the same one."""
    before: NotRequired[Natural | None]
    newerThan: NotRequired[Natural | None]
    """Reading back stops at this cursor: for a reader that would rather skip records than fall behind."""
    id: NotRequired[str | None]
    hook: NotRequired[str | None]
    tool: NotRequired[str | None]
    agent: NotRequired[str | None]
    session: NotRequired[str | None]
    outcome: NotRequired[Outcome | None]
    subject: NotRequired[str | None]
    """Audit records about this event, grant, plugin, token or file."""
    text: NotRequired[Annotated[str, Field(max_length=4096)] | None]
    refused: NotRequired[bool | None]
    shadow: NotRequired[bool | None]
    rule: NotRequired[str | None]
    """Events where this shadow handler, as `plugin/handler`, would have stepped in."""
    count: NotRequired[bool | None]
    """With `shadow`, reading back: no records, and `byRule` for as many as can be counted in one page's time."""


class LoggedStep(TypedDict):
    plugin: str
    handler: str
    tier: int
    status: Status
    ms: float
    endMs: float
    detail: NotRequired[str]


class LogRecord(TypedDict):
    format: Literal[1]
    id: str
    at: int
    hook: str
    outcome: Outcome | Literal["noted"]
    """An audit record is `noted`."""
    reason: str | None
    result: Json
    warnings: list[str]
    steps: list[LoggedStep]
    ms: float
    event: Json
    ctx: Json
    revisions: dict[str, str]
    approval: NotRequired[Json]
    traceId: NotRequired[str]
    unchecked: NotRequired[bool]
    toolFailed: NotRequired[bool]
    """Added on reading, to an `after_tool_call` whose event reports a failure."""
    masked: NotRequired[list[str]]
    cut: NotRequired[list[str]]
    withheld: NotRequired[list[str]]


def time_order(record: LogRecord) -> tuple[int, bool, int, str]:
    """Sorts records as things happened. Within a millisecond, a coordinator's ids count up."""
    return record["at"], record["outcome"] == "noted", len(record["id"]), record["id"]


def shadow_rules(record: LogRecord) -> set[str]:
    """The shadow handlers that would have stepped in."""
    return {f"{step['plugin']}/{step['handler']}" for step in record["steps"] if step["status"] == "log"}


def count_by_rule(records: Iterable[LogRecord]) -> Counter[str]:
    return Counter(rule for record in records for rule in shadow_rules(record))


DamageKind = Literal["missing", "changed", "removed", "cut", "unchained"]
Overtaken = Literal["expired", "replaced"]


class Damage(TypedDict):
    kind: DamageKind
    first: int
    last: int
    """The numbers of batches in the stream."""


class LogPage(TypedDict):
    records: list[LogRecord]
    """Oldest first."""
    cursor: int
    """Goes in the next `after` or `newerThan`."""
    end: int
    older: NotRequired[int | None]
    """Goes in the next `before`."""
    mark: NotRequired[str]
    overtaken: NotRequired[Overtaken]
    """Why the page does not go on from `after`."""
    damage: NotRequired[list[Damage]]
    """The batches that it could not search."""
    byRule: NotRequired[dict[str, int]]
    """With `shadow`: in how many of this page's records each rule would have stepped in."""


class HashQuery(TypedDict):
    after: Natural
    """A batch's number."""


class HashedBatch(TypedDict):
    sequence: int
    records: int
    headers: dict[str, str]
    """Those of the chain."""
    changed: bool
    """It does not match its own hash."""


class HashPage(TypedDict):
    batches: list[HashedBatch]
    cursor: int
    head: str
    """As the service remembers it."""
    first: int
    last: int
    bytes: int
    maxAgeS: float
    maxBytes: int
    now: int


class Verification(TypedDict):
    records: int
    unchained: int
    """How many of the records have no hash."""
    expired: int
    """The batches up to this number have gone by retention."""
    damage: list[Damage]
    head: str
    keptHead: NotRequired[Literal["holds", "broken", "expired"]]


class StoredHead(TypedDict):
    links: str


class DroppedRecords(TypedDict):
    total: int
    at: int
    bySource: dict[str, int]


class GivenUp(TypedDict):
    total: int
    at: int


class GivenUpEvents(TypedDict):
    """Observed events that were given up."""

    byPlugin: dict[str, GivenUp]
