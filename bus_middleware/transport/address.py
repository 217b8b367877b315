"""Which NATS to use, and as whom. No error or description made here holds a credential."""

import base64
import json
import os
import re
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from bus_middleware.errors import BusError, UnavailableError
from bus_middleware.runtime.home import home_folder, in_use, read_home, read_json
from bus_middleware.runtime.presence import is_detached
from bus_middleware.transport.roles import Role, User
from bus_middleware.transport.subjects import INBOX

_SERVER = re.compile(
    r"(?P<scheme>(?:nats|tls)://)?(?:(?P<login>.*)@)?(?P<place>(?:[\w.-]+|\[[\w:.]+\])(?::\d{1,5})?)/?"
)
_INBOX = re.compile(rf"{INBOX}\.([\w-]+)(?:\.>)?", re.ASCII)
_JWT = re.compile(rb"BEGIN NATS USER JWT-+\s+[\w-]+\.([\w-]+)\..*BEGIN USER NKEY SEED-+\s+SU\w{56}\s", re.DOTALL)


class NoCredentialsError(BusError):
    """A folder from `busmw roles` has no file for this user."""


@dataclass(frozen=True)
class Address:
    servers: list[str]
    namespace: str
    identity: str
    """One token. Replies come to `_INBOX.<identity>`."""
    options: dict[str, Any] = field(repr=False)
    """Credentials and TLS, as nats-py takes them."""
    remedy: str

    def __str__(self) -> str:
        return ", ".join(self.servers)


@dataclass(frozen=True)
class _Credentials:
    options: dict[str, Any] = field(default_factory=dict, repr=False)
    identity: str | None = None
    namespace: str | None = None


def chosen_namespace(fallback: str | None = None) -> str:
    return os.environ.get("BUSMW_NAMESPACE") or fallback or "busmw"


def locate(role: Role, *, plugin: str | None = None, url: str | None = None) -> Address:
    """The NATS at `url` or BUSMW_URL, or else that of the `busmw up` running on this BUSMW_HOME."""
    user, source = User(role, plugin), os.environ.get("BUSMW_CREDS")
    if url := url or os.environ.get("BUSMW_URL"):
        servers, options = _parse_url(url)
        options |= _tls()
        remedy = "check BUSMW_URL and BUSMW_CREDS"
    elif in_use() and (bus := read_home("bus.json")):
        servers, options, remedy = [bus["url"]], {}, "start it with `busmw up`"
        source = source or str(home_folder() / "roles")
        remedy = "restart it with `busmw up --detach`" if is_detached(str(home_folder())) else remedy
    elif is_detached(str(home_folder())):
        raise UnavailableError(
            f"the detached bus on {home_folder()} is not running: an agent's next call starts it, "
            "and so does `busmw up --detach`"
        )
    else:
        raise UnavailableError(
            f"no bus is running on {home_folder()}: start one with `busmw up` or `busmw up --detach`, or set BUSMW_URL"
        )
    found = _read_credentials(source, user) if source else _Credentials()
    namespace = chosen_namespace(found.namespace)
    return Address(servers, namespace, found.identity or user.identity, options | found.options, remedy)


def _parse_url(url: str) -> tuple[list[str], dict[str, Any]]:
    """The servers without their login, which is returned apart and serves for all of them."""
    servers: list[str] = []
    logins = []
    for part in url.split(","):
        server = _SERVER.fullmatch(part.strip())
        # A login that only a later server has is the end of a password with a comma in it.
        if not server or (server["login"] and servers and server["login"] not in logins):
            raise BusError(
                "BUSMW_URL must be nats://HOST:PORT or tls://HOST:PORT, or several joined by commas; "
                "put a password in BUSMW_CREDS, or percent-encode it"
            )
        servers.append((server["scheme"] or "nats://") + server["place"])
        logins.append(server["login"])
    if not logins[0]:
        return servers, {}
    name, colon, password = map(unquote, logins[0].partition(":"))
    return servers, {"user": name, "password": password} if colon else {"token": name}


def _read_credentials(source: str, user: User) -> _Credentials:
    """`source` is a file from `busmw roles`, a folder of them, or a NATS .creds file."""
    path = Path(source)
    try:
        if path.is_dir():
            own = path / f"{user.identity}.json"
            path = own if own.exists() else path / f"{user.role}.json"
        content = path.read_bytes()
    except OSError as error:
        if path != Path(source):
            raise NoCredentialsError(
                f"{source} has no readable {user.identity}.json; add it with `busmw roles`"
            ) from None
        # The value is not shown: it may be the credentials themselves, in place of their path.
        raise BusError(f"BUSMW_CREDS must name a file or a folder ({error.strerror})") from None
    try:
        if jwt := _JWT.search(content):
            claims = json.loads(base64.urlsafe_b64decode(jwt[1] + b"=="))
            allowed = claims.get("nats", {}).get("sub", {}).get("allow", [])
            return _Credentials({"user_credentials": str(path)}, _identity_in(allowed))
        fields = read_json(path)
        login = {"user": fields["user"], "password": fields["password"]}
        return _Credentials(login, _identity_in([fields.get("inbox", "")]), fields.get("namespace"))
    except (BusError, ValueError, KeyError, TypeError, AttributeError):
        raise BusError(f"{path} is neither a file from `busmw roles` nor a NATS .creds file") from None


def _identity_in(subjects: list[str]) -> str | None:
    return next((inbox[1] for inbox in map(_INBOX.fullmatch, subjects) if inbox), None)


def _tls() -> dict[str, Any]:
    """With any of these set, as with a tls:// URL, a server that offers no TLS is refused."""
    ca, certificate, key = (os.environ.get(f"BUSMW_TLS_{name}") or None for name in ("CA", "CERT", "KEY"))
    if not (ca or certificate or key):
        return {}
    names = "BUSMW_TLS_CA"
    try:
        context = ssl.create_default_context(cafile=ca)
        names = "BUSMW_TLS_CERT and BUSMW_TLS_KEY"
        if certificate or key:
            context.load_cert_chain(certificate or "", key, password="")  # or OpenSSL would ask the terminal
    except OSError as error:
        raise BusError(f"{names} must name unencrypted PEM files ({error.strerror})") from None
    return {"tls": context}
