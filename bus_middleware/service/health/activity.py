"""Proof that the guard is on: which hosts send events, when each hook last fired, and which tools ran unguarded."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING

from bus_middleware.errors import BusError
from bus_middleware.hooks.model import Json
from bus_middleware.runtime.retrying import repeat
from bus_middleware.service.health.unguarded import GRACE_S, UnguardedCalls, host_name
from bus_middleware.storage.buckets import Bucket
from bus_middleware.storage.table import clock_ms, readable, stamped

if TYPE_CHECKING:
    from bus_middleware.service.app import Service

MAX_HOSTS = 100
MAX_TOOLS = 20
"""Listed as unguarded, for each host. In both cases the least recent make way."""
FLAGGED_MS = 3_600_000
_SAVE_S = 0.5

Times = dict[str, dict[str, int]]
"""By host, then by hook or tool: when it was last seen, in milliseconds since 1970."""


def _merged(old: Times, new: Times, most: int | None = None) -> Times:
    merged = dict(old)
    for host, times in new.items():
        known = old.get(host, {})
        latest = known | {name: max(at, known.get(name, 0)) for name, at in times.items()}
        merged[host] = dict(sorted(latest.items(), key=lambda item: -item[1])[:most])
    return dict(sorted(merged.items(), key=lambda item: -max(item[1].values()))[:MAX_HOSTS])


class Activity:
    """Each service adds what it has seen to one stored value, in a way that can be repeated."""

    def __init__(self, bucket: Bucket) -> None:
        self._bucket = bucket
        self._fired: Times = {}
        self._unguarded: Times = {}

    def note(self, hook: str, records: list[Json]) -> None:
        now = clock_ms()
        for host in {record["ctx"].get("host") for record in records}:
            self._fired.setdefault(host_name(host), {})[hook] = now

    def flag(self, host: str, tool: str) -> None:
        self._unguarded = _merged(self._unguarded, {host: {tool: clock_ms()}}, MAX_TOOLS)

    async def save_news(self) -> None:
        if self._fired or self._unguarded:
            await self._save()

    async def report(self) -> Json:
        stored, hosts, problems = await self._save(), [], []
        for name, hooks in stored["fired"].items():
            tools = [tool for tool, at in stored["unguarded"].get(name, {}).items() if at > clock_ms() - FLAGGED_MS]
            hosts.append({"name": name, "lastSeen": max(hooks.values()), "hooks": hooks, "unguarded": tools})
            if tools:
                problems.append(
                    f"host {name} ran {', '.join(tools)} with no before_tool_call in the last hour, "
                    "so nothing checked that: run `busmw doctor` there"
                )
        return {"hosts": hosts, "problems": problems}

    async def _save(self) -> Json:
        fired, unguarded, self._fired, self._unguarded = self._fired, self._unguarded, {}, {}

        def add(stored: Json | None) -> Json:
            old = readable(stored)
            flagged = _merged(old.get("unguarded", {}), unguarded, MAX_TOOLS)
            return stamped({"fired": _merged(old.get("fired", {}), fired), "unguarded": flagged})

        try:
            stored: Json = (await self._bucket.update("hosts", add))[0]
        except BaseException:
            self._fired = _merged(fired, self._fired)
            self._unguarded = _merged(unguarded, self._unguarded, MAX_TOOLS)
            raise
        return stored


@asynccontextmanager
async def run(service: "Service") -> AsyncIterator[None]:
    activity = Activity(Bucket(service.link, "activity"))
    pairing = UnguardedCalls(service, activity.flag)
    await pairing.open()
    service.listeners += [activity.note, pairing.note]
    service.reporters.append(activity.report)
    chores = repeat(activity.save_news, _SAVE_S), repeat(pairing.tend, GRACE_S / 5)
    tasks = [service.link.spawn(chore) for chore in chores]
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        with suppress(TimeoutError, BusError):
            await asyncio.wait_for(activity.save_news(), _SAVE_S)
