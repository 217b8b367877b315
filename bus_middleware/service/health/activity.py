"""Which hosts send events, when each hook last fired, and which tools ran unguarded."""

import asyncio
from contextlib import suppress

from bus_middleware.errors import BusError
from bus_middleware.protocol.log import LogRecord
from bus_middleware.protocol.status import HostStatus, HostTimes, PartReport, Problem, StoredActivity, host_name
from bus_middleware.runtime.clock import clock_ms
from bus_middleware.service.health.pairing import Fault, HostTool
from bus_middleware.storage.store import Store
from bus_middleware.storage.table import Table

MAX_HOSTS = 100
MAX_TOOLS = 20
"""Listed as unguarded, for each host. In both cases the least recent are dropped."""
FLAGGED_MS = 3_600_000
SAVE_S = 0.5
_PROBE = "doctor"
"""The `ctx.host` of the test calls of `busmw doctor`, which is no host."""
_REMEDY = "run `busmw doctor` there"


def _merged(old: HostTimes, new: HostTimes, most: int | None = None) -> HostTimes:
    merged = dict(old)
    for host, times in new.items():
        known = old.get(host, {})
        latest = known | {name: max(at, known.get(name, 0)) for name, at in times.items()}
        merged[host] = dict(sorted(latest.items(), key=lambda item: -item[1])[:most])
    return dict(sorted(merged.items(), key=lambda item: -max(item[1].values()))[:MAX_HOSTS])


def _added(old: StoredActivity, new: StoredActivity) -> StoredActivity:
    return StoredActivity(
        fired=_merged(old["fired"], new["fired"]),
        unguarded=_merged(old["unguarded"], new["unguarded"], MAX_TOOLS),
        disobeyed=_merged(old.get("disobeyed", {}), new.get("disobeyed", {}), MAX_TOOLS),
    )


def _nothing() -> StoredActivity:
    return StoredActivity(fired={}, unguarded={}, disobeyed={})


class Activity:
    """Each service adds what it has seen to one stored value, in a way that can be repeated."""

    def __init__(self, store: Store) -> None:
        self._table = Table(store, StoredActivity)
        self._news = _nothing()

    def note(self, hook: str, records: list[LogRecord]) -> None:
        now = clock_ms()
        for host in {record["ctx"].get("host") for record in records}:
            self._news["fired"].setdefault(host_name(host), {})[hook] = now

    def flag(self, fault: Fault, ran: HostTool) -> None:
        self._news[fault] = _merged(self._news[fault], {ran.host: {ran.tool[:100]: clock_ms()}}, MAX_TOOLS)

    async def save_news(self) -> None:
        if any(self._news.values()):
            await self._save()

    async def close(self) -> None:
        with suppress(TimeoutError, BusError):
            await asyncio.wait_for(self.save_news(), SAVE_S)

    async def report(self) -> PartReport:
        stored, hosts, problems = await self._save(), [], []
        for name, hooks in stored["fired"].items():
            unguarded, disobeyed = (_lately(each.get(name, {})) for each in (stored["unguarded"], stored["disobeyed"]))
            tools = list(dict.fromkeys(unguarded + disobeyed))
            if name != _PROBE or tools:
                hosts.append(HostStatus(name=name, lastSeen=max(hooks.values()), hooks=hooks, unguarded=tools))
            if unguarded:
                text = f"host {name} ran {', '.join(unguarded)} with no before_tool_call in the last hour"
                text += ", so nothing checked that"
                problems.append(Problem(kind="unguarded-tool", subject=name, text=text, remedy=_REMEDY))
            if disobeyed:
                text = f"host {name} ran {', '.join(disobeyed)} after the bus had refused it, in the last hour"
                text += ", so refusals do not stop that host"
                problems.append(Problem(kind="refused-tool-ran", subject=name, text=text, remedy=_REMEDY))
        return {"hosts": hosts}, problems

    async def _save(self) -> StoredActivity:
        news, self._news = self._news, _nothing()
        try:
            stored = await self._table.update("hosts", lambda old: _added(old or _nothing(), news))
        except BaseException:
            self._news = _added(news, self._news)
            raise
        assert stored
        return _added(stored, _nothing())


def _lately(times: dict[str, int]) -> list[str]:
    return [tool for tool, at in times.items() if at > clock_ms() - FLAGGED_MS]
