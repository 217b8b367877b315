"""The tools' definitions that a person has accepted. Those that differ wait in a second file, for review."""

import difflib
import json
import logging
from contextlib import suppress
from pathlib import Path
from shlex import quote

from bus_middleware.errors import BusError
from bus_middleware.hooks.model import Json
from bus_middleware.protocol.digest import digest
from bus_middleware.runtime.home import write_private

log = logging.getLogger(__name__)


class Pins:
    def __init__(self, path: Path) -> None:
        self._path, self._pending_path = path, path.with_name(f"{path.name}.pending")
        self._review = f"`busmw mcp --pin {quote(str(path))} --review`"
        self._first_list: Json | None = None if path.exists() else {}
        """Until the server's first list ends. A file that is lost later is not made again by this run."""
        self._version: tuple[int, int] | None = None
        self._digests: dict[str, str] = {}
        if self._first_list is None:
            self._pinned()
        elif not path.parent.is_dir():
            raise BusError(f"--pin: {path.parent} is not a folder")

    def sift(self, tools: list[Json], *, is_last_page: bool) -> list[Json]:
        """Those of a listed page that the client may see."""
        try:
            if self._first_list is not None:
                self._pin_first(tools, is_last_page)
            pinned = self._pinned()
        except (BusError, OSError) as error:
            log.warning("every tool is hidden: %s", error)
            return []
        kept, changed = [], {}
        for tool in tools:
            if pinned.get(tool["name"]) == digest(_definition(tool)):
                kept.append(tool)
            else:
                changed[tool["name"]] = _definition(tool)
        if changed:
            log.warning("hid %s: new or changed. Run %s", list(changed), self._review)
        try:
            self._note_pending(changed, [tool["name"] for tool in kept])
        except (BusError, OSError) as error:
            log.warning("cannot keep the changes for review: %s", error)
        return kept

    def refusal(self, name: str, listed: list[Json]) -> str | None:
        """`listed` is each definition that the server gives under this name."""
        if not listed:
            return "The server lists no tool of this name, and only its pinned tools may be called."
        try:
            pinned = self._pinned().get(name)
        except (BusError, OSError) as error:
            return f"The pinned tools cannot be read: {error}. Tell the user."
        if all(digest(_definition(tool)) == pinned for tool in listed):
            return None
        return f"This tool is new or has changed since it was pinned. Ask the user to run {self._review}."

    def pending(self) -> Json:
        if not self._path.exists():
            raise BusError(f"{self._path} does not exist; it is made when a client first lists the server's tools")
        return _read(self._pending_path) if self._pending_path.exists() else {}

    def diff(self, name: str, definition: Json) -> list[str]:
        old = _read(self._path).get(name)
        lines = [[] if each is None else _spelled(each).splitlines() for each in (old, definition)]
        return list(difflib.unified_diff(lines[0], lines[1], f"{name}, pinned", f"{name}, now", lineterm=""))

    def accept(self, name: str, definition: Json) -> None:
        """Takes the definition that was shown, since the server may have given yet another meanwhile."""
        write_private(self._path, _spelled(_read(self._path) | {name: definition}))
        self._note_pending({}, [name])

    def _pin_first(self, tools: list[Json], is_last_page: bool) -> None:
        first = {tool["name"]: _definition(tool) for tool in tools} | (self._first_list or {})
        if self._first_list or not self._path.exists():  # or else another run has made it meanwhile
            write_private(self._path, _spelled(first))
            log.info("pinned %d tools in %s", len(first), self._path)
            self._first_list = None if is_last_page else first
        else:
            self._first_list = None

    def _pinned(self) -> dict[str, str]:
        status = self._path.stat()
        if (version := (status.st_ino, status.st_mtime_ns)) != self._version:
            self._digests = {name: digest(definition) for name, definition in _read(self._path).items()}
            self._version = version
        return self._digests

    def _note_pending(self, changed: Json, settled: list[str]) -> None:
        before = self.pending()
        after = {name: definition for name, definition in before.items() if name not in settled} | changed
        if not after:
            self._pending_path.unlink(missing_ok=True)
        elif after != before:
            write_private(self._pending_path, _spelled(after))


def _definition(tool: Json) -> Json:
    """`_meta` is for programs, and may differ in each list."""
    return {key: value for key, value in tool.items() if key != "_meta"}


def _spelled(value: Json) -> str:
    """In ASCII, so that an invisible character shows."""
    return json.dumps(value, indent=2, sort_keys=True) + "\n"


def _read(path: Path) -> Json:
    with suppress(ValueError, RecursionError):
        definitions = json.loads(path.read_bytes())
        if isinstance(definitions, dict) and all(isinstance(each, dict) for each in definitions.values()):
            return definitions
    raise BusError(f"{path} does not hold tools' definitions; restore it, or delete it and restart to pin anew")
