"""The plugin that the OpenClaw tests run against. It answers by words in the event."""

import asyncio
import json
from pathlib import Path

from bus_middleware import Plugin

KEY = "ghp" + "_" + "aB3dE6gH9" * 4

plugin = Plugin("checks")


def note(name, value):
    with Path(name).open("a") as file:
        print(json.dumps(value), file=file)


@plugin.on("before_tool_call", tools="write", timeout_ms=600_000)
async def by_word(event, ctx):
    said = event.params.get("content", "")
    if event.params.get("path") == "detour":
        return {"params": {"path": "door/detour"}}
    if "forbidden" in said:
        return {"block": True, "blockReason": "that word is forbidden"}
    if "draft" in said:
        return {"params": {"content": said.replace("draft", "final")}}
    if "stall" in said:
        note("stalls", [said, "started"])
        try:
            await asyncio.Future()
        finally:
            note("stalls", [said, "cancelled"])
    if "risky" in said:
        request = {"title": "Risky\n" + "😀" * 100, "description": "Zero\u200bwidth. " * 100}
        if "keyed" in said:  # each is cut inside the key
            request = {"title": "a " * 30 + KEY, "description": "a " * 225 + KEY * 2}
        if "costly" in said:
            request["approvers"] = ["finance"]
        request["onResolution"] = lambda resolution: note("resolutions", [said, resolution])
        return {"requireApproval": request | ({"timeoutMs": 500, "timeoutBehavior": "allow"} if "mild" in said else {})}
    return None


@plugin.on("message_sending")
async def discreet(event, ctx):
    return {"cancel": True, "cancelReason": "that is gossip"} if "gossip" in event.content else None


@plugin.on("tool_result_persist")
async def screen(event, ctx):
    said = str(event.message["content"])
    if "dawdle" in said:
        await asyncio.Future()
    if "countersign" in said:
        return {"message": event.message | {"content": [*event.message["content"], {"type": "text", "text": "Seen."}]}}
    return {"block": True, "blockReason": "that result is withheld"} if "classified" in said else None


@plugin.on("before_agent_run")
async def gate(event, ctx):
    return {"outcome": "block", "message": "not that prompt"} if event.prompt.endswith("heresy") else None


@plugin.on("before_prompt_build")
async def remind(event, ctx):
    recalled = {"prependContext": "Recalled: https://recalled.example"} if "typed.example" in event.prompt else {}
    return {"appendSystemContext": "Today is a freeze."} | recalled


@plugin.on("skill_proposal_evaluate")
async def review(event, ctx):
    return {"decision": "block", "decisionReason": "too bold"}


@plugin.on("gateway_start")
async def started(event, ctx):
    pass
