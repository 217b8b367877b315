"""The plugin that runs a tier below the policy."""

import asyncio
import os

from bus_middleware import Plugin

plugin = Plugin("gate")


@plugin.on("before_tool_call", on_failure=os.environ["CHAOS_ON_FAILURE"])
async def gate(event, ctx):
    params = event.params
    if params.get("slow"):  # so that every fault finds calls in hand
        await asyncio.sleep(0.03)
    if params.get("amount", 0) > 100:
        return {"block": True, "blockReason": "gate: too much"}
    if "redirect" in params:
        return {"params": {"target": params["redirect"]}}
    if event.tool_name == "wire":
        return {"requireApproval": {"title": "Send it?", "description": "A transfer", "timeoutMs": 600_000}}
    return None
