import asyncio
import sys
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from bus_middleware.cli.common import AsJson, Now, print_json, printable, run
from bus_middleware.cli.lines import read_events
from bus_middleware.coordinator.bus import Bus, connect
from bus_middleware.errors import EventError
from bus_middleware.hooks.model import Json
from bus_middleware.hooks.verdict import Verdict

app = typer.Typer()


@app.command()
def check(
    file: Annotated[Path | None, typer.Argument(help="JSON or JSON Lines; standard input by default.")] = None,
    policy: Annotated[Path | None, typer.Option("--config", "-c", help="Run this policy here, with no bus.")] = None,
    now: Now = None,
    as_json: AsJson = False,
) -> None:
    """Decide each {hook, event, ctx}, and never wait for a person.

    Exits with 0 if all are allowed, 2 if any is refused, else 3 if any needs approval, and 1 for bad input.
    """
    outcomes = run(_decide(file, policy, now, as_json or not sys.stdout.isatty()))
    raise typer.Exit(2 if outcomes - {"allow", "ask"} else 3 if "ask" in outcomes else 0)


@asynccontextmanager
async def policy_bus(path: Path) -> AsyncIterator[Bus]:
    from bus_middleware.policy import load_policy
    from bus_middleware.testing import local_bus

    policy = load_policy(path)
    async with (
        policy.running() as plugin,
        local_bus(plugin, *policy.loaded_plugins(), overrides=policy.overrides) as bus,
    ):
        yield bus


async def _decide(file: Path | None, policy: Path | None, now: datetime | None, as_json: bool) -> set[str]:
    outcomes: set[str] = set()
    async with policy_bus(policy) if policy else connect() as bus:
        bus.waits_for_shadows = True
        async for place, line in _as_they_come(read_events(file)):
            try:
                verdict = await bus.emit(line["hook"], line["event"], line.get("ctx"), approval="ask", now=now)
            except EventError as error:
                raise EventError(f"{place}: {error}") from None
            outcomes.add(verdict.outcome)
            print_json(verdict.to_json()) if as_json else _print(verdict, line["event"].get("toolName"))
    return outcomes


async def _as_they_come(lines: Iterator[tuple[str, Json]]) -> AsyncIterator[tuple[str, Json]]:
    """Reads in a thread, since a pipe may stay idle while the bus still needs the loop."""
    reader = ThreadPoolExecutor(1, "busmw-reader")
    while line := await asyncio.wrap_future(reader.submit(next, lines, None)):
        yield line
    reader.shutdown()


def _print(verdict: Verdict, tool: object) -> None:
    colour = {"allow": "green", "ask": "yellow"}.get(verdict.outcome, "red")
    detail = verdict.reason or verdict.result or ""
    typer.echo(f"{typer.style(f'{verdict.outcome:<7}', colour)} {printable(tool or verdict.hook)}  {printable(detail)}")
    for warning in verdict.warnings:
        typer.echo(f"{typer.style('warning', 'yellow')} {printable(warning)}")
    for step in verdict.steps:
        if step.status == "log":
            said = f"{step.plugin}/{step.handler}  {step.detail}"
            typer.echo(f"{typer.style('shadow ', 'yellow')} {printable(said)}")
