"""Whether a detached bus is there. `busmw-hook` asks on every call, so this imports nothing slow.

The bus keeps a named pipe open while it serves. Opening the other end fails when nobody does, however the bus ended,
so neither a pid nor a port is taken on trust. The OpenClaw plugin has a twin of `is_gone`.
"""
# ruff: noqa: PTH110

import os

SETTINGS = "detached.json"
"""From `busmw up --detach` until `busmw down`."""
PIPE = "detached.pipe"
ATTEMPT = "detached.starting"
"""Made at each launch, and removed when the bus is ready. One that outlasts the process means that the start failed."""


def is_detached(home: str) -> bool:
    return os.path.exists(f"{home}/{PIPE}") or os.path.exists(f"{home}/{SETTINGS}")


def is_gone(home: str) -> bool:
    """Whether this home has a detached bus that is not serving. Its last ports may then be another program's."""
    try:
        os.close(os.open(f"{home}/{PIPE}", os.O_WRONLY | os.O_NONBLOCK))
    except OSError:
        return is_detached(home)
    return False
