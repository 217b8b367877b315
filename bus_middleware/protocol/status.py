"""What `busmw status` reports, and the operator's switches."""

from typing import Annotated, Literal, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from bus_middleware.hooks.model import Json, Token
from bus_middleware.protocol.approvals import Name

ProblemKind = Literal[
    "plugin-missing",
    "plugin-down",
    "plugin-disabled",
    "plugin-reports",
    "handler-failing",
    "nothing-checks",
    "secret-unset",
    "permission-denied",
    "policy-edit",
    "policy-differs",
    "policy-not-in-force",
    "store-unavailable",
    "certificate-expiring",
    "writes-lost",
    "state-full",
    "records-dropped",
    "log-damaged",
    "observer-gave-up",
    "unguarded-tool",
    "refused-tool-ran",
    "notify-failing",
    "no-approver",
    "host-settings",
    "host-silent",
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


class StatusQuery(TypedDict):
    folder: NotRequired[Annotated[str, Field(pattern="^/", max_length=4096)]]
    """A project on the service's machine, whose own settings and policy file are looked at too."""


class PluginStatus(TypedDict):
    name: str
    state: Literal["live", "down", "missing", "disabled", "trial"]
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
    """Tools that ran unchecked, or after a refusal, in the last hour."""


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
    oldCluster: bool
    """Whether NATS is a cluster of version 2.9 or 2.10, whose nodes can come to hold different values."""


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
    policyFiles: list[str]
    """That file, then those that it includes, then trusted projects' own."""
    trusted: dict[str, str]
    """By each trusted project's folder, a digest of its files as they are in force."""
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
    disobeyed: NotRequired[HostTimes]
    """Tools that ran after a refusal."""


class GuardedCalls(TypedDict):
    """Service to every service: what it has learnt from the records of tool calls that it has stored."""

    service: str
    marks: list[str]
    unpaired: NotRequired[dict[str, int]]
    """By host, tool and session: the change in the number of allowed calls with no id that have no result yet."""


class Signed(TypedDict):
    by: NotRequired[Name | None]
    """Who asks, for the log."""


class Switch(Signed):
    name: Token
    action: Literal["enable", "disable", "remove"]


class AcceptedLoss(TypedDict):
    accepted: list[str]


def unchecked_host(host: str, fault: str, remedy: str) -> Problem:
    return Problem(kind="host-settings", subject=host, text=f"{host} may run tools unchecked: {fault}", remedy=remedy)
