"""What `busmw up --detach` stores, so that any adapter can start the same bus again."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from bus_middleware.errors import BusError
from bus_middleware.runtime.home import make_home, read_json
from bus_middleware.runtime.presence import SETTINGS


class DetachedSettings(NamedTuple):
    python: str
    policy: str | None
    """An absolute path."""
    port: int
    """Another is used while this one is taken."""
    env: dict[str, str]
    """The bus's whole environment, the values of guarded secrets included."""


def read_settings(home: Path) -> DetachedSettings | None:
    try:
        settings = DetachedSettings(**read_json(home / SETTINGS))
        if all(map(isinstance, settings, (str, str | None, int, dict))):
            return settings
    except FileNotFoundError:
        return None
    except (BusError, TypeError):
        pass
    raise BusError(f"{home / SETTINGS} is damaged; run `busmw down`, then `busmw up --detach`")


@contextmanager
def changing_settings() -> Iterator[Path]:
    """One `up --detach` or `down` at a time."""
    home = make_home()
    with (home / "settings.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield home
