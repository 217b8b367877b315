"""A bus for adapters that outlive it: it may be down when they start, and come back at another address."""

import asyncio
from contextlib import AsyncExitStack, suppress
from time import monotonic
from typing import Any

from bus_middleware.coordinator.bus import Bus, connect
from bus_middleware.errors import BusError
from bus_middleware.hooks.model import Json
from bus_middleware.hooks.results import Resolution
from bus_middleware.hooks.verdict import Verdict
from bus_middleware.hosts.own_verdicts import refused_call, unchecked
from bus_middleware.protocol.wire import ApprovalMode
from bus_middleware.runtime.home import read_home
from bus_middleware.runtime.home_path import local_home
from bus_middleware.runtime.presence import is_gone
from bus_middleware.tools.links import UNSTABLE_REWRITE, with_new_links

_SLOW_S = 0.5


class ReconnectingBus:
    def __init__(self) -> None:
        self._bus: Bus | None = None
        self._stack = AsyncExitStack()
        self._joining: asyncio.Task[None] | None = None
        self._retry_at = 0.0
        self._problem = "the bus has just stopped"
        self._home = local_home()

    async def emit(self, hook: str, event: Json, ctx: Json, **options: Any) -> Verdict:
        """As `Bus.emit`, where having no bus is one more outage."""
        if bus := await self._joined():
            return await bus.emit(hook, event, ctx, **options)
        handled = None
        with suppress(OSError, ValueError):
            handled = read_home("host.json").get("hooks") if self._home else None
        return Verdict.from_json(unchecked(hook, self._problem, handled))

    async def settle(
        self, asked: Verdict, decision: Resolution | None = None, by: str | None = None, claim: str | None = None
    ) -> Verdict:
        """Reports the host's answer to an `ask`, if it has one, and waits for the final verdict."""
        if not (bus := await self._joined()):
            return Verdict.from_json(unchecked(asked.hook, self._problem))
        verdict = await bus.report_approval(asked, decision, by=by, claim=claim) if decision else asked
        return await bus.wait_for_approval(verdict) if verdict.outcome == "ask" else verdict

    async def decide_call(
        self, event: Json, ctx: Json, deadline_ms: float | None = None, approval: ApprovalMode = "wait"
    ) -> Verdict:
        """Emits `before_tool_call`, and again if a rewrite leads through a symlink that was not reported."""
        started = monotonic()
        for _ in range(2):
            left_ms = None if deadline_ms is None else deadline_ms - (monotonic() - started) * 1000
            verdict = await self.emit("before_tool_call", event, ctx, deadline_ms=left_ms, approval=approval)
            if verdict.outcome == "block" or not (again := with_new_links(event, verdict.result, ctx)):
                return verdict
            if verdict.outcome == "ask":
                await self.settle(verdict, "cancelled")
            event = again
        return Verdict.from_json(refused_call(UNSTABLE_REWRITE))

    def has_no_handler(self, hook: str) -> bool:
        """Only if a fresh and complete roster says so."""
        if self._bus is None:
            return False
        view = self._bus.coordinator.view
        plan = view.plan if view.fresh_until > monotonic() else None
        return plan is not None and not plan.roster.missing and hook not in plan.handlers

    def join(self) -> asyncio.Task[None]:
        if self._joining is None or self._joining.done():
            self._joining = asyncio.create_task(self._join())
        return self._joining

    async def close(self) -> None:
        """Sends the last records."""
        if self._joining:
            await self._joining
        await self._stack.aclose()

    @property
    def _is_away(self) -> bool:
        """The link mends itself as soon as a detached bus's NATS is back, which is before the bus can decide."""
        return self._home is not None and is_gone(self._home)

    @property
    def _cut_off(self) -> bool:
        return self._bus is None or self._bus.coordinator.link.down_since is not None

    async def _joined(self) -> Bus | None:
        is_away = self._is_away
        if (is_away or self._cut_off) and monotonic() >= self._retry_at:
            await asyncio.shield(self.join())
            is_away = self._is_away
        return None if is_away else self._bus

    async def _join(self) -> None:
        stack, started = AsyncExitStack(), monotonic()
        try:
            bus = await stack.enter_async_context(connect())
        except (BusError, OSError, ValueError) as error:
            self._problem = str(error)
            if monotonic() - started > _SLOW_S:  # so that a run of calls is refused quickly
                self._retry_at = monotonic() + _SLOW_S
            return
        if self._cut_off:  # or else the old link has mended itself meanwhile, and may have calls in flight
            self._bus, self._stack, stack = bus, stack, self._stack
        await stack.aclose()
