"""What a Python host holds: an embedded coordinator."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from datetime import datetime

from bus_middleware.coordinator.coordinator import Coordinator
from bus_middleware.coordinator.emission import Emission
from bus_middleware.coordinator.recorder import Recorder
from bus_middleware.engine.ruling import Ruling
from bus_middleware.hooks.model import Json
from bus_middleware.hooks.verdict import Verdict
from bus_middleware.hooks.wire import ApprovalMode
from bus_middleware.transport.address import locate
from bus_middleware.transport.link import Link


class Bus:
    def __init__(self, coordinator: Coordinator, record: Callable[[Emission], None]) -> None:
        self.coordinator = coordinator
        self._record = record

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
        `deadline_ms` bounds the handlers' time together. Cancelling the call cancels them in their workers.
        """
        emission = self.coordinator.accept(hook, event, ctx, now)
        if deadline_ms is not None:
            emission.deadline = emission.started + deadline_ms / 1000
        if emission.unchecked:
            pass
        elif emission.hook.kind == "observe":
            emission.finish(Ruling("allow", None, {}))
        else:
            await self.coordinator.decide(emission)
        self._record(emission)
        return emission.verdict


@asynccontextmanager
async def open_bus(link: Link) -> AsyncIterator[Bus]:
    coordinator = Coordinator(link)
    await coordinator.open()
    recorder = Recorder(link)
    try:
        yield Bus(coordinator, recorder.add)
    finally:
        coordinator.close()
        await recorder.close()


@asynccontextmanager
async def connect(url: str | None = None) -> AsyncIterator[Bus]:
    """Joins the NATS at `url` or BUSMW_URL, or else the running `busmw up`. Raises UnavailableError within 3 s."""
    from bus_middleware.transport.connection import open_link

    async with open_link(locate("coordinator", url=url)) as link, open_bus(link) as bus:
        yield bus
