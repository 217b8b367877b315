"""What a Python host holds: an embedded coordinator."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from datetime import datetime

from bus_middleware.coordinator.approver import Approver
from bus_middleware.coordinator.coordinator import Coordinator
from bus_middleware.coordinator.emission import Emission
from bus_middleware.coordinator.held_records import HeldRecords
from bus_middleware.coordinator.recorder import Recorder
from bus_middleware.coordinator.sessions import Sessions
from bus_middleware.engine.ruling import Ruling
from bus_middleware.errors import EventError, UnavailableError
from bus_middleware.hooks.model import Json
from bus_middleware.hooks.results import Resolution
from bus_middleware.hooks.verdict import Verdict
from bus_middleware.protocol.operations import UNCOUNT
from bus_middleware.protocol.state import RefusedEvents
from bus_middleware.protocol.wire import ApprovalMode
from bus_middleware.runtime.home_path import local_home
from bus_middleware.runtime.presence import is_gone
from bus_middleware.runtime.starting import start_if_gone
from bus_middleware.transport.address import locate
from bus_middleware.transport.link import Link


class Bus:
    def __init__(
        self, coordinator: Coordinator, record: Callable[[Emission], None], is_behind: Callable[[], bool]
    ) -> None:
        self.coordinator = coordinator
        self.waits_for_shadows = False
        """For tools that show a decision: `emit` waits for the shadow handlers, and its verdict has their steps."""
        self._records = HeldRecords(coordinator.shadows, coordinator.view, record)
        self._is_behind = is_behind
        self._approver = Approver(coordinator.link)
        self._sessions = Sessions(coordinator.link)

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
        """Decides one event. Go on only if `verdict.allowed`, and with what `verdict.result` has rewritten.

        An outage is a verdict like any other; only a malformed event raises (EventError).
        `deadline_ms` bounds the whole event, any wait for a person included. Cancelling the call cancels its handlers
        in their workers, and its approval. If a person must approve, `approval` says what happens: "wait" for one,
        return the "ask" verdict, or, with "nobody" to ask, apply `timeoutBehavior` at once.
        """
        try:
            emission = self.coordinator.accept(hook, event, ctx, now)
        except EventError as error:
            if refused := self.coordinator.refuse_malformed(hook, event, ctx, error):
                self._records.add(refused)
            raise
        if deadline_ms is not None:
            emission.deadline = emission.started + deadline_ms / 1000
        shadows = None
        try:
            sessions = self._sessions
            turn = await sessions.begin(emission, event) if emission.hook.uses_session or sessions.unsent else None
            if emission.stage == "unchecked":
                return emission.verdict
            if emission.hook.kind == "observe":
                emission.finish("decided", Ruling("allow", None, {}), self.coordinator.clock.now())
                if self._is_behind():  # a loop of these never waits otherwise, and would outrun the log
                    await asyncio.sleep(0.001)
            else:
                await self.coordinator.decide(emission)
                if emission.decision and emission.decision.whole.shadows and emission.stage == "decided":
                    shadows = self.coordinator.shadows.ask(emission)
                    if self.waits_for_shadows:
                        await asyncio.shield(shadows.done)
                        emission.verdict.steps, shadows = shadows.steps(), None
            if turn:
                await sessions.complete(emission, turn)
            if emission.verdict.outcome == "ask":
                return await self._approver.settle(emission, approval)
            return emission.verdict
        finally:
            if emission.finished:
                if emission.verdict.outcome in ("block", "cancel"):  # ahead of the host's next call
                    self.coordinator.link.announce(UNCOUNT, RefusedEvents(ids=[emission.id]))
                self._records.add(emission, shadows)

    async def wait_for_approval(self, verdict: Verdict) -> Verdict:
        """Takes an `ask` verdict, and returns the final one once it is resolved. Cancelling this cancels it."""
        return await self._approver.wait(verdict)

    async def report_approval(
        self, verdict: Verdict, decision: Resolution, *, by: str | None = None, claim: str | None = None
    ) -> Verdict:
        """Reports what the host's own prompt decided. Obey the verdict: someone else may have decided first.

        If the request names `approvers`, a yes does not count, and the verdict is still `ask`.
        If a saved `verdict` might be reported twice, give a new `claim` each time: only the first is allowed.
        """
        return await self._approver.report(verdict, decision, by, claim)

    async def close(self) -> None:
        await asyncio.gather(self._approver.close(), self._sessions.close())
        await self._records.close()
        self.coordinator.traces.send()


@asynccontextmanager
async def open_bus(link: Link, recorder: Recorder | None = None) -> AsyncIterator[Bus]:
    coordinator = Coordinator(link)
    await coordinator.open()
    recorder = recorder or Recorder(link)
    bus = Bus(coordinator, recorder.add, recorder.is_behind)
    try:
        yield bus
    finally:
        coordinator.close()
        await bus.close()
        await recorder.close()


@asynccontextmanager
async def connect(url: str | None = None) -> AsyncIterator[Bus]:
    """Joins the NATS at `url` or BUSMW_URL, or else the running `busmw up`. Raises UnavailableError within 3 s.

    A detached bus that is gone is started first, and has 10 s for that.
    """
    from bus_middleware.transport.connection import open_link

    home = local_home(url)
    if home and is_gone(home) and (fault := await asyncio.to_thread(start_if_gone, home)):
        raise UnavailableError(fault)
    async with open_link(locate("coordinator", url=url)) as link, open_bus(link) as bus:
        yield bus
