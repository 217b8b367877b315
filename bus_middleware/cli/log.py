import sys
import time
from collections import Counter
from collections.abc import Callable
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from bus_middleware.cli.common import AsJson, print_json, print_table, printable, run, run_until_stopped
from bus_middleware.cli.log_cursor import CursorFile
from bus_middleware.cli.log_lines import describe_damage, explain, print_line
from bus_middleware.cli.log_pages import Pages
from bus_middleware.errors import BusError
from bus_middleware.hooks.verdict import Outcome
from bus_middleware.protocol.log import LogRecord, Query, Verification, time_order
from bus_middleware.protocol.operations import HASH_LOG
from bus_middleware.transport.address import locate
from bus_middleware.transport.connection import open_link
from bus_middleware.validators.units import parse_duration

app = typer.Typer()

Show = Callable[[LogRecord], None]

_KEPT_HEAD = {
    "holds": "The log still leads up to the head that you gave.",
    "broken": "The log does not lead up to the head that you gave: it was changed, cut back or replaced.",
    "expired": "Retention has passed the head that you gave, so it shows nothing. Keep heads more often.",
}


def _since_ms(text: str) -> int:
    try:
        return max(int((time.time() - parse_duration(text).total_seconds()) * 1000), 0)
    except ValueError:
        try:
            return max(int(datetime.fromisoformat(text).timestamp() * 1000), 0)
        except ValueError:
            raise typer.BadParameter(f"{text!r} is neither a duration (24h) nor a time (2027-01-02T09:00Z).") from None


Since = Annotated[int | None, typer.Option(parser=_since_ms, metavar="WHEN", help="Such as 24h, or an ISO time.")]
Until = Annotated[int | None, typer.Option(parser=_since_ms, metavar="WHEN", help="Only records before this.")]


@app.command()
def log(
    event_id: Annotated[str | None, typer.Argument(metavar="[ID]", help="Explain this decision.")] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on printing new records.")] = False,
    limit: Annotated[int, typer.Option("--limit", "-n", min=0, help="How many of the newest records.")] = 50,
    since: Since = None,
    until: Until = None,
    hook: Annotated[str | None, typer.Option(help="Only this hook, or `audit`.")] = None,
    tool: Annotated[str | None, typer.Option(help="Only this tool.")] = None,
    agent: Annotated[str | None, typer.Option(help="Only this agentId.")] = None,
    session: Annotated[str | None, typer.Option(help="Only this sessionKey.")] = None,
    outcome: Annotated[Outcome | None, typer.Option(help="Only this outcome.")] = None,
    text: Annotated[str | None, typer.Option(help="Only records that hold this text, in any letter case.")] = None,
    refused: Annotated[bool, typer.Option("--refused", help="Only what was blocked, cancelled or denied.")] = False,
    shadow: Annotated[bool, typer.Option("--shadow", help="What shadow rules would have done, with counts.")] = False,
    cursor: Annotated[Path | None, typer.Option(metavar="FILE", help="Export all since the last such run.")] = None,
    verify: Annotated[bool, typer.Option("--verify", help="Check the chain; ID may be an earlier head.")] = False,
    as_json: AsJson = False,
) -> None:
    """List the newest decisions, oldest first, or explain one tier by tier."""
    filters = Query(since=since, until=until, hook=hook, tool=tool, agent=agent, session=session, outcome=outcome)
    filters |= Query(text=text, refused=refused or None, shadow=shadow or None)
    if since is not None and until is not None and since >= until:
        raise BusError("--since must be earlier than --until, as in --since 2d --until 1d")
    if verify:
        if follow or cursor or any(value is not None for value in filters.values()):
            raise BusError("--verify checks the whole log, so it takes no filter, --follow or --cursor")
        return _verify(event_id or "", as_json)
    filters["id"] = event_id
    show: Show = print_json if as_json else explain if event_id else partial(print_line, shadow=shadow)
    incomplete = False

    async def main() -> None:
        nonlocal incomplete
        async with open_link(locate("operator")) as link:
            pages = Pages(link)
            if cursor:
                await _export(pages, filters, CursorFile(cursor), show, follow)
                incomplete = bool(pages.warnings)
            else:
                await _list(pages, filters, limit, show, follow, as_json)

    run_until_stopped(main()) if follow or cursor else run(main())
    raise typer.Exit(int(incomplete))


async def _list(pages: Pages, filters: Query, limit: int, show: Show, follow: bool, as_json: bool) -> None:
    event_id, shown = filters["id"], 0
    newest = await pages.newest(filters, limit)
    if filters["session"]:
        for record in sorted([record async for record in newest.records], key=time_order):
            show(record)
            shown += 1
    else:
        async for record in newest.records:
            show(record)
            shown += 1
    if follow:
        async for page in pages.forward(filters | {"after": newest.cursor}, follow=True):
            for record in page["records"]:
                show(record)
    elif event_id:
        if not shown:
            raise BusError(f"the log has no record {event_id!r:.80}; it may have expired")
        for record in () if as_json else (await pages.read({"subject": event_id}))["records"]:
            print_line(record)
    else:
        by_rule, more = Counter(newest.by_rule), False
        async for page in pages.back(filters | {"limit": 1, "count": filters["shadow"]}, newest.older):
            by_rule.update(page.get("byRule", {}))
            more = more or bool(page["records"] or page.get("byRule"))
            if more and not filters["shadow"]:
                break
        if more and limit:
            print(f"These are the newest {shown:,}. Older records match too: raise --limit.", file=sys.stderr)
        elif limit and not shown and not as_json:
            print("no records", file=sys.stderr)
        if by_rule and as_json:
            print(printable(", ".join(f"{rule}: {count}" for rule, count in by_rule.most_common())), file=sys.stderr)
        elif by_rule:
            print()
            print_table(["rule", "would have stepped in"], by_rule.most_common())


async def _export(pages: Pages, filters: Query, cursor: CursorFile, show: Show, follow: bool) -> None:
    """A page is printed and noted with no `await` between, so a signal to stop cannot part them."""
    cursor.save(cursor.after, cursor.mark)
    async for page in pages.forward(filters | {"after": cursor.after, "mark": cursor.mark}, follow=follow):
        for record in cursor.not_yet_printed(page["records"]):
            show(record)
        if page["cursor"] != cursor.after or "overtaken" in page:
            cursor.save(page["cursor"], page.get("mark"))


def _verify(head: str, as_json: bool) -> None:
    from bus_middleware.service.log.chain import parse_links
    from bus_middleware.service.log.verify import verify

    try:
        kept = parse_links(head)
    except ValueError:
        raise BusError(f"{head!r:.80} is not a head that `busmw log --verify` printed") from None

    async def check() -> Verification:
        async with open_link(locate("operator")) as link:
            return await verify(lambda query: link.call(HASH_LOG, query, 60), kept)

    found = run(check())
    print_json(found) if as_json else _print_verification(found)
    raise typer.Exit(int(bool(found["damage"]) or found.get("keptHead", "holds") != "holds"))


def _print_verification(found: Verification) -> None:
    for damage in found["damage"]:
        print(describe_damage(damage))
    chained = found["records"] - found["unchained"]
    print("The log is damaged." if found["damage"] else f"{chained:,} records are chained, with no gap or change.")
    if found["unchained"]:
        print(f"{found['unchained']:,} records are unchained, so a change to them would not show.")
    if found["expired"]:
        print(f"Retention has removed the batches up to {found['expired']}.")
    if "keptHead" in found:
        print(_KEPT_HEAD[found["keptHead"]])
    if found["head"]:
        print(f"head {printable(found['head'])}")
