import asyncio
import sys
from collections import Counter, defaultdict
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import Progress

from bus_middleware.cli.common import AsJson, print_json, printable, run
from bus_middleware.cli.log import Since
from bus_middleware.cli.log_lines import clock, paint
from bus_middleware.cli.log_pages import Pages
from bus_middleware.policy import load_policy
from bus_middleware.protocol.log import MAX_PAGE, LogPage, LogRecord
from bus_middleware.testing.replay import OBSTACLES, Obstacle, Replayed, logged_outcome, replaying
from bus_middleware.transport.address import locate
from bus_middleware.transport.connection import open_link
from bus_middleware.transport.link import Link

app = typer.Typer()

_IDS_SHOWN = 10
_CLOCK_NOTE = "A script reads its own clock, and may judge as of today; only `context.now` is the event's time."


@app.command()
def replay(
    policy: Annotated[Path, typer.Option("--config", "-c", help="The new policy.")],
    since: Since = None,
    as_json: AsJson = False,
) -> None:
    """Run the logged events, at their own times, through a new policy, and list the verdicts that would change.

    It touches no live state.
    """
    run(_replay(policy, since, as_json))


async def _replay(path: Path, since: int | None, as_json: bool) -> None:
    policy, judged = load_policy(path, with_trusted=True), 0
    changes, unjudged = Counter[str](), Counter[Obstacle]()
    examples: dict[Obstacle, list[str]] = defaultdict(list)
    bar = Progress(
        console=Console(stderr=True),
        transient=True,
        disable=not sys.stderr.isatty(),
        redirect_stdout=sys.stdout.isatty(),
    )
    async with open_link(locate("operator")) as link, replaying(policy) as replay:
        with bar:
            task = bar.add_task("replaying", total=1)
            async for records, done in _pages(link, since):
                for replayed in await replay.judge(records, last=done == 1):
                    if obstacle := replayed.obstacle:
                        unjudged[obstacle] += 1
                        if len(examples[obstacle]) < _IDS_SHOWN:
                            examples[obstacle].append(replayed.record["id"])
                    else:
                        judged += 1
                    if replayed.verdict is not None:
                        changes[f"{logged_outcome(replayed.record)} to {replayed.verdict.outcome}"] += 1
                    _print_json(replayed) if as_json else _print_change(replayed)
                bar.update(task, completed=done)

    out = sys.stderr if as_json else sys.stdout
    kinds = ", ".join(f"{count:,} {change}" for change, count in changes.most_common())
    print(f"{changes.total():,} of {judged:,} verdicts would change{f': {kinds}' if kinds else ''}.", file=out)
    for obstacle, count in unjudged.items():
        ids = " ".join(examples[obstacle]) + (" … (--json lists all)" if count > _IDS_SHOWN else "")
        print(f"Could not judge {count:,} ({OBSTACLES[obstacle]}): {printable(ids)}", file=out)
    if replay.has_scripts:
        print(_CLOCK_NOTE, file=out)


async def _pages(link: Link, since: int | None) -> AsyncIterator[tuple[list[LogRecord], float]]:
    """The log as it stood at the start, with the share that has been read. The service reads one page ahead."""

    pages = Pages(link)

    def read(after: int) -> asyncio.Task[LogPage]:
        return link.spawn(pages.read({"after": after, "since": since, "limit": MAX_PAGE}))

    page = await read(0)
    start, end = page["cursor"] - len(page["records"]), page["end"]
    while page["cursor"] < min(end, page["end"]):
        following = read(page["cursor"])
        yield page["records"], (page["cursor"] - start) / (end - start)
        page = await following
    yield page["records"], 1


def _print_json(replayed: Replayed) -> None:
    record, verdict, obstacle = replayed
    if verdict is not None:
        found = {"outcome": verdict.outcome, "reason": verdict.reason, "result": verdict.result}
    elif obstacle:
        found = {"unjudged": obstacle}
    else:
        return
    line = {key: record[key] for key in ("id", "at", "hook")}
    print_json(line | {"toolName": record["event"].get("toolName"), "was": logged_outcome(record)} | found)


def _print_change(replayed: Replayed) -> None:
    record, verdict, _ = replayed
    if verdict is not None:
        subject = record["event"].get("toolName") or record["hook"]
        why = verdict.reason or (f"was: {record['reason']}" if record["reason"] else "its rewrite would differ")
        change = f"{paint(logged_outcome(record), 6)} -> {paint(verdict.outcome, 6)}"
        typer.echo(f"{clock(record['at'])}  {printable(record['id'])}  {change}  {printable(f'{subject}  {why}')}")
