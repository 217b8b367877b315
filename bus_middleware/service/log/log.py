"""Stores what coordinators record, and answers questions about it."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from time import monotonic
from weakref import WeakValueDictionary

from bus_middleware.errors import UnavailableError
from bus_middleware.hooks.catalog import find_hook
from bus_middleware.hooks.model import Json
from bus_middleware.masking import Masker, process_masker
from bus_middleware.protocol.audit import AUDIT_HOOK, AuditEntry, Complaint
from bus_middleware.protocol.digest import digest
from bus_middleware.protocol.log import DroppedRecords, HashPage, HashQuery, LogPage, LogRecord, Query, Records
from bus_middleware.protocol.operations import HASH_LOG, READ_LOG, STORE_RECORDS
from bus_middleware.protocol.status import LogSize, PartReport, Problem
from bus_middleware.protocol.wire import Empty, validate
from bus_middleware.runtime.clock import clock_ms
from bus_middleware.runtime.heavy import MAX_INLINE_BYTES, off_loop_if_large
from bus_middleware.service.log import chain, content, index, records, verify
from bus_middleware.service.log.conversation import without_conversation
from bus_middleware.service.log.query import Search
from bus_middleware.service.log.resolutions import FindApproval, Resolutions
from bus_middleware.service.log.store import LOSS_SHOWN_MS, LogStore
from bus_middleware.storage.streams import DEDUP_S, MAX_MESSAGE_BYTES, MESSAGE_ID, Stream, tightest
from bus_middleware.storage.table import Table
from bus_middleware.transport.answering import answers
from bus_middleware.transport.link import Link

logger = logging.getLogger(__name__)

REFRESH_S = 3
FAULT_SHOWN_S = 10
"""Longer than a recorder takes to send a batch again."""


def _masker_if(suspect: bool) -> Masker | None:
    return process_masker() if suspect else None


class Log:
    def __init__(self, link: Link, store: LogStore, find_approval: FindApproval) -> None:
        self.listeners: list[Callable[[str, list[LogRecord]], None]] = []
        """Each is given the hook and the masked records of every batch of events that this service stores."""
        self._link, self._store = link, store
        self._index = index.Index(store.events, store.head)
        self._resolutions = Resolutions(store.events, self._index, find_approval)
        self._dropped = Table(store.losses, DroppedRecords)
        self._counted: dict[str, int] = {}
        self._large_kept: deque[tuple[str, int]] = deque(maxlen=256)
        self._appending_bytes = 0
        self._write_fault, self._write_fault_ends = "", 0.0
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    @property
    def write_fault(self) -> str | None:
        """Why the last batch could not be stored, if that was a moment ago."""
        return self._write_fault if monotonic() < self._write_fault_ends else None

    @answers(STORE_RECORDS)
    async def keep(self, batch: Records) -> Empty:
        """A large batch is masked off the loop, and those that its recorder sent after it wait their turn."""
        size, name = sum(map(len, batch["entries"])) * process_masker().cost, (batch["recorder"], batch["number"])
        async with self._turns.setdefault(batch["recorder"], asyncio.Lock()):
            if size > MAX_INLINE_BYTES:
                if name not in self._large_kept:  # it is sent again if masking it outlasts its recorder's patience
                    await self._keep(batch, size)
                    self._large_kept.append(name)
                return {}
        return await self._keep(batch, size)

    async def _keep(self, batch: Records, size: int) -> Empty:
        """Stores one batch as one message, so that it is either all there or not at all."""
        hook, store, subjects = find_hook(batch["hook"]), self._store, self._link.subjects
        batch_id = f"{batch['recorder']}-{batch['number']}"
        suspect = await off_loop_if_large(size, lambda: process_masker().suspect(b"".join(batch["entries"])))
        whole = await off_loop_if_large(size, partial(records.read_entries, hook, batch, _masker_if(suspect)))
        suspect |= bool(hook.conversation)  # taking a quotation out can leave a secret standing alone
        await store.prepare()
        with store.rechecking_after_outage():
            await self._count_dropped(batch["recorder"], batch["dropped"])
            await self._count_dropped(batch_id, len(batch["entries"]) - len(whole))
            if not whole or (batch["ageMs"] > DEDUP_S * 500 and await self._has(batch_id, whole[0]["id"])):
                return {}
            if hook.name in store.conversation_hooks:
                _, data, headers = await self._seal(store.conversation, batch_id, whole, size, suspect)
                await store.conversation.publish(subjects.conversation(hook.name), data, headers)
            public = without_conversation(hook, whole)
            public, data, headers = await self._seal(store.events, batch_id, public, size, suspect)
            is_new = await self._append(hook.name, public, data, headers)
        for listener in self.listeners if is_new else ():
            try:
                listener(hook.name, public)
            except Exception:
                logger.exception("a listener to the log failed")
        return {}

    async def audit(self, entry: AuditEntry) -> None:
        """Returns once the entry is in the log. Listeners do not hear of it, since it is not an event."""
        record = records.audit_record(entry)
        await self._store.prepare()
        with self._store.rechecking_after_outage():
            if "id" not in entry or not await self._has(record["id"], record["id"]):
                await self._append(AUDIT_HOOK, *await self._seal(self._store.events, record["id"], [record], 0))

    async def answer_complaint(self, subject: str, body: Json) -> Json:
        """A worker's request. The subject says whose it is."""
        plugin, said = subject.split(".")[-2], validate(Complaint, body)
        entry = AuditEntry(
            id=f"{said['eventId']}-{digest([plugin, said['handler']])[:8]}",
            action="script-complained",
            subject=said["eventId"],
            by=f"{plugin}/{said['handler']}",
            details={"toolName": said["toolName"], "text": said["text"]},
            ctx=said["ctx"],
        )
        await self.audit(entry)
        return {}

    @answers(READ_LOG)
    async def read(self, asked: Query) -> LogPage:
        search = Search(asked, self._store, self._index, self._resolutions.add_to, self._link.max_payload)
        await self._store.prepare()
        with self._store.rechecking_after_outage():
            return await search.page()

    @answers(HASH_LOG)
    async def read_hashes(self, asked: HashQuery) -> HashPage:
        await self._store.prepare()
        with self._store.rechecking_after_outage():
            return await verify.hash_page(self._store, asked["after"], self._link.max_payload)

    async def report(self) -> PartReport:
        await self._store.prepare()
        with self._store.rechecking_after_outage():
            state, dropped = await asyncio.gather(self._store.events.state(), self._dropped.get("records"))
        problems = []
        if dropped and clock_ms() - dropped["at"] < LOSS_SHOWN_MS:
            text = f"{dropped['total']:,} records were dropped before they reached the log"
            remedy = "keep a service running, and give the store room"
            problems.append(Problem(kind="records-dropped", subject="", text=text, remedy=remedy))
        if self._index.is_cut_short or clock_ms() - self._index.damaged_at_ms < LOSS_SHOWN_MS:
            text, remedy = "the log has lost records that it had stored", "`busmw log --verify` says which"
            problems.append(Problem(kind="log-damaged", subject="", text=text, remedy=remedy))
        size = LogSize(bytes=state.bytes, maxBytes=state.limits.max_bytes, maxAgeMs=int(state.limits.max_age_s * 1e3))
        return {"droppedRecords": dropped["total"] if dropped else 0, "log": size}, problems

    async def dropped_records(self) -> int:
        dropped = await self._dropped.get("records")
        return dropped["total"] if dropped else 0

    async def refresh(self) -> None:
        """Applies a changed retention, notices a lost store, and keeps the index and the saved head up to date."""
        with self._store.rechecking_after_outage():
            await self._store.prepare()
            await self._index.update()
            await self._store.head.save()

    async def close(self) -> None:
        with suppress(UnavailableError, TimeoutError):
            await asyncio.wait_for(self._store.head.save(), 0.5)

    async def _seal(
        self, stream: Stream, batch_id: str, batch: list[LogRecord], size: int, suspect: bool = True
    ) -> tuple[list[LogRecord], bytes, dict[str, str]]:
        """The records as they will be stored, with their message and its headers."""
        room = min(self._link.max_payload, MAX_MESSAGE_BYTES, self._store.limits[stream].max_bytes // 2)
        room -= index.FIXED_HEADER_BYTES + chain.HEADER_BYTES + index.HEADER_BYTES * len(batch)
        batch, data = await off_loop_if_large(size, partial(records.seal, batch, _masker_if(suspect), room))
        return batch, data, {MESSAGE_ID: batch_id, **index.headers(batch)}

    async def _append(self, hook: str, batch: list[LogRecord], data: bytes, headers: dict[str, str]) -> bool:
        """False if the log had it already."""
        log, size = self._store.events, len(data)
        former = set(log.former_limits)  # under which batches may have expired since the last was written
        self._appending_bytes += size
        try:
            if await content.would_crowd(log, size, len(batch), self._appending_bytes):
                data, headers = await self._set_aside(hook, batch, data, headers)
            headers = headers | self._store.head.headers(clock_ms(), tightest(self._store.limits[log], *former))
            headers[chain.HASH] = await off_loop_if_large(len(data), partial(chain.hash_of, data, headers))
            stored = await log.publish(self._link.subjects.event(hook), data, headers)
        except UnavailableError as error:
            self._write_fault, self._write_fault_ends = str(error), monotonic() + FAULT_SHOWN_S
            raise
        finally:
            self._appending_bytes -= size
        self._write_fault_ends = 0.0
        if stored.is_new:
            log.former_limits -= former
            self._store.head.note(stored.sequence, headers)
        return stored.is_new

    async def _set_aside(
        self, hook: str, batch: list[LogRecord], data: bytes, headers: dict[str, str]
    ) -> tuple[bytes, dict[str, str]]:
        """Stores a batch's message apart, if there is room, and returns the brief one that takes its place."""
        brief, stream = await off_loop_if_large(len(data), partial(records.in_brief, batch)), self._store.content
        if len(brief) >= len(data):
            return data, headers
        if len(data) > self._store.limits[stream].max_bytes - 1024:  # the server counts its subject and headers too
            return brief, headers
        whole = await stream.publish(self._link.subjects.content(hook), data, {MESSAGE_ID: headers[MESSAGE_ID]})
        whole_hash = await off_loop_if_large(len(data), partial(chain.hash_of, data, {}))
        return brief, headers | {content.WHOLE_AT: str(whole.sequence), content.WHOLE_HASH: whole_hash}

    async def _has(self, batch_id: str, first_id: str) -> bool:
        """For a batch so old that the server may have forgotten its id."""
        state = await self._index.update()
        for sequence, _ in self._index.search([index.key("id", first_id)], state.first, state.last):
            message = await self._store.events.get(sequence)
            if message and message.headers.get(MESSAGE_ID) == batch_id:
                return True
        return False

    async def _count_dropped(self, source: str, dropped: int) -> None:
        """`dropped` is all that this source has lost, so hearing it twice, or at two services, counts it once."""

        def add(known: DroppedRecords | None) -> DroppedRecords | None:
            total, by_source = (known["total"], known["bySource"]) if known else (0, {})
            if (new := dropped - by_source.get(source, 0)) <= 0:
                return known
            recent = dict([*by_source.items(), (source, dropped)][-1000:])
            return DroppedRecords(total=total + new, at=clock_ms(), bySource=recent)

        if dropped > self._counted.get(source, 0) and (stored := await self._dropped.update("records", add)):
            self._counted = stored["bySource"]
