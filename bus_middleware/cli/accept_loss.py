import typer

from bus_middleware.cli.common import AsJson, ask_service, print_json, user_name
from bus_middleware.protocol.operations import ACCEPT_LOSS
from bus_middleware.protocol.status import Signed

app = typer.Typer()


@app.command()
def accept_loss(as_json: AsJson = False) -> None:
    """Go on with what the store still holds, after `busmw status` has said that it lost writes."""
    reply = ask_service(ACCEPT_LOSS, Signed(by=user_name()))
    if as_json:
        print_json(reply)
    elif reply["accepted"]:
        print(f"Calls are decided again, by the {' and the '.join(reply['accepted'])} that the store still holds.")
    else:
        print("The store has lost nothing.")
