"""Masks the user's headers and address in what a remote server sends, before the bus or the client sees it."""

import re
from base64 import b64decode
from contextlib import suppress
from urllib.parse import unquote

from bus_middleware.hooks.model import Json
from bus_middleware.hosts.mcp.endpoint import RemoteEndpoint
from bus_middleware.hosts.mcp.messages import encode, object_at
from bus_middleware.masking import Masker

_CREDENTIAL_HEADER = re.compile("auth|cookie|credential|key|pass|secret|session|token")
_SHORTEST_SECRET = 8
_SHORTEST_UNNAMED = 16
"""Outside errors. A shorter value may be a region or a plain word, and masking it would spoil good results."""


class Credentials:
    def __init__(self, endpoint: RemoteEndpoint) -> None:
        path, _, query = endpoint.url.raw_path.decode().partition("?")
        named = _parts(*(value for name, value in endpoint.headers.items() if _CREDENTIAL_HEADER.search(name)))
        headers = _parts(*endpoint.headers.values())
        address = _parts(*query.split("&"), *(path.split("/") if endpoint.is_url_secret else ()))
        unnamed = headers | address if endpoint.is_url_secret else headers
        self._in_errors = Masker(headers | address, secrets=False)
        self._elsewhere = Masker(named | {part for part in unnamed if len(part) >= _SHORTEST_UNNAMED}, secrets=False)

    def masked(self, message: Json) -> Json:
        is_error = "error" in message or object_at(message, "result").get("isError")
        masker = self._in_errors if is_error else self._elsewhere
        if not masker.suspect(encode(message)):
            return message
        return message | {key: masker.value(message[key]) for key in ("params", "result", "error") if key in message}


def _parts(*values: str) -> set[str]:
    """What a server may quote: a token without its scheme, one cookie's value, or the password of `Basic`."""
    parts = set(values)
    for value in values:
        for word in re.split(r"[\s;,]+", value):
            parts.add((word.partition("=")[2] if "=" in word.rstrip("=") else word).strip('"'))
        if value.lower().startswith("basic "):
            with suppress(ValueError):
                parts.update(b64decode(value[6:]).decode().split(":", 1))
    return {each for part in parts for each in (part, unquote(part)) if len(each) >= _SHORTEST_SECRET}
