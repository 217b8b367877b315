import asyncio
import json
import re

import pytest

from bus_middleware import connect
from bus_middleware.errors import PolicyError
from bus_middleware.policy import load_policy
from tests.support import eventually, tool_call

RULES = "validators: {main: {use: rule, tools: [drop], with: {deny: true}}}\n"
LOADING = RULES + "plugins: {entries: {fraud: {load: ./fraud.py, hooks: {allowConversationAccess: true}}}}"
FRAUD = """
from bus_middleware import Plugin

plugin, unnamed = Plugin("fraud"), Plugin("unnamed")

@plugin.on("before_tool_call", tools=["pay"])
async def large(event, ctx):
    if event.params["amount"] > 100:
        return {"block": True, "blockReason": "too much"}

@plugin.on("before_agent_run")
async def prompts(event, ctx):
    pass
"""


def test_check_loads_the_plugin(machine):
    machine.write("policy/busmw.yaml", LOADING)
    machine.write("policy/fraud.py", FRAUD)
    event = json.dumps({"hook": "before_tool_call", "event": tool_call("pay", amount=101)})
    assert machine.json("check", "-c", "policy/busmw.yaml", input=event)[0]["reason"] == "too much"


@pytest.mark.parametrize(
    ("entry", "fault"),
    [
        ("fraud: {load: fraud.mjs}", "must be the path of a .py file"),
        ("fraud: {load: }", "has no value"),
        ("fraud: {load: gone.py}", r"plugins.entries.fraud.load: .*gone.py"),
        ("scam: {load: fraud.py}", r'holds fraud, unnamed, and no Plugin\("scam"\)'),
        ("policy: {load: fraud.py}", "that name belongs to the policy"),
    ],
)
def test_a_plugin_that_cannot_be_loaded_is_named(machine, entry, fault):
    machine.write("fraud.py", FRAUD)
    with pytest.raises(PolicyError, match=fault):
        load_policy(machine.write("busmw.yaml", f"plugins: {{entries: {{{entry}}}}}")).loaded_plugins()


@pytest.mark.restarts
async def test_up_runs_the_plugin_through_edits_and_refuses_no_good_call(machine):
    machine.write("fraud.py", FRAUD)
    up = machine.up(RULES)
    async with connect() as bus:
        verdicts = []

        async def pay(amount):
            return await bus.emit("before_tool_call", tool_call("pay", amount=amount))

        async def refuses(amount):
            return (await pay(amount)).reason == "too much"

        async def pay_little():
            while True:
                verdicts.append(await pay(1))
                await asyncio.sleep(0.01)

        async def status():
            return await asyncio.to_thread(machine.status)

        async def reports(pattern):
            return any(re.search(pattern, problem) for problem in (await status())["problems"])

        async def has_only_the_policy():
            now = await status()
            return now["ok"] and [plugin["name"] for plugin in now["plugins"]] == ["policy"]

        paying = asyncio.create_task(pay_little())
        machine.write("busmw.yaml", LOADING)
        await eventually(lambda: refuses(101))
        machine.write("fraud.py", FRAUD + "(")
        await eventually(lambda: reports("kept.*fraud.py"))
        assert await refuses(101)
        machine.write("fraud.py", FRAUD + "import time; time.sleep(600)")
        await eventually(lambda: reports("is in force until fraud has started"))
        assert await refuses(101)
        machine.write("fraud.py", FRAUD.replace("100", "50"))
        await eventually(lambda: refuses(51))
        paying.cancel()
        assert [verdict.reason for verdict in verdicts if not verdict] == []

        machine.write("fraud.py", FRAUD.replace("100", "0"))
        replayed = await asyncio.to_thread(machine.json, "replay", "-c", "busmw.yaml")
        assert {(line["was"], line["outcome"]) for line in replayed} == {("allow", "block")}

        machine.write("busmw.yaml", RULES)
        await eventually(has_only_the_policy)
        assert await pay(101)
    up.stop()

    machine.up(LOADING).stop()
    machine.up(RULES)
    assert await has_only_the_policy()
