"""The span under which a host has sent an event. A host need not have imported OpenTelemetry for this."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

_TRACEPARENT = re.compile(r"\s*(?!ff)[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-(?!0{16})([0-9a-f]{16})-([0-9a-f]{2})\b")
_MEMBER = r"[ \t]*+(?:[a-z0-9][a-z0-9_*/@-]*+=[^\x00-\x1f,=\x7f-\U0010ffff]++)?"
_TRACESTATE = re.compile(rf"(?=.{{,512}}\Z){_MEMBER}(?:,{_MEMBER})*")


class Parent(NamedTuple):
    trace_id: int
    span_id: int
    is_sampled: bool
    state: str


def read_traceparent(header: str, state: str = "") -> Parent | None:
    found = _TRACEPARENT.match(header)
    return Parent(int(found[1], 16), int(found[2], 16), bool(int(found[3], 16) & 1), state) if found else None


def parent_in(ctx: Mapping[str, Any]) -> Parent | None:
    """W3C's `traceparent`, or OpenClaw's `trace`."""
    header, state, given = ctx.get("traceparent"), ctx.get("tracestate"), ctx.get("trace")
    if not isinstance(header, str):
        if not isinstance(given, dict):
            return None
        header = f"00-{given.get('traceId')}-{given.get('spanId')}-{given.get('traceFlags') or '01'}"
    return read_traceparent(header, state if isinstance(state, str) and _TRACESTATE.fullmatch(state) else "")
