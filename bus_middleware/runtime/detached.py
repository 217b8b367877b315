"""A detached bus: what its process holds while it runs, and how it is stopped."""

import fcntl
import os
import signal
import struct
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from bus_middleware.errors import BusError
from bus_middleware.masking import process_masker
from bus_middleware.runtime.detached_settings import DetachedSettings, read_settings
from bus_middleware.runtime.home import home_folder, in_use, read_home, write_home
from bus_middleware.runtime.output_file import OUTPUT, keep_trimming
from bus_middleware.runtime.presence import ATTEMPT, PIPE, SETTINGS

STOP_S = 5
_PROCESS_LOCK = "detached.lock"


@contextmanager
def being_detached() -> Iterator[DetachedSettings]:
    """For the bus's own process. It locks before it reads its settings, so `down` either finds it or prevents it."""
    home = home_folder()
    signal.pthread_sigmask(signal.SIG_SETMASK, [])  # the adapter's is inherited
    with (home / _PROCESS_LOCK).open("a") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)
        if not (settings := read_settings(home)):
            raise BusError("stopped with `busmw down`")
        os.environ.update(settings.env)  # the shell that launched it drops names such as `a.b`
        threading.Thread(target=keep_trimming, args=[home / OUTPUT], daemon=True).start()
        try:
            yield settings
        except BusError as error:  # adapters show it to the model, and do not know the policy's secrets
            raise BusError(process_masker().text(str(error))) from None


def running_pid(home: Path) -> int | None:
    """The system says who holds the lock, so this is never a pid that has passed to another program."""
    is_linux = sys.platform == "linux"
    layout, query = ("hhqqi4x", (fcntl.F_WRLCK, 0, 0, 0, 0)) if is_linux else ("qqihh", (0, 0, 0, fcntl.F_WRLCK, 0))
    with (home / _PROCESS_LOCK).open("a") as lock:
        fields = struct.unpack(layout, fcntl.fcntl(lock, fcntl.F_GETLK, struct.pack(layout, *query)))
    kind, pid = (fields[0], fields[4]) if is_linux else (fields[3], fields[2])
    if kind == fcntl.F_UNLCK:
        return None
    if pid <= 0:
        raise BusError("the detached bus was started in another container or sandbox; stop it from there")
    return int(pid)


def stop_process(home: Path) -> None:
    """Kills one that does not end in STOP_S. Its children end with it."""
    if (pid := running_pid(home)) is None:
        return
    for numbers in ([signal.SIGTERM, signal.SIGCONT], [signal.SIGKILL]):
        with suppress(ProcessLookupError):
            for number in numbers:
                os.kill(pid, number)
        end = time.monotonic() + STOP_S
        while time.monotonic() < end:
            time.sleep(0.02)
            if running_pid(home) != pid:
                return
    raise BusError(f"the detached bus, process {pid}, does not end even when killed")


def take_down(home: Path) -> None:
    """Stops the bus for good. Its address is forgotten before the pipe goes, since the port may pass to a stranger."""
    (home / SETTINGS).unlink(missing_ok=True)
    stop_process(home)
    if not in_use(home):
        handled = None
        with suppress(BusError):
            handled = read_home("host.json").get("hooks")
        write_home("host.json", {"hooks": handled})
    for name in (PIPE, ATTEMPT):
        (home / name).unlink(missing_ok=True)
