"""The test plugin of `busmw conformance`, as docs/protocol.md describes it."""

import asyncio
from functools import partial

from bus_middleware import Plugin

plugin = Plugin("conformance")
notes = []


async def obey(name, event, ctx):
    order = event.params.get(name)
    if order is None:
        return None

    def note(what):
        notes.append(f"{ctx.event_id} {name} {what}")

    note("started")
    try:
        await asyncio.sleep(order.get("sleepMs", 0) / 1000)
    except asyncio.CancelledError:
        note("cancelled")
        raise
    match order.get("do"):
        case "fail":
            raise RuntimeError("told to fail")
        case "echo":
            return {"params": event.params}
        case "erase":
            del event.params["value"]
        case "fill":
            return {"params": {"text": "x" * order["size"]}}
        case "context":
            now = round(ctx.now.timestamp() * 1000)
            return {"params": {"eventId": ctx.event_id, "now": now, "rewrote": ctx.rewrote, "agentId": ctx.agent_id}}
        case "notes":
            return {"params": {"notes": notes}}
        case "count":
            return {"params": {"count": await ctx.state.update("count", lambda count: count + 1, default=0)}}
        case "ask":
            return {"requireApproval": {"title": "Go on?", "onResolution": note}}
    return None


for name, priority in {"a": 1, "b": 1, "c": 0}.items():
    plugin.on("before_tool_call", name=name, priority=priority)(partial(obey, name))
