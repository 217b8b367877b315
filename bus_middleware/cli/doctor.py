from pathlib import Path

import typer

from bus_middleware.cli.common import AsJson, ask_service, print_json, printable
from bus_middleware.hosts.setup.doctor import examine
from bus_middleware.protocol.operations import STATUS
from bus_middleware.protocol.status import StatusQuery
from bus_middleware.runtime.home_path import local_home
from bus_middleware.runtime.starting import start_if_gone

app = typer.Typer()


@app.command()
def doctor(as_json: AsJson = False) -> int:
    """Check the chain from each installed host's settings to a worker and back. Exits with 1 if a link is broken."""
    if home := local_home():
        start_if_gone(home)  # as an agent's call would; the probes say why if it fails
    broken = False
    for diagnosis in examine(lambda: ask_service(STATUS, StatusQuery(folder=str(Path.cwd())))):
        broken |= not diagnosis.ok
        if as_json:
            print_json({key: getattr(diagnosis, key) for key in ("ok", "subject", "text", "remedy")})
            continue
        mark = typer.style("ok    ", "green") if diagnosis.ok else typer.style("broken", "red")
        mark = typer.style("note  ", "yellow") if diagnosis.optional else mark
        typer.echo(f"{mark}  {printable(diagnosis.subject):<12} {printable(diagnosis.text)}")
        if diagnosis.remedy:
            print(f"{'':<21}to mend it: {printable(diagnosis.remedy)}")
    return int(broken)
