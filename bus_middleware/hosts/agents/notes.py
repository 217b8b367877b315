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
        self._sessions = f"{home}/sessions"
        self._folder = f"{self._sessions}/{str(session).encode(errors='replace')[-100:].hex() or 'none'}"

    def names(self, prefix: str) -> list[str]:
        try:
            return [name for name in os.listdir(self._folder) if name.startswith(prefix)]
        except OSError:
            return []

    def read(self, name: str) -> "Any":
        try:
            with open(f"{self._folder}/{name}", "rb") as file:
                return loads(file.read())
        except (OSError, ValueError):
            return None

    def write(self, name: str, value: object) -> None:
        try:
            if os.path.isdir(os.path.dirname(self._sessions)):
                os.makedirs(self._folder, 0o700, exist_ok=True)
            with open(f"{self._folder}/.{os.urandom(6).hex()}", "w") as draft:
                draft.write(dumps(value))
            os.replace(draft.name, f"{self._folder}/{name}")
        except OSError:
            return

    def remove_old(self) -> None:
        """Those of every session that has been idle for a week."""
        try:
            for session in os.scandir(self._sessions):
                if session.stat().st_mtime < time() - _KEPT_S:
                    for note in os.scandir(session):
                        os.remove(note)
                    os.rmdir(session)
        except OSError:
            return
