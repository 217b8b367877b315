"""The plugins that these tests run, in workers and under `local_bus`. Each call's params say what to do."""

import os
from pathlib import Path

from bus_middleware import Plugin

gate = Plugin("gate")


@gate.on("before_tool_call", tools="pay*")
async def ask(event, ctx):
    def told(resolution):
        with Path(event.params["tell"]).open("a") as file:
            print(resolution, file=file)

    request = {"title": "Pay?", "description": f"to {event.params.get('to')}", **event.params.get("terms", {})}
    return {"requireApproval": request | ({"onResolution": told} if "tell" in event.params else {})}


@gate.on("before_tool_call", tools="pay*", priority=-1)
async def tidy(event, ctx):
    if getattr(ctx, "frozen", False):
        return {"block": True, "blockReason": "the account is frozen"}
    return {"params": {"currency": "EUR"}}


@gate.on("before_tool_call", tools="payroll")
async def second_asker(event, ctx):
    return {"requireApproval": {"title": "Payroll?"}}


def notebook(name):
    plugin = Plugin(name)

    @plugin.on("before_tool_call", tools=f"{name}_*")
    async def act(event, ctx):
        match event.tool_name.removeprefix(f"{name}_"):
            case "add":
                answer = await ctx.state.update("n", lambda n: n + 1, default=0)
            case "get":
                answer = await ctx.state.get("n", 0)
            case "set":
                answer = await ctx.state.set("n", event.params["value"])
            case "inject":
                answer = await ctx.inject(**event.params)
        return None if ctx.rewrote else {"params": {"answer": answer, "pid": os.getpid()}}

    return plugin


notes, muted = notebook("notes"), notebook("muted")


@notes.on("agent_turn_prepare")
async def prepare(event, ctx):
    if event.prompt == "echo":
        return {"prependContext": f"saw {[each['text'] for each in event.queued_injections]}"}
    return None


@notes.on("before_agent_finalize")
async def revise(event, ctx):
    return {"action": "revise", "retry": {"instruction": "Cite it.", "idempotencyKey": "cite", "maxAttempts": 2}}
