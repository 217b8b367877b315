"""Deciding events by a policy written in the test, with the real engine in memory."""

import json
from datetime import UTC, datetime

from bus_middleware.cli.check import policy_bus

NOW = datetime(2027, 1, 2, 9, tzinfo=UTC)
GITHUB_TOKEN = "ghp" + "_" + "Zq3Lm8Rt5Vx1" * 3


def write(folder, document, name="busmw.json"):
    path = folder / name
    path.write_text(document if isinstance(document, str) else json.dumps(document))
    return path


def with_validator(folder, use, options=None, **settings):
    return policy_bus(write(folder, {"validators": {"v": {"use": use, "with": options, **settings}}}))


async def call(bus, params, ctx=None, tool="tool"):
    return await bus.emit("before_tool_call", {"toolName": tool, "params": params}, ctx, now=NOW)


async def judge(folder, use, options, params, ctx=None, **settings):
    async with with_validator(folder, use, options, **settings) as bus:
        return await call(bus, params, ctx)
