"""One call on its way: what the coordinator knows of where it is."""

from typing import TYPE_CHECKING

from bus_middleware.coordinator.emission import Emission
from bus_middleware.engine.decision import PluginCall
from bus_middleware.protocol import wire

if TYPE_CHECKING:
    from bus_middleware.telemetry.spans import CallSpan

_BYTES_PER_S = 20e6  # at the least, so that a large event's time on the wire is not taken for silence
_NONE_TRIED: frozenset[str] = frozenset()


class Flight:
    def __init__(self, call_id: str, emission: Emission, call: PluginCall, now: float) -> None:
        self.id = call_id
        self.emission = emission
        self.call = call
        self.size = len(call.event) + len(emission.ctx) + 150
        self.tier_since = self.heard = now
        self.replica: str | None = None
        """Who said that it is working on it."""
        self.target: str | None = None
        """The replica that it was last sent to; None for the queue group."""
        self.message = 0
        """The number of the message that it was last sent in."""
        self.tried = _NONE_TRIED
        self.rounds = 0
        """How often every replica has been tried."""
        self.span: CallSpan | None = None
        self.resend_at = now + self.patience()

    def patience(self) -> float:
        """How long a silence may last before it is sent again."""
        return wire.SILENCE_S * (1 << min(self.rounds, 3)) + self.size / _BYTES_PER_S

    def wire(self) -> wire.Call:
        emission = self.emission
        call: wire.Call = {
            "id": self.id,
            "eventId": emission.id,
            "now": emission.now_ms,
            "event": self.call.event,
            "ctx": emission.ctx,
        }
        if self.call.rewrote:
            call["rewrote"] = self.call.rewrote
        if self.span:
            call["traceparent"] = self.span.traceparent
        if emission.delivery and emission.delivery.resolution:
            call["resolution"] = emission.delivery.resolution
        return call
