"""Finds tools that ran unguarded: an `after_tool_call` that pairs with no `before_tool_call`.

The two records may reach different services, in either order, so services tell each other of the calls that they store.
A match in memory settles it. With none, the log is searched: memory holds only recent calls of this run.
"""

from collections import deque
from collections.abc import Callable, Iterable
from time import monotonic
from typing import NamedTuple

from bus_middleware.protocol.log import LogRecord, Query
from bus_middleware.protocol.operations import SHARE_GUARDED
from bus_middleware.protocol.status import GuardedCalls, host_name
from bus_middleware.protocol.wire import Empty
from bus_middleware.service.log.log import Log
from bus_middleware.transport.answering import answers
from bus_middleware.transport.link import Link

GRACE_S = 1.0
"""For a `before_tool_call` record that is still on its way."""
MAX_REMEMBERED = 100_000
MAX_UNPAIRED = 10_000
LOG_PAGES = 5
RECHECK_S = 30
"""A tool that has just been flagged is not looked up again for this long."""
_ANY_SESSION = "*"


class HostTool(NamedTuple):
    host: str
    tool: str


class Unpaired(NamedTuple):
    due: float
    ran: HostTool
    marks: tuple[str, ...]
    """A `before_tool_call` with any of these is its pair."""


def _host_tool(record: LogRecord) -> HostTool:
    return HostTool(host_name(record["ctx"].get("host")), str(record["event"].get("toolName") or ""))


def _id_mark(record: LogRecord) -> str | None:
    call = record["event"].get("toolCallId") or record["ctx"].get("toolCallId")
    return f"{call!s:.200} {record['ctx'].get('host')!s:.64}" if call else None


def _name(record: LogRecord) -> tuple[object, object, object]:
    ctx = record["ctx"]
    return ctx.get("host"), record["event"].get("toolName"), ctx.get("sessionKey") or ctx.get("sessionId") or None


def _name_mark(host: object, tool: object, session: object, has_id: bool) -> str:
    return f"{has_id:d} {tool!s:.200} {session!s:.200} {host_name(host)}"


def _marks_of_calls(records: list[LogRecord]) -> set[str]:
    """By `before_tool_call`s. Where either of a pair has no `toolCallId`, the tool's name and session have to do."""
    ids = [_id_mark(record) for record in records]
    marks = set(filter(None, ids))
    for (host, tool, session), has_id in set(zip(map(_name, records), map(bool, ids), strict=True)):
        marks |= {_name_mark(host, tool, session, has_id), _name_mark(host, tool, _ANY_SESSION, has_id)}
    return marks


def _marks_of_result(record: LogRecord) -> tuple[str, ...]:
    """By an `after_tool_call`."""
    call, (host, tool, session) = _id_mark(record), _name(record)
    sessions = (session, None) if session else (_ANY_SESSION,)
    idless = [_name_mark(host, tool, one, False) for one in sessions]
    return (call, *idless) if call else (*idless, *(_name_mark(host, tool, one, True) for one in sessions))


class UnguardedCalls:
    def __init__(self, service_id: str, link: Link, log: Log, flag: Callable[[str, str], None]) -> None:
        self._service_id, self._link, self._log, self._flag = service_id, link, log, flag
        self._newer: set[str] = set()
        self._older: set[str] = set()
        self._unpaired: deque[Unpaired] = deque()
        self._flagged: set[HostTool] = set()
        self._recheck_at = 0.0
        self._dropped = 0

    def note(self, hook: str, records: list[LogRecord]) -> None:
        if hook == "before_tool_call":
            marks = _marks_of_calls(records)
            self._remember(marks)
            self._link.announce(SHARE_GUARDED, GuardedCalls(service=self._service_id, marks=list(marks)))
        elif hook == "after_tool_call":
            for record in records:
                if _id_mark(record) in self._newer or len(self._unpaired) >= MAX_UNPAIRED:
                    continue
                if not self._has_pair(sought := _marks_of_result(record)) and (ran := _host_tool(record)).tool:
                    self._unpaired.append(Unpaired(monotonic() + GRACE_S, ran, sought))

    async def check(self) -> None:
        await self._flag_unpaired()
        if monotonic() > self._recheck_at:
            self._recheck_at, self._flagged = monotonic() + RECHECK_S, set()
            self._dropped = await self._log.dropped_records()

    async def _flag_unpaired(self) -> None:
        due: dict[HostTool, list[Unpaired]] = {}
        while self._unpaired and self._unpaired[0].due < monotonic():
            each = self._unpaired.popleft()
            if not self._has_pair(each.marks):
                due.setdefault(each.ran, []).append(each)
        for ran, unpaired in due.items():
            if ran in self._flagged or not await self._absent_from_log(ran, unpaired):
                continue
            if (
                await self._log.dropped_records() == self._dropped
            ):  # otherwise its record may be among those lost lately
                self._flagged.add(ran)
                self._flag(ran.host, ran.tool[:100])

    async def _absent_from_log(self, ran: HostTool, unpaired: list[Unpaired]) -> bool:
        query: Query = {"hook": "before_tool_call", "tool": ran.tool, "limit": 1000}
        for _ in range(LOG_PAGES):
            page = await self._log.read(query)
            self._remember(_marks_of_calls(page["records"]))
            if all(self._has_pair(each.marks) for each in unpaired):
                return False
            if page["older"] is None:
                break
            query["before"] = page["older"]
        return True

    @answers(SHARE_GUARDED)
    async def add_others(self, guarded: GuardedCalls) -> Empty:
        if guarded["service"] != self._service_id:
            self._remember(guarded["marks"])
        return {}

    def _remember(self, marks: Iterable[str]) -> None:
        if len(self._newer) > MAX_REMEMBERED:
            self._older, self._newer = self._newer, set()
        self._newer.update(marks)

    def _has_pair(self, marks: tuple[str, ...]) -> bool:
        return not (self._newer.isdisjoint(marks) and self._older.isdisjoint(marks))
