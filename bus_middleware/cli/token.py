from typing import Annotated

import typer

from bus_middleware.cli.common import ask_service
from bus_middleware.protocol.operations import TOKEN
from bus_middleware.protocol.tokens import TokenRequest, TokenRole

app = typer.Typer()


@app.command()
def token(
    role: Annotated[TokenRole, typer.Argument(help="Whose token.", show_default=False)],
    rotate: Annotated[bool, typer.Option("--rotate", help="Replace it first; the old one stops working.")] = False,
) -> None:
    """Print a bearer token for the HTTP API.

    A host's can only emit events and deal with their approvals. The operator's can also approve and read the log.
    That for metrics can only read /metrics.
    """
    print(ask_service(TOKEN, TokenRequest(role=role, rotate=rotate))["token"])
