"""When the certificates between this process and NATS end."""

import os
import socket
import ssl
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

_ANSWER_S = 1
_EXPIRED = 10  # OpenSSL's X509_V_ERR_CERT_HAS_EXPIRED


class ServerEnds(NamedTuple):
    server: datetime
    authority: datetime | None
    """Of the one that signed it, if that is among those trusted."""


def server_ends(url: str, context: ssl.SSLContext) -> ServerEnds | None:
    """By a new handshake, since an open connection keeps the certificate that it began with. None if there is none.

    An expired certificate cannot be read, so it is said to end now.
    """
    place = urlsplit(url)
    try:
        with socket.create_connection((place.hostname, place.port or 4222), _ANSWER_S) as plain:
            with plain.makefile("rb") as greeting:
                greeting.readline(65536)
            with context.wrap_socket(plain, server_hostname=place.hostname) as secure:
                certificate: Any = secure.getpeercert()
    except ssl.SSLCertVerificationError as error:
        return ServerEnds(datetime.now(UTC), None) if error.verify_code == _EXPIRED else None
    except OSError:
        return None
    signers = [each for each in context.get_ca_certs() if each["subject"] == certificate["issuer"]]
    return ServerEnds(_end(certificate), max(map(_end, signers), default=None))


def client_end() -> datetime | None:
    """Of the certificate at BUSMW_TLS_CERT, if there is one."""
    if not (path := os.environ.get("BUSMW_TLS_CERT")):
        return None
    from cryptography import x509  # slow to import

    try:
        return x509.load_pem_x509_certificate(Path(path).read_bytes()).not_valid_after_utc
    except (OSError, ValueError):
        return None


def _end(certificate: Any) -> datetime:
    return datetime.fromtimestamp(ssl.cert_time_to_seconds(certificate["notAfter"]), UTC)
