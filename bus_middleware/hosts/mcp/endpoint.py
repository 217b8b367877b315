"""A remote server's address and the user's headers. Either may be a secret, so no error quotes them."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import ip_address

import httpx

from bus_middleware.errors import BusError

HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_OURS = re.compile(r"mcp-.*|accept|content-.*|transfer-encoding|last-event-id")


@dataclass(frozen=True)
class RemoteEndpoint:
    url: httpx.URL = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    is_url_secret: bool

    @property
    def is_loopback(self) -> bool:
        with suppress(ValueError):
            return ip_address(self.url.host).is_loopback
        return self.url.host == "localhost"


def read_endpoint(url: str, header_options: list[str]) -> RemoteEndpoint:
    """`url` may be `$VARIABLE`. Each option is `NAME=VARIABLE`."""
    try:
        address = httpx.URL(os.environ.get(url[1:], "") if url.startswith("$") else url)
    except httpx.InvalidURL:
        address = httpx.URL()
    if address.scheme not in ("http", "https") or not address.host or (address.port or 0) > 65535:
        raise BusError("--url must be an http or https address, or $VARIABLE for a variable that holds one")
    if address.userinfo:
        raise BusError("--url must not hold a user or a password; use --header Authorization=VARIABLE")
    endpoint = RemoteEndpoint(address, dict(map(_header, header_options)), is_url_secret=url.startswith("$"))
    if endpoint.headers and address.scheme == "http" and not endpoint.is_loopback:
        raise BusError("--header needs an https address, unless the server is on this machine")
    return endpoint


def _header(option: str) -> tuple[str, str]:
    name, _, variable = option.partition("=")
    if not HEADER_NAME.fullmatch(name) or not variable.isidentifier():
        raise BusError("--header takes NAME=VARIABLE, where that environment variable holds the header's value")
    if _OURS.fullmatch(name := name.lower()):
        raise BusError(f"--header {name}: the proxy sets that one itself")
    if not (value := os.environ.get(variable, "").strip()):
        raise BusError(f"--header {name}: its environment variable is not set")
    if not (value.isascii() and value.isprintable()):
        raise BusError(f"--header {name}: its value must be one line of ASCII")
    return name, value
