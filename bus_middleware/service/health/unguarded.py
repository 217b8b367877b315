"""Finds tools that ran with no check, or after a refusal.

A check and its result may reach different services, in either order, so services tell each other what they store. A
result that is plainly paired in memory needs no more. Any other is looked up in the log, and only that can flag it.
"""

import asyncio
from collections import Counter, deque
from collections.abc import Callable, Iterable, Mapping
from time import monotonic

from bus_middleware.coordinator.view import View
from bus_middleware.protocol.log import LogRecord, Query
from bus_middleware.protocol.operations import SHARE_GUARDED
from bus_middleware.protocol.roster import MAX_SHADOW_BUDGET_MS
from bus_middleware.protocol.status import GuardedCalls
from bus_middleware.protocol.wire import Empty
from bus_middleware.service.health import pairing
from bus_middleware.service.health.pairing import Fault, HostTool, call_id, host_tool, is_refusal, params_digest
from bus_middleware.service.log.log import Log
from bus_middleware.tools.outcomes import has_failed
from bus_middleware.transport.answering import answers
from bus_middleware.transport.link import Link

GRACE_S = 1.0
"""For a `before_tool_call` record that is still on its way."""
MAX_REMEMBERED = 100_000
MAX_WAITING = 2000
MAX_CHECKS, MAX_RESULTS = 5000, 500
"""Of one tool, in one look at the log."""
LOOK_S = 2
"""Between two looks at the log."""
LOSS_S = 30
"""Nothing is flagged for up to this long after records were dropped, since the check may be among them."""


def _name(record: LogRecord) -> str:
    ctx = record["ctx"]
    return f"{record['event'].get('toolName')!s:.200} {pairing.session(record)!s:.200} {ctx.get('host')!s:.64}"


def _refusal_mark(record: LogRecord) -> str:
    return f"refused {call_id(record) or f'{params_digest(record)} {_name(record)}'}"


class UnguardedCalls:
    def __init__(
        self, service_id: str, link: Link, log: Log, view: View, flag: Callable[[Fault, HostTool], None]
    ) -> None:
        self._service_id, self._link, self._log, self._flag = service_id, link, log, flag
        self._view = view
        self._newer: set[str] = set()
        self._older: set[str] = set()
        self._unpaired = Counter[str]()
        self._waiting: deque[tuple[float, LogRecord]] = deque()
        self._look_at = self._count_at = self._held_until = 0.0
        self._dropped = 0

    def note(self, hook: str, records: list[LogRecord]) -> None:
        if hook == "before_tool_call":
            marks, names = [], []
            for check in records:
                if check["outcome"] == "ask":  # only the log will tell how it was answered
                    continue
                if is_refusal(check):
                    marks.append(_refusal_mark(check))
                elif call := call_id(check):
                    marks.append(call)
                else:
                    names.append(_name(check))
            self._share(marks, Counter(names))
        elif hook == "after_tool_call":
            room = MAX_WAITING - len(self._waiting)
            self._note_shadows()
            due = max(monotonic(), self._held_until) + GRACE_S
            self._waiting += ((due, each) for each in self._not_paired(records)[:room])

    @answers(SHARE_GUARDED)
    async def add_others(self, guarded: GuardedCalls) -> Empty:
        if guarded["service"] != self._service_id:
            self._remember(guarded["marks"], guarded.get("unpaired", {}))
        return {}

    async def check(self) -> None:
        self._note_shadows()
        due = []
        while self._waiting and max(self._waiting[0][0], self._look_at) < monotonic():
            due.append(self._waiting.popleft()[1])
        by_tool: dict[HostTool, set[str]] = {}
        for result in self._not_paired(due):
            by_tool.setdefault(host_tool(result), set()).add(result["id"])
        for ran, ids in by_tool.items():
            await self._look_up(ran, ids)
            self._look_at = monotonic() + LOOK_S
        if monotonic() > self._count_at:
            self._count_at, self._dropped = monotonic() + LOSS_S, await self._log.dropped_records()

    def _note_shadows(self) -> None:
        """A check's record may be held for a shadow handler, even for one that has just left the roster."""
        if self._view.plan and self._view.plan.has_shadows:
            self._held_until = monotonic() + MAX_SHADOW_BUDGET_MS / 1000

    def _not_paired(self, results: list[LogRecord]) -> list[LogRecord]:
        """Pairs those that it can, and returns the others."""
        left, taken = [], Counter[str]()
        for result in results:
            call = call_id(result)
            if (call and self._has(call)) or not result["event"].get("toolName"):
                continue
            if self._has(_refusal_mark(result)):
                if not has_failed(result["event"]):
                    left.append(result)
            elif not call and self._unpaired[name := _name(result)] + taken[name] > 0:
                taken[name] -= 1
            else:
                left.append(result)
        if taken:
            self._share([], taken)
        return left

    async def _look_up(self, ran: HostTool, ids: set[str]) -> None:
        results = await self._read("after_tool_call", ran, MAX_RESULTS)
        checks = await self._read("before_tool_call", ran, MAX_CHECKS)
        faults = await asyncio.to_thread(pairing.find_faults, checks, results)
        paired = ids - faults.keys()
        for result in results:
            if result["id"] in paired and not call_id(result) and self._unpaired[_name(result)] > 0:
                self._share([], {_name(result): -1})
        found = {fault for result_id, fault in faults.items() if result_id in ids}
        if found and await self._log.dropped_records() == self._dropped:
            for fault in found:
                self._flag(fault, ran)

    async def _read(self, hook: str, ran: HostTool, most: int) -> list[LogRecord]:
        """The newest records of that tool."""
        query: Query = {"hook": hook, "tool": ran.tool, "limit": most}
        found: list[LogRecord] = []
        while len(found) < most:
            page = await self._log.read(query)
            found = page["records"] + found
            if page["older"] is None:
                break
            query |= {"before": page["older"], "limit": max(1, most - len(found))}
        return [record for record in found if host_tool(record).host == ran.host]

    def _share(self, marks: list[str], unpaired: Mapping[str, int]) -> None:
        self._remember(marks, unpaired)
        self._link.announce(SHARE_GUARDED, GuardedCalls(service=self._service_id, marks=marks, unpaired=dict(unpaired)))

    def _remember(self, marks: Iterable[str], unpaired: Mapping[str, int]) -> None:
        if len(self._newer) > MAX_REMEMBERED:
            self._older, self._newer = self._newer, set()
        if len(self._unpaired) > MAX_REMEMBERED:
            self._unpaired.clear()
        self._newer.update(marks)
        self._unpaired.update(unpaired)

    def _has(self, mark: str) -> bool:
        return mark in self._newer or mark in self._older
