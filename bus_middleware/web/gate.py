"""What every request passes first: whose page it came from, and whose token it bears."""

import os
import re
from collections.abc import Collection
from functools import lru_cache
from ipaddress import ip_address

from starlette.exceptions import HTTPException

from bus_middleware.protocol.tokens import TokenRole
from bus_middleware.service.tokens import Bearer, Tokens
from bus_middleware.web.request import HttpRequest

_LOCAL_NAME = re.compile(r"localhost|[\d.]+|\[[\da-f:.]+\]")  # these do not depend on DNS
_PORT = re.compile(r":\d+$")


class Gate:
    def __init__(self, tokens: Tokens, address: str) -> None:
        self._tokens = tokens
        self._names = set(os.environ.get("BUSMW_HTTP_HOSTS", "").lower().replace(",", " ").split())
        self._any_name = not self._names and not ip_address(address).is_loopback
        self._check_site = lru_cache(64)(self._refuse_other_sites)

    def bearer_in(self, authorization: bytes) -> Bearer | None:
        scheme, _, token = authorization.decode("latin-1").partition(" ")
        return self._tokens.bearer_of(token.strip()) if scheme.lower() == "bearer" else None

    def admit(self, request: HttpRequest, roles: Collection[TokenRole]) -> None:
        """With no `roles`, no token is needed. Otherwise this sets `request.bearer`."""
        headers = request.headers
        self._check_site(headers.get(b"host", b"localhost"), headers.get(b"origin"))
        if not roles:
            return
        bearer = request.bearer = self.bearer_in(headers.get(b"authorization", b""))
        role = bearer and bearer.role
        if role not in roles:
            remedy = f"send `Authorization: Bearer TOKEN` with what `busmw token {next(iter(roles))}` prints"
            if role:
                raise HTTPException(403, f"the {role} token may not do this: {remedy}")
            if b"busmw_approver_" in headers.get(b"authorization", b""):
                remedy = "this one may have been replaced or revoked, so ask the operator for a new one"
            raise HTTPException(401, f"no valid token: {remedy}", {"WWW-Authenticate": "Bearer"})

    def _refuse_other_sites(self, host_header: bytes, origin: bytes | None) -> None:
        host = host_header.decode("latin-1").lower()
        name = _PORT.sub("", host)
        if not (self._any_name or name in self._names or _LOCAL_NAME.fullmatch(name)):
            raise HTTPException(403, "this service does not go by that name; list it in BUSMW_HTTP_HOSTS")
        if origin:
            site = origin.decode("latin-1").lower().partition("://")[2]
            if site != host and site not in self._names:
                raise HTTPException(403, "pages of another origin may not call this service")
