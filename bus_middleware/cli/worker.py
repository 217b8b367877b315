import asyncio
import sys
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Annotated

import typer

from bus_middleware.cli.common import run_until_stopped
from bus_middleware.runtime.children import Child

app = typer.Typer()

_READY = "worker ready"


@app.command()
def worker(
    target: Annotated[str, typer.Argument(help="A policy file, a .py file or module:name.")],
    replicas: Annotated[int, typer.Option(min=1, max=256, help="How many processes to run.")] = 1,
    alive_file: Annotated[Path | None, typer.Option(help="Touch this file each second once ready, for probes.")] = None,
    only: Annotated[str | None, typer.Option(hidden=True)] = None,
) -> None:
    """Serve plugins until stopped. SIGTERM finishes the calls in hand first."""
    run_until_stopped(_serve(target, alive_file, only) if replicas == 1 else _supervise(target, replicas, alive_file))


def worker_process(target: str, *options: str) -> Child:
    command = [sys.executable, "-P", "-m", "bus_middleware", "worker", target, *options]
    child = Child(
        f"the worker for {target}", command, lambda line: line.startswith(_READY), env={"PYTHONUNBUFFERED": "1"}
    )
    child.on_line = lambda line: print(line, file=sys.stderr, flush=True)
    return child


async def _serve(target: str, alive_file: Path | None, only: str | None) -> None:
    from bus_middleware.policy.serving import serve_target

    async with serve_target(target, only) as names:
        print(f"{_READY}: {', '.join(names)}", flush=True)
        await _stay(alive_file)


async def _supervise(target: str, replicas: int, alive_file: Path | None) -> None:
    async with AsyncExitStack() as stack:
        children = [await stack.enter_async_context(worker_process(target).running()) for _ in range(replicas)]
        for child in children:
            await child.ready()
        print(f"{_READY}: {replicas} replicas of {target}", flush=True)
        await _stay(alive_file)


async def _stay(alive_file: Path | None) -> None:
    while alive_file:
        alive_file.touch()
        await asyncio.sleep(1)
    await asyncio.Future()
