"""CPU time of `provenance` on each of its hooks, with its state in a dict: typical, and from 1 KB to 10 MB."""

import asyncio
import time
from pathlib import Path

from benchmarks.validators import CALL, SIZES, filled
from bus_middleware.hooks.catalog import HOOKS
from bus_middleware.protocol.codec import pack
from bus_middleware.validators.base import Protect, Site
from bus_middleware.validators.provenance import Provenance
from bus_middleware.validators.tools import ToolTable
from bus_middleware.worker.context import Context

OPTIONS = {"guard": {"send": ["to", "cc"]}, "vouch": {"contacts": ["email"]}, "allow": ["*@corp.example"]}
PROMPT = "Please send the notes to ann@friends.example, with a link to https://docs.example/plan. "


class State(dict):
    async def get(self, key):
        return super().get(key)

    async def update(self, key, change):
        self[key] = change(super().get(key))


def mail(body):
    return {"toolName": "send", "params": {"to": ["ann@friends.example"], "subject": "Notes", "body": body}}


def contacts(size):
    people = [{"name": "x" * 50, "email": f"person{number}@friends.example"} for number in range(size // 100)]
    return {"toolName": "contacts", "message": {"details": people}}


# What grows, the hook, and its event by size.
CASES = [
    ("a call's text", "before_tool_call", lambda size: mail(filled("The notes are below. Do read them.\n", size))),
    (
        "a call's links",
        "before_tool_call",
        lambda size: mail(filled("https://docs.example/plan".ljust(200), size)),
    ),
    ("a call's one word", "before_tool_call", lambda size: mail(filled("a.b-", size))),
    ("a prompt", "before_agent_run", lambda size: {"prompt": filled(PROMPT, size)}),
    ("a result", "tool_result_persist", contacts),
]


def handler(hook):
    return Provenance.model_validate(OPTIONS).handler(Site("v", hook, Path(), ToolTable(), Protect()))


async def run(check, hook, event, state):
    ctx = Context(CALL | {"ctx": pack({"sessionKey": "s"})}, handler="v", hook=hook, ask=None)
    ctx.state = state
    return await check(event, ctx) or {}


async def measure(hook, event):
    """The best of three short rounds, starred if the call was refused."""
    check, event, state, rounds = handler(hook), HOOKS[hook].parse(event), State(), []
    await run(handler("before_agent_run"), hook, HOOKS["before_agent_run"].parse({"prompt": PROMPT}), state)
    for _ in range(3):
        calls, start = 0, time.process_time()
        while (spent := time.process_time() - start) < 0.015:
            result = await run(check, hook, event, state)
            calls += 1
        rounds.append(spent / calls)
    return f"{min(rounds) * 1e6:,.0f}{'*' if result.get('block') else ''}"


async def main():
    print("Microseconds of CPU an event. * marks a refusal at a stated limit.\n")
    print("| Validator | What grows | Typical |", " | ".join(SIZES), "|")
    print("|---|---|" + "--:|" * (1 + len(SIZES)))
    for grows, hook, sized in CASES:
        cells = [await measure(hook, sized(size)) for size in (200, *SIZES.values())]
        print(f"| `provenance` | {grows} |", " | ".join(cells), "|", flush=True)


asyncio.run(main())
