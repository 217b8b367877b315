"""A copy of the chain's head outside the log. NATS cuts a damaged last block short, and then uses its numbers again."""

from contextlib import suppress

from bus_middleware.errors import BusError
from bus_middleware.protocol.log import StoredHead
from bus_middleware.service.log.chain import Head, join_links, parse_links
from bus_middleware.storage.store import Store
from bus_middleware.storage.table import Table


class SavedHead(Head):
    def __init__(self, store: Store) -> None:
        super().__init__()
        self._table = Table(store, StoredHead)
        self._saved: str | None = None

    async def open(self) -> None:
        if self._saved is None:
            with suppress(BusError, ValueError):  # records must be stored even if this copy cannot be read
                if saved := await self._table.get("head"):
                    self.links.update(parse_links(saved["links"]))
            self._saved = join_links(sorted(self.links))

    async def save(self) -> None:
        head = StoredHead(links=join_links(sorted(self.links)))
        if head["links"] != self._saved:
            await self._table.update("head", lambda _: head)
            self._saved = head["links"]
