"""Approvals and grants, in JetStream."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from bus_middleware.approvals.follow_up import TICK_S
from bus_middleware.approvals.grants import lapse_all
from bus_middleware.approvals.operations import ApprovalOperations
from bus_middleware.approvals.store import pending
from bus_middleware.hooks.model import Json
from bus_middleware.protocol.state import KEEP_MS
from bus_middleware.runtime.retrying import repeat
from bus_middleware.service.state import announce_refused
from bus_middleware.storage.buckets import Bucket
from bus_middleware.storage.marks import MarkedBucket
from bus_middleware.storage.table import clock_ms

if TYPE_CHECKING:
    from bus_middleware.service.app import Service


@asynccontextmanager
async def run(service: "Service") -> AsyncIterator[None]:
    link = service.link
    desk = ApprovalOperations(
        Bucket(link, "approvals", max_age_s=KEEP_MS / 1000),
        MarkedBucket(link, "grants", lapse_all),
        service.bus.coordinator,
        lambda event_ids: announce_refused(link, event_ids),
    )

    async def report() -> Json:
        return {"pendingApprovals": len(pending(await desk.approvals.index()))}

    desk.approvals.steady = clock_ms(), clock_ms()
    tending = link.spawn(repeat(desk.follow_up.tend, TICK_S))
    service.reporters.append(report)
    for verb, answer in desk.verbs.items():
        await service.offer(verb, answer)
    try:
        yield
    finally:
        for task in (tending, *desk.follow_up.tasks.values()):
            task.cancel()
