import asyncio
import json
import sys
import termios
import time
from collections.abc import Awaitable, Callable
from operator import itemgetter
from typing import Annotated, get_args

import typer

from bus_middleware.cli.approver_client import Caller, open_caller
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
    ApprovalListing,
    ListedApproval,
    ListedGrant,
    Listing,
    Resolve,
    Resolved,
    Revocation,
)
from bus_middleware.protocol.operations import LIST_APPROVALS, LIST_GRANTS, RESOLVE, REVOKE

app = typer.Typer(help="List and resolve calls that wait for a person.")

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
        if any(approval["allowedDecisions"] for approval in pending):
            print("Decide with `busmw approvals resolve ID DECISION`.")
        elif not pending:
            print("No call is waiting for approval.")


@app.command()
def resolve(
    approval_id: Annotated[str, typer.Argument(metavar="ID")],
    decision: Annotated[str, typer.Argument(help="allow-once, allow-always or deny.")],
    by: Annotated[
        str | None, typer.Option(help="Who decides; your user name by default. An approver's token names them.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Decide one. Exits with 1 if it was already resolved."""
    if decision not in CHOICES:
        raise BusError(f"{decision!r:.80} is not a decision; use allow-once, allow-always or deny")
    request = Resolve(id=approval_id, decision=decision, by=by or user_name())
    reply = run(_fetch(lambda link: link.call(RESOLVE, request)))
    print_json(reply) if as_json else print(printable(f"{approval_id}: {_outcome(reply)}"))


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
    reply = ask_service(REVOKE, Revocation(id=grant_id, by=user_name()))
    print_json(reply) if as_json else print(f"{grant_id} is revoked")


async def _fetch(read: Callable[[Caller], Awaitable[Result]]) -> Result:
    async with open_caller() as link:
        return await read(link)


async def _pending(link: Caller) -> list[ListedApproval]:
    pages = [await link.call(LIST_APPROVALS, ApprovalListing())]
    while "cursor" in pages[-1]:
        pages.append(await link.call(LIST_APPROVALS, ApprovalListing(after=pages[-1]["cursor"])))
    return sorted((approval for page in pages for approval in page["approvals"]), key=itemgetter("createdAt"))


async def _grants(link: Caller) -> list[ListedGrant]:
    pages = [await link.call(LIST_GRANTS, Listing())]
    while "cursor" in pages[-1]:
        pages.append(await link.call(LIST_GRANTS, Listing(after=pages[-1]["cursor"])))
    return sorted((grant for page in pages for grant in page["grants"]), key=itemgetter("createdAt"))


async def _watch(as_json: bool, *, asking: bool) -> None:
    async with open_caller() as link:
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
                    if asking and approval["allowedDecisions"]:
                        await _prompt(link, approval)
            await asyncio.sleep(WATCH_S)


async def _prompt(link: Caller, approval: ListedApproval) -> None:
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
            outcome = _outcome(await link.call(RESOLVE, Resolve(id=approval["id"], decision=decision, by=user_name())))
        except BusError as error:
            outcome = printable(error)
    print(f"  {outcome}\n", flush=True)


def _outcome(reply: Resolved) -> str:
    return reply["resolution"] or f"you have agreed; it still needs {reply['waitsFor']}"


def _print(approval: ListedApproval, as_json: bool) -> None:
    """Nothing is cut short: what the approver does not see, they cannot judge."""
    if as_json:
        print_json(approval)
        return
    colour = {"critical": "red", "warning": "yellow"}.get(approval["severity"])
    typer.echo(f"{approval['id']}  {typer.style(approval['severity'], colour)}  {printable(approval['title'])}")
    left_s = max(approval["expiresAt"] / 1000 - time.time(), 0)
    cut = ", since its host waits no longer" if approval.get("hostDeadline") else ""
    rows = [
        ("call", f"{approval['toolName']} {_text(approval.get('params'))}"),
        *(("why", line) for line in approval.get("description", "").split("\n")),
        *(
            (label, approval.get(key))
            for label, key in (("agent", "agentId"), ("session", "sessionKey"), ("in", "cwd"))
        ),
        ("askers", ", ".join(approval["askers"])),
        ("host", approval.get("verifiedHost")),
        ("agreed", ", ".join(each["by"] for each in approval.get("agreed", ()))),
        ("note", approval.get("waitsFor")),
        (
            "expires",
            None if approval.get("inHostPrompt") else f"in {left_s:.0f}s, then {approval['timeoutBehavior']}{cut}",
        ),
    ]
    print("".join(f"  {label:<8} {printable(text)}\n" for label, text in rows if text), flush=True)


def _row(grant: ListedGrant) -> list[object]:
    scope = [grant.get("verifiedHost") or grant.get("host") or "", grant["agentId"] or "", grant.get("workspace") or ""]
    name = f"{grant['id']} (lapsed)" if grant.get("lapsed") else grant["id"]
    return [name, *scope, grant["toolName"], ", ".join(grant["askers"]), grant["by"], _text(grant["params"])]


def _text(params: object) -> str:
    return json.dumps(params, ensure_ascii=False)
