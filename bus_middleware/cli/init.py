import glob
import json
import re
from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer

from bus_middleware.cli.common import printable
from bus_middleware.errors import BusError

app = typer.Typer()


@app.command()
def init(path: Annotated[Path, typer.Argument(help="The file to write, or its folder.")] = Path("busmw.yaml")) -> None:
    """Write a commented starter policy. An existing file is never overwritten."""
    path = path / "busmw.yaml" if path.is_dir() else path
    write_starter(path)
    print(printable(f"Wrote {path}. Enforce it with `busmw up {path}`, then wire in a host with `busmw install HOST`."))


def write_starter(path: Path) -> None:
    if path.suffix not in (".yaml", ".yml"):
        raise BusError(f"{path}: the starter policy is YAML; end its name with .yaml")
    starter = files(__package__).joinpath("starter.yaml").read_text(encoding="utf-8")
    starter = starter.replace("./busmw.yaml", json.dumps(f"./{glob.escape(path.name)}", ensure_ascii=False))
    if Path.home().is_relative_to(path.absolute().parent):  # the home folder is no project
        starter = re.sub(r"(?m)^ +- \./ .*\n", "", starter)
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(starter)
    except FileExistsError:
        raise BusError(f"{path} already exists; edit it, or name another file") from None
