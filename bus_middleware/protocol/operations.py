"""Every operation of the service, each at `busmw.service.<name>`.

NATS permissions, HTTP routes, the OpenAPI document and the bus in memory all derive from this table. To add an
operation, add it here, and mark the method that answers it with `transport.answering.answers`.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

from bus_middleware.protocol import approvals, log, state, stats, status, tokens
from bus_middleware.protocol.wire import Empty, Poll, PollReply, Timelines

Request = TypeVar("Request", bound=Mapping[str, Any])
Reply = TypeVar("Reply", bound=Mapping[str, Any])

Caller = Literal["host", "coordinator", "approver", "operator", "service"]
"""A coordinator may also do what a host may, and the operator what any of the three may."""


@dataclass(frozen=True)
class Operation(Generic[Request, Reply]):
    name: str
    request: type[Request]
    reply: type[Reply]
    caller: Caller
    summary: str
    route: str | None = None
    """Its HTTP method and path, if it has them."""
    long_poll: bool = False
    """It may hold its reply for long, so a service that stops does not wait for it."""
    broadcast: bool = False
    """Every service hears it, and none replies."""


# fmt: off
POLL_ROSTER = Operation("roster", Poll, PollReply, "coordinator", "Read the roster if it has changed")
SWITCH_PLUGIN = Operation("plugins", status.Switch, status.Switch, "operator", "Enable, disable or remove a plugin",
                          "POST /v1/plugins/{name}")
ACCEPT_LOSS = Operation("accept-loss", status.Signed, status.AcceptedLoss, "operator",
                        "Go on after the store has lost writes")

ASK = Operation("host-ask", approvals.Ask, approvals.ApprovalOutcome, "coordinator", "Open an approval")
WAIT = Operation("host-wait", approvals.Wait, approvals.ApprovalOutcome, "host",
                 "Wait for the host's own approval to be resolved", "POST /v1/approvals/{id}/wait", long_poll=True)
REPORT = Operation("host-resolve", approvals.Report, approvals.ApprovalOutcome, "host",
                   "Report how the host's prompt ended", "POST /v1/approvals/{id}/report")
LIST_APPROVALS = Operation("approvals", approvals.ApprovalListing, approvals.ApprovalPage, "approver",
                           "List pending approvals", "GET /v1/approvals")
RESOLVE = Operation("resolve", approvals.Resolve, approvals.Resolved, "approver",
                    "Allow or deny a call", "POST /v1/approvals/{id}/resolve")
LIST_GRANTS = Operation("grants", approvals.Listing, approvals.GrantPage, "operator",
                        "List allow-always grants", "GET /v1/grants")
REVOKE = Operation("revoke", approvals.Revocation, approvals.Revoked, "operator",
                   "Revoke a grant", "DELETE /v1/grants/{id}")

RESET_SESSION = Operation("host-forget", state.Occasion, Empty, "coordinator", "Remove a session's state")
DRAIN = Operation("host-drain", state.Occasion, state.Drained, "coordinator", "Take a turn's queued injections")
COUNT_RETRY = Operation("host-retry", state.Retries, state.ChosenRetry, "coordinator", "Choose and count a retry")
UNCOUNT = Operation("refused", state.RefusedEvents, Empty, "coordinator",
                    "Take back the counts of refused events", broadcast=True)
HOLD_COUNTS = Operation("asked", state.EventIds, Empty, "service",
                        "Store where events that wait for a person are counted", broadcast=True)

STORE_RECORDS = Operation("records", log.Records, Empty, "coordinator", "Store a batch of records")
DRAW_SPANS = Operation("spans", Timelines, Empty, "coordinator", "Make and export the spans of events")
READ_LOG = Operation("log", log.Query, log.LogPage, "operator", "List decisions", "GET /v1/log")
HASH_LOG = Operation("log-hashes", log.HashQuery, log.HashPage, "operator", "Hash the next batches of the log")

STATUS = Operation("status", status.StatusQuery, status.BusStatus, "operator",
                   "Read plugins, hosts and problems", "GET /v1/status")
STATS = Operation("stats", stats.StatsQuery, stats.Stats, "operator",
                  "Read the last minutes' rates and latencies", "GET /v1/stats")
SHARE_COUNTS = Operation("counted", stats.Counted, Empty, "service", "Add another service's counts", broadcast=True)
SHARE_GUARDED = Operation("guarded", status.GuardedCalls, Empty, "service",
                          "Note which calls were checked", broadcast=True)

TOKEN = Operation("token", tokens.TokenRequest, tokens.BearerToken, "operator", "Read or rotate an HTTP token")
NAMED_TOKEN = Operation("named-token", tokens.NamedTokenRequest, tokens.NewToken, "operator",
                        "Make, change, rotate or revoke an approver's or a host's own token")
TOKENS_CHANGED = Operation("tokens-changed", Empty, Empty, "service", "Read the tokens again", broadcast=True)
LIST_TOKENS = Operation("tokens", Empty, tokens.Holders, "operator", "List who has a named token")
# fmt: on

OPERATIONS: list[Operation[Any, Any]] = [each for each in vars().values() if isinstance(each, Operation)]
