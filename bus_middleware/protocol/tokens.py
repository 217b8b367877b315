"""The HTTP API's bearer tokens."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

TokenRole = Literal["host", "operator", "metrics"]


class TokenRequest(TypedDict):
    role: TokenRole
    rotate: NotRequired[bool]


class BearerToken(TypedDict):
    token: str


class StoredTokens(TypedDict):
    host: str
    operator: str
    metrics: str
