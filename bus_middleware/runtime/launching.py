"""Launches the detached bus from its stored settings, with nothing of the process that asks."""

import subprocess
import time
from pathlib import Path
from typing import IO

from bus_middleware.errors import BusError
from bus_middleware.masking import process_masker
from bus_middleware.runtime.detached_settings import DetachedSettings, read_settings
from bus_middleware.runtime.home import in_use
from bus_middleware.runtime.output_file import OUTPUT, last_line, trim
from bus_middleware.runtime.presence import ATTEMPT, is_gone

RETRY_S = 5
"""After a start has failed, its cause is given for this long without another try, unless the policy is edited."""

# The shell ends at once, so the bus is nobody's child. Its input, which `&` would close, is the lock.
_ORPHAN = 'exec 3<&0; "$@" <&3 3<&- &'
_STARTING = "starting at "
_AGAIN = "run `busmw up --detach`"
_OTHER = "run `busmw up --detach POLICY`"


def launch(home: str, lock: IO[bytes]) -> str | None:
    """For the holder of `lock`. Does not wait for the bus. If it cannot start, returns why and what to do."""
    folder = Path(home).absolute()
    if not is_gone(home) or in_use(folder):  # a plain `busmw up` is starting or stopping
        return None
    try:
        settings = read_settings(folder)
    except BusError as error:
        return str(error)
    if settings is None:
        return f"the bus was stopped with `busmw down`; to start it, {_AGAIN}"
    policy = Path(settings.policy) if settings.policy else None
    if not Path(settings.python).exists():
        return f"the detached bus cannot start, since its Python, {settings.python}, is gone; {_AGAIN} again"
    if policy and not policy.exists():
        return f"the detached bus cannot start, since its policy, {policy}, is gone; put it back, or {_OTHER}"
    if _failed_just_now(folder, policy):
        cause = process_masker().text(last_line(folder / OUTPUT).removeprefix("busmw: "))
        cause = "it ended without a word" if cause.startswith(_STARTING) else cause
        return f"the detached bus cannot start ({cause}); mend that, or see {folder / OUTPUT} and {_AGAIN}"
    _spawn(folder, settings, policy.parent if policy else folder, lock)
    return None


def _failed_just_now(home: Path, policy: Path | None) -> bool:
    try:
        began, ended = ((home / name).stat().st_mtime for name in (ATTEMPT, OUTPUT))
    except FileNotFoundError:
        return False
    now = time.time()
    return abs(now - ended) < RETRY_S and not (policy and began < policy.stat().st_ctime < now)


def _spawn(home: Path, settings: DetachedSettings, folder: Path, lock: IO[bytes]) -> None:
    (home / OUTPUT).touch(0o600)
    trim(home / OUTPUT)
    with (home / OUTPUT).open("a") as output:
        print(f"{_STARTING}{time.strftime('%Y-%m-%dT%H:%M:%SZ', time.gmtime())}", file=output, flush=True)
        (home / ATTEMPT).touch()
        subprocess.run(
            ["/bin/sh", "-c", _ORPHAN, "sh", settings.python, "-P", "-m", "bus_middleware", "up", "--as-detached"],
            env=settings.env | {"BUSMW_HOME": str(home)},
            cwd=folder,
            stdin=lock,
            stdout=subprocess.DEVNULL,  # it has the console's link, with the operator's token
            stderr=output,
            start_new_session=True,
            umask=0o077,
            check=False,
        )
