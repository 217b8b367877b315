import asyncio
import re
import secrets
import sys
from contextlib import AsyncExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bus_middleware.cli.common import printable, run_until_stopped
from bus_middleware.errors import BusError
from bus_middleware.masking import process_masker
from bus_middleware.runtime.children import Child

if TYPE_CHECKING:
    from bus_middleware.worker.plugin import Plugin

app = typer.Typer()

_READY = "worker ready"


@app.command()
def worker(
    target: Annotated[str, typer.Argument(help="A policy file, a .py file or module:name.")],
    replicas: Annotated[int, typer.Option(min=1, max=256, help="How many processes to run.")] = 1,
    alive_file: Annotated[Path | None, typer.Option(help="Touch this file each second once ready, for probes.")] = None,
    trial: Annotated[
        bool,
        typer.Option("--trial", help="Change no verdict, print what it would do, and leave the roster at the end."),
    ] = False,
    trial_id: Annotated[
        str | None, typer.Option(metavar="ID", help="Run a trial as PLUGIN--trial-ID.", show_default="random")
    ] = None,
    only: Annotated[str | None, typer.Option(hidden=True)] = None,
) -> None:
    """Serve plugins until stopped. SIGTERM finishes the calls in hand first."""
    if trial_id is not None and not re.fullmatch(r"[A-Za-z0-9_-]{1,32}", trial_id):
        raise typer.BadParameter("must be 1 to 32 letters, digits, - or _.", param_hint="--trial-id")
    if trial:
        trial_id = trial_id or secrets.token_hex(3)
    run_until_stopped(
        _serve(target, alive_file, trial_id, only)
        if replicas == 1
        else _supervise(target, replicas, alive_file, trial_id)
    )


def worker_process(target: str, *options: str) -> Child:
    command = [sys.executable, "-P", "-m", "bus_middleware", "worker", target, *options]
    child = Child(
        f"the worker for {target}", command, lambda line: line.startswith(_READY), env={"PYTHONUNBUFFERED": "1"}
    )
    child.on_line = lambda line: print(process_masker().text(line), file=sys.stderr, flush=True)
    return child


async def _serve(target: str, alive_file: Path | None, trial_id: str | None, only: str | None) -> None:
    from bus_middleware.policy.serving import serve_target
    from bus_middleware.protocol.trials import trial_name

    async with serve_target(target, lambda plugin: _trial_of(plugin, trial_id) if trial_id else plugin, only) as names:
        names = [trial_name(name, trial_id) for name in names] if trial_id else names
        print(f"{_READY}: {', '.join(names)}", flush=True)
        await _stay(alive_file)


def _trial_of(plugin: "Plugin", trial_id: str) -> "Plugin":
    """Raises BusError if the credentials are confined to another plugin, as the live plugin's are."""
    from bus_middleware.transport.address import NoCredentialsError, locate
    from bus_middleware.worker.trial import as_trial

    trial = as_trial(plugin, trial_id, lambda line: print(printable(line), flush=True))
    remedy = (
        f"a trial needs a NATS user of its own: the operator adds one with `busmw roles --plugin "
        f"{plugin.name}--trial-ID`; name its file in BUSMW_CREDS, and pass `--trial-id ID`"
    )
    try:
        identity = locate("plugin", plugin=trial.name).identity
    except NoCredentialsError:
        raise BusError(remedy) from None
    if identity.startswith("plugin-") and identity != f"plugin-{trial.name}":
        raise BusError(f"these credentials are for {identity}, and {remedy}")
    return trial


async def _supervise(target: str, replicas: int, alive_file: Path | None, trial_id: str | None) -> None:
    options = [f"--trial-id={trial_id}"] if trial_id else []
    async with AsyncExitStack() as stack:
        children = [
            await stack.enter_async_context(worker_process(target, *options).running()) for _ in range(replicas)
        ]
        for child in children:
            await child.ready()
        print(f"{_READY}: {replicas} replicas of {target}", flush=True)
        await _stay(alive_file)


async def _stay(alive_file: Path | None) -> None:
    while alive_file:
        alive_file.touch()
        await asyncio.sleep(1)
    await asyncio.Future()
