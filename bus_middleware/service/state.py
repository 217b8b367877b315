"""Plugin state, in JetStream."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from bus_middleware.hooks.model import Json
from bus_middleware.hooks.state import KEEP_MS, Refused
from bus_middleware.hooks.wire import validate
from bus_middleware.keeping.state import State
from bus_middleware.transport.link import Link
from bus_middleware.transport.storage import Bucket

if TYPE_CHECKING:
    from bus_middleware.service.app import Service


def announce_refused(link: Link, event_ids: list[str]) -> None:
    """To every service, since any of them may have counted these events."""
    if event_ids:
        link.notify(link.subjects.service("refused"), {"ids": event_ids})


@asynccontextmanager
async def run(service: "Service") -> AsyncIterator[None]:
    link = service.link
    state = State(Bucket(link, "state", max_age_s=KEEP_MS / 1000), lambda: service.roster.ledger.overrides)

    def on_records(_: str, records: list[Json]) -> None:
        announce_refused(link, [record["id"] for record in records if record.get("outcome") in ("block", "cancel")])

    await link.respond(link.subjects.plugin("*", "state"), state.answer)
    await link.respond(
        link.subjects.service("refused"), lambda _, body: state.uncount(validate(Refused, body)["ids"]), queue=""
    )
    service.listeners.append(on_records)
    for verb, answer in state.verbs.items():
        await service.offer(verb, answer)
    yield
