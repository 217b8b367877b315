from typing import Literal

import typer

from bus_middleware.cli.common import AsJson, ask_service, print_json, print_table, user_name
from bus_middleware.protocol.operations import STATUS, SWITCH_PLUGIN
from bus_middleware.protocol.status import PluginStatus, StatusQuery, Switch

app = typer.Typer(help="List, disable, enable and remove plugins.")


@app.callback(invoke_without_command=True)
def plugins(context: typer.Context, as_json: AsJson = False) -> None:
    if context.invoked_subcommand is None:
        list_(as_json)


@app.command("list")
def list_(as_json: AsJson = False) -> None:
    """List the roster."""
    roster = ask_service(STATUS, StatusQuery())["plugins"]
    if as_json:
        for plugin in roster:
            print_json(plugin)
    else:
        print_plugins(roster)


@app.command()
def disable(name: str, as_json: AsJson = False) -> None:
    """Stop asking a plugin. What it would refuse is then allowed."""
    _switch(name, "disable", as_json, f"{name} is no longer asked; undo this with `busmw plugins enable {name}`")


@app.command()
def enable(name: str, as_json: AsJson = False) -> None:
    """Ask a disabled plugin again."""
    _switch(name, "enable", as_json, f"{name} is asked again")


@app.command()
def remove(name: str, as_json: AsJson = False) -> None:
    """Take a stopped plugin off the roster."""
    _switch(name, "remove", as_json, f"the stopped revisions of {name} are off the roster")


def _switch(name: str, action: Literal["enable", "disable", "remove"], as_json: bool, done: str) -> None:
    reply = ask_service(SWITCH_PLUGIN, Switch(name=name, action=action, by=user_name()))
    print_json(reply) if as_json else print(done)


def print_plugins(roster: list[PluginStatus]) -> None:
    if not roster:
        print("No plugin is on the roster, so nothing is checked. Start with `busmw init`.")
        return
    rows: list[list[object]] = []
    for plugin in roster:
        names = list(dict.fromkeys(handler["name"] for handler in plugin["handlers"]))
        handlers = ", ".join(names[:6]) + (f" and {len(names) - 6} more" if len(names) > 6 else "")
        rows.append([plugin["name"], plugin["state"], plugin["replicas"], plugin["revision"] or "", handlers])
    print_table(["plugin", "state", "replicas", "revision", "handlers"], rows)
