"""The demo's own plugin, served by a worker in a process of its own."""

import asyncio

from bus_middleware import Plugin

plugin = Plugin("office")


@plugin.on("before_tool_call", tools=["web_search"])
async def few_results(event, ctx):
    if event.params.get("count", 0) > 10:
        return {"params": {"count": 10}}
    return None


@plugin.on("message_sending")
async def no_mass_mail(event, ctx):
    if event.to == "everyone":
        return {"cancel": True, "cancelReason": "write to one person or one channel"}
    return None


@plugin.on("before_tool_call", tools=["pay"], timeout_ms=300)
async def fraud_check(event, ctx):
    await asyncio.Future()  # as if its database had stopped answering
