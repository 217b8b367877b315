"""CPU time of `provenance` on each of its hooks, with its state in a dict: typical, and from 1 KB to 10 MB."""

import asyncio

from benchmarks.validators import CALL, SIZES, filled, handler, measure, show_heading, show_row
from bus_middleware.hooks.catalog import HOOKS
from bus_middleware.protocol.codec import pack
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


def handling(hook, event, state):
    check, parsed = handler("provenance", OPTIONS, hook), HOOKS[hook].parse(event)
    call = CALL | {"ctx": pack({"sessionKey": "s"})}

    def handle():
        ctx = Context(call, handler="v", hook=hook, ask=None)
        ctx.state = state
        return check(parsed, ctx)

    return handle


async def after_a_prompt(hook, event):
    state = State()
    await handling("before_agent_run", {"prompt": PROMPT}, state)()
    return await measure(handling(hook, event, state))


async def main():
    show_heading()
    for grows, hook, sized in CASES:
        show_row("provenance", grows, [await after_a_prompt(hook, sized(size)) for size in (200, *SIZES.values())])


asyncio.run(main())
