"""Starts a detached bus that is gone, once however many ask. Run as a program, it does so for the OpenClaw plugin.

Whoever takes the lock launches the bus, which inherits the lock and keeps it until it ends. So a start goes on when
its adapter is killed. The others only wait, and import nothing slow, since they share the processor with the bus.
"""
# ruff: noqa: PTH123

import fcntl
import sys
from time import monotonic, sleep

from bus_middleware.runtime.presence import is_gone

START_S = 10


def start_if_gone(home: str, patience_s: float = START_S) -> str | None:
    """Returns when the bus serves, or at once if it is not a detached one. If it cannot, returns why and what to do."""
    end = monotonic() + patience_s
    while is_gone(home):
        if monotonic() > end:
            return f"the detached bus was not ready in {patience_s:g} s; restart it with `busmw up --detach`"
        try:
            with open(f"{home}/start.lock", "ab") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                from bus_middleware.runtime.launching import launch

                if fault := launch(home, lock):
                    return fault
        except BlockingIOError:
            pass
        except OSError as error:
            return f"the detached bus cannot start ({error}); mend that, then run `busmw up --detach`"
        sleep(0.02)
    return None


if __name__ == "__main__":
    sys.exit(start_if_gone(sys.argv[1]))
