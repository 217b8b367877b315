from pathlib import Path
from typing import Annotated

import typer

from bus_middleware.cli.common import printable, run_until_stopped
from bus_middleware.errors import BusError
from bus_middleware.hosts.mcp.pins import Pins
from bus_middleware.hosts.mcp.root import Root
from bus_middleware.hosts.mcp.server import ChildServer, Server
from bus_middleware.hosts.mcp.stdio import serve

app = typer.Typer()


@app.command(context_settings={"allow_interspersed_args": False})
def mcp(
    command: Annotated[list[str] | None, typer.Argument(help="A local server's command, after `--`.")] = None,
    url: Annotated[
        str | None, typer.Option("--url", metavar="URL", help="A remote server's address, or $VARIABLE.")
    ] = None,
    header: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VARIABLE", help="Send this header, with that environment variable's value."),
    ] = None,
    agent: Annotated[str | None, typer.Option(help="The `agentId` that handlers see.")] = None,
    session: Annotated[
        str | None, typer.Option(metavar="KEY", help="The agent's session, for rules that span its other tools.")
    ] = None,
    root: Annotated[
        Path | None,
        typer.Option(
            metavar="FOLDER",
            help="Where the server's relative paths start, and the workspace. Without it, paths must be absolute.",
        ),
    ] = None,
    pin: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Keep the tools' definitions here. Hide and refuse new and changed ones."),
    ] = None,
    review: Annotated[
        bool, typer.Option("--review", help="With --pin alone: show each change, and ask whether to accept it.")
    ] = False,
) -> None:
    """Guard an MCP server: its tool calls are decided, and its results, resources and prompts pass through the bus."""
    pins = Pins(pin.expanduser().absolute()) if pin else None  # a client starts us without a shell
    if review:
        if not pins or command or url:
            raise BusError("--review takes --pin FILE, and no server")
        _review(pins)
        return
    folder = root.expanduser() if root else None
    if folder and not folder.is_dir():
        raise BusError(f"--root: {folder} is not a folder")
    if session == "":
        raise BusError("--session is empty")
    server = _server(command or [], url, header or [])
    ctx = {key: value for key, value in {"agentId": agent, "sessionKey": session}.items() if value}

    async def guard_server() -> None:
        raise typer.Exit(await serve(server, ctx, Root(folder, command or []), pins))

    run_until_stopped(guard_server())


def _server(command: list[str], url: str | None, headers: list[str]) -> Server:
    if bool(command) == (url is not None):
        raise BusError("give either a server's command after `--`, or --url")
    if url is None:
        if headers:
            raise BusError("--header needs --url")
        return ChildServer(command)
    from bus_middleware.hosts.mcp.endpoint import read_endpoint
    from bus_middleware.hosts.mcp.remote import RemoteServer

    return RemoteServer(read_endpoint(url, headers))


def _review(pins: Pins) -> None:
    if not (pending := pins.pending()):
        print("No change waits for review.")
    for name, definition in pending.items():
        print("\n".join(map(printable, pins.diff(name, definition))))
        if typer.confirm(f"Accept {printable(name)}?"):
            pins.accept(name, definition)
            print("Accepted. The client shows it when it next lists the server's tools.")
