"""Approvals that an agent puts to its own user. It never says what they chose, but a tool that has run was allowed."""

import os
from time import time

from bus_middleware.quick_json import dumps, loads

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus_middleware.hooks.model import Json
    from bus_middleware.hosts.agents.client import Client

_LONGEST_WAIT_S = 86_400


def _file(client: "Client", call_id: str | None) -> str:
    return f"{client.home}/asked/{str(call_id)[-100:].encode().hex()}"


def remember(client: "Client", call_id: str | None, verdict: "Json") -> None:
    """If this fails the user is still asked, and the bus only sees the approval time out."""
    try:
        os.makedirs(f"{client.home}/asked", 0o700, exist_ok=True)
        for entry in os.scandir(f"{client.home}/asked"):
            if entry.stat().st_mtime < time() - _LONGEST_WAIT_S:
                os.remove(entry)
        with open(_file(client, call_id), "w") as file:
            file.write(dumps({"format": 1} | (verdict.get("approval") or {})))
    except OSError:
        return


def report_allowed(client: "Client", call_id: str | None) -> None:
    try:
        with open(_file(client, call_id), "rb") as file:
            approval = loads(file.read())
        os.remove(file.name)
    except (OSError, ValueError):
        return
    report(client, approval, "allow-once")


def report(client: "Client", approval: "Json", decision: str) -> None:
    """If this fails, the approval times out."""
    try:
        client.post(f"/v1/approvals/{approval['id']}/report", {"token": approval["token"], "decision": decision})
    except (OSError, KeyError, ValueError):
        return
