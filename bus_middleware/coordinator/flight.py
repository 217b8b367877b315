"""One call on its way: what the coordinator knows of where it is."""

from time import time_ns

from bus_middleware.coordinator.emission import Emission
from bus_middleware.engine.answers import Failure
from bus_middleware.engine.decision import PluginCall
from bus_middleware.protocol import wire
from bus_middleware.telemetry.timeline import TimedAnswer, TimedCall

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
        self.timed: TimedCall | None = None
        """If its event may be traced."""
        self.resend_at = now + self.patience()

    def patience(self) -> float:
        """How long a silence may last before it is sent again."""
        return wire.SILENCE_S * (1 << min(self.rounds, 3)) + self.size / _BYTES_PER_S

    def time_answer(self, replica: str, answer: wire.Answer) -> None:
        timed = self.timed
        assert timed
        timed.replica, timed.queued_ms = replica, answer.get("queuedMs", 0.0)
        timed.service = answer.get("service", timed.service)[:100]
        timed.is_drawn_by_worker |= answer.get("traced", False)
        if ms := self.call.leg.times_by_name(answer["passed"]) if "passed" in answer else answer.get("ms"):
            timed.answers.append(TimedAnswer(time_ns(), ms, answer.get("startedNs", {})))

    def time_end(self) -> None:
        call, timed = self.call, self.timed
        assert timed
        if call.has_passed:
            timed.close({}, ())
        else:
            failures = {name: a.kind for name, (a, *_) in call.answers.items() if isinstance(a, Failure)}
            passed = {name for name, (answer, *_) in call.answers.items() if answer is None}
            last_tier = next((tier for tier in call.leg.tiers if any(h.name not in passed for h in tier)), ())
            timed.close(failures, (h.name for h in last_tier if h.name not in call.answers))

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
        if self.timed and emission.trace and (traceparent := emission.trace.traceparent(self.timed)):
            call["traceparent"] = traceparent
        if emission.delivery and emission.delivery.resolution:
            call["resolution"] = emission.delivery.resolution
        return call
