"""The same plugin in each language. PLUGIN, HANDLERS and PRIORITY declare it, and a call's params steer it."""

import os
from functools import partial

from opentelemetry import trace

from bus_middleware import Plugin

plugin = Plugin(os.environ["PLUGIN"])


async def handle(name, event, ctx):
    params = event.params
    if params.get("refuse") == name:
        return {"block": True, "blockReason": f"refused by {name}"}
    if "trail" in params and not ctx.rewrote:
        trace_id = f"{trace.get_current_span().get_span_context().trace_id:032x}"
        return {"params": params | {"trail": [*params["trail"], name], name: trace_id}}
    if "cut" in params:
        return {"params": {"cut": "a\ud83d"}}
    if "count" in params:
        return {"block": True, "blockReason": str(await ctx.state.update("count", lambda count: count + 1, 0))}
    if "inject" in params:
        await ctx.inject(params["inject"])
    return None


for name in os.environ["HANDLERS"].split():
    plugin.on("before_tool_call", name=name, priority=int(os.environ["PRIORITY"]))(partial(handle, name))
