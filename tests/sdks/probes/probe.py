"""The same plugin in each language. Its environment declares it, and a call's params steer it."""

import asyncio
import os
from functools import partial
from pathlib import Path

from opentelemetry import trace

from bus_middleware import Plugin

plugin = Plugin(os.environ["PLUGIN"], concurrency=int(os.environ["CONCURRENCY"]))
holding = set()


async def handle(name, event, ctx):
    params = event.params
    if params.get("refuse") == name:
        return {"block": True, "blockReason": f"refused by {name}"}
    if "trail" in params and not ctx.rewrote:
        trace_id = f"{trace.get_current_span().get_span_context().trace_id:032x}"
        return {"params": params | {"trail": [*params["trail"], name], name: trace_id}}
    if "fail" in params:
        raise ValueError(params["fail"])
    if "cut" in params:
        return {"params": {"cut": "a\ud83d"}}
    if "count" in params:
        return {"block": True, "blockReason": str(await ctx.state.update("count", lambda count: count + 1, 0))}
    if "inject" in params:
        await ctx.inject(params["inject"])
    if "hold" in params and params.get("holder", name) == name:
        holding.add(ctx.event_id)
        at_once = len(holding)
        try:
            while not Path(params["hold"]).exists():
                await asyncio.sleep(0.005)
        finally:
            holding.remove(ctx.event_id)
        return {"block": True, "blockReason": f"{at_once} at once"}
    return None


for name in os.environ["HANDLERS"].split():
    options = {"priority": int(os.environ["PRIORITY"]), "timeout_ms": int(os.environ["BUDGET_MS"])}
    plugin.on("before_tool_call", name=name, on_error="log" if name == "shadow" else "reject", **options)(
        partial(handle, name)
    )

if "OBSERVES" in os.environ:

    @plugin.on("after_tool_call", timeout_ms=600_000)
    async def hang(event, ctx):
        print("hanging", flush=True)
        await asyncio.Future()
