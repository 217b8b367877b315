"""From a timeline to its spans: hook, tier, call, handler."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from bus_middleware.telemetry.timeline import TimedCall, Timeline, handler_span_id

Attributes = Sequence[tuple[str, Any]]
SpanEvent = tuple[str, int, Attributes]

_CANCELLED = [("busmw.cancelled", True)]
_NOT_RUN = ("unavailable", "overloaded", "denied")


class Look(NamedTuple):
    """What the spans of many events have in common, so that it need be encoded only once."""

    name: str
    kind: Literal["INTERNAL", "CLIENT", "CONSUMER"]
    attributes: tuple[tuple[str, Any], ...] = ()


class SpanData(Struct, gc=False):
    service: str
    """Where it happened; empty if that has no name of its own."""
    look: Look
    id: int
    parent_id: int
    start: int
    end: int
    attributes: Attributes = ()
    failure: str | None = None
    """A refusal is an outcome; only a failure is an error."""
    events: Sequence[SpanEvent] = ()


def spans_of(timeline: Timeline) -> list[SpanData]:
    """Each comes after its parent."""
    t, spans = timeline, []
    if not t.is_drawn:
        look, attributes = Look(t.name, "INTERNAL"), [*t.attributes.items()]
        spans.append(SpanData(t.service, look, t.span_id, t.parent_id, t.start, t.end, attributes, t.failure))
    tier = None
    for call in t.calls:
        if call.tiers or not tier:
            if tier:
                tier.end = call.start
            look, tier_id = _tier(tuple(call.tiers), call.is_recheck), handler_span_id(call.span_id, "")
            spans.append(tier := SpanData(t.service, look, tier_id, t.span_id, call.start, t.end))
        spans.append(_call_span(call, t.service, tier.id))
        if not call.is_drawn_by_worker:
            spans += _handler_spans(call, call.service or t.service)
    return spans


def _call_span(call: TimedCall, service: str, parent_id: int) -> SpanData:
    attributes: list[tuple[str, Any]] = [("messaging.message.conversation_id", call.id)]
    if call.replica:
        attributes.append(("busmw.queued_ms", call.queued_ms))
    look = _send(call.subject, call.plugin, call.replica)
    span = SpanData(service, look, call.span_id, parent_id, call.start, call.end, attributes)
    if call.resends or call.failures:
        resends = [("resend", at, [("busmw.replica", replica)]) for at, replica in call.resends]
        span.events = resends + [(kind, call.end, [("busmw.handler", name)]) for name, kind in call.failures.items()]
        span.failure = next(reversed(call.failures.values()), None)
    return span


def _handler_spans(call: TimedCall, service: str) -> Iterator[SpanData]:
    """A handler whose start was not reported is drawn as ending when its answer came."""
    drawn, parent_id, failures = set(), call.span_id, call.failures
    for answer in call.answers:
        for name, ms in answer.ms.items():
            if name not in drawn:
                drawn.add(name)
                length = int(ms * 1e6)
                start = int(answer.started.get(name, 0)) or answer.at - length
                look, span_id = _process(call.plugin, name), handler_span_id(parent_id, name)
                yield SpanData(service, look, span_id, parent_id, start, start + length, (), failures.get(name))
    for name in (*failures, *call.stopped):
        if name not in drawn and (failure := failures.get(name)) not in _NOT_RUN:
            look, span_id = _process(call.plugin, name), handler_span_id(parent_id, name)
            yield SpanData(service, look, span_id, parent_id, call.start, call.end, _CANCELLED, failure)


@lru_cache(1024)
def _tier(tiers: tuple[int, ...], is_recheck: bool) -> Look:
    return Look(f"tier {tiers[0]}", "INTERNAL", (("busmw.tiers", tiers), ("busmw.recheck", is_recheck)))


@lru_cache(1024)
def _send(subject: str, plugin: str, replica: str) -> Look:
    own = (("messaging.destination.name", subject), *([("busmw.replica", replica)] if replica else ()))
    return Look(f"send {subject.rpartition('.')[0]}", "CLIENT", _messaging("send", plugin) + own)


@lru_cache(4096)
def _process(plugin: str, handler: str) -> Look:
    own = (("messaging.consumer.group.name", plugin), ("busmw.handler", handler))
    return Look(f"process {handler}", "CONSUMER", _messaging("process", plugin) + own)


def _messaging(operation: str, plugin: str) -> tuple[tuple[str, str], ...]:
    names = ("messaging.operation.name", operation), ("messaging.operation.type", operation)
    return ("messaging.system", "nats"), *names, ("busmw.plugin", plugin)
