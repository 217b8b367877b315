"""The file in which `busmw log --cursor` keeps its place."""

import fcntl
import os
import re
import stat
import sys
from contextlib import suppress
from pathlib import Path

from typing_extensions import TypedDict

from bus_middleware.errors import BusError
from bus_middleware.protocol.log import LogRecord, Natural
from bus_middleware.protocol.wire import validate
from bus_middleware.runtime.home import read_json, write_json

_PRINTED_ID = re.compile(rb'^(?:\{"format": 1, "id": "|\d{4}-\S+ \S+  )([^" ]+)', re.MULTILINE)


class _Output(TypedDict):
    """The file that the records went to, and its size after the last of them."""

    inode: int
    size: int


class Cursor(TypedDict):
    after: Natural
    mark: str | None
    output: _Output | None


class CursorFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            self._lock = path.with_name(f"{path.name}.lock").open("w")
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            saved = validate(Cursor, read_json(path)) if path.exists() else Cursor(after=0, mark=None, output=None)
        except BlockingIOError:
            raise BusError(f"another export is using {path}") from None
        except OSError as error:
            raise BusError(f"cannot keep a cursor in {path}: {error.strerror}") from None
        except (BusError, ValueError):
            raise BusError(f"{path} is not a cursor; name a new file to export from the start of the log") from None
        self.after, self.mark, self._output = saved["after"], saved["mark"], saved["output"]
        self._printed = _printed_since(self._output)

    def not_yet_printed(self, records: list[LogRecord]) -> list[LogRecord]:
        """Leaves out those of a run that was killed before it could save its place."""
        new = [record for record in records if record["id"] not in self._printed]
        self._printed = set() if new else self._printed - {record["id"] for record in records}
        return new

    def save(self, after: int, mark: str | None) -> None:
        """The output reaches the disk first, so that a power cut leaves no gap."""
        sys.stdout.flush()
        if output := _output_file():
            os.fsync(sys.stdout.fileno())
        if not self._printed:
            self._output = output
        self.after, self.mark = after, mark
        write_json(self._path, dict(Cursor(after=after, mark=mark, output=self._output)))


def _output_file() -> _Output | None:
    status = os.fstat(sys.stdout.fileno())
    return _Output(inode=status.st_ino, size=status.st_size) if stat.S_ISREG(status.st_mode) else None


def _printed_since(saved: _Output | None) -> set[str]:
    """The ids in what the output file has gained since the cursor was saved. Half a record at its end is taken off."""
    now = _output_file()
    if saved and now and now["inode"] == saved["inode"] and now["size"] > saved["size"]:
        with suppress(OSError), Path(f"/proc/self/fd/{sys.stdout.fileno()}").open("rb") as file:
            file.seek(saved["size"])
            lines, _, half = file.read().rpartition(b"\n")
            if half:
                os.ftruncate(sys.stdout.fileno(), now["size"] - len(half))
            return {found.decode() for found in _PRINTED_ID.findall(lines)}
    return set()
