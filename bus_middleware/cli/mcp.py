from pathlib import Path
from typing import Annotated

import typer

from bus_middleware.cli.common import run_until_stopped
from bus_middleware.errors import BusError
from bus_middleware.hosts.mcp.stdio import serve

app = typer.Typer()


@app.command(context_settings={"allow_interspersed_args": False})
def mcp(
    command: Annotated[list[str], typer.Argument(help="The server's command, after `--`.")],
    agent: Annotated[str | None, typer.Option(help="The `agentId` that handlers see.")] = None,
    root: Annotated[
        Path | None,
        typer.Option(
            metavar="FOLDER",
            help="Where the server's relative paths start, and the workspace. Without it, paths must be absolute.",
        ),
    ] = None,
) -> None:
    """Guard a stdio MCP server: its tool calls are decided, and their results pass through the bus."""
    folder = root.expanduser() if root else None  # a client starts us without a shell
    if folder and not folder.is_dir():
        raise BusError(f"--root: {folder} is not a folder")

    async def guard_server() -> None:
        raise typer.Exit(await serve(command, agent, folder))

    run_until_stopped(guard_server())
