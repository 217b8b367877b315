"""Restarts the private nats-server when its store hangs, as it does for good after one write to a full disk."""

import logging
import shutil
from contextlib import suppress
from pathlib import Path

import nats.errors

from bus_middleware.runtime.children import Child
from bus_middleware.storage.buckets import jetstream
from bus_middleware.transport.connection import NatsLink

log = logging.getLogger(__name__)

CHECK_S = 1
SILENCES = 3
MIN_FREE_BYTES = 16 << 20
"""With less, the new server would hang too, or fail to open the store and take decisions down with it."""


class StoreWatchdog:
    def __init__(self, link: NatsLink, server: Child, folder: Path) -> None:
        self._link, self._server, self._folder = link, server, folder
        self._silences = 0

    async def check(self) -> None:
        self._silences = self._silences + 1 if await self._is_store_silent() else 0
        has_room = shutil.disk_usage(self._folder).free >= MIN_FREE_BYTES
        if self._silences >= SILENCES and has_room and self._server.process:
            log.warning("the store does not answer, though nats-server does; restarting it")
            self._silences = 0
            with suppress(ProcessLookupError):
                self._server.process.kill()  # asked to stop, it would wait for the store

    async def _is_store_silent(self) -> bool:
        """A server that is itself away or frozen does not count."""
        with suppress(nats.errors.Error, OSError):
            try:
                await jetstream(self._link).streams_info()
            except TimeoutError:
                return self._link.down_since is None
        return False
