"""The same engine, coordinator and runner as on NATS, over a link in memory."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import datetime

from bus_middleware.approvals.operations import ApprovalOperations
from bus_middleware.coordinator.bus import Bus
from bus_middleware.coordinator.coordinator import Coordinator
from bus_middleware.coordinator.emission import Emission
from bus_middleware.hooks.model import Json
from bus_middleware.hooks.results import Resolution
from bus_middleware.hooks.verdict import Verdict
from bus_middleware.protocol.approvals import MAX_PENDING
from bus_middleware.protocol.audit import AuditEntry
from bus_middleware.protocol.codec import unpack
from bus_middleware.protocol.roster import Overrides, Roster
from bus_middleware.protocol.tokens import StoredHolder
from bus_middleware.protocol.wire import ApprovalMode
from bus_middleware.state.plugin_state import PluginState
from bus_middleware.storage.store import MemoryStore
from bus_middleware.transport.answering import Answerer
from bus_middleware.transport.memory import MemoryLink
from bus_middleware.worker.plugin import Plugin
from bus_middleware.worker.replica import Replica

_REMEMBERED = MAX_PENDING // 4
"""Older approvals are forgotten, so that a long replay neither fills the store nor grows."""


async def _keep_no_log(subject: str, body: Json) -> Json:
    return {}


async def _no_log(_: AuditEntry) -> None:
    pass


async def _no_approvers() -> list[StoredHolder]:
    return []


class LocalBus(Bus):
    """Does before `emit` returns all that the service would do in the background."""

    def __init__(self, coordinator: Coordinator, overrides: Overrides) -> None:
        super().__init__(coordinator, self._note, is_behind=lambda: False)
        self.waits_for_shadows = True
        self._observed: dict[str, Emission] = {}
        self._asked: deque[str] = deque()
        self._state = PluginState(MemoryStore(), lambda: overrides, waits=False)
        self._approvals = ApprovalOperations(MemoryStore(), MemoryStore(), coordinator, _no_log, _no_approvers)

    async def open(self) -> None:
        link = self.coordinator.link
        await link.respond(link.subjects.plugin("*", "state"), self._state.answer)
        await link.respond(link.subjects.plugin("*", "complaint"), _keep_no_log)
        answerer = Answerer(link)
        for part in (self._state, self._state.counts, self._approvals):
            await answerer.offer(part)
        await self.coordinator.open()

    async def emit(
        self,
        hook: str,
        event: Json,
        ctx: Json | None = None,
        *,
        deadline_ms: float | None = None,
        approval: ApprovalMode = "wait",
        now: datetime | None = None,
    ) -> Verdict:
        approval = approval if approval == "nobody" else "ask"
        verdict = await super().emit(hook, event, ctx, deadline_ms=deadline_ms, approval=approval, now=now)
        if emission := self._observed.pop(verdict.id, None):
            delivery = await self.coordinator.decide_stored(
                emission.id, emission.hook, unpack(emission.event), unpack(emission.ctx), emission.now_ms
            )
            verdict.steps = delivery.verdict.steps
        if verdict.approval:
            self._asked.append(verdict.id)
            if len(self._asked) > _REMEMBERED:
                await self._approvals.approvals.close(self._asked.popleft(), forget=True)
        return await self._caught_up(verdict)

    async def wait_for_approval(self, verdict: Verdict) -> Verdict:
        return await self._caught_up(await super().wait_for_approval(verdict))

    async def report_approval(
        self, verdict: Verdict, decision: Resolution, *, by: str | None = None, claim: str | None = None
    ) -> Verdict:
        return await self._caught_up(await super().report_approval(verdict, decision, by=by, claim=claim))

    def _note(self, emission: Emission) -> None:
        if emission.hook.kind == "observe" and emission.stage == "decided":
            self._observed[emission.id] = emission

    async def _caught_up(self, verdict: Verdict) -> Verdict:
        if verdict.approval and (telling := self._approvals.follow_up.tasks.get(verdict.id)):
            await asyncio.wait([telling])
        return verdict


@asynccontextmanager
async def local_bus(*plugins: Plugin, overrides: Overrides | None = None) -> AsyncIterator[Bus]:
    """A bus on which these plugins are the whole roster. Their state is kept in memory.

    `emit` never waits for a person: `ask` is the verdict. Shadow handlers and observers have run when it returns.
    """
    roster = Roster(manifests=[plugin.manifest() for plugin in plugins], overrides=overrides or Overrides())
    for manifest in roster.manifests:
        roster.overrides.admit(manifest)
    link = MemoryLink()
    async with AsyncExitStack() as stack:
        stack.push_async_callback(link.close)
        for plugin in plugins:
            replica = Replica(plugin, link)
            await replica.listen()
            stack.push_async_callback(replica.leave, 0)
        coordinator = Coordinator(link, roster)
        bus = LocalBus(coordinator, roster.overrides)
        await bus.open()
        stack.push_async_callback(bus.close)
        stack.callback(coordinator.close)
        yield bus
