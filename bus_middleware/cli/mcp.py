from typing import Annotated

import typer

from bus_middleware.cli.common import run_until_stopped
from bus_middleware.hosts.mcp.stdio import serve

app = typer.Typer()


@app.command(context_settings={"allow_interspersed_args": False})
def mcp(
    command: Annotated[list[str], typer.Argument(help="The server's command, after `--`.")],
    agent: Annotated[str | None, typer.Option(help="The `agentId` that handlers see.")] = None,
) -> None:
    """Guard a stdio MCP server: its tool calls are decided, and their results pass through the bus."""

    async def guard_server() -> None:
        raise typer.Exit(await serve(command, agent))

    run_until_stopped(guard_server())
