import time
from pathlib import Path

import typer

from bus_middleware.cli.common import AsJson, ask_service, print_json, print_table, printable
from bus_middleware.cli.plugins import print_plugins
from bus_middleware.errors import BusError
from bus_middleware.protocol.operations import STATUS
from bus_middleware.protocol.status import Problem, StatusQuery, sentence, unchecked_host
from bus_middleware.runtime.installed import installed_hosts

app = typer.Typer()

_UNITS = ((86_400, "d"), (3600, "h"), (60, "min"), (1, "s"))


@app.command()
def status(as_json: AsJson = False) -> None:
    """Show whether the bus is enforcing, and what is wrong if not."""
    report = ask_service(STATUS, StatusQuery(folder=str(Path.cwd())))
    for problem in _variable_problems():
        if problem not in report["problemDetails"]:
            report["problemDetails"].append(problem)
            report["problems"].append(sentence(problem))
            report["ok"] = False
    if as_json:
        print_json(report)
        return
    for key in ("nats", "http", "policy"):
        print(f"{key:<10}{printable(report[key] or 'none')}")
    print(f"{'approvals':<10}{report.get('pendingApprovals', '?')} pending")
    print(f"{'log':<10}{report.get('droppedRecords', '?')} records dropped")
    print()
    print_plugins(report["plugins"])
    print()
    if hosts := report.get("hosts"):
        rows = [[host["name"], hook, _ago(at)] for host in hosts for hook, at in sorted(host["hooks"].items())]
        print_table(["host", "hook", "last fired"], rows)
    else:
        print("No host has sent an event yet. Wire one with `busmw install HOST`.")
    print()
    for text in report["problems"]:
        typer.echo(f"{typer.style('problem', 'red')}   {printable(text)}")
    if report["ok"]:
        typer.secho("no problems", fg="green")


def _variable_problems() -> list[Problem]:
    """An agent that is started from this shell gets its variables."""
    from bus_middleware.hosts.setup.hosts import find_installer

    try:
        faults = [fault for host in installed_hosts() for fault in find_installer(host).variable_faults(Path.cwd())]
    except (BusError, OSError):  # the service reports a list of hosts that cannot be read
        return []
    return [unchecked_host(fault.subject, fault.text, fault.remedy or "") for fault in faults]


def _ago(at_ms: float) -> str:
    seconds = max(time.time() - at_ms / 1000, 0)
    size, unit = next((size, unit) for size, unit in _UNITS if seconds >= size or size == 1)
    return f"{seconds // size:.0f} {unit} ago"
