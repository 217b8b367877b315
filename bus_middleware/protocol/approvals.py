"""Approvals on the wire: what coordinators, hosts and operators send to the service."""

from typing import Annotated, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from bus_middleware.hooks.model import Json, Token
from bus_middleware.hooks.results import Choice, Resolution

MAX_PENDING = 1_000
MAX_WAIT_MS = 30_000
"""A longer wait is answered after this long, and the host asks again."""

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
    original: NotRequired[Json]
    """The event before the rewrites, if this handler made one: on its own work it might not ask again."""


class Ask(Held):
    """`host-ask`. The id is the event's. Sending it again changes nothing."""

    hook: str
    event: Json
    """With the final parameters."""
    ctx: Json
    now: int
    request: Json
    askers: Annotated[list[Asker], Field(min_length=1)]
    nobody: bool
    revisions: NotRequired[dict[str, str]]
    """Of the plugins that were asked. When they change, the call is checked again."""
    original: NotRequired[Json]
    """The event before the rewrites, if there were any."""


class Wait(Held):
    """`host-wait`."""

    waitMs: NotRequired[Annotated[int, Field(ge=0)]]


class Report(Held):
    """`host-resolve`."""

    decision: Resolution
    by: NotRequired[Name | None]


class Resolve(Named):
    """`resolve`."""

    decision: Choice
    by: NotRequired[Name | None]


class Listing(TypedDict):
    """`approvals` and `grants`. A reply that could not hold them all has a `cursor`, to send back as `after`."""

    id: NotRequired[Token]
    after: NotRequired[Token]
