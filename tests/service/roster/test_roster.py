import asyncio

import nats

from bus_middleware import connect
from bus_middleware.protocol.codec import pack, unpack
from tests.support import eventually, tool_call

SLEEPER = """
    import asyncio
    from bus_middleware import Plugin
    plugin = Plugin("sleeper")

    @plugin.on("before_tool_call", timeout_ms=70)
    @plugin.on("message_sending", timeout_ms=70)
    async def sleep(event, ctx):
        await asyncio.sleep(60)
"""
READER = """
    from bus_middleware import Plugin
    plugin = Plugin("reader")
    plugin.on("before_agent_run", name="gate")(lambda event, ctx: {"outcome": "block", "message": event.prompt})
    plugin.on("before_prompt_build", name="hint")(lambda event, ctx: {"appendContext": "hint"})
"""


async def test_a_required_plugin_is_an_outage_until_it_registers_and_the_operators_timeouts_win(machine):
    machine.up(
        "plugins: {entries: {sleeper: {required: true, hooks: {timeoutMs: 90, timeouts: {message_sending: 80}}}}}"
    )
    async with connect() as bus:

        async def reason(hook="before_tool_call", event=None):
            return (await bus.emit(hook, event or tool_call())).reason

        assert "required plugin sleeper" in await reason()
        worker = await asyncio.to_thread(machine.worker, machine.write("sleeper.py", SLEEPER))
        assert "after 90 ms" in await reason()
        assert "after 80 ms" in await reason("message_sending", {"content": "hi"})

        await asyncio.to_thread(machine.json, "plugins", "disable", "sleeper")
        assert await reason() is None
        await asyncio.to_thread(machine.json, "plugins", "enable", "sleeper")
        assert "after 90 ms" in await reason()
        worker.kill()
        await asyncio.to_thread(machine.json, "plugins", "remove", "sleeper")
        assert "required plugin sleeper" in await reason()
        assert "did you mean sleeper" in machine.run("plugins", "disable", "sleepr").stderr


async def test_a_handler_that_lacks_a_permission_is_refused_loudly(machine):
    machine.up("plugins: {entries: {reader: {hooks: {allowPromptInjection: false}}}}")
    reader = machine.write("reader.py", READER)
    refused = machine.run("worker", reader)
    assert refused.returncode == 1
    assert "plugins.entries.reader.hooks.allowConversationAccess" in refused.stderr

    machine.write("busmw.yaml", "plugins: {entries: {reader: {hooks: {allowConversationAccess: true}}}}")
    await eventually(lambda: machine.run("status").returncode == 0)
    machine.worker(reader)
    async with connect() as bus:
        assert (await bus.emit("before_agent_run", {"prompt": "hello"})).reason == "hello"
        entry = "{allowConversationAccess: true, allowPromptInjection: false}"
        machine.write("busmw.yaml", f"plugins: {{entries: {{reader: {{hooks: {entry}}}}}}}")

        async def denied():
            return (await bus.emit("before_prompt_build", {})).steps[0].status == "denied"

        await eventually(denied)
    assert any("allowPromptInjection" in problem for problem in machine.status()["problems"])


async def test_a_service_refuses_until_its_own_policy_has_a_worker(machine):
    machine.nats()
    old = machine.write("old.yaml", "validators: {ask: {use: approval, tools: [other]}}")
    new = machine.write("new.yaml", "validators: {ask: {use: approval, tools: [write]}}")
    service = machine.serve(old)
    machine.worker(old).kill()
    service.kill()
    machine.serve(new)
    client = await nats.connect(machine.env["BUSMW_URL"])

    async def verdict():
        return unpack((await client.request("busmw.hook.before_tool_call", pack({"event": tool_call()}), 10)).data)

    assert "policy has not registered" in (await verdict())["reason"]
    await asyncio.to_thread(machine.worker, new)
    assert (await verdict())["outcome"] == "ask"
    await client.close()


async def test_edits_to_the_policy_cost_no_call_and_a_broken_one_keeps_the_last(machine):
    def policy(word):
        return f"""validators: {{v: {{use: rule, with: {{deny: 'event.toolName == "bad"', message: {word}}}}}}}"""

    machine.up(policy("zero"))
    wrong = []

    async def traffic():
        while True:
            good, bad = [await bus.emit("before_tool_call", tool_call(tool)) for tool in ("good", "bad")]
            wrong.extend(
                v.reason for v, ok in ((good, good.allowed), (bad, "outage" not in (bad.reason or "outage"))) if not ok
            )

    async def says(word):
        return word in (await bus.emit("before_tool_call", tool_call("bad"))).reason

    async with connect() as bus:
        load = asyncio.create_task(traffic())
        for word in ("one", "two", "one"):
            machine.write("busmw.yaml", policy(word))
            await eventually(lambda word=word: says(word))
        machine.write("busmw.yaml", "validators: {v: {use: rulle}}")

        async def problems():
            return (await asyncio.to_thread(machine.status))["problems"]

        assert "rulle" in (await eventually(problems))[0]
        assert await says("one")
        load.cancel()
    assert wrong == []


async def test_no_part_of_an_edit_applies_until_a_worker_takes_it(machine):
    machine.up("{validators: {a: {use: approval, tools: [x]}}, plugins: {entries: {pii: {required: true}}}}")

    async def says(text):
        return any(text in problem for problem in (await asyncio.to_thread(machine.status))["problems"])

    async with connect() as bus:
        for edit, problem in [('a: "\\UFFFFFFFF"', "broken"), ("validators: {a: {use: ./gone.js}}", "gone.js")]:
            machine.write("busmw.yaml", edit)
            await eventually(lambda problem=problem: says(problem))
            assert "required plugin pii" in (await bus.emit("before_tool_call", tool_call())).reason
        machine.write("busmw.yaml", "validators: {a: {use: approval, tools: [y]}}")
        await eventually(lambda: bus.emit("before_tool_call", tool_call()))
