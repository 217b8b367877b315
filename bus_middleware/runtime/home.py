"""BUSMW_HOME: where `busmw up` keeps its data, and where everything else on the machine finds it."""

import fcntl
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO, Any

from bus_middleware.errors import BusError
from bus_middleware.runtime.home_path import find_home
from bus_middleware.runtime.presence import is_detached

_LOCK = "up.lock"


def home_folder() -> Path:
    return Path(find_home())


def make_home() -> Path:
    home = home_folder()
    home.mkdir(parents=True, exist_ok=True)
    home.chmod(0o700)
    return home


def read_home(name: str) -> dict[str, Any]:
    """One of the home's JSON files; empty if it is not there."""
    try:
        return read_json(home_folder() / name)
    except FileNotFoundError:
        return {}


def write_home(name: str, content: dict[str, Any]) -> Path:
    return write_json(make_home() / name, content)


def read_json(path: Path) -> dict[str, Any]:
    """An error names the file and never quotes it, since it may hold a password."""
    try:
        content = json.loads(path.read_bytes() or b"{}")  # a power cut or a full disk leaves a file empty
    except ValueError:
        content = None
    if not isinstance(content, dict):
        raise BusError(f"{path} does not hold a JSON object; mend it, or delete it to have it made again")
    return content


def write_json(path: Path, content: dict[str, Any]) -> Path:
    return write_private(path, json.dumps(content, indent=2, ensure_ascii=False) + "\n")


def write_private(path: Path, content: str | bytes) -> Path:
    """Readers see the old file or the new one, and only its owner can read it."""
    with NamedTemporaryFile(dir=path.parent, delete=False) as draft:
        draft.write(content.encode() if isinstance(content, str) else content)
    return Path(draft.name).replace(path)


@contextmanager
def sole_use() -> Iterator[Path]:
    """Holds the home for one `busmw up`. The system lets go of it however the process ends."""
    home = make_home()
    with (home / _LOCK).open("w") as lock:
        end = time.monotonic() + 0.3  # `in_use` holds it too, for a moment
        while not _take(lock, fcntl.LOCK_EX):
            if time.monotonic() > end:
                how = " with `busmw down`" if is_detached(str(home)) else ""
                raise BusError(f"another `busmw up` is running on {home}; stop it{how}, or set BUSMW_HOME")
            time.sleep(0.01)
        yield home


def in_use(home: Path | None = None) -> bool:
    """Whether a `busmw up`, plain or detached, is running on this home."""
    try:
        with ((home or home_folder()) / _LOCK).open() as lock:
            return not _take(lock, fcntl.LOCK_SH)
    except FileNotFoundError:
        return False


def _take(lock: IO[str], mode: int) -> bool:
    try:
        fcntl.flock(lock, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
