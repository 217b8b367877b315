"""Keeps an event's record back until its shadow handlers have answered, and its session's later records behind it."""

import asyncio
from collections import OrderedDict, deque
from collections.abc import Callable
from copy import copy
from dataclasses import replace
from typing import NamedTuple

from bus_middleware.coordinator.emission import Emission
from bus_middleware.coordinator.shadows import ShadowCalls, Shadows
from bus_middleware.coordinator.view import View
from bus_middleware.protocol.codec import pack, unpack
from bus_middleware.protocol.state import session_of

MAX_HELD_BYTES = 128 * 1024 * 1024
"""Past it, the oldest record leaves without the answers that it lacks."""
_OVERHEAD_BYTES = 8192  # the objects that a held record keeps alive


class _HeldRecord(NamedTuple):
    emission: Emission
    calls: ShadowCalls | None
    size: int


class HeldRecords:
    def __init__(self, shadows: Shadows, view: View, record: Callable[[Emission], None]) -> None:
        self._shadows, self._view, self._record = shadows, view, record
        self._by_session: dict[str | None, deque[_HeldRecord]] = {}
        self._by_age: OrderedDict[Emission, str | None] = OrderedDict()  # with its session
        self._bytes = 0

    def add(self, emission: Emission, calls: ShadowCalls | None = None) -> None:
        if not calls and (not self._by_session or self._is_observed(emission)):
            self._record(emission)
            return
        session = session_of(unpack(emission.ctx))
        if not calls and session not in self._by_session:
            self._record(emission)
            return
        v, result = emission.verdict, pack(emission.verdict.result)  # the host may go on to change its verdict
        emission.verdict = replace(
            v, result=unpack(result), warnings=[*v.warnings], steps=[*v.steps], approval=copy(v.approval)
        )
        size = len(emission.event) + len(emission.ctx) + 2 * len(result) + _OVERHEAD_BYTES
        self._by_session.setdefault(session, deque()).append(_HeldRecord(emission, calls, size))
        self._by_age[emission] = session
        self._bytes += size
        if calls:
            calls.done.add_done_callback(lambda _: self._release_answered(session))
        while self._bytes > MAX_HELD_BYTES:
            self._release_oldest()

    async def close(self) -> None:
        """Returns when none is held, which is within the shadow handlers' budgets."""
        try:
            while self._by_session:
                await asyncio.sleep(0.002)
        finally:
            while self._by_age:
                self._release_oldest()

    def _is_observed(self, emission: Emission) -> bool:
        """Observers are fed from the log, and a verdict may wait for one, as that of `sequence` does."""
        plan = self._view.plan
        return emission.hook.kind == "observe" and plan is not None and emission.hook.name in plan.handlers

    def _release_oldest(self) -> None:
        session = next(iter(self._by_age.values()))
        if calls := self._by_session[session][0].calls:
            self._shadows.give_up(calls)
        self._release_first(session)
        self._release_answered(session)

    def _release_answered(self, session: str | None) -> None:
        while (queue := self._by_session.get(session)) and (not queue[0].calls or queue[0].calls.done.done()):
            self._release_first(session)

    def _release_first(self, session: str | None) -> None:
        emission, calls, size = self._by_session[session].popleft()
        if not self._by_session[session]:
            del self._by_session[session]
        del self._by_age[emission]
        self._bytes -= size
        if calls:
            emission.verdict.steps = calls.steps()
        self._record(emission)
