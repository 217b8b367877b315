"""An agent's own record of its session, which has each output as the model got it."""

import os
from time import monotonic, sleep

from bus_middleware.quick_json import loads

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus_middleware.hooks.model import Json
    from bus_middleware.hosts.agents.notes import Notes

MAX_BYTES = 8 * 1024 * 1024
"""How much of one turn is looked over, from its end."""
WRITING_S = 1
_END_BYTES = 65_536


def wait_for(path: object, text: str) -> None:
    """Until the transcript's end holds that text, or for WRITING_S: an agent may write it some time after the event."""
    end = monotonic() + WRITING_S
    while isinstance(path, str) and os.path.isfile(path) and monotonic() < end:
        with open(path, "rb") as file:
            file.seek(max(os.path.getsize(path) - _END_BYTES, 0))
            if text.encode() in file.read():
                return
        sleep(0.02)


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
