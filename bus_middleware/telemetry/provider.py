"""Spans through the application's own tracer provider."""

import copy
import threading
from functools import cached_property
from typing import Any

from opentelemetry import context, trace
from opentelemetry.sdk import trace as sdk
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF, ALWAYS_ON, ParentBased, TraceIdRatioBased
from opentelemetry.trace import NonRecordingSpan, Span, SpanContext, SpanKind, StatusCode, TraceFlags, TraceState

from bus_middleware.telemetry.parents import Parent, read_traceparent
from bus_middleware.telemetry.spans import spans_of
from bus_middleware.telemetry.timeline import Timeline, handler_span_id


class _ChosenIds(IdGenerator, threading.local):
    """Gives the SDK ids that others know already."""

    trace_id: int = 0
    span_id: int = 0

    def generate_trace_id(self) -> int:
        return self.trace_id

    def generate_span_id(self) -> int:
        return self.span_id


class _HandlerSpan(NonRecordingSpan):
    """Stands for a span that the coordinator will make. Most handlers never ask for it."""

    def __init__(self, traceparent: str, handler: str) -> None:
        self._traceparent, self._handler = traceparent, handler

    @cached_property
    def _context(self) -> SpanContext:  # type: ignore[override]
        call = read_traceparent(self._traceparent)
        if not call:
            return trace.INVALID_SPAN_CONTEXT
        return _span_context(call._replace(span_id=handler_span_id(call.span_id, self._handler)))


class Tracer:
    def __init__(self, provider: trace.TracerProvider) -> None:
        self._sampled, self._always = (copy.copy(provider.get_tracer("bus_middleware")) for _ in range(2))
        self._ids = _ChosenIds()
        self.resource: Resource = getattr(provider, "resource", Resource.get_empty())
        self.service = str(self.resource.attributes.get("service.name", ""))[:100]
        if isinstance(self._sampled, sdk.Tracer) and isinstance(self._always, sdk.Tracer):
            self._real_ids = self._sampled.id_generator
            self._sampled.id_generator = self._always.id_generator = self._ids
            self._always.sampler = ALWAYS_ON

    def standard_sampling(self) -> tuple[float, bool] | None:
        """The share of events that its sampler takes, and whether that follows a parent. None for a custom sampler."""
        sampler: Any = getattr(self._sampled, "sampler", None)
        root: Any = sampler._root if isinstance(sampler, ParentBased) else sampler
        ratio = root.rate if isinstance(root, TraceIdRatioBased) else {ALWAYS_ON: 1.0, ALWAYS_OFF: 0.0}.get(root)
        return None if ratio is None else (ratio, root is not sampler)

    def begin(self, name: str, given: Parent | None) -> tuple[Span | None, Parent | None]:
        """An event's span, if it is sampled, and its parent, which is `given` or else the current span."""
        parent = _under(given) if given else context.get_current()
        above = trace.get_current_span(parent).get_span_context()
        found = given or (Parent(above.trace_id, above.span_id, False, "") if above.is_valid else None)
        if isinstance(tracer := self._sampled, sdk.Tracer):  # asking the sampler costs a fifth of starting a span
            self._ids.trace_id = above.trace_id or self._real_ids.generate_trace_id()
            if not tracer.sampler.should_sample(parent, self._ids.trace_id, name).decision.is_sampled():
                return None, found
            self._ids.span_id = self._real_ids.generate_span_id()
        span = tracer.start_span(name, parent)
        return span if span.is_recording() else None, found

    def finish(self, span: Span, timeline: Timeline) -> None:
        span.set_attributes(timeline.attributes)
        _end(span, timeline.failure, timeline.end)

    def draw(self, timeline: Timeline) -> None:
        made: dict[int, context.Context] = {}
        self._ids.trace_id = trace_id = int.from_bytes(timeline.trace_id)
        for data in spans_of(timeline):
            parent = made.get(data.parent_id) or _under(Parent(trace_id, data.parent_id, True, timeline.state))
            self._ids.span_id, attributes = data.id, dict((*data.look.attributes, *data.attributes))
            span = self._always.start_span(
                data.look.name, parent, SpanKind[data.look.kind], attributes, None, data.start
            )
            for name, at, details in data.events:
                span.add_event(name, dict(details), at)
            _end(span, data.failure, data.end)
            made[data.id] = trace.set_span_in_context(span)

    def enter_handler(self, traceparent: str, handler: str) -> object:
        """In a worker: from now until `leave_handler`, new spans nest under this handler's."""
        return context.attach(trace.set_span_in_context(_HandlerSpan(traceparent, handler)))

    def leave_handler(self, entered: object) -> None:
        context.detach(entered)  # type: ignore[arg-type]


def _end(span: Span, failure: str | None, at: int) -> None:
    if failure:
        span.set_attribute("error.type", failure)
        span.set_status(StatusCode.ERROR)
    span.end(at)


def _span_context(parent: Parent) -> SpanContext:
    state = TraceState.from_header([parent.state]) if parent.state else None
    return SpanContext(parent.trace_id, parent.span_id, True, TraceFlags(parent.is_sampled), state)


def _under(parent: Parent) -> context.Context:
    return trace.set_span_in_context(NonRecordingSpan(_span_context(parent)), context.Context())
