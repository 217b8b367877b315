"""Approvals and grants: what is sent to the service, what it replies, and what it stores."""

from typing import Annotated, Literal, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from bus_middleware.hooks.model import Json, Token
from bus_middleware.hooks.results import Choice, Resolution, Severity

MAX_PENDING = 1_000
MAX_WAIT_MS = 30_000
"""A longer wait is answered after this long, and the host asks again."""
HOST_GONE_MS = 8_000
"""An attended approval whose host has not asked about it for this long is cancelled."""

Name = Annotated[str, Field(min_length=1, max_length=256)]


class Named(TypedDict):
    id: Token


class Held(Named):
    """From the host that asked, which alone has the token."""

    token: Annotated[str, Field(max_length=256)]


class Asker(TypedDict):
    plugin: Token
    handler: Name
    listens: bool
    """It has an `onResolution`."""
    replica: Token | None
    """Where that function is."""
    approvers: NotRequired[list[Token]]
    original: NotRequired[Json]
    """The event before the rewrites, if this handler made one: on its own work it might not ask again."""


class Attendance(Held):
    attended: NotRequired[bool]
    """The host waits without a break, so that its silence means that it has gone."""
    deadlineMs: NotRequired[Annotated[int, Field(ge=0, lt=2**40)]]
    """From now until the host stops waiting."""


class Ask(Attendance):
    """The id is the event's. Sending it again changes nothing."""

    hook: str
    event: Json
    """With the final parameters."""
    ctx: Json
    now: int
    request: Json
    askers: Annotated[list[Asker], Field(min_length=1)]
    nobody: bool
    inVerdict: NotRequired[bool]
    """The verdict waits for the resolution, so the event is not recorded as `ask`."""
    inHostPrompt: NotRequired[bool]
    revisions: NotRequired[dict[str, str]]
    """Of the plugins that were asked. When they change, the call is checked again."""
    original: NotRequired[Json]
    """The event before the rewrites, if there were any."""


class Wait(Attendance):
    waitMs: NotRequired[Annotated[int, Field(ge=0)]]


class Report(Held):
    decision: Resolution
    by: NotRequired[Name | None]
    claim: NotRequired[Token]
    """For a saved run, which may be resumed twice. Only the first claim is told that the call is allowed."""


class FromApprover(TypedDict):
    approverToken: NotRequired[str]
    """Without it, the request is the operator's. Over HTTP it is the bearer token."""


class Resolve(Named, FromApprover):
    decision: Choice
    by: NotRequired[Name | None]
    """The operator's word for who they are. An approver's name comes from their token."""


class Revocation(Named):
    by: NotRequired[Name | None]


class Listing(TypedDict):
    """A reply that could not hold them all has a `cursor`, to send back as `after`."""

    id: NotRequired[Token]
    after: NotRequired[Token]


class ApprovalListing(Listing, FromApprover):
    pass


class ApprovalOutcome(TypedDict):
    """For the host, which may go on only if `allowed`."""

    resolution: Resolution | None
    allowed: bool
    expiresAt: NotRequired[int]
    by: NotRequired[str | None]
    grant: NotRequired[str]
    reason: NotRequired[str]
    """Why it may not, for the model."""


class Resolved(Named):
    resolution: Resolution | None
    """None while other approvers have yet to agree."""
    by: NotRequired[str | None]
    waitsFor: NotRequired[str]


class Agreement(TypedDict):
    by: str
    decision: Choice
    at: int
    groups: list[str]
    """That its giver was in."""
    tokenMadeAt: int


class Revoked(Named):
    revoked: bool


class Coverage(TypedDict):
    """Whose call it is. Records of 0.1.0 have no host or workspace."""

    toolName: str | None
    agentId: str | None
    host: NotRequired[str | None]
    verifiedHost: NotRequired[str]
    workspace: NotRequired[str | None]
    askers: list[str]
    """Each is `plugin/handler`."""
    approvers: NotRequired[list[list[str]]]
    """Lists of groups. Someone from each list must agree."""


class ApprovalSummary(Named, Coverage):
    hook: str
    sessionKey: str | None
    title: str
    severity: Severity
    allowedDecisions: list[Choice]
    timeoutBehavior: Literal["allow", "deny"]
    createdAt: int
    expiresAt: int
    resolution: Resolution | None
    allowed: NotRequired[bool]
    by: NotRequired[str | None]
    resolvedAt: NotRequired[int]
    grant: NotRequired[str]
    """The grant that resolved it."""
    overruled: NotRequired[str]
    """Why a change of policy cancelled it."""
    agreed: NotRequired[list[Agreement]]
    inHostPrompt: NotRequired[bool]
    """Only the host's own prompt decides."""
    hostDeadline: NotRequired[bool]
    """`expiresAt` is the host's deadline, which comes before the approval's own."""
    endedSince: NotRequired[str]
    """Why the bus cancelled it, as when its host has gone."""


class ListedApproval(ApprovalSummary):
    """Has the call too, until its askers have been told how it ended."""

    description: NotRequired[str]
    params: NotRequired[Json]
    cwd: NotRequired[str | None]
    waitsFor: NotRequired[str]
    """Who can answer, if whoever asked for this listing cannot. `allowedDecisions` is then empty."""
    stillNeeds: NotRequired[str]
    """Who has yet to agree, once someone has. `agreed` then has only the answers that still count."""


class ApprovalPage(TypedDict):
    approvals: list[ListedApproval]
    cursor: NotRequired[str]


class StoredApproval(ApprovalSummary):
    token: str
    """A digest of the host's."""
    digest: str
    """Of the call before it was masked, and of its coverage. A grant matches by this."""
    timeoutReason: str | None
    revisions: NotRequired[dict[str, str] | None]
    untold: dict[str, str]
    """The plugins whose `onResolution` is yet to be called, by their place among the call's askers."""
    lease: NotRequired[list[str | int]]
    """The coordinator that is calling them, and until when."""
    granting: NotRequired[bool]
    """Its grant is yet to be stored."""
    nobody: NotRequired[bool]
    claim: NotRequired[str]
    lapsed: NotRequired[bool]
    """It was pending in a store that has lost writes."""
    attendedUntil: NotRequired[int]
    inVerdict: NotRequired[bool]
    preview: NotRequired[str]
    """The start of its description, for the webhook."""
    posts: NotRequired[int]
    """How many the webhook has taken: one that it waits, and one on how it ended."""
    postLease: NotRequired[list[int | str]]
    """Until when a service is making the next, and a mark of that service's."""


class StoredNotices(TypedDict):
    ids: dict[str, int]
    """The approvals with a post to come, and when each was opened."""
    failure: str | None
    """Of the last post."""
    failedAt: NotRequired[int]


class StoredCall(TypedDict):
    """Masked."""

    event: Json
    original: NotRequired[Json]
    ctx: Json
    now: int
    request: Json
    askers: list[Asker]


class OpenApprovals(TypedDict):
    ids: dict[str, list[int]]
    """For each, the time from which it needs attention, and the size of its call."""


class ListedGrant(Named, Coverage):
    params: Json
    by: str | None
    approval: str
    createdAt: int
    lapsed: NotRequired[bool]
    """It matches nothing."""


class GrantPage(TypedDict):
    grants: list[ListedGrant]
    cursor: NotRequired[str]


class Grant(ListedGrant):
    digest: str
    agreed: NotRequired[list[Agreement]]


class StoredGrant(TypedDict):
    """A `Grant` or, once that is revoked, only the approval that made it, which so can never make it again."""

    approval: str
