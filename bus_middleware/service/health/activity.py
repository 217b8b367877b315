"""Which hosts send events, when each hook last fired, and which tools ran unguarded."""

import asyncio
from contextlib import suppress

from bus_middleware.errors import BusError
from bus_middleware.protocol.log import LogRecord
from bus_middleware.protocol.status import HostStatus, HostTimes, PartReport, Problem, StoredActivity, host_name
from bus_middleware.runtime.clock import clock_ms
from bus_middleware.storage.store import Store
from bus_middleware.storage.table import Table

MAX_HOSTS = 100
MAX_TOOLS = 20
"""Listed as unguarded, for each host. In both cases the least recent are dropped."""
FLAGGED_MS = 3_600_000
SAVE_S = 0.5


def _merged(old: HostTimes, new: HostTimes, most: int | None = None) -> HostTimes:
    merged = dict(old)
    for host, times in new.items():
        known = old.get(host, {})
        latest = known | {name: max(at, known.get(name, 0)) for name, at in times.items()}
        merged[host] = dict(sorted(latest.items(), key=lambda item: -item[1])[:most])
    return dict(sorted(merged.items(), key=lambda item: -max(item[1].values()))[:MAX_HOSTS])


class Activity:
    """Each service adds what it has seen to one stored value, in a way that can be repeated."""

    def __init__(self, store: Store) -> None:
        self._table = Table(store, StoredActivity)
        self._fired: HostTimes = {}
        self._unguarded: HostTimes = {}

    def note(self, hook: str, records: list[LogRecord]) -> None:
        now = clock_ms()
        for host in {record["ctx"].get("host") for record in records}:
            self._fired.setdefault(host_name(host), {})[hook] = now

    def flag(self, host: str, tool: str) -> None:
        self._unguarded = _merged(self._unguarded, {host: {tool: clock_ms()}}, MAX_TOOLS)

    async def save_news(self) -> None:
        if self._fired or self._unguarded:
            await self._save()

    async def close(self) -> None:
        with suppress(TimeoutError, BusError):
            await asyncio.wait_for(self.save_news(), SAVE_S)

    async def report(self) -> PartReport:
        stored, hosts, problems = await self._save(), [], []
        for name, hooks in stored["fired"].items():
            tools = [tool for tool, at in stored["unguarded"].get(name, {}).items() if at > clock_ms() - FLAGGED_MS]
            hosts.append(HostStatus(name=name, lastSeen=max(hooks.values()), hooks=hooks, unguarded=tools))
            if tools:
                text = f"host {name} ran {', '.join(tools)} with no before_tool_call in the last hour"
                text += ", so nothing checked that"
                problems.append(
                    Problem(kind="unguarded-tool", subject=name, text=text, remedy="run `busmw doctor` there")
                )
        return {"hosts": hosts}, problems

    async def _save(self) -> StoredActivity:
        fired, unguarded, self._fired, self._unguarded = self._fired, self._unguarded, {}, {}

        def add(stored: StoredActivity | None) -> StoredActivity:
            old = stored or StoredActivity(fired={}, unguarded={})
            flagged = _merged(old["unguarded"], unguarded, MAX_TOOLS)
            return StoredActivity(fired=_merged(old["fired"], fired), unguarded=flagged)

        try:
            stored = await self._table.update("hosts", add)
        except BaseException:
            self._fired = _merged(fired, self._fired)
            self._unguarded = _merged(unguarded, self._unguarded, MAX_TOOLS)
            raise
        assert stored
        return stored
