"""An agent's own record of its session, which has each output as the model got it."""

import os

from bus_middleware.quick_json import loads

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus_middleware.hooks.model import Json
    from bus_middleware.hosts.agents.notes import Notes

MAX_BYTES = 8 * 1024 * 1024
"""How much of one turn is looked over, from its end."""


def new_records(path: object, notes: "Notes", holding: bytes) -> "list[Json]":
    """The JSON lines that were added since the last call, and hold that text."""
    if not isinstance(path, str) or not os.path.isfile(path):
        return []
    with open(path, "rb") as file:
        known = notes.read("transcript") or 0
        if file.seek(max(known, os.path.getsize(path) - MAX_BYTES)) > known:
            file.readline()
        start = file.tell()
        finished = file.read().rpartition(b"\n")[0]
    notes.write("transcript", start + len(finished))
    return [loads(line) for line in finished.split(b"\n") if holding in line]
