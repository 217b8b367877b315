from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from bus_middleware.cli.common import printable, user_name
from bus_middleware.cli.copying import copy_with_progress
from bus_middleware.policy.trust import read_trusted
from bus_middleware.runtime.home_path import local_home
from bus_middleware.service.backup import restore_backup

app = typer.Typer()

_GONE_BACK = """\
What happened after that is undone: limits go on from the counts of that time, a plugin that was disabled then is
disabled, and one that joined later is not asked until it starts. Check `busmw plugins list`."""
_ACCESS_KEPT = "Grants and tokens work as they did then, even those that have been revoked since."
_ACCESS_ENDED = """\
Any grant or token may have been revoked since, so each grant asks once more, and tokens are replaced: get the new ones
from `busmw token`. To keep both, restore into another empty store with --keep-access."""


@app.command()
def restore(
    file: Annotated[Path, typer.Argument(help="A file from `busmw backup`.", show_default=False)],
    keep_access: Annotated[
        bool, typer.Option("--keep-access", help="Keep grants and tokens working, even any revoked since the backup.")
    ] = False,
) -> None:
    """Fill an empty BUSMW_HOME, or the empty NATS at BUSMW_URL, from a backup. Start the bus afterwards."""
    work = partial(restore_backup, file, keep_access=keep_access, by=user_name())
    contents = copy_with_progress(work, "stopped before the restore was finished; run it again")
    print(printable(f"Restored the bus as it was at {contents.began}."))
    print(_GONE_BACK, _ACCESS_KEPT if keep_access else _ACCESS_ENDED, sep="\n")
    for project in read_trusted():
        print(printable(f"Trusted: {project.folder}"))
    print(f"Start it with `busmw {'up' if local_home() else 'serve'}` and your policy file.")
