"""Sends each finished event to the service, off the decision path: in batches, in order, until acknowledged."""

import asyncio
import logging
import secrets
import time
from collections import deque
from functools import partial
from itertools import count, islice
from typing import Any

from bus_middleware.coordinator.emission import Emission
from bus_middleware.engine.plan import Plan
from bus_middleware.errors import BusError, UnavailableError
from bus_middleware.hooks.model import Json
from bus_middleware.protocol.codec import pack, pack_own, unpack
from bus_middleware.protocol.cutting import cut
from bus_middleware.protocol.log import MAX_BATCH, Records
from bus_middleware.protocol.operations import STORE_RECORDS
from bus_middleware.protocol.roster import POLICY_PLUGIN
from bus_middleware.runtime.retrying import first_reply
from bus_middleware.tools.outcomes import with_failure_noted
from bus_middleware.transport.link import Link, NoRespondersError

log = logging.getLogger(__name__)

MAX_QUEUED_BYTES = 128 * 1024 * 1024
BATCH_BYTES = 256 * 1024
LINGER_S = 0.1
"""The longest pause between rounds. It is 4 ms for each record of the last one, so an idle host has none."""
ABSENT_S = 3.0
"""How long closing waits for a service that is not there."""
STALLED_S = 10.0
"""And for one that is there but stores nothing, as while a cluster elects a leader."""
MAX_REFUSALS = 20
"""A batch that the service fails on this often, a pause apart, is dropped so that those behind it can go."""
_SPLITS, _SPLITS_PER_S = 64, 20
"""A batch holds one hook, so exact order costs a batch at each change of hook. A busy host may start only this many."""
_SMALL_BYTES = 64 * 1024
_ARRAY_OF_3 = b"\x93"

Entry = tuple[bytes, ...]
"""The pieces of its msgpack. They are joined as it is sent, so that no host waits for a large event to be copied."""


class _Batch:
    def __init__(self, number: int, hook: str, plan: Plan | None) -> None:
        self.number, self.hook, self.plan = number, hook, plan
        self.entries: list[Entry] = []
        self.size = 0
        self.first_sent: float | None = None
        """Once sent, it never changes: the service knows a repeat by its number."""
        self.refusals = 0
        self.revisions: dict[str, str] = {}
        if plan:
            plugins = [POLICY_PLUGIN, *(handler.plugin for handler in plan.handlers.get(hook, ()))]
            self.revisions = {plugin: plan.revisions[plugin] for plugin in plugins if plugin in plan.revisions}
        self.overhead = 40 + len(pack(self.revisions))  # of each record


class Recorder:
    def __init__(self, link: Link) -> None:
        self.dropped = 0
        self._link = link
        self._id = secrets.token_hex(8)
        self._numbers = count(1)
        self._queue: deque[_Batch] = deque()
        self._open: dict[str, _Batch] = {}  # by hook
        self._queued_bytes = 0
        self._batch_bytes = min(BATCH_BYTES, link.max_payload // 4)  # as stored, a record may be three times larger
        self._sending: asyncio.Task[None] | None = None
        self._closing = False
        self._stored_at = self._splits_until = 0.0
        self._fault: BusError | None = None

    def add(self, emission: Emission) -> None:
        """Takes a copy, so the host may go on to change its verdict."""
        v = emission.verdict
        more = _more(emission) if v.approval or emission.trace or emission.stage == "unchecked" else None
        head = (v.id, emission.now_ms, emission.ms, v.outcome, v.reason, v.result, v.warnings, v.steps, more)
        packed = pack_own(head)
        entry: Entry = (_ARRAY_OF_3, packed, emission.event, emission.ctx)
        size = 1 + len(packed) + len(emission.event) + len(emission.ctx)
        if size > self._batch_bytes and size > self._link.max_event_bytes:
            entry = (_cut_entry(b"".join(entry), self._link.max_event_bytes),)
            size = len(entry[0])
        self.enqueue(emission, entry, size)

    def enqueue(self, emission: Emission, entry: Entry, size: int) -> None:
        v = emission.verdict
        if self._queued_bytes + size > MAX_QUEUED_BYTES:
            self._drop(1, f"{MAX_QUEUED_BYTES >> 20} MiB of records are already waiting")
            return
        queue, batch = self._queue, self._open.get(v.hook)
        if (
            batch is None
            or batch.plan is not emission.plan
            or batch.size + size > self._batch_bytes
            or len(batch.entries) == MAX_BATCH
            or (batch is not queue[-1] and self._may_split())
        ):
            batch = self._open[v.hook] = _Batch(next(self._numbers), v.hook, emission.plan)
            queue.append(batch)
            if self._sending is None:
                self._sending = self._link.spawn(self._send_all())
        size += batch.overhead
        batch.entries.append(entry)
        batch.size += size
        self._queued_bytes += size

    def is_behind(self) -> bool:
        """Whether records pile up although the service takes them."""
        return self._queued_bytes > MAX_QUEUED_BYTES // 8 and not self._fault

    async def close(self) -> None:
        """Returns once every record is stored, or the service has stored nothing for some seconds."""
        self._closing, self._stored_at = True, time.monotonic()
        try:
            while self._queue and self._sending:
                await asyncio.sleep(0.002)
                absent = isinstance(self._fault, NoRespondersError) or self._link.down_since is not None
                if time.monotonic() - self._stored_at > (ABSENT_S if absent else STALLED_S):
                    break
        finally:
            if self._sending:
                self._sending.cancel()
            if left := sum(len(batch.entries) for batch in self._queue):
                log.warning("%d records may not reach the log: %s", left, self._fault or "the service is silent")
            for batch in self._queue:  # a service that is only slow will still store them
                self._link.announce(STORE_RECORDS, self._request(batch))

    def _may_split(self) -> bool:
        now = time.monotonic()
        if self._splits_until > now + _SPLITS / _SPLITS_PER_S:
            return False
        self._splits_until = max(self._splits_until, now) + 1 / _SPLITS_PER_S
        return True

    async def _send_all(self) -> None:
        try:
            while self._queue:
                records = await self._send_round()
                if self._fault:
                    await asyncio.sleep(LINGER_S)
                elif self._queued_bytes < self._batch_bytes and not self._closing:
                    await asyncio.sleep(min(records * 0.004, LINGER_S))
        finally:
            self._sending = None

    async def _send_round(self) -> int:
        """Sends the batches that are waiting now, and returns how many records they held."""
        last, records = self._queue[-1].number, 0
        while self._queue and self._queue[0].number <= last:
            batches = list(islice(self._queue, 4 if self._queued_bytes > 4 * self._batch_bytes else 1))
            await asyncio.gather(*map(self._send, batches))
            records += sum(len(batch.entries) for batch in batches)
            if self._fault:
                break
        return records

    def _request(self, batch: _Batch) -> Records:
        if self._open.get(batch.hook) is batch:
            del self._open[batch.hook]
        now = time.time()  # not the monotonic clock, which stops while the machine sleeps
        batch.first_sent = batch.first_sent or now
        return {
            "recorder": self._id,
            "number": batch.number,
            "ageMs": int(abs(now - batch.first_sent) * 1000),
            "dropped": self.dropped,
            "hook": batch.hook,
            "revisions": batch.revisions,
            "entries": list(map(b"".join, batch.entries)),
        }

    async def _send(self, batch: _Batch) -> None:
        """A small batch that meets silence is soon sent again, since `sequence` may be waiting for a result in it."""
        request = partial(self._link.call, STORE_RECORDS, self._request(batch), 2.5 + batch.size / 2e6)
        try:
            await (first_reply(request) if batch.size < _SMALL_BYTES else request())
        except UnavailableError as error:
            self._fault = error
            return
        except BusError as error:
            batch.refusals += 1
            if batch.refusals < MAX_REFUSALS:
                self._fault = error
                return
            self._drop(len(batch.entries), str(error))
        self._fault, self._stored_at = None, time.monotonic()
        self._queue.remove(batch)
        self._queued_bytes -= batch.size

    def _drop(self, records: int, why: str) -> None:
        if not self.dropped:
            log.warning("dropping records of the log: %s", why)
        self.dropped += records


def _more(emission: Emission) -> Json:
    more: Json = {}
    if approval := emission.verdict.approval:
        more["approval"] = {key: value for key, value in approval.items() if key != "token"}
    if emission.trace:
        more["traceId"] = emission.trace.id
    if emission.stage == "unchecked":
        more["unchecked"] = True
        if not emission.is_whole:
            more["cut"] = ["event"]
    return more


def _cut_entry(entry: bytes, limit: int) -> bytes:
    (*fixed, reason, result, warnings, steps, more), event, ctx = unpack(entry)
    event = with_failure_noted(event)
    whole: dict[str, Any] = {"reason": reason, "result": result, "warnings": warnings, "steps": steps, "ctx": ctx}
    kept = {name: cut(value, limit // 16) for name, value in whole.items()} | {"event": cut(event, limit * 5 // 8)}
    more = (more or {}) | {"cut": [name for name, value in (whole | {"event": event}).items() if kept[name] != value]}
    head = [*fixed, kept["reason"], kept["result"], kept["warnings"], kept["steps"], more]
    return pack([head, kept["event"], kept["ctx"]])
