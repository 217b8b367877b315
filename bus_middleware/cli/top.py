import asyncio
import sys
from typing import Annotated

import typer
from rich.console import Console, Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from bus_middleware.cli.common import AsJson, ask_service, print_json, printable, run_until_stopped
from bus_middleware.errors import UnavailableError
from bus_middleware.protocol.operations import STATS
from bus_middleware.protocol.stats import Row, Stats, StatsQuery
from bus_middleware.transport.address import locate
from bus_middleware.transport.connection import open_link

app = typer.Typer()

_FIGURES = ("calls", "rate/s", "p50", "p99", "refused", "failed")


@app.command()
def top(
    window: Annotated[int, typer.Option(min=5, max=300, help="The seconds that counts and latencies cover.")] = 60,
    once: Annotated[bool, typer.Option("--once", help="Print once and exit, as when piped.")] = False,
    as_json: AsJson = False,
) -> None:
    """Watch the rate, p50, p99, refusals and failures of each hook and handler, over all services."""
    query: StatsQuery = {"windowS": window, "history": False}
    if as_json:
        for row in ask_service(STATS, query)["handlers"]:
            print_json(row)
    elif once or not sys.stdout.isatty():
        Console(width=None if sys.stdout.isatty() else 200).print(_screen(ask_service(STATS, query)))
    else:
        run_until_stopped(_watch(query))


async def _watch(query: StatsQuery) -> None:
    async with open_link(locate("operator")) as link:
        with Live(screen=True, auto_refresh=False) as live:
            while True:
                try:
                    live.update(_screen(await link.call(STATS, query, 2)), refresh=True)
                except UnavailableError as error:
                    live.update(Text(f"{printable(error)}. Trying again; Ctrl-C quits.", "red"), refresh=True)
                await asyncio.sleep(1)


def _screen(stats: Stats) -> Group:
    title = Text.assemble(
        (f"{stats['total']['rate']:,.1f} decisions/s", "bold"),
        f", {stats['inFlight']:,} in flight",
        (f"   counts and latencies cover the last {stats['windowS']} s", "dim"),
    )
    table = Table(box=None, pad_edge=False, header_style="dim")
    table.add_column("hook and handler", overflow="fold")
    for name in _FIGURES:
        table.add_column(name, justify="right", no_wrap=True, min_width=7)
    hooks = {row["hook"]: row for row in stats["hooks"]}
    for hook in dict.fromkeys([*hooks, *(row["hook"] for row in stats["handlers"])]):
        table.add_row(Text(hook, "bold"), *(_figures(hooks[hook]) if hook in hooks else ()))
        for row in stats["handlers"]:
            if row["hook"] == hook:
                label = Text(printable(f"  {row['plugin']}/{row['handler']}"))
                table.add_row(label, *_figures(row), style=None if row["count"] else "dim")
    empty = Text("No handlers and no events yet. Start a worker, or send an event with `busmw check`.")
    return Group(title, Text(), table if table.rows else empty)


def _figures(row: Row) -> list[Text]:
    return [
        Text(f"{row['count']:,}"),
        Text(f"{row['rate']:,.1f}"),
        Text(_duration(row["p50"])),
        Text(_duration(row["p99"])),
        Text(f"{row['refusals']:,}", "yellow" if row["refusals"] else "dim"),
        Text(f"{row['failures']:,}", "red" if row["failures"] else "dim"),
    ]


def _duration(ms: float | None) -> str:
    if ms is None:
        return "-"
    if ms < 0.9995:
        return f"{ms * 1000:.0f} µs"
    return f"{ms:.3g} ms" if ms < 999.5 else f"{ms / 1000:.3g} s"
