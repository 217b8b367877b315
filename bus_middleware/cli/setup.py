import os
import shutil
import sys
from pathlib import Path
from typing import Annotated

import typer

from bus_middleware.cli.common import Port, printable
from bus_middleware.cli.detaching import detach
from bus_middleware.cli.doctor import doctor
from bus_middleware.cli.init import write_starter
from bus_middleware.cli.install import install
from bus_middleware.cli.up import DEFAULT_POLICY, forget_other_nats
from bus_middleware.errors import BusError
from bus_middleware.hosts.setup.hosts import HOSTS, find_installer
from bus_middleware.runtime.detached import running_pid
from bus_middleware.runtime.detached_settings import read_settings
from bus_middleware.runtime.home import in_use, make_home

app = typer.Typer()

_PROGRAMS = {"claude-code": "claude"}
"""Where it is not the host's name."""


@app.command()
def setup(
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Wire every agent that is found, without asking.")] = False,
    port: Port = None,
) -> int:
    """Write a starter policy, start the bus detached, wire the agents on this machine, and run `doctor`."""
    forget_other_nats()
    _start_bus(port)
    found = [host for host in HOSTS if shutil.which(_PROGRAMS.get(host, host))]
    if not found:
        print(f"found no agent on PATH; wire one with `busmw install {'|'.join(HOSTS)}`")
    failed = False
    for host in found:
        try:
            _wire(host, yes=yes)
        except (BusError, OSError) as error:
            failed = True
            print(printable(f"{host} is not wired: {error}; mend that, then run `busmw install {host}`"))
    print()
    return doctor() or int(failed)


def _start_bus(port: int | None) -> None:
    home = make_home()
    if in_use() and running_pid(home) is None:
        print("note: using the `busmw up` that is running; for a bus that outlasts it, stop it and run this again")
        return
    settings = read_settings(home)
    if settings and settings.policy and (held := Path(settings.policy)).exists():
        detach(held, port)
        if DEFAULT_POLICY.exists() and not DEFAULT_POLICY.samefile(held):
            print(f"note: this folder's {DEFAULT_POLICY} is not in force; to switch, run `busmw down`, then this again")
        return
    if not os.path.lexists(DEFAULT_POLICY):
        write_starter(DEFAULT_POLICY)
        print(printable(f"wrote {DEFAULT_POLICY.absolute()}"))
    detach(DEFAULT_POLICY, port)


def _wire(host: str, *, yes: bool) -> None:
    if not find_installer(host).install():
        print(f"{host} is already wired")
    elif not yes and not sys.stdin.isatty():
        print(f"{host} is not wired, since there is no terminal to ask on; run `busmw setup --yes`")
    elif yes or typer.confirm(f"Wire {host} to the bus? This edits its settings.", default=True):
        install(host)
    else:
        print(f"{host} is left as it is; `busmw install {host}` wires it")
