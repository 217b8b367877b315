"""Deciding tool calls by one validator. Commands and URLs here are data: nothing runs or fetches them."""

from pathlib import Path

from tests.policy.support import with_validator

HERE = {"cwd": "/srv/agent/ws", "home": "/home/agent"}


def labelled(name):
    """The (command, outcome) pairs of a file in cases/."""
    outcome = None
    for line in (Path(__file__).parent / "cases" / name).read_text(encoding="utf-8").splitlines():
        if line in ("[allow]", "[block]", "[ask]"):
            outcome = line[1:-1]
        elif outcome:
            yield line.replace("⏎", "\n"), outcome


async def emit(bus, tool, params, ctx=None, **event):
    verdict = await bus.emit("before_tool_call", {"toolName": tool, "params": params, **event}, ctx)
    assert all(step.status != "error" for step in verdict.steps), verdict.reason  # a crash must not pass for a refusal
    return verdict


async def decide(folder, use, options, tool, params, ctx=None, **event):
    async with with_validator(folder, use, options) as bus:
        return await emit(bus, tool, params, ctx, **event)


async def misjudged(bus, cases, ctx=None):
    """The (tool, params, outcome) cases that got another outcome."""
    verdicts = [(params, outcome, await emit(bus, tool, params, ctx)) for tool, params, outcome in cases]
    return [
        (params, verdict.outcome, verdict.reason) for params, outcome, verdict in verdicts if verdict.outcome != outcome
    ]


def commands(pairs):
    return [("exec", {"command": command}, outcome) for command, outcome in pairs]


def patch(*lines):
    return "\n".join(["*** Begin Patch", *lines, "*** End Patch"])
