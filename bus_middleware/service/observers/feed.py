"""Delivers one observer's events as ordinary calls, and acknowledges a message once all of its events are done.

Only a handler's own failure uses up a try. An event that a worker never answers may be what ends that worker, so from
then on it is sent apart from other such events, and only to a replica that has been heard since.
"""

import asyncio
import logging
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, nullcontext
from functools import partial
from time import monotonic
from typing import NamedTuple

from bus_middleware.coordinator.coordinator import Coordinator
from bus_middleware.coordinator.emission import Delivery, Emission
from bus_middleware.hooks.catalog import HOOKS
from bus_middleware.hooks.verdict import FAILURES
from bus_middleware.protocol.log import LogRecord
from bus_middleware.runtime.heavy import off_loop_if_large
from bus_middleware.service.log.content import whole_of
from bus_middleware.service.log.records import stored_records
from bus_middleware.service.log.store import LogStore, Observer
from bus_middleware.service.roster.keeper import RosterKeeper
from bus_middleware.storage.streams import ACK_WAIT_S, Puller, StreamMessage
from bus_middleware.telemetry.metrics import Metrics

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


class _Held(NamedTuple):
    message: StreamMessage
    records: int
    delivering: asyncio.Task[None]


class Feed:
    def __init__(
        self,
        observer: Observer,
        store: LogStore,
        roster: RosterKeeper,
        coordinator: Coordinator,
        metrics: Metrics,
        give_up: Callable[[Observer], None],
    ) -> None:
        self._observer, self._store, self._roster = observer, store, roster
        self._coordinator, self._metrics, self._give_up = coordinator, metrics, give_up
        self._hook = HOOKS[observer.hook]
        self._windows = defaultdict[str, _Window](_Window)
        """By handler, so that one which hangs holds up no other."""
        self._apart = asyncio.Lock()
        self._silent_at = 0.0
        self._held: dict[int, _Held] = {}  # by sequence

    async def run(self) -> None:
        """Goes on until something breaks, and may then be run again."""
        store = self._store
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

        holding = self._coordinator.link.spawn(hold())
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
            message.data = await whole_of(self._store.content, message) or message.data
            stored = await off_loop_if_large(len(message.data), partial(stored_records, message.data))
            records = [record for _, record in stored]
            work = self._coordinator.link.spawn(self._deliver_all(puller, message, records))
            self._held[message.sequence] = _Held(message, len(records), work)

    def _full(self) -> bool:
        held = self._held.values()
        return sum(n for _, n, _ in held) >= MAX_HELD_RECORDS or sum(len(m.data) for m, _, _ in held) >= MAX_HELD_BYTES

    def _live(self) -> bool:
        plugin, plan = self._observer.plugin, self._coordinator.view.plan
        if not plan or self._observer not in self._store.observers:
            return False
        if not any(h.plugin == plugin and not h.denial for h in plan.handlers.get(self._hook.name, ())):
            return False
        replicas = self._roster.live.get(plan.revisions[plugin], {})
        return any(seen.at > self._silent_at for seen in replicas.values())

    async def _deliver_all(self, puller: Puller, message: StreamMessage, records: list[LogRecord]) -> None:
        faults = await asyncio.gather(*map(self._deliver, records), return_exceptions=True)
        for record, fault in zip(records, faults, strict=True):
            if fault:
                plugin, hook, _ = self._observer
                log.warning("gave up on event %r for the observer %s of %s: %r", record.get("id"), plugin, hook, fault)
                self._give_up(self._observer)
        puller.acknowledge(message)
        self._held.pop(message.sequence, None)

    async def _deliver(self, record: LogRecord) -> str | None:
        """Returns why it was given up, if it was."""
        if record.get("unchecked"):
            return "it was past a limit, so the host did not send it"
        faults: dict[str, str | None] = {}
        while names := [name for name in await self._handlers_of(record) if name not in faults]:  # it may be upgraded
            faults |= zip(names, await asyncio.gather(*(self._deliver_to(name, record) for name in names)), strict=True)
        return next(filter(None, faults.values()), None)

    async def _handlers_of(self, record: LogRecord) -> list[str]:
        while not (plan := self._coordinator.view.plan) or self._observer.plugin not in plan.revisions:
            await asyncio.sleep(_POLL_S)
        route = plan.route(self._hook, record["event"].get("toolName") if self._hook.has_tool else None)
        return [handler.name for tier in route.tiers for handler in tier if handler.plugin == self._observer.plugin]

    async def _deliver_to(self, name: str, record: LogRecord) -> str | None:
        pauses, silences = iter(PAUSES_S), 0
        while True:
            async with self._apart if silences else nullcontext(), self._windows[name].slot():
                while not self._live():
                    await asyncio.sleep(_POLL_S)
                emission = await self._call(record, name)
                failed = next((step for step in emission.verdict.steps if step.status in FAILURES), None)
                status, heard = failed and failed.status, self._observer.plugin in emission.replicas
                if silent := status == "unavailable" or (status == "timeout" and not heard):
                    self._silent_at = monotonic()
            if emission.stage == "unchecked" or not self._was_asked(emission):
                await asyncio.sleep(_POLL_S)
                continue
            if not failed:
                return None
            why = f"{name} {failed.detail}"
            if silent:
                if (silences := silences + 1) == MAX_SILENCES:
                    return why
            elif status in ("overloaded", "denied"):
                await asyncio.sleep(PAUSES_S[1])
            elif pause_s := next(pauses, None):
                await asyncio.sleep(pause_s)
            else:
                return why

    def _was_asked(self, emission: Emission) -> bool:
        return emission.plan is not None and self._observer.plugin in emission.plan.revisions

    async def _call(self, record: LogRecord, name: str) -> Emission:
        emission = await self._coordinator.decide_stored(
            record["id"],
            self._hook,
            record["event"],
            record["ctx"],
            record["at"],
            Delivery(self._observer.plugin, frozenset([name])),
        )
        if steps := emission.verdict.steps:
            assert emission.plan
            self._metrics.count_steps(self._hook.name, [step.to_json() for step in steps])
            budget_ms = min(h.budget_ms for h in emission.plan.handlers[self._hook.name] if h.plugin == steps[0].plugin)
            queued_ms = emission.ms - max(step.ms for step in steps)
            refused = any(step.status in ("overloaded", "timeout") for step in steps)
            self._windows[name].adjust(crowded=refused or queued_ms > budget_ms / 8)
        return emission
