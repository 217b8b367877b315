"""What several commands share."""

import asyncio
import gc
import getpass
import json
import logging
import signal
import sys
from collections.abc import Coroutine, Iterable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer
import uvloop

from bus_middleware.masking import process_masker

if TYPE_CHECKING:
    from bus_middleware.protocol.operations import Operation, Reply, Request

Result = TypeVar("Result")


def _moment(text: str) -> datetime:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise typer.BadParameter(f"{text!r} is not a time such as 2027-01-02T09:00:00Z.") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


AsJson = Annotated[bool, typer.Option("--json", help="Print JSON Lines.")]
Now = Annotated[datetime | None, typer.Option(parser=_moment, metavar="ISO", help="The events' time (UTC by default).")]
PolicyFile = Annotated[Path | None, typer.Argument(help="The policy file.", show_default=False)]
Port = Annotated[int | None, typer.Option(min=0, max=65535, help="The HTTP port; 0 picks a free one.")]


class MaskingFormatter(logging.Formatter):
    """For all that a command logs, tracebacks and plugins' own lines included."""

    def format(self, record: logging.LogRecord) -> str:
        return process_masker().text(super().format(record))


def run(work: Coroutine[Any, Any, Result]) -> Result:
    return uvloop.run(work)


def run_until_stopped(work: Coroutine[Any, Any, None]) -> None:
    """The first SIGINT, SIGTERM or SIGHUP cancels `work`, which then cleans up; a second one ends the process."""
    signals = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

    async def main() -> None:
        loop, task = asyncio.get_running_loop(), asyncio.ensure_future(work)

        def stop() -> None:
            task.cancel()
            for number in signals:
                signal.signal(number, signal.SIG_DFL)

        for number in signals:
            if signal.getsignal(number) != signal.SIG_IGN or number != signal.SIGHUP:  # as under nohup
                loop.add_signal_handler(number, stop)
        with suppress(asyncio.CancelledError):
            await task

    gc.set_threshold(50_000, 20)  # a batch of calls or records makes thousands of objects, and hardly any cycles
    run(main())


def ask_service(operation: "Operation[Request, Reply]", request: "Request", timeout: float = 8) -> "Reply":
    """One request to the running service, as the operator. One that only reads gets past a frozen service."""
    from bus_middleware.runtime.retrying import first_reply
    from bus_middleware.transport.address import locate
    from bus_middleware.transport.connection import open_link

    async def ask() -> "Reply":
        async with open_link(locate("operator")) as link:
            call = partial(link.call, operation, request, timeout)
            return await (first_reply(call, 1) if (operation.route or "").startswith("GET ") else call())

    return run(ask())


def user_name() -> str | None:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return None


def printable(text: object) -> str:
    """One line that cannot drive a terminal: control and direction characters are spelled out."""
    text = str(text)
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def print_json(value: object) -> None:
    """Text in any script stays readable, unless it has characters that could drive a terminal."""
    line = json.dumps(value, ensure_ascii=False)
    print(line if line.isprintable() else json.dumps(value), flush=True)


def print_table(header: list[str], rows: Iterable[Iterable[object]]) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(*header, box=None, pad_edge=False, header_style="dim")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else 200).print(table)
