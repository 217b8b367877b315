from typing import Annotated

import typer

from bus_middleware.cli.common import printable
from bus_middleware.hosts.setup.hosts import HOSTS, find_installer
from bus_middleware.runtime.installed import note_installed

app = typer.Typer()


@app.command()
def install(
    host: Annotated[str, typer.Argument(help=f"One of {', '.join(HOSTS)}.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the changes, and make none.")] = False,
    remove: Annotated[bool, typer.Option("--remove", help="Take out what this command put in.")] = False,
) -> None:
    """Wire a host to the bus. The rest of its settings stay as they are."""
    installer = find_installer(host)
    changes = installer.remove() if remove else installer.install()
    if not changes:
        print(f"{host} is {'not' if remove else 'already'} installed; nothing to change")
    for change in changes:
        if dry_run:
            print("\n".join(printable(line.expandtabs(4)) for line in change.diff()))
        else:
            change.apply()
            print(f"{'deleted' if change.after is None else 'wrote'} {printable(change.path)}")
    if not dry_run:
        note_installed(host, installed=not remove)
    if not (remove or dry_run):
        for step in [*installer.next_steps(), "with the bus running, check it all with `busmw doctor`"]:
            print(f"next: {printable(step)}")
