"""Which NATS to use, and as whom."""

import os
import re
from dataclasses import dataclass, field
from typing import Any, Literal

from bus_middleware.errors import UnavailableError
from bus_middleware.transport.home import home_folder, read_home

Role = Literal["host", "coordinator", "plugin", "service", "operator"]


@dataclass(frozen=True)
class Address:
    servers: list[str] = field(repr=False)
    namespace: str
    identity: str
    """One token. Replies come to `_INBOX.<identity>`."""
    options: dict[str, Any] = field(repr=False)
    """Credentials and TLS, as nats-py takes them."""
    remedy: str

    def __str__(self) -> str:
        return ", ".join(re.sub(r"[^/]*@", "", server) for server in self.servers)


def locate(role: Role, *, plugin: str | None = None, url: str | None = None) -> Address:
    """The NATS at `url` or BUSMW_URL, or else that of the `busmw up` running on this BUSMW_HOME."""
    namespace = os.environ.get("BUSMW_NAMESPACE") or "busmw"
    identity = f"plugin-{plugin}" if plugin else role
    if url := url or os.environ.get("BUSMW_URL"):
        options = {"user_credentials": creds} if (creds := os.environ.get("BUSMW_CREDS")) else {}
        return Address([server.strip() for server in url.split(",")], namespace, identity, options, "check BUSMW_URL")
    if not (bus := read_home("bus.json")):
        raise UnavailableError(f"no bus is running on {home_folder()}: start one with `busmw up`, or set BUSMW_URL")
    options = {"user": bus["user"], "password": bus["password"]}
    return Address([bus["url"]], namespace, identity, options, "start it with `busmw up`")
