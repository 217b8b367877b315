"""Plugins whose handlers do what the event tells them, so that one set of worker processes serves many tests.

`params["<plugin>.<handler>"]` holds the orders. Each handler notes its doings in the file `params["trail"]`.
"""

import asyncio
import os
import threading
import time
from pathlib import Path

from bus_middleware import Plugin

NAME = os.environ["PUPPET"]
plugin = Plugin(NAME, version=os.environ.get("VERSION", ""), concurrency=int(os.environ.get("CONCURRENCY", 256)))


def note(params, text):
    with Path(params["trail"]).open("a") as trail:
        print(text, file=trail)


async def act(me, event, ctx):
    params, orders = event.params, event.params.get(me, {})
    note(params, f"{me} saw {params.get('text')}")
    try:
        while "until" in orders and orders["until"] not in Path(params["trail"]).read_text():
            await asyncio.sleep(0.005)
    except asyncio.CancelledError:
        note(params, f"{me} cancelled")
        if not orders.get("stubborn"):
            raise
    if "raise" in orders:
        raise {"exit": SystemExit, "cancel": asyncio.CancelledError, "error": RuntimeError}[orders["raise"]]("boom")
    if "scribble" in orders:
        params["text"] = "scribbled"
    if "refuse" in orders and orders["refuse"] in params["text"]:
        return {"block": True, "blockReason": f"{me} refuses {params['text']}"}
    if "redact" in orders:
        return {"params": {"text": params["text"].replace(orders["redact"], "#")}}
    if "append" in orders and not (ctx.rewrote and orders.get("once")):
        return {"params": {"text": params["text"] + orders["append"]}}
    return orders.get("answer")


def declare(name, **options):
    async def puppet(event, ctx):
        return await act(f"{NAME}.{name}", event, ctx)

    plugin.on("before_tool_call", name=name, **options)(puppet)


declare("high", priority=100, tools=["both", NAME])
declare("first", tools=["both", NAME])
declare("second", tools=["both", NAME])
declare("low", priority=-5, tools=[NAME])
declare("hasty", tools=[f"{NAME}_hasty"], timeout_ms=400)
declare("skipped", tools=[f"{NAME}_skip"], on_failure="skip")
declare("warner", tools=[f"{NAME}_warn"], on_error="warn")
declare("shadow", tools=[f"{NAME}_log"], on_error="log")


@plugin.on("before_tool_call", tools=[f"{NAME}_thread"], timeout_ms=400)
def threaded(event, ctx):
    assert threading.current_thread() is not threading.main_thread()
    while not ctx.cancelled:
        time.sleep(0.005)
    note(event.params, "thread told")


@plugin.on("before_tool_call", tools=[f"{NAME}_who"])
async def who(event, ctx):
    await asyncio.sleep(event.params.get("sleep", 0))
    return {
        "params": {
            "pid": os.getpid(),
            "version": plugin.version,
            "agent": ctx.agent_id,
            "extra": getattr(event, "extra", None),
        }
    }
