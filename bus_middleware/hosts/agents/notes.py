"""What one run of the hook leaves for later runs in the same session: small JSON files in BUSMW_HOME."""

import os
from time import time

from bus_middleware.quick_json import dumps, loads

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_KEPT_S = 7 * 86_400


class Notes:
    """A note that cannot be written is lost, and one that cannot be read is None."""

    def __init__(self, home: str, session: object) -> None:
        self._folder = f"{home}/sessions"
        self._stem = f"{self._folder}/{str(session).encode(errors='replace')[-100:].hex()}"

    def read(self, name: str) -> "Any":
        try:
            with open(f"{self._stem}.{name}", "rb") as file:
                return loads(file.read())
        except (OSError, ValueError):
            return None

    def write(self, name: str, value: object) -> None:
        try:
            if not os.path.isdir(self._folder):
                os.mkdir(self._folder, 0o700)
            with open(f"{self._stem}.{os.getpid()}", "w") as draft:
                draft.write(dumps(value))
            os.replace(draft.name, f"{self._stem}.{name}")
        except OSError:
            return

    def remove_old(self) -> None:
        """Of every session."""
        try:
            for entry in os.scandir(self._folder):
                if entry.stat().st_mtime < time() - _KEPT_S:
                    os.remove(entry)
        except OSError:
            return
