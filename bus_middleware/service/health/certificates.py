"""Warns of TLS certificates that end soon. Open connections outlive one, so nothing else shows it until a restart."""

import asyncio
import ssl
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from bus_middleware.protocol.status import PartReport, Problem
from bus_middleware.transport.connection import NatsLink
from bus_middleware.transport.expiry import ServerEnds, client_end, server_ends

WARN_WITHIN = timedelta(days=30)

_RENEW_SERVER = (
    "run `busmw roles FOLDER` again, or renew it where it was issued; give each NATS node the new nats.pem and any "
    "proxy the new proxy.pem, and restart them one at a time"
)
_REPLACE_AUTHORITY = (
    "delete ca.pem and the authority's key and run `busmw roles FOLDER` again, or get a new authority where it was "
    "issued; give out the new files, and restart all nodes, proxies and clients together"
)
_RENEW_CLIENT = "renew it where it was issued, and restart the service"


class Certificates:
    def __init__(self, link: NatsLink) -> None:
        self._servers = link.address.servers if link.uses_tls else []
        self._context: ssl.SSLContext | None = link.address.options.get("tls")
        self._client_end = client_end() if self._servers else None  # the one that was loaded, whatever the file becomes

    async def report(self) -> PartReport:
        if not self._servers:
            return {}, []
        context = self._context = self._context or ssl.create_default_context()
        found = await asyncio.gather(*(asyncio.to_thread(server_ends, url, context) for url in self._servers))
        problems = [each for url, ends in zip(self._servers, found, strict=True) if ends for each in _of(url, ends)]
        own = _if_soon("the service's certificate in BUSMW_TLS_CERT", self._client_end, _RENEW_CLIENT)
        return {}, [*problems, *own]


def _of(url: str, ends: ServerEnds) -> list[Problem]:
    """No renewal can outlast the authority, so that comes first."""
    authority = list(_if_soon("the certificate of NATS's authority", ends.authority, _REPLACE_AUTHORITY))
    return authority or list(_if_soon(f"the certificate of NATS at {url}", ends.server, _RENEW_SERVER))


def _if_soon(what: str, end: datetime | None, remedy: str) -> Iterator[Problem]:
    now = datetime.now(UTC)
    if end and end < now + WARN_WITHIN:
        when = "has expired, so" if end <= now else f"expires on {end:%Y-%m-%d}, and from then"
        text = f"{what} {when} no new connection can be made, and guarded actions that need one are refused"
        yield Problem(kind="certificate-expiring", subject="", text=text, remedy=remedy)
