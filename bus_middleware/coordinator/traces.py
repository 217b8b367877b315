"""Which events are traced, and who makes their spans.

The host's tracer, if it has one, samples the event and makes its hook's span. A service that exports traces makes
all the others, and also those of an event that was not sampled but was slow, refused or failed. With no such service,
the host's tracer makes them all.
"""

import asyncio
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from random import Random
from time import time_ns
from typing import TYPE_CHECKING, Any

from msgspec import msgpack

from bus_middleware.coordinator.view import View
from bus_middleware.masking import process_masker
from bus_middleware.protocol.codec import unpack
from bus_middleware.protocol.operations import DRAW_SPANS
from bus_middleware.protocol.wire import Sampling, Timelines
from bus_middleware.telemetry.parents import Parent, parent_in
from bus_middleware.telemetry.timeline import TimedCall, Timeline
from bus_middleware.telemetry.tracing import tracer
from bus_middleware.transport.link import BATCH_BYTES, Link

if TYPE_CHECKING:
    from opentelemetry.trace import Span

log = logging.getLogger(__name__)

LINGER_S = 0.1
_MAX_NAME = 256
_FROM_CTX = {
    "agentId": "gen_ai.agent.id",
    "sessionId": "gen_ai.conversation.id",
    "host": "busmw.host",
    "toolCallId": "gen_ai.tool.call.id",
}


class _ProviderFaults:
    """An application's sampler or span processor that throws costs a span, and never a verdict or a record."""

    _was_logged: bool = False

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> bool:
        if isinstance(error, Exception) and not self._was_logged:
            self._was_logged = True
            log.error("the tracer provider failed, so spans are lost; later failures are not logged", exc_info=error)
        return isinstance(error, Exception)


_PROVIDER_FAULTS = _ProviderFaults()


class Traces:
    def __init__(self, link: Link, view: View) -> None:
        self._link, self._view = link, view
        self.leaves_all_to_service = False
        """For a coordinator whose tracer would only do, and more slowly, what the service does."""
        self.random_bits = Random().getrandbits  # the application may seed the shared one
        self._unsent: list[bytes] = []
        self._unsent_bytes = 0
        self._timer: asyncio.TimerHandle | None = None

    def begin(self, hook: str, event_id: str, tool: str | None, ctx: bytes) -> "Trace | None":
        sampling = self._view.sampling
        own = None if sampling and self.leaves_all_to_service else tracer()
        if not (own or sampling):
            return None
        name, parent, span = f"hook {hook}", parent_in(unpack(ctx)) if b"trace" in ctx else None, None
        if own:
            with _PROVIDER_FAULTS:
                span, parent = own.begin(name, parent)
            if not (span or (sampling and "slowMs" in sampling)):
                return None
        if span:
            made = span.get_span_context()
            trace_id, span_id, state = made.trace_id, made.span_id, made.trace_state.to_header()
        else:
            trace_id, span_id = parent.trace_id if parent else self.random_bits(128), self.random_bits(64) or 1
            state = parent.state if parent else ""
        timeline = Timeline(name, trace_id.to_bytes(16), span_id, parent.span_id if parent else 0, state, time_ns())
        timeline.service = own.service if own else ""
        is_sampled = bool(span if own else sampling and _is_sampled(sampling, trace_id, parent))
        return Trace(self, timeline, is_sampled, span, (hook, event_id, tool, ctx))

    def is_notable(self, outcome: str, failure: str | None, ms: float) -> bool:
        slow_ms = self._view.sampling.get("slowMs") if self._view.sampling else None
        return slow_ms is not None and (outcome in ("block", "cancel", "ask") or bool(failure) or ms >= slow_ms)

    def draw(self, timeline: Timeline, span: "Span | None") -> None:
        own = tracer()
        if own and span:
            with _PROVIDER_FAULTS:
                own.finish(span, timeline)
            timeline.is_drawn = True
        if self._view.sampling:
            self._unsent.append(packed := msgpack.encode(timeline))
            self._unsent_bytes += len(packed)
            if self._unsent_bytes > BATCH_BYTES:
                self.send()
            elif not self._timer:
                self._timer = asyncio.get_running_loop().call_later(LINGER_S, self.send)
        elif own:
            with _PROVIDER_FAULTS:
                own.draw(timeline)

    def send(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._unsent:
            self._link.announce(DRAW_SPANS, Timelines(timelines=self._unsent))
        self._unsent, self._unsent_bytes, self._timer = [], 0, None


class Trace:
    """One event, or one call to its shadow handlers, on its way."""

    def __init__(
        self,
        traces: Traces,
        timeline: Timeline,
        is_sampled: bool,
        span: "Span | None" = None,
        event: tuple[str, str, str | None, bytes] | None = None,
    ) -> None:
        """`event` is its hook, id, tool and packed ctx."""
        self._traces, self._timeline, self._span, self._event = traces, timeline, span, event
        self._is_sampled = is_sampled

    @property
    def id(self) -> str:
        return self._timeline.trace_id.hex()

    def call(self, subject: str, plugin: str, call_id: str, tiers: list[int], *, is_recheck: bool) -> TimedCall:
        call = TimedCall(self._traces.random_bits(64) or 1, subject, plugin, call_id, tiers, is_recheck, time_ns())
        self._timeline.calls.append(call)
        return call

    def traceparent(self, call: TimedCall) -> str | None:
        return f"00-{self.id}-{call.span_id:016x}-01" if self._is_sampled else None

    def end(self, outcome: str, failure: str | None, ms: float) -> bool:
        """Whether it is kept."""
        if self._event and not (self._is_sampled or self._traces.is_notable(outcome, failure, ms)):
            return False
        timeline = self._timeline
        timeline.end, timeline.failure = time_ns(), failure
        timeline.attributes = _attributes(*self._event) if self._event else {}
        if process_masker().suspect("\n".join((timeline.state, *timeline.attributes.values())).encode()):
            timeline.mask()
        timeline.attributes["busmw.outcome"] = outcome
        self._traces.draw(timeline, self._span)
        return True

    def shadow(self) -> "Trace":
        """For one call to shadow handlers, which follows the hook's span."""
        return Trace(self._traces, self._following("shadow"), self._is_sampled)

    @contextmanager
    def approval(self) -> Iterator[dict[str, str]]:
        """The wait for a person, and its attributes. It follows the hook's span, which so stays the handlers' time."""
        timeline = self._following("approval")
        try:
            yield timeline.attributes
        finally:
            timeline.end = time_ns()
            self._traces.draw(timeline, None)

    def _following(self, name: str) -> Timeline:
        hook, span_id = self._timeline, self._traces.random_bits(64) or 1
        return Timeline(name, hook.trace_id, span_id, hook.span_id, hook.state, time_ns(), service=hook.service)


def _is_sampled(sampling: Sampling, trace_id: int, parent: Parent | None) -> bool:
    """As OpenTelemetry's samplers decide."""
    return parent.is_sampled if parent and sampling["byParent"] else trace_id % 2**64 < sampling["ratio"] * 2**64


def _attributes(hook: str, event_id: str, tool: str | None, packed_ctx: bytes) -> dict[str, str]:
    ctx: Mapping[str, Any] = unpack(packed_ctx)
    names = {name: text for key, name in _FROM_CTX.items() if type(text := ctx.get(key)) is str}
    if tool:
        names["gen_ai.tool.name"] = tool.encode(errors="replace").decode()  # it may hold a lone surrogate
    # A long one is left out: once cut, a secret in it that only the service knows could no longer be found.
    return {name: text for name, text in names.items() if len(text) <= _MAX_NAME} | {
        "busmw.hook": hook,
        "busmw.event.id": event_id,
    }
