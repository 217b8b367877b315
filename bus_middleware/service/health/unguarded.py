"""Finds tools that ran unguarded: an `after_tool_call` that pairs with no `before_tool_call`.

The two records may reach different services, in either order, so services tell each other of the calls that they store.
Memory only clears a call. It is the log that convicts one, since memory is short and does not outlast a restart.
"""

from collections import deque
from collections.abc import Callable, Iterable
from time import monotonic
from typing import TYPE_CHECKING, NamedTuple

from bus_middleware.hooks.model import Json

if TYPE_CHECKING:
    from bus_middleware.service.app import Service

GRACE_S = 1.0
"""For a `before_tool_call` record that is still on its way."""
MAX_REMEMBERED = 100_000
MAX_SUSPECTS = 10_000
LOG_PAGES = 5
RECHECK_S = 30
"""A tool that has just been flagged is not looked up again for this long."""
_ANY_SESSION = "*"


def host_name(host: object) -> str:
    return str(host or "unnamed")[:64]


class Caller(NamedTuple):
    host: str
    tool: str


class Suspect(NamedTuple):
    due: float
    caller: Caller
    marks: tuple[str, ...]
    """Any of these clears it."""


def _caller(record: Json) -> Caller:
    return Caller(host_name(record["ctx"].get("host")), str(record["event"].get("toolName") or ""))


def _id_mark(record: Json) -> str | None:
    call = record["event"].get("toolCallId") or record["ctx"].get("toolCallId")
    return f"{call!s:.200} {record['ctx'].get('host')!s:.64}" if call else None


def _name(record: Json) -> tuple[object, object, object]:
    ctx = record["ctx"]
    return ctx.get("host"), record["event"].get("toolName"), ctx.get("sessionKey") or ctx.get("sessionId") or None


def _name_mark(host: object, tool: object, session: object, has_id: bool) -> str:
    return f"{has_id:d} {tool!s:.200} {session!s:.200} {host_name(host)}"


def _marks_left(records: list[Json]) -> set[str]:
    """By `before_tool_call`s. Where either of a pair has no `toolCallId`, the tool's name and session have to do."""
    ids = [_id_mark(record) for record in records]
    marks = set(filter(None, ids))
    for (host, tool, session), has_id in set(zip(map(_name, records), map(bool, ids), strict=True)):
        marks |= {_name_mark(host, tool, session, has_id), _name_mark(host, tool, _ANY_SESSION, has_id)}
    return marks


def _marks_sought(record: Json) -> tuple[str, ...]:
    """By an `after_tool_call`."""
    call, (host, tool, session) = _id_mark(record), _name(record)
    sessions = (session, None) if session else (_ANY_SESSION,)
    idless = [_name_mark(host, tool, one, False) for one in sessions]
    return (call, *idless) if call else (*idless, *(_name_mark(host, tool, one, True) for one in sessions))


class UnguardedCalls:
    def __init__(self, service: "Service", flag: Callable[[str, str], None]) -> None:
        self._service = service
        self._flag = flag
        self._subject = service.link.subjects.service("guarded")
        self._newer: set[str] = set()
        self._older: set[str] = set()
        self._suspects: deque[Suspect] = deque()
        self._flagged: set[Caller] = set()
        self._recheck_at = 0.0
        self._dropped = 0

    async def open(self) -> None:
        await self._service.link.respond(self._subject, self._hear, queue="")

    def note(self, hook: str, records: list[Json]) -> None:
        if hook == "before_tool_call":
            marks = _marks_left(records)
            self._remember(marks)
            self._service.link.notify(self._subject, {"service": self._service.id, "marks": list(marks)})
        elif hook == "after_tool_call":
            for record in records:
                if _id_mark(record) in self._newer or len(self._suspects) >= MAX_SUSPECTS:
                    continue
                if not self._cleared(sought := _marks_sought(record)) and (caller := _caller(record)).tool:
                    self._suspects.append(Suspect(monotonic() + GRACE_S, caller, sought))

    async def tend(self) -> None:
        await self._judge()
        if monotonic() > self._recheck_at:
            self._recheck_at, self._flagged = monotonic() + RECHECK_S, set()
            self._dropped = await self._count_dropped() or self._dropped

    async def _judge(self) -> None:
        due: dict[Caller, list[Suspect]] = {}
        while self._suspects and self._suspects[0].due < monotonic():
            suspect = self._suspects.popleft()
            if not self._cleared(suspect.marks):
                due.setdefault(suspect.caller, []).append(suspect)
        for caller, suspects in due.items():
            if caller in self._flagged or not await self._absent_from_log(caller, suspects):
                continue
            if await self._count_dropped() == self._dropped:  # otherwise its record may be among those lost lately
                self._flagged.add(caller)
                self._flag(caller.host, caller.tool[:100])

    async def _absent_from_log(self, caller: Caller, suspects: list[Suspect]) -> bool:
        query: Json = {"hook": "before_tool_call", "tool": caller.tool, "limit": 1000}
        for _ in range(LOG_PAGES):
            page = await self._service.verbs["log"](query)
            self._remember(_marks_left(page["records"]))
            if all(self._cleared(suspect.marks) for suspect in suspects):
                return False
            if page["older"] is None:
                break
            query["before"] = page["older"]
        return True

    async def _count_dropped(self) -> int | None:
        return (await self._service.status({})).get("droppedRecords")

    async def _hear(self, _: str, body: Json) -> None:
        if body["service"] != self._service.id:
            self._remember(body["marks"])

    def _remember(self, marks: Iterable[str]) -> None:
        if len(self._newer) > MAX_REMEMBERED:
            self._older, self._newer = self._newer, set()
        self._newer.update(marks)

    def _cleared(self, marks: tuple[str, ...]) -> bool:
        return not (self._newer.isdisjoint(marks) and self._older.isdisjoint(marks))
