"""What people decide, and what changes the bus. Each entry becomes a record of the log, under the hook `audit`."""

from collections.abc import Awaitable, Callable
from typing import Literal, NotRequired

from typing_extensions import TypedDict

from bus_middleware.hooks.model import Json

AUDIT_HOOK = "audit"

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
    """The approval's or the grant's id, or the name of the plugin, the token or the file."""
    by: str | None
    details: NotRequired[Json]
    """Of a resolution: `resolution`, `allowed`, `toolName` and `title`."""
    ctx: NotRequired[Json]
    """That of the call that it is about, so that it is found with that agent and session."""


Audit = Callable[[AuditEntry], Awaitable[None]]
"""Returns once the entry is in the log. Raises UnavailableError."""
