"""Makes and exports the spans of the timelines that coordinators send."""

import asyncio
import logging
import os
from collections import deque
from contextlib import suppress
from functools import partial
from time import monotonic

import msgspec

from bus_middleware.errors import BusError
from bus_middleware.masking import process_masker
from bus_middleware.protocol.operations import DRAW_SPANS
from bus_middleware.protocol.wire import Empty, Sampling, Timelines
from bus_middleware.telemetry import otlp
from bus_middleware.telemetry.export import EXIT_S, in_daemon_thread
from bus_middleware.telemetry.provider import Tracer
from bus_middleware.telemetry.timeline import Timeline
from bus_middleware.transport.answering import answers

log = logging.getLogger(__name__)

EXPORT_S = 0.1
MAX_WAITING = 50_000
_AT_ONCE = 25
"""Timelines that are drawn before the loop does anything else."""
_REQUEST_BYTES = 1024 * 1024
_read = msgspec.msgpack.Decoder(Timeline).decode


def sampling(tracer: Tracer) -> Sampling:
    """Under a custom sampler, a host with no tracer samples nothing."""
    ratio, by_parent = tracer.standard_sampling() or (0.0, False)
    found = Sampling(ratio=ratio, byParent=by_parent)
    if os.environ.get("OTEL_TRACES_SAMPLER", "").strip().endswith("always_off"):
        return found
    try:
        return found | {"slowMs": float(os.environ.get("BUSMW_TRACE_SLOW_MS") or 1000)}
    except ValueError:
        raise BusError("BUSMW_TRACE_SLOW_MS must be a number of milliseconds, such as 1000") from None


class SpanExport:
    def __init__(self, tracer: Tracer) -> None:
        self._waiting: deque[bytes] = deque()
        self._quiet_until = 0.0
        self._tracer = tracer
        self._send = otlp.sender()

    @answers(DRAW_SPANS)
    async def take(self, sent: Timelines) -> Empty:
        if len(self._waiting) < MAX_WAITING:
            self._waiting += sent["timelines"]
        else:
            self._complain("they come faster than they can be exported; lower OTEL_TRACES_SAMPLER_ARG")
        return {}

    async def export(self) -> None:
        while self._waiting:
            request = bytearray()
            while self._waiting and len(request) < _REQUEST_BYTES:
                some = [self._waiting.popleft() for _ in range(min(len(self._waiting), _AT_ONCE))]
                try:
                    request += self._encode(_read_masked(some))
                except (ValueError, OverflowError, LookupError) as error:
                    self._complain(f"a coordinator's timeline cannot be read ({type(error).__name__})")
                await asyncio.sleep(0)
            if self._send and request:
                try:
                    await in_daemon_thread(partial(self._send, bytes(request)))
                except Exception as error:  # the exporter itself logs the collector's faults
                    self._complain(f"the exporter failed with {type(error).__name__}; check OTEL_EXPORTER_*")

    async def close(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self.export(), EXIT_S)

    def _complain(self, why: str) -> None:
        if monotonic() > self._quiet_until:
            self._quiet_until = monotonic() + 60
            log.warning("dropping spans: %s", why)

    def _encode(self, timelines: list[Timeline]) -> bytes:
        """With no sender of our own, they go to the tracer instead."""
        if self._send:
            return otlp.encode(timelines, self._tracer.resource)
        for timeline in timelines:
            self._tracer.draw(timeline)
        return b""


def _read_masked(packed: list[bytes]) -> list[Timeline]:
    """A host masks only the named secrets that it has itself."""
    timelines = [*map(_read, packed)]
    if process_masker().suspect(b"".join(packed)):
        for timeline in timelines:
            timeline.mask()
    return timelines
