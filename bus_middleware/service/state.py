"""Plugin state, in JetStream."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING, Any

from bus_middleware.errors import RequestError, UnavailableError
from bus_middleware.hooks.model import Json
from bus_middleware.protocol.state import KEEP_MS, RefusedEvents
from bus_middleware.protocol.wire import validate
from bus_middleware.runtime.retrying import repeat
from bus_middleware.service.recovery import STATE_LOST
from bus_middleware.service.roster.keeper import RosterKeeper
from bus_middleware.state.plugin_state import MAX_TOTAL_BYTES, PluginState
from bus_middleware.storage.marks import MarkedBucket
from bus_middleware.transport.connection import NatsLink
from bus_middleware.transport.link import Link

if TYPE_CHECKING:
    from bus_middleware.service.app import Service

_MEASURE_S = 1
"""A limit on the bucket itself would also stop resets and removals, which are what makes room."""


class _StateBucket(MarkedBucket):
    """Gives nothing out from a loss of writes until the operator has accepted it."""

    def __init__(self, link: NatsLink, roster: RosterKeeper) -> None:
        super().__init__(
            link, "state", lambda _: roster.change(lambda ledger: ledger.lose("state")), max_age_s=KEEP_MS / 1000
        )
        self._roster = roster

    async def get(self, key: str) -> tuple[Any, int]:
        found = await super().get(key)
        if "state" in self._roster.stored.lost:
            raise RequestError(STATE_LOST)
        return found


def announce_refused(link: Link, event_ids: list[str]) -> None:
    """To every service, since any of them may have counted these events."""
    if event_ids:
        link.notify(link.subjects.service("refused"), {"ids": event_ids})


@asynccontextmanager
async def run(service: "Service") -> AsyncIterator[None]:
    link = service.link
    bucket = _StateBucket(link, service.roster)
    with suppress(UnavailableError):  # its first use checks it too
        await bucket.check()
    state = PluginState(bucket, lambda: service.roster.stored.overrides)

    async def measure() -> None:
        await bucket.check()
        state.held_bytes = await bucket.size()

    async def report() -> Json:
        full = f"plugin state is at its limit of {MAX_TOTAL_BYTES:,} bytes: reset or delete old sessions"
        return {"stateBytes": state.held_bytes, "problems": [full] if state.held_bytes > MAX_TOTAL_BYTES else []}

    def on_records(_: str, records: list[Json]) -> None:
        announce_refused(link, [record["id"] for record in records if record.get("outcome") in ("block", "cancel")])

    await link.respond(link.subjects.plugin("*", "state"), state.answer)
    await link.respond(
        link.subjects.service("refused"), lambda _, body: state.uncount(validate(RefusedEvents, body)["ids"]), queue=""
    )
    service.listeners.append(on_records)
    for verb, answer in state.verbs.items():
        await service.offer(verb, answer)
    service.reporters.append(report)
    measuring = link.spawn(repeat(measure, _MEASURE_S))
    try:
        yield
    finally:
        measuring.cancel()
