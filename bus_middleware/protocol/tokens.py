"""The HTTP API's bearer tokens."""

from typing import Annotated, Literal, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from bus_middleware.hooks.model import Token

SharedRole = Literal["host", "operator", "metrics"]
"""Each has one token, which all its users share."""
NamedRole = Literal["approver", "host"]
TokenRole = Literal[SharedRole, "approver"]

MAX_NAMED_TOKENS = 2_000

HolderName = Annotated[str, Field(pattern=r"^[\w][\w.@+-]{0,127}$")]
Actor = Annotated[str, Field(min_length=1, max_length=256)]
"""Who an operator says that they are."""


class TokenRequest(TypedDict):
    role: SharedRole
    rotate: NotRequired[bool]
    by: NotRequired[Actor | None]


class BearerToken(TypedDict):
    token: str


class StoredTokens(TypedDict):
    host: str
    operator: str
    metrics: str


class NamedTokenRequest(TypedDict):
    """With neither `rotate` nor `revoke`, it makes the token or, if there is one, changes its groups."""

    role: NamedRole
    name: HolderName
    groups: NotRequired[Annotated[list[Token], Field(max_length=100)]]
    rotate: NotRequired[bool]
    revoke: NotRequired[bool]
    by: NotRequired[Actor | None]


class NewToken(TypedDict):
    token: str | None
    """None if none was made."""


class Holder(TypedDict):
    role: NamedRole
    name: str
    groups: list[str]
    createdAt: int
    """When its present token was made."""
    lapsed: NotRequired[bool]
    """The store has lost writes or been restored since, so the token opens nothing until it is rotated."""


class Holders(TypedDict):
    holders: list[Holder]


class StoredHolder(Holder):
    digest: str
    """Of the token, which is shown once and is not stored."""


class StoredHolders(TypedDict):
    holders: list[StoredHolder]
