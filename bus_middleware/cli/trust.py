import os
import re
import time
from itertools import count
from pathlib import Path
from typing import Annotated

import typer

from bus_middleware.cli.common import ask_service, print_table, printable, run
from bus_middleware.errors import BusError
from bus_middleware.policy.loading import Policy, load_project
from bus_middleware.policy.trust import PROJECT_FILE, Project, read_trusted, remove_unused_copies, write_trusted
from bus_middleware.protocol.operations import STATUS
from bus_middleware.protocol.status import BusStatus, StatusQuery
from bus_middleware.runtime.home import in_use

app = typer.Typer()

PATIENCE_S = 20


@app.command()
def trust(
    folder: Annotated[Path, typer.Argument(help="The project; this folder by default.", show_default=False)] = Path(),
    remove: Annotated[bool, typer.Option("--remove", help="Stop enforcing it.")] = False,
    show: Annotated[bool, typer.Option("--list", help="List the trusted projects.")] = False,
) -> None:
    """Add a project's busmw.yaml to this machine's bus, for calls in that workspace. It can run scripts: read it first.

    The files are trusted as they now stand. After a change, run this again.
    """
    projects = read_trusted()
    if show:
        rows = ([each.name, each.folder, "changed since" if each.changed_file() else "as trusted"] for each in projects)
        print_table(["NAME", "FOLDER", "FILES"], rows)
        return
    if os.environ.get("BUSMW_URL"):
        raise BusError("trust is for this machine's `busmw up`; on a shared bus, list the file under `include`")
    folder = (folder.parent if folder.name == PROJECT_FILE else folder).resolve()
    others = [each for each in projects if each.folder != str(folder)]
    if remove:
        if others == projects:
            raise BusError(f"{folder} is not trusted; see `busmw trust --list`")
        _put_in_force(others, projects)
        print(printable(f"{folder} is no longer trusted"))
        return

    status = ask_service(STATUS, StatusQuery()) if in_use() else None
    if status and not status["policy"]:
        raise BusError(f"the bus has no policy to add this to; stop it, and run `busmw up {folder / PROJECT_FILE}`")
    if status and str(folder / PROJECT_FILE) in status["policyFiles"][:1]:
        raise BusError(f"{folder / PROJECT_FILE} is the bus's own policy, so it is in force everywhere already")
    project = Project(folder=str(folder), name=_name(folder, projects))
    policy = load_project(project)
    run(_try_scripts(policy))
    _put_in_force([*others, project], projects)
    when = "in force" if status else "in force once `busmw up` runs,"
    print(printable(f"{project.path} is {when} for calls in {folder}"))
    print(printable(f"validators: {', '.join(dict.fromkeys(entry.name for entry in policy.entries))}"))
    print(printable(f"files: {', '.join(project.copies)}"))


def _name(folder: Path, projects: list[Project]) -> str:
    """A project keeps its name, since counts and grants go by it."""
    names = {each.folder: each.name for each in projects}
    stem = re.sub(r"[^\w-]+", "-", folder.name)[:48] or "root"
    candidates = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    return names.get(str(folder)) or next(name for name in candidates if name not in names.values())


async def _try_scripts(policy: Policy) -> None:
    async with policy.running():
        pass


def _put_in_force(projects: list[Project], before: list[Project]) -> None:
    write_trusted(projects)
    end = time.monotonic() + PATIENCE_S
    while in_use() and not _has(status := ask_service(STATUS, StatusQuery()), projects):
        if time.monotonic() > end:
            write_trusted(before)
            why = "; ".join(status["problems"]) or "see its output"
            raise BusError(f"nothing has changed, since the bus did not take it: {why}")
        time.sleep(0.1)
    remove_unused_copies()


def _has(status: BusStatus, projects: list[Project]) -> bool:
    return not status["policy"] or status["trusted"] == {each.folder: each.revision for each in projects}
