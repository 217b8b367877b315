"""Notices a bucket that has lost writes which it acknowledged, as NATS does when its machine loses power.

A write counts as done once its revision is on this service's own disk. A bucket that is behind that mark is repaired.
So is one that `busmw restore` has taken back in time, which says so in a key, since a new home has no marks.
"""

import asyncio
import logging
import os
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from nats.js.kv import KeyValue

from bus_middleware.errors import UnavailableError
from bus_middleware.protocol.digest import digest
from bus_middleware.runtime.home import home_folder
from bus_middleware.storage.buckets import Bucket
from bus_middleware.storage.shared_work import SharedWork
from bus_middleware.storage.store import Store
from bus_middleware.transport.connection import NatsLink

log = logging.getLogger(__name__)

Repair = Callable[[Store], Awaitable[object]]

CATCH_UP_S = 3
"""A cluster's new leader may take a moment to apply what it already holds."""
_RESTORED = "restored-from-backup"


async def note_restored(bucket: Store) -> None:
    await bucket.update(_RESTORED, lambda _: True)


def _folder(link: NatsLink) -> Path:
    """One for each store. That of `busmw up` may change its port."""
    store = sorted(link.address.servers) if os.environ.get("BUSMW_URL") else "private"
    return home_folder() / "marks" / digest([store, link.subjects.namespace])[:16]


class _Mark:
    """The newest acknowledged revision of one bucket. Writers that come together share one write to disk."""

    def __init__(self, path: Path) -> None:
        self._saving = SharedWork(self._write)
        self._file: int | None = None
        try:
            for folder in reversed(path.parents[:3]):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._file = os.open(path, os.O_RDWR | os.O_CREAT | os.O_DSYNC, 0o600)
        except OSError as error:
            log.warning("writes that NATS loses will go unnoticed after this service restarts: %s", error)
        self.revision = self._saved = int.from_bytes(os.pread(self._file, 8, 0)) if self._file else 0

    async def save(self, revision: int) -> None:
        self.revision = revision
        await self._saving.add(None)

    async def _write(self, _: str, writers: list[None]) -> list[None]:
        if self._file and (newest := self.revision) != self._saved:
            try:
                await asyncio.to_thread(os.pwrite, self._file, newest.to_bytes(8), 0)
            except OSError as error:
                raise UnavailableError(f"the service cannot write to BUSMW_HOME ({error.strerror})") from None
            self._saved = newest
        return writers


class MarkedBucket(Bucket):
    """Each time that it is opened, `repair` is given the plain bucket if writes are gone, before anything is read."""

    def __init__(self, link: NatsLink, name: str, repair: Repair, *, max_age_s: float | None = None) -> None:
        super().__init__(link, name, max_age_s=max_age_s)
        self._plain = Bucket(link, name, max_age_s=max_age_s)
        self._mark = _Mark(_folder(link) / name)
        self._repair = repair
        self._checking = asyncio.Lock()
        self._is_replicated = False
        self._has_gone_back = False
        link.on_down.append(self._close)

    async def check(self) -> None:
        """Measures it, and raises the mark to other services' writes, so that the first one back notices their loss."""
        state = (await self._info()).state
        self.held_bytes = state.bytes
        await self._mark.save(max(state.last_seq, self._mark.revision))

    async def swap(self, key: str, value: Any, revision: int) -> int | None:
        mark = self._mark.revision
        if written := await super().swap(key, value, revision):
            if written <= min(mark, self._mark.revision):  # a repair meanwhile lowers the mark
                self._has_gone_back = True
                self._close()
                raise UnavailableError("JetStream has lost writes that it had acknowledged")
            await self._mark.save(max(written, self._mark.revision))
        return written

    async def _open(self) -> KeyValue:
        if self._opened is None:
            async with self._checking:
                if self._opened is None:
                    self._plain._close()
                    bucket = await self._plain._open()
                    if is_behind := await self._is_behind(bucket) or self._has_gone_back:
                        log.warning("the bucket %s has lost writes that NATS had acknowledged", self._name)
                    is_restored, revision = await self._plain.get(_RESTORED)
                    if is_behind or is_restored:
                        await self._repair(self._plain)
                        if is_restored:
                            await self._plain.remove(_RESTORED, revision)
                        await self._mark.save((await bucket.status()).stream_info.state.last_seq)
                        self._has_gone_back = False
                    self._opened = bucket
        return self._opened

    async def _is_behind(self, bucket: KeyValue) -> bool:
        mark, end = self._mark.revision, asyncio.get_running_loop().time() + CATCH_UP_S
        while True:
            info = (await bucket.status()).stream_info
            self._is_replicated = info.config.num_replicas != 1
            if info.state.last_seq >= mark:
                return False
            if not self._is_replicated or asyncio.get_running_loop().time() > end:
                return True
            await asyncio.sleep(0.1)
