"""The plugin that the adapters' tests run against."""

import asyncio
from pathlib import Path

from bus_middleware import Plugin

plugin = Plugin("checks")


@plugin.on("before_tool_call")
async def by_word(event, ctx):
    said = str(event.params)
    answer = {}
    if "forbidden" in said:
        return {"block": True, "blockReason": "that word is forbidden"}
    if "stall" in said:
        marker = Path(event.params["text"].removeprefix("stall "))
        marker.write_text("started")
        try:
            await asyncio.Future()
        finally:
            marker.write_text("cancelled")
    if "draft" in said:
        drafts = {key: value for key, value in event.params.items() if isinstance(value, str)}
        answer["params"] = {key: value.replace("draft", "final") for key, value in drafts.items()}
    if "smuggle" in said:
        answer["params"] = {"unheard_of": 1}
    if "risky" in said:
        answer["requireApproval"] = {"title": "Risky"}
    return answer


@plugin.on("tool_result_persist")
async def screen(event, ctx):
    """Like most handlers, it knows only of text blocks."""
    texts = [block.get("text", "") for block in event.message["content"]]
    if any("classified" in text for text in texts):
        return {"block": True, "blockReason": "that result is withheld"}
    if any(len(text) > 5000 for text in texts):
        return {"message": event.message | {"content": [{"type": "text", "text": "(too long)"}]}}
    if any("swordfish" in text for text in texts):
        blocks = [
            block | {"text": block["text"].replace("swordfish", "***")} if "text" in block else block
            for block in event.message["content"]
        ]
        return {"message": event.message | {"content": blocks}}
    return None


@plugin.on("before_agent_run")
async def gate(event, ctx):
    return {"outcome": "block", "message": "not that prompt"} if "forbidden" in event.prompt else None


@plugin.on("agent_turn_prepare")
async def remind(event, ctx):
    return {"prependContext": "Today is a freeze."} if "deploy" in event.prompt else None
