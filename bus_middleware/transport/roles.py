"""Who may publish and subscribe to what, and the folder of credentials and NATS configuration that says so.

Every list here allows; none denies. No user gets `allow_responses`, since a requester picks the reply subject and
could aim it anywhere. Each user has an inbox of its own, and only the service can write to one.
"""

import re
import secrets
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

from bus_middleware.errors import BusError
from bus_middleware.protocol.operations import OPERATIONS, Caller
from bus_middleware.runtime.home import read_json, write_json, write_private
from bus_middleware.transport.subjects import INBOX, Subjects

Role = Literal["host", "coordinator", "plugin", "service", "operator", "listener"]

_MIB = 1024 * 1024
SERVER_SETTINGS = {
    "max_payload": 33 * _MIB,  # the largest event, and its envelope
    "max_pending": 256 * _MIB,
    "ping_interval": "2s",  # so that a frozen worker leaves its queue group in seconds
}
AUTHORITY_FILE, NODE_FILE, PROXY_FILE = "ca.pem", "nats.pem", "proxy.pem"
# NATS looks for a relative path in its working folder, so each stack gives these in the environment.
_TLS_BLOCK = """\
tls {
  cert_file: $NATS_CERTIFICATE
  key_file: $NATS_CERTIFICATE
  ca_file: $NATS_CA
  timeout: 5
}
"""


@dataclass(frozen=True)
class User:
    role: Role
    name: str | None = None
    """Tells users of one role apart. A plugin's user with no name may serve any plugin."""

    def __post_init__(self) -> None:
        if self.name is not None and not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", self.name):
            raise BusError(f"the {self.role} name {self.name!r:.80} must be 1 to 64 letters, digits, - or _")

    @property
    def identity(self) -> str:
        """One token, which names its inbox and its file. No role has a dash, so no two users share one."""
        return f"{self.role}-{self.name}" if self.name else self.role

    def permissions(self, subjects: Subjects) -> dict[str, Any]:
        publish, subscribe = self._grants(subjects)
        return {
            # An empty list would allow everything.
            "publish": {"allow": publish} if publish else {"deny": [">"]},
            "subscribe": {"allow": [*subscribe, f"{INBOX}.{self.identity}.>"]},
        }

    def _grants(self, subjects: Subjects) -> tuple[list[str], list[str]]:
        calling = [subjects.call("*", "*", "*", "*"), subjects.replica("*", "*")]
        hearing = [subjects.reply("*", "*"), subjects.roster_changed]
        records = [subjects.event("*"), subjects.content("*")]
        match self.role:
            case "host":
                return [subjects.hook("*"), *_operations(subjects, "host")], []
            case "coordinator":
                return [*calling, *_operations(subjects, "coordinator", "host")], hearing
            case "plugin":
                name = self.name or "*"
                # In any other queue, or none, a subscriber would get a copy of each call.
                calls = f"{subjects.call('*', '*', name, '*')} {name}"
                return [subjects.reply("*", name), subjects.plugin(name, "*")], [calls, subjects.replica(name, "*")]
            case "listener":
                return [], records
            case "operator":
                return [*calling, subjects.hook("*"), subjects.service("*")], [*hearing, *records]
            case "service":
                everything = f"{subjects.namespace}.>"
                return [everything, f"{INBOX}.>", "$JS.>", "$KV.>"], [everything]


def _operations(subjects: Subjects, *callers: Caller) -> list[str]:
    return [subjects.service(operation.name) for operation in OPERATIONS if operation.caller in callers]


def users_in(folder: Path) -> dict[User, dict[str, Any]]:
    """The folder's users, each with the content of its credentials file."""
    users = {}
    for path in sorted(folder.glob("*.json")):
        role, _, name = path.stem.partition("-")
        if role in get_args(Role):
            users[User(role, name or None)] = read_json(path)  # type: ignore[arg-type]
    return users


def write_roles(folder: Path, namespace: str, more: Iterable[User]) -> list[User]:
    """Adds users to the folder, and writes account.conf for all that it then holds. Those there keep their passwords.

    The namespace is a NATS account, so two deployments on one NATS share no subject, inbox, stream or bucket.
    """
    subjects = Subjects(namespace)
    known = users_in(folder)
    users = list(dict.fromkeys([*more, *known]))
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    entries = []
    for user in users:
        login = {
            "user": f"{namespace}.{user.identity}",
            "password": known.get(user, {}).get("password") or secrets.token_hex(24),
        }
        credentials = {"format": 1, **login, "inbox": f"{INBOX}.{user.identity}", "namespace": namespace}
        write_json(folder / f"{user.identity}.json", credentials)
        entries.append(login | {"permissions": user.permissions(subjects)})
    write_json(folder / "account.conf", {namespace: {"jetstream": "enabled", "users": entries}})
    settings = "".join(f"{key}: {value!r}\n" for key, value in SERVER_SETTINGS.items())
    write_private(folder / "nats.conf", f"{settings}accounts {{\n  include account.conf\n}}\n")
    return users


def write_routes(folder: Path, peers: list[str]) -> None:
    """Writes routes.conf, for a `cluster` block, with a password: a server that joins passes every permission."""
    path = folder / "routes.conf"
    for peer in peers:
        if not re.fullmatch(r"[\w.-]+:\d{1,5}", peer):
            raise BusError(f"the peer {peer!r:.80} must be HOST:PORT, such as nats-1:6222")
    login = read_json(path)["authorization"] if path.exists() else {"user": "route", "password": secrets.token_hex(24)}
    routes = [f"nats://{login['user']}:{login['password']}@{peer}" for peer in peers]
    write_json(path, {"authorization": login, "routes": routes})


def peer_hosts(folder: Path) -> list[str]:
    path = folder / "routes.conf"
    return [route.rpartition("@")[2].rpartition(":")[0] for route in read_json(path)["routes"]] if path.exists() else []


def has_tls(folder: Path) -> bool:
    """Any one file is enough, so that losing another does not turn TLS off."""
    return any((folder / name).exists() for name in (AUTHORITY_FILE, NODE_FILE, PROXY_FILE))


def write_tls_settings(folder: Path) -> None:
    """Writes tls.conf, which serves for clients and for routes. NATS cannot include a file only if it exists."""
    text = _TLS_BLOCK if has_tls(folder) else "# TLS is off. `busmw roles --tls` turns it on.\n"
    write_private(folder / "tls.conf", text)
