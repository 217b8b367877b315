import sys
from datetime import datetime
from typing import Annotated

import typer

from bus_middleware.cli.common import AsJson, ask_service, print_json, print_table, user_name
from bus_middleware.errors import BusError
from bus_middleware.protocol.operations import LIST_TOKENS, NAMED_TOKEN, TOKEN
from bus_middleware.protocol.tokens import Holder, NamedTokenRequest, TokenRequest, TokenRole
from bus_middleware.protocol.wire import Empty

app = typer.Typer()


@app.command()
def token(
    role: Annotated[TokenRole | None, typer.Argument(help="Whose token.", show_default=False)] = None,
    name: Annotated[str | None, typer.Argument(help="An approver's or a host's own name.", show_default=False)] = None,
    group: Annotated[list[str] | None, typer.Option(help="An approver's group. Repeat it for several.")] = None,
    rotate: Annotated[bool, typer.Option("--rotate", help="Replace it first; the old one stops working.")] = False,
    revoke: Annotated[bool, typer.Option("--revoke", help="End a named token.")] = False,
    show: Annotated[bool, typer.Option("--list", help="List who has a named token.")] = False,
    as_json: AsJson = False,
) -> None:
    """Print a bearer token for the HTTP API. One with a name is shown only once.

    A host's can only emit events and deal with their approvals. An approver's can only see and answer the approvals of
    their groups. The operator's can also read the log. That for metrics can only read /metrics.
    """
    if show:
        _list(as_json)
    elif name and role in ("approver", "host"):
        request = NamedTokenRequest(role=role, name=name, groups=group or [], rotate=rotate, revoke=revoke)
        if made := ask_service(NAMED_TOKEN, request | {"by": user_name()})["token"]:
            print(made)
        else:
            print(f"{name}'s token {'is revoked' if revoke else 'stays, with the new groups'}", file=sys.stderr)
    elif role is None or role == "approver" or name or group or revoke:
        raise BusError("try `busmw token host|operator|metrics`, `host NAME` or `approver NAME --group GROUP`")
    else:
        print(ask_service(TOKEN, TokenRequest(role=role, rotate=rotate, by=user_name()))["token"])


def _list(as_json: bool) -> None:
    holders = ask_service(LIST_TOKENS, Empty())["holders"]
    if as_json:
        for holder in holders:
            print_json(holder)
        return
    print_table(["role", "name", "groups", "made"], map(_row, holders))


def _row(holder: Holder) -> list[str]:
    made = "lapsed: rotate it" if holder.get("lapsed") else f"{datetime.fromtimestamp(holder['createdAt'] / 1e3):%F %R}"
    return [holder["role"], holder["name"], ", ".join(holder["groups"]), made]
