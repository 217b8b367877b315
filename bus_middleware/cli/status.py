import typer

from bus_middleware.cli.common import AsJson, ask_service, print_json, printable
from bus_middleware.cli.plugins import print_plugins

app = typer.Typer()


@app.command()
def status(as_json: AsJson = False) -> None:
    """Show whether the bus is enforcing, and what is wrong if not."""
    report = ask_service("status")
    if as_json:
        print_json(report)
        return
    for key in ("nats", "http", "policy"):
        print(f"{key:<10}{printable(report[key] or 'none')}")
    print()
    print_plugins(report["plugins"])
    print()
    for problem in report["problems"]:
        typer.echo(f"{typer.style('problem', 'red')}   {printable(problem)}")
    if report["ok"]:
        typer.secho("no problems", fg="green")
