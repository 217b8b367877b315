"""A copy of the chain's head outside the log. NATS cuts a damaged last block short, and then uses its numbers again."""

from contextlib import suppress

from bus_middleware.errors import BusError
from bus_middleware.protocol.log import StoredHead
from bus_middleware.service.log.chain import BatchLink, Head, join_links, parse_links
from bus_middleware.storage.store import Store
from bus_middleware.storage.table import Table

_SAME_STREAM_MS = 1000
"""A server that restarts may give a stream's time of creation a little differently."""


class SavedHead(Head):
    def __init__(self, store: Store) -> None:
        super().__init__()
        self._table = Table(store, StoredHead)
        self._created_ms = 0
        self._saved = ""

    async def open(self, created_ms: int) -> None:
        """Starts over if the log is another than before, as in a new or a restored store."""
        if abs(created_ms - self._created_ms) > _SAME_STREAM_MS:
            links: list[BatchLink] = []
            with suppress(BusError, ValueError):  # records must be stored even if this copy cannot be read
                saved = await self._table.get("head")
                if saved and abs(created_ms - saved["createdMs"]) <= _SAME_STREAM_MS:
                    links = parse_links(saved["links"])
            self._created_ms, self.links, self._saved = created_ms, set(links), join_links(links)

    async def save(self) -> None:
        head = StoredHead(createdMs=self._created_ms, links=join_links(sorted(self.links)))
        if head["links"] != self._saved:
            await self._table.update("head", lambda _: head)
            self._saved = head["links"]
