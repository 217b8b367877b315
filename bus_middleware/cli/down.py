import typer

from bus_middleware.errors import BusError
from bus_middleware.runtime.detached import running_pid, take_down
from bus_middleware.runtime.detached_settings import changing_settings
from bus_middleware.runtime.home import in_use
from bus_middleware.runtime.presence import is_detached

app = typer.Typer()


@app.command()
def down() -> None:
    """Stop the detached bus, and forget its settings, so that nothing starts it again."""
    with changing_settings() as home:
        if was_detached := is_detached(str(home)) or running_pid(home) is not None:
            take_down(home)
        if in_use():
            raise BusError("no bus is detached now, but a plain `busmw up` is running; stop it with Ctrl-C")
    if was_detached:
        print("stopped: wired agents refuse tool calls until `busmw up --detach`, or `busmw install HOST --remove`")
    else:
        print("no bus is detached; nothing to stop")
