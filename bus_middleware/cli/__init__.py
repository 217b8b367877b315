"""`busmw`. A command's module is imported only when it runs, so that each starts quickly."""

import os
import sys
import threading
from importlib import import_module

COMMANDS = {
    "setup": "Guard the agents on this machine: a policy, a detached bus, their settings, and a check.",
    "init": "Write a starter policy, busmw.yaml.",
    "up": "Run everything on this machine: NATS, the service and the policy's worker.",
    "down": "Stop the bus that `up --detach` or `setup` started.",
    "trust": "Add a project's own busmw.yaml to the bus, for calls in that workspace.",
    "install": "Wire OpenClaw or a coding agent to the bus.",
    "doctor": "Check the chain from each installed host to a worker and back.",
    "check": "Decide events from a file or standard input.",
    "test": "Check a policy against cases with expected outcomes.",
    "status": "Show whether the bus is enforcing, and what is wrong if not.",
    "log": "List decisions, or explain one.",
    "approvals": "List and resolve calls that wait for a person.",
    "plugins": "List, disable, enable and remove plugins.",
    "accept-loss": "Go on after the store has lost its last writes, as in a power cut.",
    "backup": "Copy all that the bus stores to one file, while it runs.",
    "restore": "Fill an empty home or NATS from a backup.",
    "top": "Watch rates, latencies and refusals by handler.",
    "replay": "List the logged verdicts that a new policy would change.",
    "mcp": "Guard an MCP server, local or remote.",
    "token": "Print a token for the HTTP API.",
    "serve": "Run the service on any NATS.",
    "worker": "Serve a policy file or a Python plugin.",
    "roles": "Generate least-privilege NATS users for a deployment.",
    "conformance": "Test a worker in any language against the protocol.",
}


def main() -> None:
    name, *arguments = sys.argv[1:] or ["--help"]
    if name in ("--help", "-h", "help"):
        rows = "\n".join(f"  {command:<13}{text}" for command, text in COMMANDS.items())
        print(f"Usage: busmw COMMAND [--help]\n\nA bus in front of AI agents' actions.\n\nCommands:\n{rows}")
    elif name == "--version":
        from importlib.metadata import version

        print(f"busmw {version('bus-middleware')}")
    else:
        code = _run(name, arguments)
        if any(thread.name.startswith("busmw-") for thread in threading.enumerate()):
            sys.stdout.flush()
            os._exit(code)  # Python would wait for ever on a thread that hangs in a handler or on a pipe
        sys.exit(code)


def _run(name: str, arguments: list[str]) -> int:
    """Every mistake exits with 1, since 2 and 3 are verdicts."""
    import logging

    import typer

    from bus_middleware.cli.common import MaskingFormatter, printable
    from bus_middleware.errors import BusError, did_you_mean
    from bus_middleware.telemetry.export import exporting_traces

    # Under PYTHONUNBUFFERED, a signal during a long write would cut the line short without an error.
    sys.stdout = open(sys.stdout.fileno(), "w", 1, sys.stdout.encoding, "backslashreplace", closefd=False)  # noqa: SIM115
    output = logging.StreamHandler()
    output.setFormatter(MaskingFormatter("busmw: %(message)s"))
    logging.basicConfig(handlers=[output])
    logging.getLogger("bus_middleware").setLevel(logging.INFO)
    try:
        if name not in COMMANDS:
            raise BusError(f"no such command: {name}{did_you_mean(name, COMMANDS)}; see `busmw --help`")
        app = import_module(f"{__name__}.{name.replace('-', '_')}").app
        app._add_completion = False
        with exporting_traces(f"busmw-{name}"):
            return typer.main.get_command(app).main(arguments, f"busmw {name}", standalone_mode=False) or 0
    except (KeyboardInterrupt, typer.Abort):
        return 130
    except Exception as error:
        is_usage = hasattr(error, "format_message")
        if not is_usage and not isinstance(error, BusError | OSError):
            raise
        message = f"{error.format_message().rstrip('.')}; see `busmw {name} --help`" if is_usage else str(error)  # type: ignore[attr-defined]
        print(f"busmw: {printable(message)}", file=sys.stderr)
        return 1
