"""An `ask` is recorded when the host gets it, and resolved later. Readers get the two together."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any

from bus_middleware.errors import BusError
from bus_middleware.protocol.approvals import ApprovalPage
from bus_middleware.protocol.log import LogRecord
from bus_middleware.service.log.chain import is_changed
from bus_middleware.service.log.index import Index
from bus_middleware.service.log.records import stored_records
from bus_middleware.storage.streams import Stream

FindApproval = Callable[[str], Awaitable[ApprovalPage]]


class Resolutions:
    def __init__(self, stream: Stream, index: Index, find_approval: FindApproval) -> None:
        self._stream, self._index, self._find_approval = stream, index, find_approval

    async def add_to(self, records: list[LogRecord]) -> None:
        if asks := [record for record in records if record["outcome"] == "ask" and "approval" in record]:
            await self._index.update()
            for record, found in zip(asks, await asyncio.gather(*(self._find(r["id"]) for r in asks)), strict=True):
                if found.get("resolution"):
                    record["approval"] |= {
                        key: found[key]
                        for key in ("resolution", "allowed", "by", "grant")
                        if found.get(key) is not None
                    }

    async def _find(self, event_id: str) -> Mapping[str, Any]:
        """The approval itself is asked about one whose resolution has not reached the log."""
        sequence = self._index.resolutions.get(event_id)
        if sequence and (message := await self._stream.get(sequence)) and not is_changed(message):
            for _, record in stored_records(message.data):
                return record["event"]
        with suppress(BusError, LookupError):
            return (await self._find_approval(event_id))["approvals"][0]
        return {}
