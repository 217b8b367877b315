"""Runs a feed for each observer on the roster. Every service does, and JetStream gives each message to one of them."""

import asyncio
from collections import Counter
from contextlib import suppress

from bus_middleware.coordinator.coordinator import Coordinator
from bus_middleware.errors import UnavailableError
from bus_middleware.protocol.log import GivenUp, GivenUpEvents
from bus_middleware.protocol.status import PartReport, Problem
from bus_middleware.protocol.trials import is_trial
from bus_middleware.runtime.clock import clock_ms
from bus_middleware.runtime.loops import STOP_S, repeat
from bus_middleware.service.log.index import COUNT
from bus_middleware.service.log.store import CONSUMER_PREFIX, LOSS_SHOWN_MS, LogStore, Observer
from bus_middleware.service.observers.feed import Feed
from bus_middleware.service.roster.keeper import RosterKeeper
from bus_middleware.storage.streams import Backlog, Stream
from bus_middleware.storage.table import Table
from bus_middleware.telemetry.metrics import Metrics

REFRESH_S = 0.5
SWEEP_S = 10


class Observers:
    def __init__(self, store: LogStore, roster: RosterKeeper, coordinator: Coordinator, metrics: Metrics) -> None:
        self._store, self._roster, self._coordinator, self._metrics = store, roster, coordinator, metrics
        self._feeds: dict[Observer, asyncio.Task[None]] = {}
        self._losses = Table(store.losses, GivenUpEvents)
        self._given_up = Counter[str]()  # by plugin, and not yet stored
        self._strays: set[tuple[Stream, str]] = set()
        roster.followers.append(self.follow)

    async def close(self) -> None:
        self._roster.followers.remove(self.follow)
        for task in self._feeds.values():
            task.cancel()
        if self._feeds:
            await asyncio.wait(self._feeds.values(), timeout=STOP_S)

    async def follow(self) -> None:
        """Brings consumers and feeds in step with the roster."""
        with suppress(UnavailableError):
            await self._store.prepare()
        for observer in self._feeds.keys() - self._store.observers:
            self._feeds.pop(observer).cancel()
        for observer in self._store.observers - self._feeds.keys():
            feed = Feed(observer, self._store, self._roster, self._coordinator, self._metrics, self._note_given_up)
            self._feeds[observer] = self._coordinator.link.spawn(repeat(feed.run, REFRESH_S))

    async def refresh(self) -> None:
        await self.follow()
        await self._count_given_up()

    async def report(self) -> PartReport:
        lag = dict.fromkeys(sorted(o.plugin for o in self._store.observers if not is_trial(o.plugin)), 0)
        if not lag:
            return {"observerLag": lag}, []
        for observer in list(self._store.observers):
            stream, subject = self._store.place(observer)
            if observer.plugin in lag and (backlog := await stream.backlog(observer.consumer)):
                lag[observer.plugin] += await _events_in(stream, subject, backlog)
        problems = [
            Problem(
                kind="observer-gave-up",
                subject=plugin,
                text=f"plugin {plugin} failed on {loss['total']:,} observed events, now given up",
                remedy="see the service's output",
            )
            for plugin, loss in _recent(await self._losses.get("observers")).items()
            if plugin in lag
        ]
        return {"observerLag": lag}, problems

    def _note_given_up(self, observer: Observer) -> None:
        self._given_up[observer.plugin] += 1

    async def _count_given_up(self) -> None:
        new = self._given_up.copy()

        def add(stored: GivenUpEvents | None) -> GivenUpEvents:
            losses = _recent(stored)
            for plugin, count in new.items():
                losses[plugin] = GivenUp(
                    total=count + (losses[plugin]["total"] if plugin in losses else 0), at=clock_ms()
                )
            return GivenUpEvents(byPlugin=losses)

        if new:
            await self._losses.update("observers", add)
            self._given_up -= new

    async def sweep(self) -> None:
        """Removes the consumers that a service left when it died while removing a plugin.

        One must be a stray on two sweeps, since another service may know of a new plugin before this one does.
        """
        store = self._store
        await store.prepare()  # until that has succeeded, every consumer looks like a stray
        found = {(s, name) for s in (store.events, store.conversation) for name in await s.consumer_names()}
        strays = {(stream, name) for stream, name in found if name.startswith(CONSUMER_PREFIX)}
        strays -= {(store.place(observer)[0], observer.consumer) for observer in store.observers}
        for stream, name in () if self._roster.store_problem else strays & self._strays:
            await stream.remove_consumer(name)
        self._strays = strays


def _recent(stored: GivenUpEvents | None) -> dict[str, GivenUp]:
    losses = stored["byPlugin"] if stored else {}
    return {plugin: loss for plugin, loss in losses.items() if clock_ms() - loss["at"] < LOSS_SHOWN_MS}


async def _events_in(stream: Stream, subject: str, backlog: Backlog) -> int:
    """JetStream counts messages. Past the first page of them, the number of events is an estimate."""
    if not backlog.messages:
        return 0
    messages = await stream.read(
        backlog.after + 1, since_ms=None if backlog.after else backlog.created_ms, subject=subject
    )
    counts = [int(message.headers.get(COUNT, 0)) for message in messages[: backlog.messages]]
    return round(sum(counts) * backlog.messages / len(counts)) if counts else 0
