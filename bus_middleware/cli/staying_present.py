"""The bus's end of the pipe in runtime/presence.py."""

import asyncio
import os
from contextlib import suppress
from time import monotonic
from typing import TYPE_CHECKING

from bus_middleware.runtime.children import Child
from bus_middleware.runtime.home import home_folder
from bus_middleware.runtime.presence import ATTEMPT, PIPE, is_detached

if TYPE_CHECKING:
    from bus_middleware.transport.link import Link

REPLACING_S = 3


async def stay_present(link: "Link", worker: Child | None) -> None:
    """Until cancelled, tells adapters that the bus serves. A plain `up` does so too, in place of a detached bus.

    It stops for a moment while NATS or the policy's worker is replaced, so that calls wait and are not refused.
    """
    home, lost = home_folder(), asyncio.Event()
    link.on_down.append(lost.set)
    if worker:
        worker.on_lost = lost.set
    while is_detached(str(home)):
        with suppress(FileExistsError):
            os.mkfifo(home / PIPE, 0o600)
        with os.fdopen(os.open(home / PIPE, os.O_RDONLY | os.O_NONBLOCK), "rb"):
            (home / ATTEMPT).unlink(missing_ok=True)
            await lost.wait()
        end = monotonic() + REPLACING_S
        while (link.down_since is not None or (worker and not worker.is_serving)) and monotonic() < end:
            await asyncio.sleep(0.02)
        lost.clear()
    await asyncio.Future()
