"""Decides events for the hosts that embed no coordinator."""

import asyncio
from time import monotonic

from bus_middleware.coordinator.bus import Bus
from bus_middleware.hooks.model import Json
from bus_middleware.protocol import wire

DRAIN_S = 15


class HostRequests:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._deciding = 0

    async def decide(self, hook: str, body: Json, verified_host: str | None = None) -> Json:
        """A host's event in, its verdict out. `verified_host` is the name on its token."""
        emit = wire.validate(wire.Emit, body)
        if verified_host:
            emit.setdefault("ctx", {})["verifiedHost"] = verified_host
        elif "ctx" in emit:
            emit["ctx"].pop("verifiedHost", None)
        self._deciding += 1
        try:
            verdict = await self._bus.emit(
                hook,
                emit["event"],
                emit.get("ctx"),
                deadline_ms=emit.get("deadlineMs"),
                approval=emit.get("approval", "ask"),
            )
        finally:
            self._deciding -= 1
        return verdict.to_json()

    async def drain(self) -> None:
        end = monotonic() + DRAIN_S
        while self._deciding and monotonic() < end:
            await asyncio.sleep(0.01)
