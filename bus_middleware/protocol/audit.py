"""What people decide, and what changes the bus. Each entry becomes a record of the log, under the hook `audit`."""

import secrets
from collections.abc import Awaitable, Callable
from typing import Literal, NotRequired

from typing_extensions import TypedDict

from bus_middleware.hooks.model import Json, Token
from bus_middleware.protocol.log import LogRecord

AUDIT_HOOK = "audit"
CALLER_NAMES = ("host", "verifiedHost", "agentId", "sessionKey", "sessionId")
"""The fields of a `ctx` by which a record is found."""

Action = Literal[
    "approval-answered",
    "approval-resolved",
    "grant-made",
    "grant-revoked",
    "plugin-disabled",
    "plugin-enabled",
    "plugin-removed",
    "policy-changed",
    "loss-accepted",
    "backup-restored",
    "token-made",
    "token-rotated",
    "token-changed",
    "token-revoked",
    "script-complained",
]


class AuditEntry(TypedDict):
    id: NotRequired[str]
    """For an entry that may be given again, by any service and at any later time. It is then stored once."""
    at: NotRequired[int]
    """Now, by default."""
    action: Action
    subject: str
    """The id of the approval, the grant or the event, or the name of the plugin, the token or the file."""
    by: str | None
    details: NotRequired[Json]
    """Of a resolution: `resolution`, `allowed`, `toolName` and `title`."""
    ctx: NotRequired[Json]
    """That of the call that it is about, so that it is found with that agent and session."""


Audit = Callable[[AuditEntry], Awaitable[None]]
"""Returns once the entry is in the log. Raises UnavailableError."""


class Complaint(TypedDict):
    """Worker to service: what an `after` script found wrong with a result. Sending it again changes nothing."""

    eventId: Token
    handler: str
    toolName: str
    text: str
    ctx: Json


def new_entry_id() -> str:
    return secrets.token_hex(7)


def is_resolution(record: LogRecord) -> bool:
    return record["hook"] == AUDIT_HOOK and record["event"].get("action") == "approval-resolved"
