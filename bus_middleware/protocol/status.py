"""What `busmw status` reports, and the operator's switches."""

from typing import Literal

from typing_extensions import TypedDict

from bus_middleware.hooks.model import Json, Token

ProblemKind = Literal[
    "plugin-missing",
    "plugin-down",
    "plugin-reports",
    "permission-denied",
    "policy-edit",
    "policy-differs",
    "store-unavailable",
    "writes-lost",
    "state-full",
    "records-dropped",
    "observer-gave-up",
    "unguarded-tool",
]


class Problem(TypedDict):
    kind: ProblemKind
    subject: str
    """The plugin, host or bucket that it is about; empty for the bus as a whole."""
    text: str
    """What is wrong, and what that means for calls."""
    remedy: str


def sentence(problem: Problem) -> str:
    return f"{problem['text']}: {problem['remedy']}"


class PluginStatus(TypedDict):
    name: str
    state: Literal["live", "down", "missing", "disabled"]
    revision: str | None
    olderRevisions: list[str]
    replicas: int
    required: bool
    problems: list[str]
    handlers: list[Json]
    """Each is a `HandlerSpec`, with the `timeoutMs` and `onFailure` that are in force."""


class HostStatus(TypedDict):
    name: str
    lastSeen: int
    hooks: dict[str, int]
    """When each last fired."""
    unguarded: list[str]


class LogSize(TypedDict):
    bytes: int
    maxBytes: int
    maxAgeMs: int


class Figures(TypedDict, total=False):
    """One is absent while the store that holds it is away."""

    pendingApprovals: int
    stateBytes: int
    droppedRecords: int
    log: LogSize
    observerLag: dict[str, int]
    hosts: list[HostStatus]


PartReport = tuple[Figures, list[Problem]]
"""What one part of the service adds to the status."""


class BusStatus(Figures):
    ok: bool
    problems: list[str]
    """Each of `problemDetails` as a sentence."""
    problemDetails: list[Problem]
    nats: str
    http: str | None
    policy: str | None
    starterGaps: list[str]
    """What the policy lacks, if it began as an older starter. These are no problems: it works as it did."""
    coordinators: int
    plugins: list[PluginStatus]


def host_name(host: object) -> str:
    """What the status calls a `ctx.host`."""
    return str(host or "unnamed")[:64]


HostTimes = dict[str, dict[str, int]]
"""By host, then by hook or tool: when it was last seen, in milliseconds since 1970."""


class StoredActivity(TypedDict):
    fired: HostTimes
    unguarded: HostTimes


class GuardedCalls(TypedDict):
    """Service to every service: keys of the `before_tool_call` records that it has stored."""

    service: str
    marks: list[str]


class Switch(TypedDict):
    name: Token
    action: Literal["enable", "disable", "remove"]


class AcceptedLoss(TypedDict):
    accepted: list[str]
