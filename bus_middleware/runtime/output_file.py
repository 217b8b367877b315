"""The file that a detached bus and its children print to."""

import os
import time
from contextlib import suppress
from pathlib import Path

OUTPUT = "detached.log"
MAX_BYTES = 1024 * 1024


def trim(path: Path) -> None:
    """Moves the end of a full file to PATH.1. It is emptied in place, since its writers keep it open to append."""
    if path.stat().st_size > MAX_BYTES:
        older = path.with_name(f"{path.name}.1")
        older.touch(0o600)
        try:
            older.write_bytes(_tail(path, MAX_BYTES))
        finally:
            os.truncate(path, 0)


def keep_trimming(path: Path) -> None:
    while True:
        time.sleep(1)
        with suppress(OSError):
            trim(path)


def last_line(path: Path) -> str:
    return _tail(path, 4096).decode(errors="replace").strip().rpartition("\n")[2]


def _tail(path: Path, size: int) -> bytes:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - size))
        return file.read(size)
