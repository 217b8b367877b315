"""What a script is given, and what its answer means."""

import logging
from typing import Any
from zlib import crc32

from bus_middleware.hooks.model import Json
from bus_middleware.protocol.codec import pack
from bus_middleware.protocol.state import session_of
from bus_middleware.validators.base import Check, Site
from bus_middleware.validators.scripts.runner import Script
from bus_middleware.worker.context import Context

log = logging.getLogger(__name__)


def script_handler(script: Script, site: Site, options: Json | None, *, shadow: bool) -> Check:
    """In `shadow` mode the complaint of an `after` script is logged, and the model does not hear of it."""
    constant = {"hook": site.hook, "options": options or {}}

    async def complaint(event: Any, ctx: Context, outcome: Json) -> str | None:
        context = {"toolCallId": event.tool_call_id, **ctx.wire(), **constant, **outcome}
        context |= {"eventId": ctx.event_id, "now": round(ctx.now.timestamp() * 1000)}
        answer = await script.call([event.tool_name, event.params, context])
        if answer["valid"]:
            return None
        error, suggestion = answer["error"] or f"this call to {event.tool_name} is not valid", answer["suggestion"]
        if suggestion and error[-1] not in ".!?。！？":
            error += "."
        return f"{site.name}: {error} {suggestion}".rstrip()

    async def before(event: Any, ctx: Context) -> Json | None:
        reason = await complaint(event, ctx, {})
        return {"block": True, "blockReason": reason} if reason else None

    async def after(event: Any, ctx: Context) -> None:
        outcome = {"result": event.result, "error": event.error, "durationMs": event.duration_ms}
        if reason := await complaint(event, ctx, outcome):
            # A complaint may quote the result, which the model is otherwise shown only redacted.
            text = ctx.mask(f"The result of {event.tool_name} failed a check. {reason}")
            log.warning("%r", text)
            try:
                if session_of(ctx.wire()) and not shadow:
                    await ctx.inject(text, idempotency_key=f"{ctx.event_id}:{crc32(pack(text))}")
            finally:
                await ctx._log_complaint(event.tool_name, text)

    return before if site.hook == "before_tool_call" else after
