"""What a coordinator notes while it decides, so that spans can be made later and elsewhere.

It holds names and times, never parameters or content. Times are in nanoseconds since 1970.
"""

from collections.abc import Iterable, Mapping
from time import time_ns
from typing import Annotated
from zlib import crc32

from msgspec import Meta, Struct

from bus_middleware.masking import process_masker

SpanId = Annotated[int, Meta(ge=0)]
Nanoseconds = Annotated[int, Meta(ge=0)]


def handler_span_id(call_span_id: int, handler: str) -> int:
    """A worker knows it without being told, and so can nest a handler's own spans under one that is made later."""
    return (call_span_id + 1 + crc32(handler.encode())) % 2**64 or 1


class TimedAnswer(Struct, array_like=True, gc=False):
    at: Nanoseconds
    ms: dict[str, float]
    """By handler."""
    started: dict[str, float]
    """By the worker's clock, if it has reported them."""


class TimedCall(Struct, array_like=True):
    span_id: SpanId
    subject: str
    plugin: str
    id: str
    tiers: list[int]
    """Empty if it began together with the call before it."""
    is_recheck: bool
    start: Nanoseconds
    end: Nanoseconds = 0
    replica: str = ""
    queued_ms: float = 0.0
    is_drawn_by_worker: bool = False
    """The worker makes the handlers' spans itself."""
    service: str = ""
    """The worker's name in traces, if it has a tracer."""
    answers: list[TimedAnswer] = []
    resends: list[tuple[Nanoseconds, str]] = []
    failures: dict[str, str] = {}
    stopped: list[str] = []
    """The handlers that were still running when it ended."""

    def close(self, failures: Mapping[str, str], stopped: Iterable[str]) -> None:
        """A call that was answered whole ends with its answer, however long the rest of its tier took."""
        self.failures.update(failures)
        self.stopped += stopped
        self.end = self.answers[-1].at if self.answers and not (self.failures or self.stopped) else time_ns()


class Timeline(Struct, array_like=True):
    """One span, which is a hook's, a shadow call's or an approval's, with the calls under it."""

    name: str
    trace_id: Annotated[bytes, Meta(min_length=16, max_length=16)]
    span_id: SpanId
    parent_id: SpanId
    """0 for none."""
    state: str
    """W3C's `tracestate`."""
    start: Nanoseconds
    end: Nanoseconds = 0
    attributes: dict[str, str] = {}
    failure: str | None = None
    is_drawn: bool = False
    """The host's tracer has made that span, and only those under it are left."""
    service: str = ""
    """The host's name in traces, if it has a tracer."""
    calls: list[TimedCall] = []

    def mask(self) -> None:
        """Masks all that a host has chosen. A `state` that holds a secret is dropped: a mask may break its form."""
        masker = process_masker()
        self.attributes = {name: masker.text(text) for name, text in self.attributes.items()}
        if self.state and masker.find(self.state):
            self.state = ""
