"""The spans of one event: hook, tier, call, handler. They hold names and times, never parameters or content."""

import copy
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context, get_current
from opentelemetry.sdk import trace as sdk
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.trace import Span, SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from bus_middleware.masking import shorten

_W3C = TraceContextTextMapPropagator()
_FROM_CTX = {"agentId": "gen_ai.agent.id", "sessionId": "gen_ai.conversation.id", "host": "busmw.host"}


class _ChosenId(IdGenerator):
    """Gives the SDK the trace id on which its sampler has already been asked."""

    def __init__(self, real: IdGenerator) -> None:
        self.real = real
        self.trace_id = 0

    def generate_trace_id(self) -> int:
        return self.trace_id

    def generate_span_id(self) -> int:
        return self.real.generate_span_id()


class Tracer:
    def __init__(self, provider: trace.TracerProvider) -> None:
        self._tracer = copy.copy(provider.get_tracer("bus_middleware"))
        self._ids: _ChosenId | None = None
        if isinstance(self._tracer, sdk.Tracer):
            self._sampler = self._tracer.sampler
            self._ids = self._tracer.id_generator = _ChosenId(self._tracer.id_generator)

    def begin(self, hook: str, carrier: Mapping[str, Any] | None) -> "Trace | None":
        """Starts an event's trace under the context in `carrier`, or else the current one. None if not sampled."""
        parent, name = (carrier and _parent(carrier)) or get_current(), f"hook {hook}"
        if ids := self._ids:  # asking the sampler costs a fifth of starting a span that it would drop
            ids.trace_id = trace.get_current_span(parent).get_span_context().trace_id or ids.real.generate_trace_id()
            if not self._sampler.should_sample(parent, ids.trace_id, name).decision.is_recording():
                return None
        span = self._tracer.start_span(name, parent, attributes={"busmw.hook": hook})
        return Trace(self._tracer, span) if span.is_recording() else None

    @contextmanager
    def handler(self, traceparent: str, plugin: str, handler: str, queued_ms: float) -> Iterator[None]:
        """In a worker: the handler's span, current while it runs so that its own spans nest under it."""
        parent = _W3C.extract({"traceparent": traceparent})
        if self._ids:
            self._ids.trace_id = self._ids.real.generate_trace_id()  # used only if the header is not valid
        attributes = _handler_attributes(plugin, handler) | {"busmw.queued_ms": queued_ms}
        with self._tracer.start_as_current_span(
            f"process {handler}",
            parent,
            SpanKind.CONSUMER,
            attributes,
            record_exception=False,
            set_status_on_exception=False,
        ) as span:
            try:
                yield
            except Exception as error:
                _fail(span, type(error).__name__)
                raise
            except BaseException:
                span.set_attribute("busmw.cancelled", True)
                raise


class Trace:
    """In a coordinator: one sampled event."""

    def __init__(self, tracer: trace.Tracer, root: Span) -> None:
        self.id = trace.format_trace_id(root.get_span_context().trace_id)
        self._tracer = tracer
        self._root = root
        self._tier: Span | None = None

    def describe(self, event_id: str, tool: str | None, ctx: Mapping[str, Any]) -> None:
        attributes = {name: ctx.get(key) for key, name in _FROM_CTX.items()}
        attributes |= {
            "busmw.event.id": event_id,
            "gen_ai.tool.name": tool,
            "gen_ai.tool.call.id": ctx.get("toolCallId"),
        }
        self._root.set_attributes({name: shorten(text, 256) for name, text in attributes.items() if type(text) is str})

    def tier(self, tiers: list[int], *, recheck: bool) -> None:
        """Starts a tier, or the run of tiers that one call covers."""
        self._end_tier()
        self._tier = self._child(self._root, f"tier {tiers[0]}", {"busmw.tiers": tiers, "busmw.recheck": recheck})

    def call(self, subject: str, plugin: str, call_id: str) -> "CallSpan":
        attributes = {
            "messaging.system": "nats",
            "messaging.operation.name": "send",
            "messaging.operation.type": "send",
            "messaging.destination.name": subject,
            "messaging.message.conversation_id": call_id,
            "busmw.plugin": plugin,
        }
        span = self._child(self._tier or self._root, f"send {subject.rpartition('.')[0]}", attributes, SpanKind.CLIENT)
        return CallSpan(self._tracer, span, plugin)

    def end(self, outcome: str, failure: str | None) -> None:
        """A refusal is an outcome; only a failure is an error."""
        self._end_tier()
        self._root.set_attribute("busmw.outcome", outcome)
        if failure:
            _fail(self._root, failure)
        self._root.end()

    @contextmanager
    def approval(self) -> Iterator[Span]:
        """The wait for a person. It follows the hook's span, which so stays the handlers' time alone."""
        span = self._child(self._root, "approval", {})
        try:
            yield span
        finally:
            span.end()

    def shadow(self) -> "Trace":
        """For one call to shadow handlers, which follows the hook's span too."""
        return Trace(self._tracer, self._child(self._root, "shadow", {}))

    def _end_tier(self) -> None:
        if self._tier:
            self._tier.end()

    def _child(
        self, parent: Span, name: str, attributes: Mapping[str, Any], kind: SpanKind = SpanKind.INTERNAL
    ) -> Span:
        return self._tracer.start_span(name, trace.set_span_in_context(parent), kind, attributes)


class CallSpan:
    def __init__(self, tracer: trace.Tracer, span: Span, plugin: str) -> None:
        self._tracer, self._span, self._plugin = tracer, span, plugin
        self._drawn: set[str] = set()
        self._last_ns = time.time_ns()
        carrier: dict[str, str] = {}
        _W3C.inject(carrier, trace.set_span_in_context(span))
        self.traceparent = carrier["traceparent"]

    def resend(self, replica: str | None) -> None:
        self._span.add_event("resend", {"busmw.replica": replica or "any"})

    def answer(self, replica: str, answer: Mapping[str, Any]) -> None:
        """Draws the handlers of a worker that has no tracer, from the times that it reports."""
        self._last_ns = now = time.time_ns()
        self._span.set_attributes({"busmw.replica": replica, "busmw.queued_ms": answer.get("queuedMs", 0.0)})
        for name, ms in () if answer.get("traced") else answer.get("ms", {}).items():
            if name not in self._drawn:
                self._drawn.add(name)
                parent, attributes = trace.set_span_in_context(self._span), _handler_attributes(self._plugin, name)
                start = now - int(ms * 1e6)
                self._tracer.start_span(f"process {name}", parent, SpanKind.CONSUMER, attributes, None, start).end(now)

    def end(self, failures: Mapping[str, str], *, whole: bool) -> None:
        """A call that was answered whole ends with its answer, however long the rest of its tier took."""
        for handler, kind in failures.items():
            self._span.add_event(kind, {"busmw.handler": handler})
            _fail(self._span, kind)
        self._span.end(self._last_ns if whole and not failures else None)


def _handler_attributes(plugin: str, handler: str) -> dict[str, Any]:
    return {
        "messaging.system": "nats",
        "messaging.operation.name": "process",
        "messaging.operation.type": "process",
        "messaging.consumer.group.name": plugin,
        "busmw.plugin": plugin,
        "busmw.handler": handler,
    }


def _fail(span: Span, kind: str) -> None:
    span.set_attribute("error.type", kind)
    span.set_status(StatusCode.ERROR)


def _parent(ctx: Mapping[str, Any]) -> Context | None:
    """The host's context: W3C's `traceparent`, or OpenClaw's `trace`."""
    carrier = {key: value for key in ("traceparent", "tracestate") if isinstance(value := ctx.get(key), str)}
    if "traceparent" not in carrier and isinstance(given := ctx.get("trace"), dict):
        carrier["traceparent"] = f"00-{given.get('traceId')}-{given.get('spanId')}-{given.get('traceFlags') or '01'}"
    return _W3C.extract(carrier) or None
