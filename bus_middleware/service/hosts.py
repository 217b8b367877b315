"""Decides events for the hosts that embed no coordinator."""

import asyncio
from collections.abc import Awaitable
from time import monotonic

from bus_middleware.coordinator.bus import Bus
from bus_middleware.hooks.model import Json
from bus_middleware.hooks.verdict import Verdict
from bus_middleware.protocol import wire
from bus_middleware.runtime.heavy import MAX_INLINE_BYTES
from bus_middleware.service.side_bus import SideBus

DRAIN_S = 15


class HostRequests:
    def __init__(self, bus: Bus, side_bus: SideBus) -> None:
        self._bus, self._side_bus = bus, side_bus
        self._deciding = 0

    async def answer(self, subject: str, body: Json, size: int) -> Json:
        """A request over NATS."""
        return await self.decide(subject.rpartition(".")[2], body, None, size)

    async def decide(self, hook: str, body: Json, verified_host: str | None, size: int) -> Json:
        """A host's event in, its verdict out. `verified_host` is its token's name; `size` is in bytes."""
        emit = wire.validate(wire.Emit, body)
        if verified_host:
            emit.setdefault("ctx", {})["verifiedHost"] = verified_host
        elif "ctx" in emit:
            emit["ctx"].pop("verifiedHost", None)

        def ask(bus: Bus) -> Awaitable[Verdict]:
            deadline_ms, approval = emit.get("deadlineMs"), emit.get("approval", "ask")
            return bus.emit(hook, emit["event"], emit.get("ctx"), deadline_ms=deadline_ms, approval=approval)

        self._deciding += 1
        try:
            is_apart = size > MAX_INLINE_BYTES and await self._side_bus.open()
            verdict = await (self._side_bus.run(ask) if is_apart else ask(self._bus))
        finally:
            self._deciding -= 1
        return verdict.to_json()

    async def drain(self) -> None:
        end = monotonic() + DRAIN_S
        while self._deciding and monotonic() < end:
            await asyncio.sleep(0.01)
