"""The log: masks and stores what coordinators record, and answers questions about it."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING

from bus_middleware.errors import BusError, UnavailableError
from bus_middleware.hooks.catalog import find_hook
from bus_middleware.hooks.model import Json
from bus_middleware.masking import process_masker
from bus_middleware.protocol import wire
from bus_middleware.protocol.log import Query, Records
from bus_middleware.runtime.retrying import repeat
from bus_middleware.service.log import index, query, records
from bus_middleware.service.log.conversation import without_conversation
from bus_middleware.service.log.store import LogStore
from bus_middleware.storage.streams import DEDUP_S, MESSAGE_ID, Stream
from bus_middleware.storage.table import clock_ms, readable, stamped

if TYPE_CHECKING:
    from bus_middleware.service.app import Service

logger = logging.getLogger(__name__)

LOSS_SHOWN_MS = 3_600_000
"""For this long after a record is dropped, `status` calls that a problem."""
_TEND_S = 3


class Log:
    def __init__(self, service: "Service") -> None:
        self.store = LogStore(service)
        self._service = service
        self._index = index.Index(self.store.events)
        self._counted: dict[str, int] = {}

    async def keep(self, body: Json) -> Json:
        """Stores one batch as one message, so that it is either all there or not at all."""
        batch = wire.validate(Records, body)
        hook, store, subjects = find_hook(batch["hook"]), self.store, self._service.link.subjects
        batch_id = f"{batch['recorder']}-{batch['number']}"
        whole = records.read_entries(hook, batch, process_masker())
        await store.prepare()
        with store.rechecking_after_outage():
            await self._count_dropped(batch["recorder"], batch["dropped"])
            await self._count_dropped(batch_id, len(batch["entries"]) - len(whole))
            if not whole or (batch["ageMs"] > DEDUP_S * 500 and await self._has(batch_id, whole[0]["id"])):
                return {}
            if hook.name in store.conversation_hooks:
                await self._publish(store.conversation, subjects.conversation(hook.name), batch_id, whole)
            public = without_conversation(hook, whole)
            stored = await self._publish(store.events, subjects.event(hook.name), batch_id, public)
        for listener in self._service.listeners if stored else ():
            try:
                listener(hook.name, stored)
            except Exception:
                logger.exception("a listener to the log failed")
        return {}

    async def answer(self, body: Json) -> Json:
        """`records`, oldest first. `cursor` goes in the next `after`, and `older` in the next `before`."""
        asked = wire.validate(Query, body)
        page = query.Page(asked, self._service.link.max_payload)
        await self.store.prepare()
        with self.store.rechecking_after_outage():
            if (after := asked.get("after")) is not None:
                reply = await query.read_forward(self.store.events, page, after)
            else:
                bounds = asked.get("before"), asked.get("newerThan") or 0
                reply = await query.read_back(self.store.events, self._index, page, *bounds)
        asks = [record for record in reply["records"] if record["outcome"] == "ask" and "approval" in record]
        await asyncio.gather(*map(self._add_resolution, asks))
        return reply

    async def report(self) -> Json:
        await self.store.prepare()
        with self.store.rechecking_after_outage():
            state, (losses, _) = await asyncio.gather(self.store.events.state(), self.store.losses.get("records"))
        dropped, problems = readable(losses).get("total", 0), []
        if losses and clock_ms() - losses["at"] < LOSS_SHOWN_MS:
            problems.append(f"{dropped:,} records were dropped before they reached the log; was the service away?")
        held = {"bytes": state.bytes, "maxBytes": state.limits.max_bytes, "maxAgeMs": int(state.limits.max_age_s * 1e3)}
        return {"droppedRecords": dropped, "log": held, "problems": problems}

    async def tend(self) -> None:
        """Applies a changed retention, notices a lost store, and keeps the index near the end of the log."""
        with self.store.rechecking_after_outage():
            await self.store.prepare()
            await self._index.update()

    async def _add_resolution(self, record: Json) -> None:
        """An `ask` is recorded when the host gets it, and resolved later."""
        with suppress(BusError, LookupError):
            approval = (await self._service.verbs["approvals"]({"id": record["id"]}))["approvals"][0]
            ending = {key: approval[key] for key in ("resolution", "allowed", "by") if approval.get(key) is not None}
            if "resolution" in ending:
                record["approval"] |= process_masker().value(ending)

    async def _publish(self, stream: Stream, subject: str, batch_id: str, batch: list[Json]) -> list[Json]:
        """Returns the records as stored, or none if they already were."""
        room = min(self._service.link.max_payload, self.store.max_bytes[stream] // 2)
        batch, data = records.seal(batch, process_masker(), room - 256 - index.HEADER_BYTES * len(batch))
        return batch if await stream.publish(subject, data, {MESSAGE_ID: batch_id, **index.headers(batch)}) else []

    async def _has(self, batch_id: str, first_id: str) -> bool:
        """For a batch so old that the server may have forgotten its id."""
        state = await self._index.update()
        for sequence in self._index.search([index.key("id", first_id)], state.last):
            message = await self.store.events.get(sequence)
            if message and message.headers.get(MESSAGE_ID) == batch_id:
                return True
        return False

    async def _count_dropped(self, source: str, dropped: int) -> None:
        """`dropped` is all that this source has lost, so hearing it twice, or at two services, counts it once."""

        def add(losses: Json | None) -> Json | None:
            known = readable(losses)
            total, by_source = known.get("total", 0), known.get("bySource", {})
            if (new := dropped - by_source.get(source, 0)) <= 0:
                return losses
            recent = dict([*by_source.items(), (source, dropped)][-1000:])
            return stamped({"total": total + new, "at": clock_ms(), "bySource": recent})

        if dropped > self._counted.get(source, 0):
            self._counted = (await self.store.losses.update("records", add))[0]["bySource"]


@asynccontextmanager
async def run(service: "Service") -> AsyncIterator[None]:
    log = Log(service)
    service.log_store = log.store
    with suppress(UnavailableError):  # hosts can be served meanwhile; their records wait
        await log.store.prepare()
    await service.offer("records", log.keep)
    await service.offer("log", log.answer)
    service.reporters.append(log.report)
    tending = service.link.spawn(repeat(log.tend, _TEND_S))
    try:
        yield
    finally:
        tending.cancel()
