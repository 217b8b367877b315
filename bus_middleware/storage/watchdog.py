"""Notices a store that hangs, as nats-server's does for good after one write to a full disk, and restarts our own."""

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


class StoreProbe:
    def __init__(self, link: NatsLink) -> None:
        self._link = link
        self.silences = 0
        """Questions that the store has left unanswered since it last answered one, while its server answered."""

    @property
    def hangs(self) -> bool:
        return self.silences >= SILENCES

    async def check(self) -> None:
        """A hung store stops the connection that asks it, which then drops and comes back. That is no answer."""
        with suppress(nats.errors.Error, OSError):
            try:
                await jetstream(self._link).streams_info()
                self.silences = 0
            except TimeoutError:
                await self._link.client.flush(2)  # raises if the server itself is away or frozen
                self.silences += self._link.down_since is None


class StoreWatchdog:
    def __init__(self, probe: StoreProbe, server: Child, folder: Path) -> None:
        self._probe, self._server, self._folder = probe, server, folder

    async def check(self) -> None:
        if self._probe.hangs and self._server.process and shutil.disk_usage(self._folder).free >= MIN_FREE_BYTES:
            log.warning("the store does not answer, though nats-server does; restarting it")
            self._probe.silences = 0
            with suppress(ProcessLookupError):
                self._server.process.kill()  # asked to stop, it would wait for the store
