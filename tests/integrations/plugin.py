from bus_middleware import Plugin

plugin = Plugin("scenario")


@plugin.on("before_tool_call", tools="pay", priority=10)
async def full_name(event, ctx):
    return {"params": {"to": "Ann Lee"}} if event.params.get("to") == "ann" else None


@plugin.on("tool_result_persist")
async def withhold(event, ctx):
    return {"block": True, "blockReason": "not for agents"} if "classified" in str(event.message) else None


@plugin.on("before_agent_run")
async def gate(event, ctx):
    return {"outcome": "block", "message": "not that prompt"} if "forbidden" in event.prompt else None


@plugin.on("message_sending")
async def hold(event, ctx):
    return {"cancel": True, "cancelReason": "not that answer"} if "forbidden" in event.content else None
