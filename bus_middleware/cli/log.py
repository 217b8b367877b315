import asyncio
import sys
import time
from collections.abc import AsyncIterator
from datetime import datetime
from itertools import groupby
from json import dumps
from typing import Annotated

import typer

from bus_middleware.cli.common import AsJson, print_json, printable, run, run_until_stopped
from bus_middleware.errors import BusError, UnavailableError
from bus_middleware.hooks.catalog import HOOKS
from bus_middleware.hooks.verdict import Outcome
from bus_middleware.masking import shorten
from bus_middleware.protocol.log import MAX_PAGE, LogPage, LogRecord, Query
from bus_middleware.protocol.operations import READ_LOG
from bus_middleware.transport.address import locate
from bus_middleware.transport.connection import open_link
from bus_middleware.transport.link import Link
from bus_middleware.validators.units import parse_duration

app = typer.Typer()

_POLL_S = 0.15
_MARKS = ("masked", "cut", "withheld")
_COLOURS = dict.fromkeys(("allow", "pass", "handled"), "green") | dict.fromkeys(("ask", "warn", "log"), "yellow")
_COLOURS |= dict.fromkeys(("seen", "result", "rewrite", "superseded"), "cyan")


def _since_ms(text: str) -> int:
    try:
        return max(int((time.time() - parse_duration(text).total_seconds()) * 1000), 0)
    except ValueError:
        try:
            return max(int(datetime.fromisoformat(text).timestamp() * 1000), 0)
        except ValueError:
            raise typer.BadParameter(f"{text!r} is neither a duration (24h) nor a time (2027-01-02T09:00Z).") from None


Since = Annotated[int | None, typer.Option(parser=_since_ms, metavar="WHEN", help="Such as 24h, or an ISO time.")]


@app.command()
def log(
    event_id: Annotated[str | None, typer.Argument(metavar="[ID]", help="Explain this decision.")] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on printing new records.")] = False,
    limit: Annotated[int, typer.Option("--limit", "-n", min=0, help="How many of the newest records.")] = 50,
    since: Since = None,
    hook: Annotated[str | None, typer.Option(help="Only this hook.")] = None,
    tool: Annotated[str | None, typer.Option(help="Only this tool.")] = None,
    agent: Annotated[str | None, typer.Option(help="Only this agentId.")] = None,
    session: Annotated[str | None, typer.Option(help="Only this sessionKey.")] = None,
    outcome: Annotated[Outcome | None, typer.Option(help="Only this outcome.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the newest decisions, oldest first, or explain one tier by tier."""
    filters = Query(id=event_id, since=since, hook=hook, tool=tool, agent=agent, session=session, outcome=outcome)
    show = print_json if as_json else _explain if event_id else _print_line

    async def main() -> None:
        async with open_link(locate("operator")) as link:
            page = await ask_log(link, filters | {"limit": max(limit, 1)})
            shown = 0
            async for record in _newest(link, filters, page, limit):
                show(record)
                shown += 1
            if follow:
                async for record in _following(link, filters, page["cursor"]):
                    show(record)
            elif event_id and not shown:
                raise BusError(f"the log has no record {event_id!r:.80}; it may have expired")
            elif limit and not shown and not as_json:
                print("no records", file=sys.stderr)

    run_until_stopped(main()) if follow else run(main())


async def ask_log(link: Link, query: Query) -> LogPage:
    return await link.call(READ_LOG, query, 60)


async def _newest(link: Link, filters: Query, page: LogPage, limit: int) -> AsyncIterator[LogRecord]:
    """Walks back to the oldest page that is wanted. Past the first few, pages are read twice to keep memory flat."""
    left = limit - len(page["records"])
    pages: list[list[LogRecord] | Query] = [page["records"]]
    held = len(page["records"])
    while left > 0 and page["older"] is not None:
        query = filters | {"before": page["older"], "limit": left}
        page = await ask_log(link, query)
        left -= len(page["records"])
        held += len(page["records"])
        pages.append(page["records"] if held <= MAX_PAGE else query | {"limit": len(page["records"]) or 1})
    for kept in reversed(pages) if limit else ():
        for record in kept if isinstance(kept, list) else (await ask_log(link, kept))["records"]:
            yield record


async def _following(link: Link, filters: Query, cursor: int) -> AsyncIterator[LogRecord]:
    """Outlasts a restart of the service or of NATS, and misses nothing over it."""
    while True:
        try:
            query = filters | {"after": cursor, "limit": MAX_PAGE}
            page = await link.call(READ_LOG, query)
        except UnavailableError:
            await asyncio.sleep(_POLL_S)
            continue
        for record in page["records"]:
            yield record
        cursor = page["cursor"]
        if cursor == page["end"]:
            await asyncio.sleep(_POLL_S)


def paint(word: str, width: int = 7) -> str:
    return typer.style(f"{printable(word):<{width}}", _COLOURS.get(word, "red"))


def clock(at_ms: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(at_ms // 1000))


def _outcome(record: LogRecord) -> str:
    hook = HOOKS.get(record["hook"])
    return "seen" if hook and hook.kind == "observe" else str(record["outcome"])


def _json(value: object) -> str:
    return dumps(value, ensure_ascii=False)


def _print_line(record: LogRecord) -> None:
    event = record["event"]
    subject = " ".join(str(part) for part in (record["hook"], event.get("toolName")) if part)
    detail = record["reason"] or "; ".join(record["warnings"]) or _json(event.get("params", event))
    if resolution := (record.get("approval") or {}).get("resolution"):
        detail = f"[{resolution}] {detail}"
    text = "  ".join(
        printable(shorten(str(word), 200)) for word in (record["ctx"].get("agentId") or "-", subject, detail)
    )
    typer.echo(f"{clock(record['at'])}  {printable(record['id'])}  {paint(_outcome(record))}  {text}")


def _explain(record: LogRecord) -> None:
    typer.echo(f"{paint(_outcome(record), 9)} {printable(record['hook'])} in {record['ms']:g} ms")
    rows = [("id", record["id"]), ("time", clock(record["at"])), ("reason", record["reason"])]
    rows += [("warning", warning) for warning in record["warnings"]]
    rows += [(key, _json(record[key])) for key in ("event", "ctx", "result", "approval") if record.get(key)]
    rows += [(key, ", ".join(fields)) for key, fields in record.items() if key in _MARKS and isinstance(fields, list)]
    rows += [("revisions", ", ".join(f"{name} {revision}" for name, revision in record["revisions"].items()))]
    for label, text in [*rows, ("trace", record.get("traceId"))]:
        if text:
            typer.echo(f"{typer.style(f'{label:<9}', dim=True)} {printable(text)}")
    for tier, steps in groupby(record["steps"], key=lambda step: step["tier"]):
        typer.echo(f"\ntier {printable(tier)}")
        for step in steps:
            line = f"{step['plugin']}/{step['handler']}  {step['ms']:g} ms  {step.get('detail', '')}"
            typer.echo(f"  {paint(step['status'], 11)} {printable(line.rstrip())}")
    print()
