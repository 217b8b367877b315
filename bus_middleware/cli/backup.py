from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from bus_middleware.cli.common import printable
from bus_middleware.cli.copying import copy_with_progress
from bus_middleware.service.backup import back_up

app = typer.Typer()


@app.command()
def backup(file: Annotated[Path, typer.Argument(help="Replaced only by a whole backup.", show_default=False)]) -> None:
    """Copy the log, the roster, approvals, grants, state, tokens and trusted projects to FILE. Decisions go on.

    With BUSMW_URL, it needs the service's credentials.
    """
    contents = copy_with_progress(partial(back_up, file), "stopped before the backup was finished")
    print(printable(f"Wrote {file}, with all that was stored at {contents.began}."))
    print("It holds tokens, so only you can read it. Your policy file and its scripts are not in it.")
