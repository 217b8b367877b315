"""Runs a feed for each observer on the roster. Every service does, and JetStream gives each message to one of them."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING

from bus_middleware.errors import UnavailableError
from bus_middleware.hooks.model import Json
from bus_middleware.runtime.retrying import repeat
from bus_middleware.service.log import LOSS_SHOWN_MS
from bus_middleware.service.log.index import COUNT
from bus_middleware.service.log.store import CONSUMER_PREFIX, Observer
from bus_middleware.service.observers.feed import Feed
from bus_middleware.storage.streams import Backlog, Stream
from bus_middleware.storage.table import clock_ms, readable, stamped

if TYPE_CHECKING:
    from bus_middleware.service.app import Service

_TEND_S = 0.5
_SWEEP_S = 10


class Observers:
    def __init__(self, service: "Service") -> None:
        self.feeds: dict[Observer, asyncio.Task[None]] = {}
        self._service, self._store = service, service.log_store
        self._given_up = Counter[str]()  # by plugin, and not yet stored
        self._strays: set[tuple[Stream, str]] = set()

    async def follow(self) -> None:
        """Brings consumers and feeds in step with the roster."""
        with suppress(UnavailableError):
            await self._store.prepare()
        for observer in self.feeds.keys() - self._store.observers:
            self.feeds.pop(observer).cancel()
        for observer in self._store.observers - self.feeds.keys():
            feed = Feed(self._service, observer, lambda observer: self._given_up.update([observer.plugin]))
            self.feeds[observer] = self._service.link.spawn(repeat(feed.run, _TEND_S))

    async def tend(self) -> None:
        await self.follow()
        await self._count_given_up()

    async def report(self) -> Json:
        lag = dict.fromkeys(sorted(observer.plugin for observer in self._store.observers), 0)
        if not lag:
            return {"observerLag": lag}
        streams = {self._store.place(observer)[0] for observer in self._store.observers}
        backlogs = {stream: await stream.consumers() for stream in streams}
        for observer in list(self._store.observers):
            stream, subject = self._store.place(observer)
            if observer.plugin in lag and (backlog := backlogs.get(stream, {}).get(observer.consumer)):
                lag[observer.plugin] += await _events_in(stream, subject, backlog)
        losses, _ = await self._store.losses.get("observers")
        problems = [
            f"plugin {plugin} failed on {loss['total']:,} observed events, now given up; see the service's output"
            for plugin, loss in readable(losses).get("byPlugin", {}).items()
            if plugin in lag and clock_ms() - loss["at"] < LOSS_SHOWN_MS
        ]
        return {"observerLag": lag, "problems": problems}

    async def _count_given_up(self) -> None:
        new, at = self._given_up.copy(), clock_ms()

        def add(losses: Json | None) -> Json:
            known = readable(losses).get("byPlugin", {})
            kept = {plugin: loss for plugin, loss in known.items() if at - loss["at"] < LOSS_SHOWN_MS}
            added = {p: {"total": kept.get(p, {}).get("total", 0) + count, "at": at} for p, count in new.items()}
            return stamped({"byPlugin": kept | added})

        if new:
            await self._store.losses.update("observers", add)
            self._given_up -= new

    async def sweep(self) -> None:
        """Removes the consumers that a service left when it died while removing a plugin.

        One must be a stray on two sweeps, since another service may know of a new plugin before this one does.
        """
        store = self._store
        await store.prepare()  # until that has succeeded, every consumer looks like a stray
        found = {(s, name) for s in (store.events, store.conversation) for name in await s.consumers()}
        strays = {(stream, name) for stream, name in found if name.startswith(CONSUMER_PREFIX)}
        strays -= {(store.place(observer)[0], observer.consumer) for observer in store.observers}
        for stream, name in () if self._service.roster.store_problem else strays & self._strays:
            await stream.remove_consumer(name)
        self._strays = strays


async def _events_in(stream: Stream, subject: str, backlog: Backlog) -> int:
    """JetStream counts messages. Past the first page of them, the number of events is an estimate."""
    if not backlog.messages:
        return 0
    messages = await stream.read(
        backlog.after + 1, since_ms=None if backlog.after else backlog.created_ms, subject=subject
    )
    counts = [int(message.headers.get(COUNT, 0)) for message in messages[: backlog.messages]]
    return round(sum(counts) * backlog.messages / len(counts)) if counts else 0


@asynccontextmanager
async def run(service: "Service") -> AsyncIterator[None]:
    observers = Observers(service)
    service.reporters.append(observers.report)
    service.roster.followers.append(observers.follow)
    chores = repeat(observers.tend, _TEND_S), repeat(observers.sweep, _SWEEP_S)
    tending = [service.link.spawn(chore) for chore in chores]
    try:
        yield
    finally:
        service.roster.followers.remove(observers.follow)
        tasks = [*tending, *observers.feeds.values()]
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks, timeout=2)
