"""Makes and exports the spans of the timelines that coordinators send."""

import asyncio
import logging
import os
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING

import msgspec

from bus_middleware.errors import BusError
from bus_middleware.protocol.operations import DRAW_SPANS
from bus_middleware.protocol.wire import Empty, Sampling, Timelines
from bus_middleware.runtime.retrying import retry
from bus_middleware.telemetry.export import EXIT_S, exporter_names, in_daemon_thread
from bus_middleware.telemetry.timeline import Timeline
from bus_middleware.transport.answering import answers

if TYPE_CHECKING:
    from bus_middleware.telemetry.provider import Tracer

log = logging.getLogger(__name__)

EXPORT_S = 0.1
MAX_WAITING = 50_000
_AT_ONCE = 25
"""Timelines that are drawn before the loop does anything else."""
_REQUEST_BYTES = 1024 * 1024
_PATIENCE_S = 10
_read = msgspec.msgpack.Decoder(Timeline).decode


def _sampler() -> str:
    return (os.environ.get("OTEL_TRACES_SAMPLER") or "parentbased_always_on").strip().lower()


def has_standard_sampler() -> bool:
    return _sampler().removeprefix("parentbased_") in ("always_on", "always_off", "traceidratio")


def sampling() -> Sampling:
    """Under a sampler that is not one of the standard's, a host with no tracer samples nothing."""
    name = _sampler()
    ratio = float(name.endswith("always_on"))
    if name.endswith("traceidratio"):
        ratio = _number("OTEL_TRACES_SAMPLER_ARG", 1)
    found = Sampling(ratio=ratio, byParent=name.startswith("parentbased"))
    return found if name.endswith("always_off") else found | {"slowMs": _number("BUSMW_TRACE_SLOW_MS", 1000)}


def _number(variable: str, default: float) -> float:
    try:
        return float(os.environ.get(variable) or default)
    except ValueError:
        raise BusError(f"{variable} must be a number, such as {default}") from None


class SpanExport:
    def __init__(self, tracer: "Tracer") -> None:
        self._waiting: deque[bytes] = deque()
        self._quiet_until = 0.0
        self._encode: Callable[[list[Timeline]], bytes] = partial(_through_provider, tracer)
        self._post: Callable[[bytes], None] = lambda _: None
        if exporter_names("traces") == ["otlp_proto_http"]:
            from bus_middleware.telemetry import otlp

            self._encode, self._post = partial(otlp.encode, resource=tracer.resource), otlp.Collector().post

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
                    request += self._encode([*map(_read, some)])
                except (ValueError, OverflowError, LookupError) as error:
                    self._complain(f"a coordinator's timeline cannot be read ({type(error).__name__})")
                await asyncio.sleep(0)
            try:
                await retry(partial(in_daemon_thread, partial(self._post, bytes(request))), _PATIENCE_S)
            except BusError as error:
                self._complain(str(error))

    async def close(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self.export(), EXIT_S)

    def _complain(self, why: str) -> None:
        if monotonic() > self._quiet_until:
            self._quiet_until = monotonic() + 60
            log.warning("dropping spans: %s", why)


def _through_provider(tracer: "Tracer", timelines: list[Timeline]) -> bytes:
    for timeline in timelines:
        tracer.draw(timeline)
    return b""
