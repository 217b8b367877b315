import asyncio
import json
import sys
import termios
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from operator import itemgetter
from typing import Annotated, TypeVar, get_args

import typer

from bus_middleware.cli.common import (
    AsJson,
    Result,
    ask_service,
    print_json,
    print_table,
    printable,
    run,
    run_until_stopped,
    user_name,
)
from bus_middleware.errors import BusError, UnavailableError
from bus_middleware.hooks.results import Choice
from bus_middleware.protocol.approvals import (
    ApprovalPage,
    GrantPage,
    ListedApproval,
    ListedGrant,
    Listing,
    Named,
    Resolve,
)
from bus_middleware.protocol.operations import LIST_APPROVALS, LIST_GRANTS, RESOLVE, REVOKE, Operation
from bus_middleware.transport.address import locate
from bus_middleware.transport.connection import open_link
from bus_middleware.transport.link import Link

app = typer.Typer(help="List and resolve calls that wait for a person.")

Page = TypeVar("Page", ApprovalPage, GrantPage)
CHOICES: tuple[Choice, ...] = get_args(Choice)
WATCH_S = 0.3


@app.callback(invoke_without_command=True)
def approvals(context: typer.Context, as_json: AsJson = False) -> None:
    if context.invoked_subcommand is None:
        list_(as_json)


@app.command("list")
def list_(as_json: AsJson = False) -> None:
    """List the pending approvals, oldest first, each with its final parameters."""
    pending = run(_fetch(_pending))
    for approval in pending:
        _print(approval, as_json)
    if not as_json:
        print("Decide with `busmw approvals resolve ID DECISION`." if pending else "No call is waiting for approval.")


@app.command()
def resolve(
    approval_id: Annotated[str, typer.Argument(metavar="ID")],
    decision: Annotated[str, typer.Argument(help="allow-once, allow-always or deny.")],
    by: Annotated[str | None, typer.Option(help="Who decides; your user name by default.")] = None,
    as_json: AsJson = False,
) -> None:
    """Decide one. Exits with 1 if it was already resolved."""
    if decision not in CHOICES:
        raise BusError(f"{decision!r:.80} is not a decision; use allow-once, allow-always or deny")
    reply = ask_service(RESOLVE, Resolve(id=approval_id, decision=decision, by=by or user_name()))
    print_json(reply) if as_json else print(f"{approval_id}: {decision}")


@app.command()
def watch(as_json: AsJson = False) -> None:
    """Print each approval as it comes. In a terminal, also ask for the decision."""
    run_until_stopped(_watch(as_json, asking=not as_json and sys.stdin.isatty() and sys.stdout.isatty()))


@app.command()
def grants(as_json: AsJson = False) -> None:
    """List the calls that allow-always has granted."""
    granted = run(_fetch(_grants))
    if as_json:
        for grant in granted:
            print_json(grant)
    elif granted:
        print_table(["grant", "host", "agent", "workspace", "tool", "askers", "by", "params"], [*map(_row, granted)])
        if any(grant.get("lapsed") for grant in granted):
            print("A lapsed grant lets nothing through: its call is asked about once more.")
    else:
        print("There are no grants.")


@app.command()
def revoke(grant_id: Annotated[str, typer.Argument(metavar="GRANT")], as_json: AsJson = False) -> None:
    """Take a grant back, so that its call is asked about again."""
    reply = ask_service(REVOKE, Named(id=grant_id))
    print_json(reply) if as_json else print(f"{grant_id} is revoked")


async def _fetch(read: Callable[[Link], Awaitable[Result]]) -> Result:
    async with open_link(locate("operator")) as link:
        return await read(link)


async def _pages(link: Link, operation: Operation[Listing, Page]) -> AsyncIterator[Page]:
    page = await link.call(operation, Listing())
    yield page
    while "cursor" in page:
        page = await link.call(operation, Listing(after=page["cursor"]))
        yield page


async def _pending(link: Link) -> list[ListedApproval]:
    found = [approval async for page in _pages(link, LIST_APPROVALS) for approval in page["approvals"]]
    return sorted(found, key=itemgetter("createdAt"))


async def _grants(link: Link) -> list[ListedGrant]:
    found = [grant async for page in _pages(link, LIST_GRANTS) for grant in page["grants"]]
    return sorted(found, key=itemgetter("createdAt"))


async def _watch(as_json: bool, *, asking: bool) -> None:
    async with open_link(locate("operator")) as link:
        seen: set[str] = set()
        away = False
        print("Watching for approvals; Ctrl-C stops.", file=sys.stderr, flush=True)
        while True:
            try:
                pending = await _pending(link)
            except UnavailableError as error:
                if not away:
                    print(f"busmw: waiting: {error}", file=sys.stderr)
                away = True
            else:
                away = False
                seen &= {approval["id"] for approval in pending}
                for approval in [each for each in pending if each["id"] not in seen][: 1 if asking else None]:
                    seen.add(approval["id"])
                    _print(approval, as_json)
                    if asking:
                        await _prompt(link, approval)
            await asyncio.sleep(WATCH_S)


async def _prompt(link: Link, approval: ListedApproval) -> None:
    keys = {key: choice for key, choice in zip("oad", CHOICES, strict=True) if choice in approval["allowedDecisions"]}
    termios.tcflush(sys.stdin, termios.TCIFLUSH)  # what was typed before this call was shown is no answer to it
    print(f"  {', '.join(f'{key} = {choice}' for key, choice in keys.items())}, Enter = skip: ", end="", flush=True)
    loop, typed = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(sys.stdin, typed.set)
    try:
        await asyncio.wait_for(typed.wait(), approval["expiresAt"] / 1000 - time.time())
    except TimeoutError:
        print("timed out\n")
        return
    finally:
        loop.remove_reader(sys.stdin)
    outcome = "skipped"
    if decision := keys.get(sys.stdin.readline().strip().lower()):
        try:
            await link.call(RESOLVE, Resolve(id=approval["id"], decision=decision, by=user_name()))
            outcome = decision
        except BusError as error:
            outcome = printable(error)
    print(f"  {outcome}\n", flush=True)


def _print(approval: ListedApproval, as_json: bool) -> None:
    """Nothing is cut short: what the approver does not see, they cannot judge."""
    if as_json:
        print_json(approval)
        return
    colour = {"critical": "red", "warning": "yellow"}.get(approval["severity"])
    typer.echo(f"{approval['id']}  {typer.style(approval['severity'], colour)}  {printable(approval['title'])}")
    left_s = max(approval["expiresAt"] / 1000 - time.time(), 0)
    rows = [
        ("call", f"{approval['toolName']} {_text(approval.get('params'))}"),
        *(("why", line) for line in approval.get("description", "").split("\n")),
        *(
            (label, approval.get(key))
            for label, key in (("agent", "agentId"), ("session", "sessionKey"), ("in", "cwd"))
        ),
        ("askers", ", ".join(approval["askers"])),
        ("expires", f"in {left_s:.0f}s, then {approval['timeoutBehavior']}"),
    ]
    print("".join(f"  {label:<8} {printable(text)}\n" for label, text in rows if text), flush=True)


def _row(grant: ListedGrant) -> list[object]:
    scope = [grant.get(key) or "" for key in ("host", "agentId", "workspace")]
    name = f"{grant['id']} (lapsed)" if grant.get("lapsed") else grant["id"]
    return [name, *scope, grant["toolName"], ", ".join(grant["askers"]), grant["by"], _text(grant["params"])]


def _text(params: object) -> str:
    return json.dumps(params, ensure_ascii=False)
