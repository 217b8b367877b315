"""Delivers one observer's events as ordinary calls, and acknowledges a message once all of its events are done.

Only a handler's own failure uses up a try. An event that a worker never answers may be what ends that worker, so from
then on it is sent apart from other such events, and only to a replica that has been heard since.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, nullcontext
from time import monotonic
from typing import TYPE_CHECKING

from bus_middleware.coordinator.emission import Emission
from bus_middleware.hooks.catalog import HOOKS
from bus_middleware.hooks.model import Json
from bus_middleware.hooks.verdict import FAILURES
from bus_middleware.protocol.codec import pack
from bus_middleware.service.log.records import stored_records
from bus_middleware.service.log.store import Observer
from bus_middleware.storage.streams import ACK_WAIT_S, Puller, StreamMessage

if TYPE_CHECKING:
    from bus_middleware.service.app import Service

log = logging.getLogger(__name__)

PAUSES_S = (0.1, 0.5, 2.0)
"""Between the tries of a handler that fails."""
MAX_SILENCES = 4
"""An event is given up when this many replicas in a row, each live beforehand, have not answered it."""
MIN_WINDOW, MAX_WINDOW = 8, 256
MAX_HELD_RECORDS = 2000
MAX_HELD_BYTES = 32 * 1024 * 1024
_POLL_S = 0.05


class _Window:
    """Calls in flight. Time in a worker's queue counts against a budget, so it narrows when calls wait there."""

    def __init__(self) -> None:
        self._size = self._wanted = MIN_WINDOW
        self._slots = asyncio.Semaphore(MIN_WINDOW)

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        await self._slots.acquire()
        try:
            yield
        finally:
            change = (self._wanted > self._size) - (self._wanted < self._size)
            self._size += change
            for _ in range(1 + change):
                self._slots.release()

    def adjust(self, *, crowded: bool) -> None:
        self._wanted = max(self._wanted // 2, MIN_WINDOW) if crowded else min(self._wanted + 1, MAX_WINDOW)


class Feed:
    def __init__(self, service: "Service", observer: Observer, give_up: Callable[[Observer], None]) -> None:
        self._service, self._observer, self._give_up = service, observer, give_up
        self._hook = HOOKS[observer.hook]
        self._window = _Window()
        self._apart = asyncio.Lock()
        self._silent_at = 0.0
        self._held: dict[
            int, tuple[StreamMessage, int, asyncio.Task[None]]
        ] = {}  # by sequence, with its number of records

    async def run(self) -> None:
        """Goes on until something breaks, and may then be run again."""
        store = self._service.log_store
        stream, _ = store.place(self._observer)
        with store.rechecking_after_outage():
            await store.prepare()
            async with stream.pulling(self._observer.consumer) as puller, self._holding(puller):
                while True:
                    await self._pull(puller)

    @asynccontextmanager
    async def _holding(self, puller: Puller) -> AsyncIterator[None]:
        """Keeps the messages in hand from other services. At the end, those not done in a moment are handed back."""

        async def hold() -> None:
            while True:
                await asyncio.sleep(ACK_WAIT_S / 4)
                for message, _, _ in self._held.values():
                    puller.hold(message)

        holding = self._service.link.spawn(hold())
        try:
            yield
        finally:
            holding.cancel()
            try:
                if self._held:
                    await asyncio.wait([task for _, _, task in self._held.values()], timeout=1)
            finally:
                held, self._held = self._held, {}
                for message, _, task in held.values():
                    task.cancel()
                    puller.release(message)

    async def _pull(self, puller: Puller) -> None:
        while self._full() or not self._live():
            await asyncio.sleep(_POLL_S)
        message = await puller.next()
        if message and message.sequence not in self._held:
            records = [record for _, record in stored_records(message.data)]
            work = self._service.link.spawn(self._deliver_all(puller, message, records))
            self._held[message.sequence] = message, len(records), work

    def _full(self) -> bool:
        held = self._held.values()
        return sum(n for _, n, _ in held) >= MAX_HELD_RECORDS or sum(len(m.data) for m, _, _ in held) >= MAX_HELD_BYTES

    def _live(self) -> bool:
        plugin, plan = self._observer.plugin, self._service.bus.coordinator.view.plan
        if not plan or self._observer not in self._service.log_store.observers:
            return False
        if not any(h.plugin == plugin and not h.denial for h in plan.handlers.get(self._hook.name, ())):
            return False
        replicas = self._service.roster.live.get(plan.revisions[plugin], {})
        return any(seen.at > self._silent_at for seen in replicas.values())

    async def _deliver_all(self, puller: Puller, message: StreamMessage, records: list[Json]) -> None:
        faults = await asyncio.gather(*map(self._deliver, records), return_exceptions=True)
        for record, fault in zip(records, faults, strict=True):
            if fault:
                plugin, hook, _ = self._observer
                log.warning("gave up on event %r for the observer %s of %s: %r", record.get("id"), plugin, hook, fault)
                self._give_up(self._observer)
        puller.acknowledge(message)
        self._held.pop(message.sequence, None)

    async def _deliver(self, record: Json) -> str | None:
        """Returns why it was given up, if it was."""
        if record.get("unchecked"):
            return "it was past a limit, so the host did not send it"
        names: frozenset[str] | None = None
        pauses, silences = iter(PAUSES_S), 0
        while True:
            async with self._apart if silences else nullcontext(), self._window.slot():
                while not self._live():
                    await asyncio.sleep(_POLL_S)
                emission = await self._call(record, names)
                failed = [step for step in emission.verdict.steps if step.status in FAILURES]
                statuses, heard = {step.status for step in failed}, self._observer.plugin in emission.replicas
                silent = "unavailable" in statuses or ("timeout" in statuses and not heard)
                if silent:
                    self._silent_at = monotonic()
            if emission.unchecked or not emission.plan or self._observer.plugin not in emission.plan.revisions:
                await asyncio.sleep(_POLL_S)
                continue
            if not failed:
                return None
            if emission.verdict.allowed:  # or else `onFailure: block` ended the call before all had answered
                names = frozenset(step.handler for step in failed)
            why = f"{failed[0].handler} {failed[0].detail}"
            if silent:
                if (silences := silences + 1) == MAX_SILENCES:
                    return why
            elif statuses <= {"overloaded", "denied"}:
                await asyncio.sleep(PAUSES_S[1])
            elif pause_s := next(pauses, None):
                await asyncio.sleep(pause_s)
            else:
                return why

    async def _call(self, record: Json, names: frozenset[str] | None) -> Emission:
        event = record["event"]
        emission = Emission(record["id"], self._hook, pack(event), pack(record["ctx"]), record["at"])
        emission.tool = event.get("toolName") if self._hook.has_tool else None
        emission.only = self._observer.plugin, names
        await self._service.bus.coordinator.decide(emission)
        if steps := emission.verdict.steps:
            assert emission.plan
            self._service.metrics.count_steps(self._hook.name, [step.to_json() for step in steps])
            budget_ms = min(h.budget_ms for h in emission.plan.handlers[self._hook.name] if h.plugin == steps[0].plugin)
            queued_ms = emission.ms - max(step.ms for step in steps)
            refused = any(step.status in ("overloaded", "timeout") for step in steps)
            self._window.adjust(crowded=refused or queued_ms > budget_ms / 8)
        return emission
